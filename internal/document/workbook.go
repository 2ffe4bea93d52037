package document

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// maxSharedStrings bounds the table of a workbook's distinct texts.
const maxSharedStrings = 1 << 21

// A workbook is what the sheets of an Excel file share.
type workbook struct {
	*archive
	strings  []string
	styles   []cellStyle
	from1904 bool
}

func readWorkbook(a *archive, main string, out *markdown) error {
	parts, err := a.relations(main)
	if err != nil {
		return err
	}
	root, err := a.tree(main, "workbook")
	if err != nil {
		return err
	}
	w := &workbook{archive: a, from1904: root.child("workbookPr").flag("date1904")}
	if err := a.each(parts.first("sharedStrings"), w.addString, "si"); err != nil {
		return err
	}
	w.styles, err = readStyles(a, parts.first("styles"))
	if err != nil {
		return err
	}
	for sheet := range root.all("sheet") {
		heading := "Sheet: " + sheet.attr("name")
		if cmp.Or(sheet.attr("state"), "visible") != "visible" {
			heading += " (hidden)"
		}
		out.heading(2, heading)
		if err := w.sheet(parts.target(sheet, "id"), out); err != nil {
			return err
		}
	}
	return nil
}

func (w *workbook) addString(n *node) error {
	if len(w.strings) == maxSharedStrings {
		return errTooComplex
	}
	w.strings = append(w.strings, cellText(n))
	return nil
}

// escapedControl is how Excel writes a character that XML cannot hold.
var escapedControl = text.Pattern(`_x00[0-9A-Fa-f]{2}_`)

// cellText joins the runs of a text, without its phonetic guide.
func cellText(n *node) string {
	var out strings.Builder
	for run := range n.all("t", "r", "rPh") {
		switch content := run.child("t").text(); {
		case run.name == "rPh":
		case run.name == "t":
			out.WriteString(run.text())
		case run.child("rPr", "vertAlign").attr("val") == "superscript":
			out.WriteString(script("^", content))
		default:
			out.WriteString(struck(isOn(run.child("rPr", "strike")), content))
		}
	}
	return escapedControl().ReplaceAllStringFunc(out.String(), func(escape string) string {
		code, _ := strconv.ParseUint(escape[2:6], 16, 8)
		return string(rune(code))
	})
}

// sheet writes a sheet's rows as one table, and then its links, comments and text boxes.
func (w *workbook) sheet(part string, out *markdown) error {
	links, err := w.relations(part)
	if err != nil {
		return err
	}
	// Rows stream past, and the header must be as wide as the widest.
	var rows, asides markdown
	var first []string
	width := 0
	err = w.each(part, func(n *node) error {
		if n.name == "hyperlink" {
			if address := links.target(n, "id"); address != "" {
				asides.item(0, "-", "Link in "+n.attr("ref")+": "+address)
			}
			return nil
		}
		cells := w.row(n)
		width = max(width, len(cells))
		if first == nil {
			first = cells
		} else if cells != nil {
			rows.row(cells)
		}
		return rows.err()
	}, "row", "hyperlink")
	if first != nil {
		out.header(first, width)
		out.write(rows.body.String())
	} else {
		out.paragraph("[no cells]")
	}
	if err != nil {
		return err
	}
	err = w.each(links.first("comments"), func(n *node) error {
		asides.item(0, "-", "Comment on "+n.attr("ref")+": "+oneLine(cellText(n)))
		return nil
	}, "comment")
	if err != nil {
		return err
	}
	err = w.each(links.first("drawing"), func(n *node) error {
		if n.name != "sp" {
			asides.item(0, "-", "[picture or chart, not shown]")
		} else if said := drawnText(n, relations{}); said != "" {
			asides.item(0, "-", "Text box: "+oneLine(said))
		}
		return nil
	}, "sp", "pic", "chart")
	out.paragraph(asides.body.String())
	return cmp.Or(err, out.err())
}

// row returns a row's cells up to the last that has a value, or nil.
func (w *workbook) row(n *node) (cells []string) {
	column := 0
	for c := range n.all("c") {
		column = cmp.Or(columnOf(c.attr("r")), column+1)
		value := struck(w.style(c).struck, w.value(c))
		if value == "" || column > maxColumns {
			continue
		}
		cells = append(cells, make([]string, max(0, column-len(cells)))...)
		cells[column-1] = value
	}
	return cells
}

// columnOf returns the column of a reference such as "AB12", from 1, or 0 if it has none.
func columnOf(reference string) (column int) {
	for _, letter := range strings.ToUpper(text.Head(reference, 3)) {
		if letter < 'A' || letter > 'Z' {
			break
		}
		column = column*26 + int(letter-'A') + 1
	}
	return column
}

func (w *workbook) value(c *node) string {
	value := c.child("v").text()
	switch kind := c.attr("t"); {
	case kind == "inlineStr":
		return cellText(c.child("is"))
	case value == "" && c.child("f").text() != "" && (kind != "str" || c.child("v") == nil): // never calculated
		return "=" + c.child("f").text()
	case value == "":
		return ""
	case kind == "s":
		index, err := strconv.Atoi(strings.TrimSpace(value))
		if err != nil || index < 0 || index >= len(w.strings) {
			return "[damaged cell]"
		}
		return w.strings[index]
	case kind == "b" && (value == "1" || value == "true"):
		return "TRUE"
	case kind == "b":
		return "FALSE"
	case kind != "" && kind != "n":
		return value
	}
	return w.style(c).show(value, w.from1904)
}

func (w *workbook) style(c *node) cellStyle {
	if i := c.number("s"); i >= 0 && i < len(w.styles) {
		return w.styles[i]
	}
	return cellStyle{}
}
