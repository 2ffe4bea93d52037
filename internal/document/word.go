package document

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

var hyperlinkField = text.Pattern(`^\s*HYPERLINK\s+"([^"]+)"`)

// A wordReader reads one Word file, with tracked changes taken as accepted.
type wordReader struct {
	*archive
	// links are those of the part being read.
	links  relations
	styles map[string]wordStyle
	lists  map[string]*wordList
	// repeated counts the bytes that merged cells have copied, which multiply in tables within tables.
	repeated int
	// failure is the first error from a part that the text refers to.
	failure error
}

// A wordStyle is what a style or a paragraph says of its place in the outline.
type wordStyle struct {
	basedOn   string
	heading   int
	list      string
	listLevel int
}

func readWord(a *archive, main string, out *markdown) error {
	parts, err := a.relations(main)
	if err != nil {
		return err
	}
	w := &wordReader{archive: a, links: parts, styles: map[string]wordStyle{}}
	if err := a.each(parts.first("styles"), w.addStyle, "style"); err != nil {
		return err
	}
	w.lists, err = readLists(a, parts.first("numbering"))
	if err != nil {
		return err
	}
	err = a.each(main, func(n *node) error {
		w.block(n, out)
		return cmp.Or(w.failure, out.err())
	}, "p", "tbl")
	if err != nil {
		return err
	}
	return w.margins(parts, out)
}

// margins writes what stands around the body: notes, comments, headers and footers.
func (w *wordReader) margins(parts relations, out *markdown) (err error) {
	written := map[string]bool{}
	for _, part := range parts.inOrder {
		if !slices.Contains([]string{"footnotes", "endnotes", "comments", "header", "footer"}, part.kind) {
			continue
		}
		w.links, err = w.relations(part.target)
		if err != nil {
			return err
		}
		err = w.each(part.target, func(n *node) error {
			label := "[" + part.kind + "]"
			if n.attr("id") != "" {
				label = noteMark(n.name, n)
			}
			if author := n.attr("author"); author != "" {
				label += " (" + author + ")"
			}
			content := w.inside(n)
			if line := label + ": " + content; content != "" && !written[line] {
				written[line] = true
				out.paragraph(line)
			}
			return out.err()
		}, "footnote", "endnote", "comment", "hdr", "ftr")
		if err != nil {
			return err
		}
	}
	return w.failure
}

func noteMark(kind string, n *node) string { return "[^" + kind + n.attr("id") + "]" }

func (w *wordReader) addStyle(n *node) error {
	style := styleOf(n.child("pPr"))
	style.basedOn = n.child("basedOn").attr("val")
	style.heading = cmp.Or(headingLevel(n.child("name").attr("val")), style.heading)
	w.styles[n.attr("styleId")] = style
	return nil
}

// headingLevel knows the built-in styles, whose names are English in every language.
func headingLevel(style string) int {
	if strings.EqualFold(style, "title") {
		return 1
	}
	digits, isHeading := strings.CutPrefix(strings.ToLower(style), "heading")
	level, err := strconv.Atoi(strings.TrimSpace(digits))
	if !isHeading || err != nil {
		return 0
	}
	return level
}

func styleOf(properties *node) wordStyle {
	style := wordStyle{
		basedOn:   properties.child("pStyle").attr("val"),
		list:      properties.child("numPr", "numId").attr("val"),
		listLevel: properties.child("numPr", "ilvl").number("val"),
	}
	style.heading = headingLevel(style.basedOn)
	if outline := properties.child("outlineLvl"); outline != nil {
		style.heading = outline.number("val") + 1
	}
	return style
}

// inherit completes a style from those that it is based on, which may form a loop.
func (w *wordReader) inherit(style wordStyle) wordStyle {
	for range 10 {
		parent := w.styles[style.basedOn]
		style.basedOn = parent.basedOn
		style.heading = cmp.Or(style.heading, parent.heading)
		if style.list == "" {
			style.list = parent.list
			style.listLevel = cmp.Or(style.listLevel, parent.listLevel)
		}
	}
	return style
}

func (w *wordReader) block(n *node, out *markdown) {
	if n.name == "tbl" {
		w.table(n, out)
		return
	}
	content := w.inline(n)
	if content == "" && n.child("pPr", "rPr", "del") != nil {
		return
	}
	style := w.inherit(styleOf(n.child("pPr")))
	marker := w.lists[style.list].next(style.listLevel)
	switch {
	case style.heading >= 1 && style.heading <= 9 && strings.TrimSpace(content) != "": // 10 is body text
		out.heading(style.heading, marker+" "+content)
	case marker != "":
		out.item(style.listLevel, marker, content)
	default:
		out.paragraph(content)
	}
}

// inside returns the paragraphs and tables in a cell, a note or a text box.
func (w *wordReader) inside(n *node) string {
	var out markdown
	for block := range n.all("p", "tbl") {
		w.block(block, &out)
	}
	return strings.TrimSpace(out.body.String())
}

func (w *wordReader) table(n *node, out *markdown) {
	var rows [][]string
	var above []string
	for tr := range n.all("tr") {
		if tr.child("trPr", "del") != nil {
			continue
		}
		row := blanks(tr.child("trPr", "gridBefore").number("val"))
		for tc := range tr.all("tc") {
			content := w.inside(tc)
			if merge := tc.child("tcPr", "vMerge"); merge != nil && merge.attr("val") != "restart" && len(row) < len(above) {
				content = cmp.Or(content, w.repeat(above[len(row)]))
			}
			row = append(row, content)
			if len(row) < maxSpan {
				row = append(row, blanks(tc.child("tcPr", "gridSpan").number("val")-1)...)
			}
		}
		rows = append(rows, row)
		above = row
	}
	out.table(rows)
}

// repeat returns a merged cell's content for a further row, while there is room for it.
func (w *wordReader) repeat(content string) string {
	if w.repeated > MaxTextBytes {
		return ""
	}
	w.repeated += len(content)
	return content
}

func blanks(n int) []string { return make([]string, min(max(n, 0), maxSpan)) }

func (w *wordReader) inline(n *node) string {
	var out markdown
	for _, c := range n.children {
		out.write(w.piece(c))
	}
	return out.body.String()
}

// piece returns the text of one element of a paragraph.
func (w *wordReader) piece(n *node) string {
	switch n.name {
	case "pPr", "rPr", "del", "moveFrom", "rt":
		return ""
	case "t":
		return n.text()
	case "tab", "ptab":
		return "\t"
	case "br", "cr":
		return "\n"
	case "noBreakHyphen":
		return "-"
	case "sym":
		return symbol(n)
	case "checkBox":
		return checkBox(n)
	case "hyperlink":
		return link(w.inline(n), w.links.target(n, "id"))
	case "instrText":
		if address := hyperlinkField().FindStringSubmatch(n.text()); address != nil {
			return "(" + address[1] + ") "
		}
		return ""
	case "footnoteReference", "endnoteReference", "commentReference":
		return noteMark(strings.TrimSuffix(n.name, "Reference"), n)
	case "txbxContent":
		return "\n" + w.inside(n) + "\n"
	case "pic", "imagedata":
		return picture(n)
	case "chart", "relIds":
		var out markdown
		w.failure = cmp.Or(w.failure, w.graphic(n, w.links, &out))
		return "\n" + out.body.String()
	case "sup": // this and the rest are parts of equations
		return script("^", w.inline(n))
	case "sub":
		return script("_", w.inline(n))
	case "num":
		return "(" + w.inline(n) + ")/"
	case "den", "d":
		return "(" + w.inline(n) + ")"
	case "rad":
		return "√(" + w.inline(n) + ")"
	}
	switch n.child("rPr", "vertAlign").attr("val") {
	case "superscript":
		return script("^", w.inline(n))
	case "subscript":
		return script("_", w.inline(n))
	}
	return struck(isOn(n.child("rPr", "strike")) || isOn(n.child("rPr", "dstrike")), w.inline(n))
}

// isOn reads one of Word's switches, which are on by being there.
func isOn(n *node) bool {
	return n != nil && !slices.Contains([]string{"0", "false", "off"}, n.attr("val"))
}

func checkBox(n *node) string {
	if isOn(cmp.Or(n.child("checked"), n.child("default"))) {
		return "☑"
	}
	return "☐"
}

// symbols are the characters of symbol fonts with which forms are filled in.
var symbols = map[string]string{
	"Wingdings A8": "☐", "Wingdings 6F": "☐", "Wingdings FE": "☑", "Wingdings FD": "☒", "Wingdings FC": "✓", "Wingdings FB": "✗",
	"Wingdings 2 A3": "☐", "Wingdings 2 52": "☑",
}

func symbol(n *node) string {
	code, _ := strconv.ParseUint(n.attr("char"), 16, 16)
	return cmp.Or(symbols[fmt.Sprintf("%s %02X", n.attr("font"), code&0xff)], "[symbol]")
}
