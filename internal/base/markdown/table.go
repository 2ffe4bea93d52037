package markdown

import (
	"slices"
	"strings"
)

// phoneColumns is about how many monospace characters a phone shows in a line.
const phoneColumns = 36

// WithoutTables replaces each table with aligned text if that fits on a phone,
// and otherwise with a short paragraph for each row.
func (d Doc) WithoutTables() (out Doc) {
	for _, b := range d {
		if b.Kind != Table {
			out = append(out, b)
		} else if aligned, ok := b.aligned(); ok {
			out = append(out, Block{Kind: Preformatted, Quote: b.Quote, Spans: []Span{{Text: aligned}}})
		} else {
			out = append(out, b.records()...)
		}
	}
	return out
}

func displayWidth(s string) (width int) {
	for _, r := range s {
		width++
		if isWide(r) || r >= 0x1f300 {
			width++
		}
	}
	return width
}

func (b Block) aligned() (string, bool) {
	widths := make([]int, len(b.Rows[0]))
	total := 0
	for _, row := range b.Rows {
		for i, cell := range row {
			if slices.ContainsFunc(cell, func(s Span) bool { return s.Link != "" || strings.Contains(s.Text, "\n") }) {
				return "", false
			}
			widths[i] = max(widths[i], displayWidth(plain(cell)))
		}
	}
	for _, width := range widths {
		total += width + 2
	}
	if total-2 > phoneColumns {
		return "", false
	}
	var lines []string
	for _, row := range b.Rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(plain(cell) + strings.Repeat(" ", widths[i]+2-displayWidth(plain(cell))))
		}
		lines = append(lines, strings.TrimRight(line.String(), " "))
	}
	return strings.Join(lines, "\n"), true
}

// records writes each row of a table as lines of "header: value".
func (b Block) records() (out Doc) {
	header, rows := b.Rows[0], b.Rows[1:]
	if len(rows) == 0 {
		rows = [][][]Span{make([][]Span, len(header))}
	}
	for _, row := range rows {
		record := Block{Quote: b.Quote}
		for i, cell := range row {
			if i > 0 {
				record.Spans = appendSpan(record.Spans, Span{}, "\n")
			}
			for _, s := range header[i] {
				s.Style |= Bold
				record.Spans = append(record.Spans, s)
			}
			if len(header[i]) > 0 {
				record.Spans = appendSpan(record.Spans, Span{}, ": ")
			}
			record.Spans = append(record.Spans, cell...)
		}
		out = append(out, record)
	}
	return out
}

// Tables counts the tables.
func (d Doc) Tables() (n int) {
	for _, b := range d {
		if b.Kind == Table {
			n++
		}
	}
	return n
}
