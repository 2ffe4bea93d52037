// Package markdown reads a model's Markdown. For chat platforms it makes a flat
// document that can be cut anywhere and still be rendered whole, and for the
// console safe HTML. It does no I/O.
package markdown

import (
	"html"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"
	gtext "github.com/yuin/goldmark/text"
)

// A Doc is a list of blocks. Nesting has become each block's Quote and Marker.
type Doc []Block

// A Kind is a kind of block.
type Kind int

// The kinds of block.
const (
	Paragraph Kind = iota
	Heading
	Preformatted
	Table
)

// A Block is a paragraph, heading, code block or table.
type Block struct {
	Kind  Kind
	Quote bool
	// Depth counts the lists around the block; Marker is set if it starts an item.
	Depth  int
	Marker string
	// Tight blocks follow the previous one with no blank line.
	Tight    bool
	Language string
	Spans    []Span
	// Rows are a table's cells, the header first.
	Rows [][][]Span
}

// A Style is a set of text styles.
type Style uint8

// The styles.
const (
	Bold Style = 1 << iota
	Italic
	Strike
	Code
)

// A Span is text in one style.
type Span struct {
	Text  string
	Style Style
	Link  string
}

// Parse reads Markdown. HTML in it is text, and images become links.
func Parse(source string) Doc {
	source = strings.ToValidUTF8(lineEnds.Replace(source), "\ufffd")
	rest := ""
	if len(source) > maxSource {
		cut := strings.LastIndexByte(source[:maxSource], '\n') + 1
		source, rest = source[:cut], source[cut:]
	}
	w := walker{source: []byte(source)}
	w.children(markdownParser.Parse(gtext.NewReader(w.source)), Block{})
	w.add(Block{Spans: []Span{{Text: rest}}})
	if len(w.doc) == 0 { // all markup, such as a lone "#"
		w.add(Block{Spans: []Span{{Text: strings.TrimSpace(source)}}})
	}
	return w.doc
}

type walker struct {
	source []byte
	doc    Doc
	// The list item that the next block starts.
	marker string
	tight  bool
	// spelled makes the marker a part of the text, where no platform can renumber it.
	spelled bool
}

func (w *walker) add(b Block) {
	if b.Kind != Table && w.marker == "" && strings.TrimSpace(b.Text()) == "" {
		return
	}
	if w.marker != "" && b.Kind != Paragraph { // the marker gets a line of its own
		w.add(Block{Quote: b.Quote, Depth: b.Depth})
		w.tight = true
	}
	b.Marker = w.marker
	b.Tight = w.tight
	if w.spelled {
		b.Spans = append([]Span{{Text: b.Marker}}, b.Spans...)
		b.Marker = ""
		b.Depth--
	}
	w.marker = ""
	w.tight = false
	w.spelled = false
	w.doc = append(w.doc, b)
}

func (w *walker) children(parent ast.Node, in Block) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		b := in
		switch n := n.(type) {
		case *ast.Blockquote:
			b.Quote = true
			w.children(n, b)
			continue
		case *ast.List:
			w.list(n, b)
			continue
		case *ast.Heading:
			b.Kind = Heading
			b.Spans = w.inlines(nil, n, Span{})
		case *ast.FencedCodeBlock:
			b.Kind = Preformatted
			b.Language = language.FindString(string(n.Language(w.source)))
			b.Spans = w.lines(n)
			if n.Info != nil { // what follows the language, such as a file's name, is kept
				if more := strings.TrimPrefix(string(n.Info.Value(w.source)), b.Language); more != "" {
					b.Spans[0].Text = strings.TrimRight(strings.TrimSpace(more)+"\n"+b.Spans[0].Text, "\n")
				}
			}
		case *ast.CodeBlock:
			b.Kind = Preformatted
			b.Spans = w.lines(n)
		case *ast.HTMLBlock:
			b.Spans = w.lines(n)
			if n.HasClosure() {
				b.Spans[0].Text = strings.Trim(b.Spans[0].Text+"\n"+string(n.ClosureLine.Value(w.source)), "\n")
			}
		case *ast.ThematicBreak:
			b.Spans = []Span{{Text: "———"}}
		case *east.Table:
			b.Kind = Table
			b.Rows = w.rows(n)
		default:
			b.Spans = w.inlines(nil, n, Span{})
		}
		w.add(b)
	}
}

var language = regexp.MustCompile(`^[\w+#.-]{1,24}$`)

func (w *walker) list(list *ast.List, in Block) {
	if w.marker != "" { // an item that starts with a list
		w.add(in)
	}
	in.Depth++
	all, irregular := markers(list)
	item := list.FirstChild()
	for i, marker := range all {
		w.marker = marker
		w.spelled = irregular
		w.tight = list.IsTight && (in.Depth > 1 || i > 0)
		w.children(item, in)
		if w.marker != "" {
			w.add(in)
		}
		item = item.NextSibling()
	}
}

func (w *walker) lines(n ast.Node) []Span {
	return []Span{{Text: strings.TrimRight(string(n.Lines().Value(w.source)), "\n")}}
}

func (w *walker) rows(table *east.Table) (rows [][][]Span) {
	for row := table.FirstChild(); row != nil; row = row.NextSibling() {
		var cells [][]Span
		for cell := row.FirstChild(); cell != nil; cell = cell.NextSibling() {
			spans := w.inlines(nil, cell, Span{})
			for i, s := range spans {
				if s.Style&Code == 0 {
					spans[i].Text = lineBreak.ReplaceAllString(s.Text, "\n")
				}
			}
			cells = append(cells, spans)
		}
		rows = append(rows, cells)
	}
	return rows
}

// maxLink bounds an address, so that one link always fits in a message.
const maxLink = 1000

var (
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\x00", "")
	lineBreak = regexp.MustCompile(`(?i)<br ?/?>`)
	safeLink  = regexp.MustCompile(`(?i)^(https?://|mailto:)[^\s<>"]+$`)
	escaped   = regexp.MustCompile(`\\[[:punct:]]|&#?\w{1,32};`)
)

func unescape(raw []byte) string {
	return escaped.ReplaceAllStringFunc(string(raw), func(s string) string {
		if s[0] == '\\' {
			return s[1:]
		}
		// The html package also takes "&notit;" for "&not" and some letters.
		if decoded := html.UnescapeString(s); !strings.HasSuffix(decoded, ";") || decoded == ";" {
			return decoded
		}
		return s
	})
}

func appendSpan(spans []Span, like Span, text string) []Span {
	like.Text = text
	if text == "" {
		return spans
	}
	if n := len(spans); n > 0 && spans[n-1].Style == like.Style && spans[n-1].Link == like.Link && len(spans[n-1].Text) < 1024 {
		spans[n-1].Text += text
		return spans
	}
	return append(spans, like)
}

func (w *walker) inlines(spans []Span, parent ast.Node, in Span) []Span {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		s := in
		switch n := n.(type) {
		case *ast.Text:
			text := unescape(n.Segment.Value(w.source))
			if in.Style&Code != 0 {
				text = strings.ReplaceAll(string(n.Segment.Value(w.source)), "\n", " ")
			}
			if n.SoftLineBreak() || n.HardLineBreak() {
				text += "\n"
			}
			spans = appendSpan(spans, s, text)
		case *ast.String:
			spans = appendSpan(spans, s, string(n.Value))
		case *east.TaskCheckBox:
			spans = appendSpan(spans, s, map[bool]string{true: "☑ ", false: "☐ "}[n.IsChecked])
		case *ast.AutoLink:
			spans = appendSpan(spans, s, string(n.Label(w.source)))
		case *ast.Link:
			spans = w.link(spans, n, s, unescape(n.Destination))
		case *ast.Image:
			spans = w.link(spans, n, s, unescape(n.Destination))
		case *ast.CodeSpan:
			s.Style |= Code
		case *ast.Emphasis:
			s.Style |= map[int]Style{1: Italic, 2: Bold}[n.Level]
		case *east.Strikethrough:
			s.Style |= Strike
		}
		if n.Kind() != ast.KindLink && n.Kind() != ast.KindImage {
			spans = w.inlines(spans, n, s)
		}
	}
	return spans
}

// link shows the address as text where it is not a web link, since a platform
// would drop it, or act on it as on tg://user.
func (w *walker) link(spans []Span, n ast.Node, in Span, url string) []Span {
	if len(url) > maxLink || !safeLink.MatchString(url) || in.Link != "" {
		spans = w.inlines(spans, n, in)
		if url == "" {
			return spans
		}
		return appendSpan(spans, in, " ("+url+")")
	}
	in.Link = url
	if strings.TrimSpace(plain(w.inlines(nil, n, in))) == "" {
		return appendSpan(spans, in, url)
	}
	return w.inlines(spans, n, in)
}

func plain(spans []Span) string {
	if len(spans) == 1 {
		return spans[0].Text
	}
	var out strings.Builder
	for _, s := range spans {
		out.WriteString(s.Text)
	}
	return out.String()
}
