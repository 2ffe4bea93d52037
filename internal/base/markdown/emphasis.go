package markdown

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	gtext "github.com/yuin/goldmark/text"

	"github.com/parley/parley/internal/base/text"
)

// emphasisParser reads *, _ and ~~ as people mean them. CommonMark does not
// close **注意：**后文, and takes 2*3*4, 3**2 + 4**2, __init__ and 3~5 for markup.
// In doubt a mark is text: a stray one is only ugly, and a lost one changes the meaning.
type emphasisParser struct{}

func (emphasisParser) Trigger() []byte { return []byte("*_~") }

var (
	reservedName = regexp.MustCompile(`^__[[:alnum:]]+(?:_[[:alnum:]]+)*__`)
	boldLetters  = regexp.MustCompile(`^\*\*\pL{2,}\*\*`)
	// nameGoesOn matches what follows a mark inside a path, a pattern or a formula.
	nameGoesOn = regexp.MustCompile(`^(?:[({^\\]|[./][[:alnum:]])`)
)

func (emphasisParser) Parse(_ ast.Node, block gtext.Reader, pc parser.Context) ast.Node {
	before := block.PrecendingCharacter()
	line, segment := block.PeekLine()
	if name := reservedName.Find(line); name != nil {
		return take(block, len(name))
	}
	d := parser.ScanDelimiter(line, before, 1, delimiters(line[0]))
	if d == nil {
		return nil
	}
	rest := line[d.OriginalLength:]
	after := ' '
	if len(rest) > 0 {
		after, _ = utf8.DecodeRune(rest)
	}
	if d.Char != '_' && (isWide(before) || isWide(after)) {
		d.CanOpen, d.CanClose = !unicode.IsSpace(after), !unicode.IsSpace(before)
	}
	switch {
	case d.Char == '~' && d.OriginalLength != 2, before == '/' && after == '/':
		d.CanOpen, d.CanClose = false, false
	case d.Char == '~':
	case d.Char == '_' || d.OriginalLength == 1:
		d.CanOpen = d.CanOpen && startsPhrase(before, after)
		d.CanClose = d.CanClose && !isNarrowWord(after) && !nameGoesOn.Match(rest)
	case (isNarrowWord(before) || strings.ContainsRune(")]}", before)) && !isWide(after): // perhaps a power
		d.CanOpen = d.CanOpen && boldLetters.Match(line)
		d.CanClose = d.CanClose && !unicode.IsDigit(after)
	}
	d.Segment = segment.WithStop(segment.Start + d.OriginalLength)
	block.Advance(d.OriginalLength)
	pc.PushDelimiter(d)
	return d
}

// startsPhrase reports whether a light mark between two characters stands where a phrase can begin.
func startsPhrase(before, after rune) bool {
	switch {
	case strings.ContainsRune("/,;)]}", after):
		return false
	case before > unicode.MaxASCII:
		return !isWord(before)
	}
	return unicode.IsSpace(before) || strings.ContainsRune(`([>"'*_~|:-`, before) && before != after
}

func isWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }

func isNarrowWord(r rune) bool { return isWord(r) && !isWide(r) }

func isASCIIWord(r rune) bool {
	return r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// isWide reports whether r is a CJK character or its punctuation.
func isWide(r rune) bool {
	return text.IsCJK(r) || r >= 0x3000 && r <= 0x303f || r >= 0xff00 && r <= 0xff60
}

// delimiters is the [parser.DelimiterProcessor] of one character.
type delimiters byte

func (d delimiters) IsDelimiter(b byte) bool { return b == byte(d) }

func (delimiters) CanOpenCloser(opener, closer *parser.Delimiter) bool {
	return opener.Char == closer.Char
}

func (d delimiters) OnMatch(consumes int) ast.Node {
	if d == '~' {
		return east.NewStrikethrough()
	}
	return ast.NewEmphasis(consumes)
}
