package document

import (
	"cmp"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// drawnText returns the paragraphs of a shape, a line each.
func drawnText(shape *node, links relations) string {
	var out markdown
	var counts drawnCounts
	for p := range shape.all("p") {
		var line markdown
		for run := range p.all("r", "fld", "br") {
			line.write(drawnRun(run, links))
		}
		if line.body.Len() > 0 {
			level := clampLevel(p.child("pPr").number("lvl"))
			out.write(strings.Repeat("  ", level) + counts.next(level, p.child("pPr", "buAutoNum")) + line.body.String())
		}
		out.write("\n")
	}
	return strings.TrimSpace(out.body.String())
}

// drawnCounts numbers the paragraphs of a shape, at each level.
type drawnCounts [maxListLevel + 1]struct{ start, count int }

// drawnNumerals gives Word's name for the start of a scheme's name, such as alphaLcParenR.
var drawnNumerals = map[string]string{"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}

// next returns a paragraph's number. One without, or with another start, ends the count of its level.
func (c *drawnCounts) next(level int, numbering *node) string {
	if numbering == nil {
		clear(c[level:])
		return ""
	}
	clear(c[level+1:])
	start := cmp.Or(numbering.number("startAt"), 1)
	if c[level].start != start {
		c[level].start = start
		c[level].count = 0
	}
	c[level].count++
	format := drawnNumerals[text.Head(numbering.attr("type"), len("alphaLc"))]
	return numeral(format, start+c[level].count-1) + ". "
}

func drawnRun(run *node, links relations) string {
	look := run.child("rPr")
	content := struck(strings.HasSuffix(look.attr("strike"), "lStrike"), run.child("t").text())
	switch {
	case run.name == "br":
		return "\n"
	case look.number("baseline") > 0:
		return script("^", content)
	case look.number("baseline") < 0:
		return script("_", content)
	}
	return link(content, links.target(look.child("hlinkClick"), "id"))
}

// picture stands for a picture inside a document, which is not passed on.
func picture(n *node) string {
	if description := text.Line(n.find("cNvPr").attr("descr"), 300); description != "" {
		return "[picture, not shown: " + description + "]"
	}
	return "[picture, not shown]"
}

// graphic writes a picture, table, chart or diagram of the drawing language that the formats share.
func (a *archive) graphic(n *node, links relations, out *markdown) error {
	switch n.name {
	case "pic":
		out.paragraph(picture(n))
	case "tbl":
		out.table(drawnTable(n, links))
	case "chart":
		chart, err := a.tree(links.target(n, "id"), "chartSpace")
		writeChart(chart, out)
		return err
	case "relIds":
		diagram, err := a.tree(links.target(n, "dm"), "dataModel")
		out.paragraph("[diagram]\n" + drawnText(diagram, relations{}))
		return err
	}
	return nil
}

func drawnTable(n *node, links relations) (rows [][]string) {
	var above []string
	for tr := range n.all("tr") {
		var row []string
		for tc := range tr.all("tc") {
			if tc.flag("vMerge") && len(row) < len(above) {
				row = append(row, above[len(row)])
			} else {
				row = append(row, drawnText(tc, links))
			}
		}
		rows = append(rows, row)
		above = row
	}
	return rows
}

// writeChart writes the values that a chart was last drawn from, a line for each series.
func writeChart(chart *node, out *markdown) {
	out.paragraph("[chart] " + drawnText(chart.child("chart", "title"), relations{}))
	for series := range chart.all("ser") {
		categories := map[string]string{}
		labels := cmp.Or(series.child("cat"), series.child("xVal"))
		format := parseFormat(labels.find("formatCode").text())
		for point := range cmp.Or(labels.find("lvl"), labels).all("pt") {
			categories[point.attr("idx")] = text.Line(format.show(point.child("v").text(), false), 100) + " = "
		}
		var values []string
		figures := cmp.Or(series.child("val"), series.child("yVal"))
		format = parseFormat(figures.find("formatCode").text())
		for point := range figures.all("pt") {
			values = append(values, categories[point.attr("idx")]+format.show(point.child("v").text(), false))
		}
		out.item(0, "-", cmp.Or(series.child("tx").find("v").text(), "Series")+": "+strings.Join(values, "; "))
	}
	out.gap()
}
