package markdown

import (
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/parley/parley/internal/base/text"
)

// Split cuts a document into parts that fit, at the most natural places it
// can: between blocks, then lines, sentences and words. A table is cut between
// rows, with its header repeated.
func (d Doc) Split(fits func(Doc) bool) (parts []Doc) {
	d = slices.Clone(d)
	for len(d) > 0 {
		n := largest(len(d), func(n int) bool { return fits(d[:n]) })
		part := slices.Clone(d[:n])
		d = d[n:]
		if len(d) > 0 && (n == 0 || !fits(d[:1])) {
			// The next block must be cut anyway, so it starts here.
			head, tail, ok := d[0].cut(func(b Block) bool { return fits(append(slices.Clip(part), b)) }, n == 0)
			if ok {
				part = append(part, head)
				d[0] = tail
			} else if n == 0 {
				d = append(d[0].records(), d[1:]...)
				continue
			}
		} else if n > 1 && len(d) > 0 && part[n-1].Kind == Heading && fits(Doc{part[n-1], d[0]}) {
			d = append(Doc{part[n-1]}, d...)
			part = part[:n-1]
		}
		if strings.TrimSpace(part.Plain()) != "" {
			parts = append(parts, part)
		}
	}
	return parts
}

// largest returns the greatest n up to most for which ok holds, or 0, at a
// cost that follows the answer.
func largest(most int, ok func(n int) bool) int {
	known := 0
	for next := 1; next <= most && ok(next); next *= 2 {
		known = next
	}
	return known + sort.Search(min(most, max(2*known-1, 0))-known, func(i int) bool { return !ok(known + i + 1) })
}

// cut returns the longest natural start of a block that fits. With force, a
// block of text gives up at least one character.
func (b Block) cut(fits func(Block) bool, force bool) (head, tail Block, ok bool) {
	head, tail = b, b
	tail.Marker = ""
	if b.Kind == Table {
		rows := largest(len(b.Rows), func(n int) bool {
			head.Rows = b.Rows[:n]
			return fits(head)
		})
		if rows < 2 {
			return head, tail, false
		}
		head.Rows, tail.Rows = b.Rows[:rows], slices.Concat(b.Rows[:1], b.Rows[rows:])
		return head, tail, true
	}
	whole := b.Text()
	at := len(text.Head(whole, largest(len(whole), func(n int) bool {
		head.Spans, _ = cutSpans(b.Spans, len(text.Head(whole, n)))
		return fits(head)
	})))
	const leastWorthIt = 200
	if at < leastWorthIt && !force {
		return head, tail, false
	}
	at = naturalBreak(whole, at)
	if at == 0 {
		_, at = utf8.DecodeRuneInString(whole)
	}
	head.Spans, tail.Spans = cutSpans(b.Spans, at)
	return head, tail, true
}

func naturalBreak(s string, at int) int {
	for _, marks := range [][]string{{"\n\n"}, {"\n"}, {". ", "? ", "! ", "。", "？", "！"}, {" ", "，", "；"}} {
		best := 0
		for _, mark := range marks {
			if i := strings.LastIndex(s[:at], mark); i >= 0 {
				best = max(best, i+len(mark))
			}
		}
		if best > at/2 {
			return best
		}
	}
	return at
}

func cutSpans(spans []Span, at int) (head, tail []Span) {
	for i, s := range spans {
		if at < len(s.Text) {
			left, right := s, s
			left.Text, right.Text = s.Text[:at], s.Text[at:]
			return append(slices.Clip(spans[:i]), left), append([]Span{right}, spans[i+1:]...)
		}
		at -= len(s.Text)
	}
	return spans, nil
}
