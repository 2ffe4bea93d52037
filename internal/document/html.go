package document

import (
	"bytes"
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
	"golang.org/x/net/html/charset"

	"github.com/parley/parley/internal/base/text"
)

const (
	// maxPageTags bounds the tree of a page. The parser bounds its depth.
	maxPageTags = 1 << 20
	// maxRedirectDelay, in seconds, tells a redirect from a page that is meant to be read first.
	maxRedirectDelay = 10
)

var (
	charsetTag = text.Pattern(`(?i)<meta\s[^>]*charset\s*=[^>]*>`)
	// refresh is the content of a meta tag, such as "0; url='/new'".
	refresh = text.Pattern(`(?is)^\s*(\d*)[\d.]*\s*[;,\s]\s*(?:url\s*=\s*)?['"]?([^'"]+)`)
)

// metaCharset returns the encoding that a page names, unless the page was since saved as UTF-8.
func metaCharset(page []byte) string {
	tag := charsetTag().Find(page) // the standard looks only in the first kilobyte
	if tag == nil {
		return ""
	}
	_, name, _ := charset.DetermineEncoding(tag, "")
	if name != "iso-2022-jp" && utf8.Valid(page) {
		return ""
	}
	return name
}

// readHTML writes a page as Markdown, and returns where it redirects to, if anywhere.
func readHTML(ctx context.Context, page string, address *url.URL, out *markdown) (*url.URL, error) {
	if strings.Count(page, "<") > maxPageTags {
		return nil, errTooComplex
	}
	// With scripting off, a redirect inside noscript is an element too.
	doc, err := html.ParseWithOptions(timedReader{ctx, strings.NewReader(page)}, html.ParseOptionEnableScripting(false))
	if err != nil { // any text is HTML, unless it nests too deeply
		return nil, errTooComplex
	}
	p := pageReader{base: cmp.Or(address, &url.URL{}), room: MaxTextBytes}
	p.address, _, _ = strings.Cut(p.base.String(), "#")
	p.prepare(doc, 0)

	conv := converter.NewConverter(
		converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(commonmark.WithListEndComment(false))),
		converter.WithEscapeMode(converter.EscapeModeDisabled), // a model would copy the backslash in snake\_case
	)
	for _, tag := range []string{"nav", "svg", "template"} {
		conv.Register.TagType(tag, converter.TagTypeRemove, converter.PriorityStandard)
	}
	conv.Register.Renderer(p.render, converter.PriorityEarly)
	body, err := conv.ConvertNode(doc, converter.WithContext(ctx))
	if p.room < 0 {
		return nil, errTooComplex
	}
	out.heading(1, p.title)
	out.paragraph(string(body))
	if p.scriptless && len(bytes.TrimSpace(body)) > 500 { // it only leads to a plea for JavaScript
		return nil, err
	}
	return p.redirect, err
}

type pageReader struct {
	address  string
	base     *url.URL
	title    string
	redirect *url.URL
	// scriptless means that the redirect is only for browsers without scripts.
	scriptless bool
	// room is what is left for all that makes the text longer than the page: links and merged cells.
	room int
}

func attribute(n *html.Node, name string) string {
	for _, a := range n.Attr {
		if a.Key == name {
			return strings.TrimSpace(a.Val)
		}
	}
	return ""
}

// prepare reads a page's head, completes its links, marks raised and lowered
// text, and flattens lists and quotes that nest too deeply.
func (p *pageReader) prepare(n *html.Node, indents int) {
	switch n.DataAtom {
	case atom.Title:
		if p.title == "" && n.FirstChild != nil && n.Namespace == "" {
			p.title = text.Line(n.FirstChild.Data, 200)
		}
	case atom.Base:
		if target, err := p.base.Parse(attribute(n, "href")); err == nil {
			p.base = target
		}
	case atom.Sup:
		enclose(n, "^(")
	case atom.Sub:
		enclose(n, "_(")
	case atom.Rt:
		enclose(n, "(")
	case atom.Meta:
		p.noteRedirect(n)
	case atom.Ul, atom.Ol, atom.Blockquote:
		indents++
		if indents > maxListLevel {
			n.Data, n.DataAtom = "div", atom.Div
		}
	}
	for i, a := range n.Attr {
		if a.Key == "href" || a.Key == "src" {
			n.Attr[i].Val = p.resolve(a.Val)
		}
	}
	for child := range n.ChildNodes() {
		p.prepare(child, indents)
	}
}

// enclose puts brackets around an element's content. As text, they also last inside code.
func enclose(n *html.Node, opening string) {
	if n.FirstChild != nil {
		n.InsertBefore(&html.Node{Type: html.TextNode, Data: opening}, n.FirstChild)
		n.AppendChild(&html.Node{Type: html.TextNode, Data: ")"})
	}
}

func (p *pageReader) resolve(reference string) string {
	if p.room < 0 {
		return ""
	}
	target, err := p.base.Parse(strings.TrimSpace(reference))
	if err != nil || target.Scheme == "data" {
		return ""
	}
	address := target.String()
	p.room -= len(address)
	return address
}

func (p *pageReader) noteRedirect(meta *html.Node) {
	match := refresh().FindStringSubmatch(attribute(meta, "content"))
	if match == nil || p.redirect != nil || !strings.EqualFold(attribute(meta, "http-equiv"), "refresh") {
		return
	}
	delay, _ := strconv.Atoi(match[1])
	target, err := p.base.Parse(strings.TrimSpace(match[2]))
	if err != nil || delay > maxRedirectDelay || target.Scheme != "http" && target.Scheme != "https" {
		return
	}
	target.Fragment = ""
	if target.String() != p.address { // or else it only reloads
		p.redirect = target
		p.scriptless = meta.Parent.DataAtom == atom.Noscript
	}
}

// render writes the elements whose meaning the converter would lose.
func (p *pageReader) render(ctx converter.Context, w converter.Writer, n *html.Node) converter.RenderStatus {
	if ctx.Err() != nil || p.room < 0 {
		return converter.RenderSuccess
	}
	if n.Namespace == "math" {
		_, _ = w.WriteString(cmp.Or(attribute(n, "alttext"), formula(ctx, n))) // it is a buffer
		return converter.RenderSuccess
	}
	var rendered string
	switch n.DataAtom {
	case atom.Del, atom.S, atom.Strike:
		rendered = struck(true, renderInside(ctx, n))
	case atom.Option, atom.Button:
		rendered = renderInside(ctx, n) + " "
	case atom.Rp:
	case atom.Ol:
		rendered = "\n\n" + numberedList(ctx, n) + "\n\n"
	case atom.Td, atom.Th, atom.Caption, atom.Dt, atom.Dd, atom.Summary:
		rendered = "\n\n" + renderInside(ctx, n) + "\n\n"
	case atom.Table:
		if isLayout(n) {
			return converter.RenderTryNext
		}
		rendered = "\n\n" + p.table(ctx, n) + "\n\n"
	default:
		return converter.RenderTryNext
	}
	_, _ = w.WriteString(rendered) // it is a buffer
	return converter.RenderSuccess
}

func renderInside(ctx converter.Context, n *html.Node) string {
	var out bytes.Buffer
	ctx.RenderChildNodes(ctx, &out, n)
	return out.String()
}

// isLayout reports whether a table only arranges the page, so that each cell is better read as a block.
func isLayout(table *html.Node) bool {
	for n := range table.Descendants() {
		if slices.Contains([]atom.Atom{atom.Table, atom.H1, atom.H2, atom.Pre}, n.DataAtom) {
			return true
		}
	}
	return attribute(table, "role") == "presentation"
}

// A tallCell is a cell that reaches into the rows below.
type tallCell struct {
	content  string
	rowsLeft int
}

func (p *pageReader) table(ctx converter.Context, table *html.Node) string {
	var out markdown
	var rows [][]string
	var tall []tallCell // by column
	for n := range table.Descendants() {
		switch {
		case p.room < 0:
		case n.DataAtom == atom.Caption:
			out.paragraph(renderInside(ctx, n))
		case n.DataAtom == atom.Tr:
			rows = append(rows, p.row(ctx, n, &tall))
		}
	}
	out.table(rows)
	return out.body.String()
}

// row keeps each cell in its column, and repeats a tall cell in each of its rows.
func (p *pageReader) row(ctx converter.Context, tr *html.Node, tall *[]tallCell) []string {
	row := make([]string, len(*tall))
	taken := make([]bool, len(*tall))
	for column := range *tall {
		if cell := &(*tall)[column]; cell.rowsLeft > 0 {
			cell.rowsLeft--
			row[column] = cell.content
			taken[column] = true
		}
		p.room -= 1 + len(row[column])
	}
	column := 0
	for td := range tr.ChildNodes() {
		if td.DataAtom != atom.Td && td.DataAtom != atom.Th {
			continue
		}
		for column < len(taken) && taken[column] {
			column++
		}
		cell := tallCell{renderInside(ctx, td), span(td, "rowspan") - 1}
		for end := column + min(span(td, "colspan"), maxSpan); column < end && p.room >= 0; column++ {
			if column == len(row) {
				row = append(row, "")
				*tall = append(*tall, tallCell{})
				p.room -= 16
			}
			row[column] = cell.content
			(*tall)[column] = cell
			cell.content = ""
		}
	}
	return row
}

func span(cell *html.Node, name string) int {
	n, _ := strconv.Atoi(attribute(cell, name))
	return max(n, 1)
}
