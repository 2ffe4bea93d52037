package markdown

import (
	"bytes"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	gtext "github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// Some input takes the parser quadratic time. What is past one of these bounds
// is shown as it was written.
const (
	maxSource  = 256 << 10
	maxNesting = 32
	maxInlines = 2000 // in one paragraph
	// maxGrowth bounds a table written out as records, against its source.
	maxGrowth = 16
)

var markdownParser = parser.NewParser(
	parser.WithBlockParsers(blockParsers()...),
	parser.WithInlineParsers(
		util.Prioritized(extension.NewTaskCheckBoxParser(), 0),
		util.Prioritized(bounded{parser.NewCodeSpanParser()}, 100),
		util.Prioritized(bounded{parser.NewLinkParser()}, 200),
		util.Prioritized(bounded{parser.NewAutoLinkParser()}, 300),
		util.Prioritized(bounded{addressParser{}}, 400),
		util.Prioritized(bounded{formulaParser{}}, 410),
		util.Prioritized(bounded{backslashParser{}}, 420),
		util.Prioritized(bounded{emphasisParser{}}, 500),
	),
	// Link reference definitions are left as text, since dropping them would lose a list of sources.
	parser.WithParagraphTransformers(util.Prioritized(tables{}, 200)),
	parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 0)),
)

func blockParsers() []util.PrioritizedValue {
	all := parser.DefaultBlockParsers()
	for i, p := range all {
		switch p.Value {
		case parser.NewBlockquoteParser(), parser.NewListParser():
			all[i].Value = shallow{p.Value.(parser.BlockParser)}
		case parser.NewListItemParser():
			all[i].Value = numbered{p.Value.(parser.BlockParser)}
		}
	}
	return append(all, util.Prioritized(displayParser{}, 750))
}

type shallow struct{ parser.BlockParser }

func (p shallow) Open(parent ast.Node, reader gtext.Reader, pc parser.Context) (ast.Node, parser.State) {
	for n, depth := parent, 0; n != nil; n, depth = n.Parent(), depth+1 {
		if depth == maxNesting {
			return nil, parser.NoChildren
		}
	}
	return p.BlockParser.Open(parent, reader, pc)
}

type bounded struct{ parser.InlineParser }

func (p bounded) Parse(parent ast.Node, block gtext.Reader, pc parser.Context) ast.Node {
	if parent.ChildCount() > maxInlines {
		return nil
	}
	return p.InlineParser.Parse(parent, block, pc)
}

func (p bounded) CloseBlock(parent ast.Node, block gtext.Reader, pc parser.Context) {
	if closer, ok := p.InlineParser.(parser.CloseBlocker); ok {
		closer.CloseBlock(parent, block, pc)
	}
}

// tables are GitHub's, except that cells beyond the header's count join the
// last one. GitHub drops them.
type tables struct{}

func (tables) Transform(paragraph *ast.Paragraph, reader gtext.Reader, pc parser.Context) {
	source := reader.Source()
	lines := paragraph.Lines()
	for i := 1; i < lines.Len(); i++ {
		header, rule := lines.At(i-1), lines.At(i)
		if len(bytes.Trim(rule.Value(source), "|-: \t\n")) > 0 {
			continue
		}
		perRow := header.Len() + 8*bytes.Count(rule.Value(source), []byte("|"))
		if perRow*(lines.Len()-i) > maxGrowth*(lines.At(lines.Len()-1).Stop-header.Start) {
			return
		}
	}
	parent := paragraph.Parent()
	next := paragraph.NextSibling()
	extension.NewTableParagraphTransformer().Transform(paragraph, reader, pc)
	made := parent.LastChild()
	if next != nil {
		made = next.PreviousSibling()
	}
	if made.Kind() != east.KindTable {
		return
	}
	if paragraph.Parent() != nil {
		// A rule below the table would make a heading of the text above it, and move that down.
		above := ast.NewParagraph()
		above.SetLines(lines)
		parent.ReplaceChild(parent, paragraph, above)
		parser.NewParagraphParser().Close(above, reader, pc)
	}
	for row := made.FirstChild(); row != nil; row = row.NextSibling() {
		if cell := row.LastChild().Lines(); cell.Len() > 0 {
			last := cell.At(0)
			rest, _, _ := bytes.Cut(source[last.Stop:], []byte("\n"))
			cell.Set(0, last.WithStop(last.Stop+len(bytes.TrimRight(rest, "| \t"))))
		}
	}
}
