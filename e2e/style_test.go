package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHeadersOnlyDeclare(t *testing.T) {
	files := token.NewFileSet()
	err := fs.WalkDir(os.DirFS(".."), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == "data" || path == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, filepath.Join("..", path), nil, parser.ParseComments)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		for node := range ast.Preorder(file) {
			if changesStateInHeader(node) {
				t.Errorf("%s changes state in a header; give that step a line of its own", files.Position(node.Pos()))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

// changesStateInHeader reports an if or a switch that starts with any statement but a declaration.
func changesStateInHeader(node ast.Node) bool {
	var first ast.Stmt
	switch n := node.(type) {
	case *ast.IfStmt:
		first = n.Init
	case *ast.SwitchStmt:
		first = n.Init
	case *ast.TypeSwitchStmt:
		first = n.Init
	}
	if assignment, ok := first.(*ast.AssignStmt); ok {
		return assignment.Tok != token.DEFINE
	}
	return first != nil
}
