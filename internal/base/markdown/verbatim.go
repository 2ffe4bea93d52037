package markdown

import (
	"bytes"
	"regexp"
	"unicode"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	gtext "github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"

	"github.com/parley/parley/internal/base/text"
)

// The parsers of this file find text with a syntax of its own, in which
// Markdown's marks mean something else.

// maxVerbatim bounds how far they look from where they stand.
const maxVerbatim = 2000

// take consumes n bytes as text in which there is no markup.
func take(block gtext.Reader, n int) *ast.String {
	line, _ := block.PeekLine()
	block.Advance(n)
	return ast.NewString(line[:n])
}

func lookAhead(block gtext.Reader) []byte {
	line, _ := block.PeekLine()
	return line[:min(len(line), maxVerbatim)]
}

// addressParser reads a bare address, from the colon after its scheme.
type addressParser struct{}

func (addressParser) Trigger() []byte { return []byte(":") }

func (addressParser) Parse(_ ast.Node, block gtext.Reader, pc parser.Context) ast.Node {
	line := lookAhead(block)
	if !bytes.HasPrefix(line, []byte("://")) || !isASCIIWord(block.PrecendingCharacter()) {
		return nil
	}
	address := line[:addressLength(string(line))]
	// Emphasis that began before the address may end in it.
	open := openMarks(pc)
	if open['*'] {
		address, _, _ = bytes.Cut(address, []byte("*"))
	}
	if open['_'] || open['~'] {
		address = bytes.TrimRight(address, "_~")
	}
	node := take(block, len(address))
	node.Value = []byte(unescape(address))
	return node
}

// openMarks returns the emphasis marks that wait for their end, going by the latest of each.
func openMarks(pc parser.Context) map[byte]bool {
	open := map[byte]bool{}
	for d := pc.LastDelimiter(); d != nil; d = d.PreviousDelimiter {
		if _, known := open[d.Char]; !known && (d.CanOpen || d.CanClose) {
			open[d.Char] = d.CanOpen
		}
	}
	return open
}

// addressLength finds the end of the address that s starts with. Brackets
// around it and punctuation after it belong to the sentence.
func addressLength(s string) (length int) {
	open := 0
	for i, r := range s {
		switch r {
		case '(', '[':
			open++
		case ')', ']':
			open--
		case '<', '>', '"', '`':
			return length
		case '.', ',', ';', ':', '!', '?', '\'':
			continue
		}
		if open < 0 || unicode.IsSpace(r) || r > unicode.MaxASCII && !isWord(r) {
			return length
		}
		length = i + len(string(r))
	}
	return length
}

var (
	// dollars is a formula, and not two prices: it has no space just inside its
	// marks unless it holds TeX, and no word just after them.
	dollars = text.Pattern(`^(\$\$[^$\x60]+\$\$|\$[^\s$*\x60](?:[^$\x60]*[^\s$\x60])?\$|\$ [^$\x60]*[\\^{][^$\x60]* \$)(?:[^\w$]|_|$)`)
	price   = regexp.MustCompile(`^\$\d[^\\^_{]*$`)
)

// formulaParser reads TeX within a line, with the marks around it.
type formulaParser struct{}

func (formulaParser) Trigger() []byte { return []byte(`$\`) }

func (formulaParser) Parse(_ ast.Node, block gtext.Reader, _ parser.Context) ast.Node {
	line := lookAhead(block)
	if line[0] == '$' {
		match := dollars().FindSubmatch(line)
		if match == nil || price.Match(match[1]) {
			return nil
		}
		return take(block, len(match[1]))
	}
	for _, marks := range [][2]string{{`\(`, `\)`}, {`\[`, `\]`}} {
		rest, opened := bytes.CutPrefix(line, []byte(marks[0]))
		if !opened {
			continue
		}
		// Without an operator these are escaped brackets.
		inside, _, closed := bytes.Cut(rest, []byte(marks[1]))
		if closed && bytes.ContainsAny(inside, `\_^{=*+<>`) && !bytes.ContainsRune(inside, '`') {
			return take(block, len(marks[0])+len(inside)+len(marks[1]))
		}
	}
	return nil
}

// literalBackslash finds a backslash that cannot be an escape.
var literalBackslash = regexp.MustCompile(`(?:^|[^\\])\\[[:alnum:]]`)

// backslashParser keeps all the backslashes of a word in which one is no
// escape, such as a Windows path or a regular expression.
type backslashParser struct{}

func (backslashParser) Trigger() []byte { return []byte(`\`) }

func (backslashParser) Parse(_ ast.Node, block gtext.Reader, _ parser.Context) ast.Node {
	const reach, spaces = 200, " \t\n"
	line, segment := block.PeekLine()
	if len(line) < 2 || !util.IsPunct(line[1]) || line[1] == '|' { // a table's cells escape it
		return nil
	}
	before, after := block.Source()[max(0, segment.Start-reach):segment.Start], line[:min(len(line), reach)]
	before = before[bytes.LastIndexAny(before, spaces)+1:]
	if end := bytes.IndexAny(after, spaces); end >= 0 {
		after = after[:end]
	}
	switch {
	case !literalBackslash.Match(before) && !literalBackslash.Match(after):
		return nil
	case line[1] == '*': // it may end emphasis
		return take(block, 1)
	}
	return take(block, 2)
}

var (
	displayStart = regexp.MustCompile(`^ {0,3}(?:\$\$\w|(?:\$\$|\\\[)(?:\s*$|.*\\[[:alpha:]])|\\begin\{)`)
	displayEnd   = regexp.MustCompile(`\$\$|\\\]`)
)

// displayParser reads a formula of several lines as a code block, or its lines
// would be taken for list items and headings. A blank line ends it, as in TeX.
type displayParser struct{}

func (displayParser) Trigger() []byte { return []byte(`$\`) }

func (displayParser) Open(_ ast.Node, reader gtext.Reader, _ parser.Context) (ast.Node, parser.State) {
	line, segment := reader.PeekLine()
	if !displayStart.Match(line) || displayEnd.Match(bytes.TrimSpace(line)[2:]) {
		return nil, parser.NoChildren
	}
	node := ast.NewCodeBlock()
	node.Lines().Append(segment)
	reader.AdvanceToEOL()
	return node, parser.NoChildren
}

func (displayParser) Continue(node ast.Node, reader gtext.Reader, _ parser.Context) parser.State {
	line, segment := reader.PeekLine()
	lines := node.Lines()
	last := lines.At(lines.Len() - 1)
	if util.IsBlank(line) || lines.Len() > 1 && displayEnd.Match(last.Value(reader.Source())) {
		return parser.Close
	}
	lines.Append(segment)
	reader.AdvanceToEOL()
	return parser.Continue | parser.NoChildren
}

func (displayParser) Close(ast.Node, gtext.Reader, parser.Context) {}
func (displayParser) CanInterruptParagraph() bool                  { return true }
func (displayParser) CanAcceptIndentedLine() bool                  { return false }
