package document

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// A wordList numbers paragraphs as Word shows them, since texts refer to "clause 3.2".
type wordList struct {
	levels [maxListLevel + 1]listLevel
	// counts is shared by the lists of one definition.
	counts *[maxListLevel + 1]int
	// restarts are the levels that this list starts anew at their first use.
	restarts [maxListLevel + 1]bool
}

type listLevel struct {
	start           int
	format, pattern string
}

// readLists returns a file's lists by id.
func readLists(a *archive, part string) (map[string]*wordList, error) {
	root, err := a.tree(part, "numbering")
	definitions := map[string]wordList{}
	for n := range root.all("abstractNum") {
		list := wordList{counts: new([maxListLevel + 1]int)}
		list.define(n)
		definitions[n.attr("abstractNumId")] = list
	}
	lists := map[string]*wordList{}
	for n := range root.all("num") {
		list, ok := definitions[n.child("abstractNumId").attr("val")]
		if !ok {
			continue
		}
		list.define(n)
		for override := range n.all("lvlOverride") {
			if start := override.child("startOverride"); start != nil {
				level := clampLevel(override.number("ilvl"))
				list.levels[level].start = start.number("val")
				list.restarts[level] = true
			}
		}
		lists[n.attr("numId")] = &list
	}
	return lists, err
}

func clampLevel(level int) int { return min(max(level, 0), maxListLevel) }

func (l *wordList) define(n *node) {
	for level := range n.all("lvl") {
		l.levels[clampLevel(level.number("ilvl"))] = listLevel{
			start:   level.child("start").number("val"),
			format:  level.find("numFmt").attr("val"),
			pattern: text.Head(level.child("lvlText").attr("val"), 100),
		}
	}
}

// next counts an item and returns its marker. A nil list has none.
func (l *wordList) next(level int) string {
	if l == nil {
		return ""
	}
	level = clampLevel(level)
	if l.restarts[level] {
		l.restarts[level] = false
		l.counts[level] = 0
	}
	l.counts[level]++
	clear(l.counts[level+1:])
	if l.levels[level].format == "bullet" {
		return "-"
	}
	marker := l.levels[level].pattern
	for i, outer := range l.levels[:level+1] {
		l.counts[i] = cmp.Or(l.counts[i], 1)
		marker = strings.ReplaceAll(marker, fmt.Sprint("%", i+1), numeral(outer.format, outer.start+l.counts[i]-1))
	}
	return marker
}

func numeral(format string, n int) string {
	switch {
	case format == "none":
		return ""
	case n < 1 || n > 99:
	case format == "lowerLetter":
		return strings.Repeat(string(rune('a'+(n-1)%26)), 1+(n-1)/26)
	case format == "upperLetter":
		return strings.ToUpper(numeral("lowerLetter", n))
	case format == "lowerRoman":
		return strings.Split(" x xx xxx xl l lx lxx lxxx xc", " ")[n/10] + strings.Split(" i ii iii iv v vi vii viii ix", " ")[n%10]
	case format == "upperRoman":
		return strings.ToUpper(numeral("lowerRoman", n))
	case strings.Contains(format, "Counting"):
		return strings.Split(" 十 二十 三十 四十 五十 六十 七十 八十 九十", " ")[n/10] + strings.Split(" 一 二 三 四 五 六 七 八 九", " ")[n%10]
	}
	return strconv.Itoa(n)
}
