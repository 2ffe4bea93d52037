package e2e

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/config"
)

const modulePrefix = "github.com/parley/parley/"

// forbidden lists what the packages in and below a folder must not import.
var forbidden = map[string][]string{
	"sessions":   {"toolcenter", "agent", "connectors", "mcpask", "mcpserver", "internal/admin"},
	"toolcenter": {"agent", "connectors", "mcpask", "mcpserver", "internal/admin"},
	"agent":      {"connectors", "mcpask", "mcpserver", "internal/admin"},
	"connectors": {"mcpask", "mcpserver", "internal/admin"},
	"mcpask":     {"toolcenter", "connectors", "mcpserver", "internal/admin"},
	"mcpserver":  {"agent", "connectors", "mcpask", "internal/admin"},

	"agent/internal/turns":    {"agent/internal/prompt", "agent/internal/generate"},
	"agent/internal/generate": {"agent/internal/turns"},
	"agent/internal/prompt": {"agent/internal/turns", "agent/internal/generate",
		"internal/store", "internal/transport", "internal/proc", "internal/base/durable", "toolcenter/workspace"},

	// The core imports these, and must not get a connector through them.
	"internal/config": {"connectors", "internal/admin"},
	"internal/people": {"connectors", "internal/admin"},
	"internal/store":  {"connectors", "internal/admin"},
}

// A sourceFile is a Go file that is not a test. Its path is from the module's root.
type sourceFile struct {
	*ast.File
	path string
}

func (f sourceFile) in(dirs ...string) bool { return within(f.path, dirs...) }

func within(name string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(name+"/", dir+"/") })
}

func parseSources(t *testing.T, positions *token.FileSet) (files []sourceFile) {
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (name == ".git" || path.Dir(name) == "data") {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(positions, filepath.Join("..", name), nil, parser.ParseComments)
		files = append(files, sourceFile{file, name})
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestArchitecture(t *testing.T) {
	positions := token.NewFileSet()
	documented := map[string]bool{}
	for _, file := range parseSources(t, positions) {
		dir := path.Dir(file.path)
		documented[dir] = documented[dir] || file.Doc != nil
		for _, spec := range file.Imports {
			if name := strings.Trim(spec.Path.Value, `"`); !mayImport(file, name) {
				t.Errorf("%s must not import %s", file.path, name)
			}
		}
		for node := range ast.Preorder(file.File) {
			if problem := problemWith(file, node); problem != "" {
				t.Errorf("%s %s", positions.Position(node.Pos()), problem)
			}
		}
	}
	for dir, has := range documented {
		if !has {
			t.Errorf("%s has no package comment", dir)
		}
	}
}

func TestEachPlatformHasAWholeRow(t *testing.T) {
	if len(platforms.Table) != len(config.Platforms) {
		t.Fatalf("connectors/platforms has %d rows, and internal/config %d", len(platforms.Table), len(config.Platforms))
	}
	for i, row := range platforms.Table {
		if row.Name != config.Platforms[i].Name {
			t.Errorf("row %d is %s in connectors/platforms, and %s in internal/config", i, row.Name, config.Platforms[i].Name)
		}
		if row.Title == "" || row.Renders == "" || strings.Contains(row.Renders, "\n") || row.UserID == nil || row.ChatID == nil || row.TopicID == nil {
			t.Errorf("%s needs a title, one line on what renders, and the forms of its ids", row.Name)
		}
		if row.Setup.Menu == "" || row.Setup.Claim == nil || !slices.ContainsFunc(row.Setup.Fields, func(f platforms.Field) bool { return f.Leading }) {
			t.Errorf("`parley setup` cannot add a bot for %s", row.Name)
		}
	}
}

func mayImport(file sourceFile, name string) bool {
	ours, isOurs := strings.CutPrefix(name, modulePrefix)
	switch {
	case name == "database/sql":
		return file.in("internal/store")
	case !isOurs: // net/http sniffs media types, and problemWith allows no more of it
		return !file.in("agent/internal/prompt") || name == "net/http" || !within(name, "os", "net", "io/fs", "io/ioutil", "syscall", "log")
	case file.in("internal/base"):
		return within(ours, "internal/base")
	case within(ours, "internal/app"):
		return file.in("internal/app", "cmd")
	}
	for _, platform := range config.Platforms {
		if within(ours, "connectors/"+platform.Name) && !belongsTo(file, platform) {
			return false
		}
	}
	for dir, above := range forbidden {
		if file.in(dir) && within(ours, above...) {
			return false
		}
	}
	return true
}

// belongsTo reports whether a file is the table, or is in a package or file named after the platform.
func belongsTo(file sourceFile, platform config.Platform) bool {
	return strings.Contains(file.path, platform.Name) || file.in("internal/config/platforms.go", "connectors/platforms")
}

func problemWith(file sourceFile, node ast.Node) string {
	if file.in("agent", "toolcenter", "sessions") && namesAChannel(node) {
		return "compares a channel with a literal; ask for a capability instead"
	}
	switch n := node.(type) {
	case *ast.BasicLit:
		for _, platform := range config.Platforms {
			if namesPlatform(n, platform) && !belongsTo(file, platform) {
				return "names a platform; put what it needs to know in the table of platforms"
			}
		}
	case *ast.SelectorExpr:
		from, _ := n.X.(*ast.Ident)
		if file.in("agent/internal/prompt") && from.String() == "http" && n.Sel.Name != "DetectContentType" {
			return "does I/O; a prompt is made from its input alone"
		}
		// An operation is declared, served, or changes a config file.
		if file.in("internal/app") && slices.Contains([]string{"Op", "Handle", "HandleFunc", "HandleStream", "Edit", "OpenDocument"}, n.Sel.Name) {
			return "is an operation; those belong in internal/admin"
		}
	}
	return ""
}

// namesPlatform finds a platform's name alone, or at the start of an identity or a tool's name. Sentences may mention it.
func namesPlatform(literal *ast.BasicLit, platform config.Platform) bool {
	value, _ := strconv.Unquote(literal.Value) // a number names nothing
	return slices.ContainsFunc(append([]string{platform.Name}, platform.Aliases...), func(name string) bool {
		return strings.EqualFold(value, name) || strings.HasPrefix(value, name+":") || strings.HasPrefix(value, name+"_")
	})
}

func namesAChannel(node ast.Node) bool {
	isChannel := func(e ast.Expr) bool {
		if selector, ok := e.(*ast.SelectorExpr); ok {
			e = selector.Sel
		}
		name, ok := e.(*ast.Ident)
		return ok && strings.EqualFold(name.Name, "channel")
	}
	isLiteral := func(e ast.Expr) bool {
		literal, ok := e.(*ast.BasicLit)
		return ok && literal.Value != `""`
	}
	switch n := node.(type) {
	case *ast.BinaryExpr:
		return (n.Op == token.EQL || n.Op == token.NEQ) && (isChannel(n.X) && isLiteral(n.Y) || isChannel(n.Y) && isLiteral(n.X))
	case *ast.SwitchStmt:
		return isChannel(n.Tag)
	}
	return false
}
