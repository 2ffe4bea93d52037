package document

import (
	"errors"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

var errFull = errors.New("the text has reached its limit")

// markdown collects a document's text, up to [MaxTextBytes].
type markdown struct {
	body strings.Builder
	full bool
}

// err tells a reader when to stop.
func (m *markdown) err() error {
	if m.full {
		return errFull
	}
	return nil
}

func (m *markdown) write(s string) {
	if m.full {
		return
	}
	fitting := text.Head(s, MaxTextBytes-m.body.Len())
	m.body.WriteString(fitting)
	m.full = len(fitting) < len(s)
}

// gap ends a block with an empty line.
func (m *markdown) gap() {
	if m.body.Len() > 0 && !strings.HasSuffix(m.body.String(), "\n\n") {
		m.write("\n")
	}
}

func (m *markdown) paragraph(s string) {
	if strings.TrimSpace(s) != "" {
		m.gap()
		m.write(strings.TrimRight(strings.TrimLeft(s, "\n"), " \t\n") + "\n\n")
	}
}

func (m *markdown) heading(level int, s string) {
	s = strings.Join(strings.Fields(s), " ")
	if s != "" {
		m.paragraph(strings.Repeat("#", min(level, 6)) + " " + s)
	}
}

// item writes an item of a list, whose levels count from 0.
func (m *markdown) item(level int, marker, s string) {
	s = strings.TrimSpace(s)
	if s != "" {
		m.write(strings.Repeat("  ", clampLevel(level)) + marker + " " + s + "\n")
	}
}

const (
	maxListLevel = 8
	// maxColumns is Excel's own limit.
	maxColumns = 16384
	// maxSpan bounds the cells that one merged cell of a page or a Word table stands for.
	maxSpan = 100
)

// table writes rows under the first as their header.
func (m *markdown) table(rows [][]string) {
	width := 0
	for _, row := range rows {
		width = max(width, len(row))
	}
	if width == 0 {
		return
	}
	m.gap()
	m.header(rows[0], width)
	for _, row := range rows[1:] {
		m.row(row)
	}
	m.gap()
}

func (m *markdown) header(cells []string, width int) {
	padded := make([]string, width)
	copy(padded, cells)
	m.row(padded)
	m.write(strings.Repeat("|---", width) + "|\n")
}

func (m *markdown) row(cells []string) {
	for _, cell := range cells {
		if m.full {
			return
		}
		m.write("| " + strings.ReplaceAll(oneLine(cell), "|", `\|`) + " ")
	}
	m.write("|\n")
}

// oneLine keeps a cell's lines apart without ending its row.
func oneLine(s string) string {
	var lines []string
	for line := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "<br>")
}

// script marks raised (^) or lowered (_) text, so that 10⁶ does not read as 106.
func script(mark, s string) string { return wrap(mark+"(", s, ")") }

// wrap puts marks around a text, inside its spaces. A blank one gets none.
func wrap(opening, s, closing string) string {
	core := strings.TrimSpace(s)
	if core == "" {
		return s
	}
	return strings.Replace(s, core, opening+core+closing, 1)
}

func link(label, target string) string {
	if target == "" || target == label || strings.TrimSpace(label) == "" {
		return label
	}
	return "[" + label + "](" + text.Head(target, maxAddressBytes) + ")"
}

const maxAddressBytes = 2 << 10

// struck marks text that is crossed out, so that it does not read as standing.
func struck(is bool, s string) string {
	if !is {
		return s
	}
	return wrap("~~", s, "~~")
}
