package markdown

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/parley/parley/internal/base/text"
)

// maxIndent keeps deep lists readable on a phone.
const maxIndent = 6

const bullet = "• "

func (b Block) gap() string {
	if b.Tight {
		return "\n"
	}
	return "\n\n"
}

// Prefix returns the indentation and the list marker that start the block.
func (b Block) Prefix() string {
	depth := b.Depth
	if b.Marker != "" {
		depth--
	}
	return strings.Repeat("  ", min(depth, maxIndent)) + b.Marker
}

// Text returns the text of the block's spans, with no markup.
func (b Block) Text() string { return plain(b.Spans) }

// Plain renders the document with no markup. A link's address follows its text.
func (d Doc) Plain() string {
	var out strings.Builder
	for i, b := range d.WithoutTables() {
		if i > 0 {
			out.WriteString(b.gap())
		}
		if b.Kind != Preformatted {
			out.WriteString(b.Prefix())
		}
		for j, s := range b.Spans {
			out.WriteString(s.Text)
			if s.Link != "" && s.Link != s.Text && (j+1 == len(b.Spans) || b.Spans[j+1].Link != s.Link) {
				out.WriteString(" (" + s.Link + ")")
			}
		}
	}
	return out.String()
}

// Formatted reports whether Plain would lose anything.
func (d Doc) Formatted() bool {
	return slices.ContainsFunc(d, func(b Block) bool {
		return b.Kind != Paragraph || b.Quote || b.Depth > 0 || slices.ContainsFunc(b.Spans, func(s Span) bool { return s.Style != 0 || s.Link != "" })
	})
}

var htmlEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;")

// HTML renders the document in Telegram's subset of HTML, in which a newline
// is a line break.
func (d Doc) HTML() string {
	var out strings.Builder
	d = d.WithoutTables()
	for i, b := range d {
		if i > 0 {
			out.WriteString(b.gap())
		}
		if b.Quote && (i == 0 || !d[i-1].Quote) {
			out.WriteString("<blockquote>")
		}
		switch code := htmlEscaper.Replace(b.Text()); {
		case b.Kind == Preformatted && b.Language != "":
			out.WriteString(`<pre><code class="language-` + b.Language + `">` + code + "</code></pre>")
		case b.Kind == Preformatted:
			out.WriteString("<pre>" + code + "</pre>")
		default:
			out.WriteString(b.Prefix())
			for _, s := range b.Spans {
				if b.Kind == Heading {
					s.Style |= Bold
				}
				out.WriteString(s.html())
			}
		}
		if b.Quote && (i+1 == len(d) || !d[i+1].Quote) {
			out.WriteString("</blockquote>")
		}
	}
	return out.String()
}

func (s Span) html() string {
	out := htmlEscaper.Replace(s.Text)
	if s.Style&Code != 0 && s.Link == "" { // code can be inside nothing else
		return "<code>" + out + "</code>"
	}
	for i, tag := range []string{"b", "i", "s"} {
		if s.Style&(1<<i) != 0 {
			out = "<" + tag + ">" + out + "</" + tag + ">"
		}
	}
	if s.Link != "" {
		out = `<a href="` + htmlEscaper.Replace(s.Link) + `">` + out + "</a>"
	}
	return out
}

// Markdown renders the document as Markdown with no HTML and no images, in
// which text that looks like markup is written as character references.
func (d Doc) Markdown() string {
	var out strings.Builder
	var items []Block // the open list items; a part may start at any depth
	for i, b := range d {
		if i > 0 && d[i-1].Quote != b.Quote || b.Marker == "" {
			items = nil
		}
		// Only some markers may start a list right below a line of text.
		tight := b.Tight && len(items) > 0 && (b.Depth <= items[len(items)-1].Depth || b.Marker == bullet || b.Marker == "1. ")
		switch {
		case i == 0:
		case tight:
			out.WriteString("\n")
		case b.Quote && d[i-1].Quote:
			out.WriteString("\n>\n")
		default:
			out.WriteString("\n\n")
		}
		var block string
		switch {
		case b.Kind == Preformatted:
			block = text.Fence(b.Language, b.Text())
		case b.Kind == Heading:
			block = "#### " + strings.ReplaceAll(inlineMarkdown(b.Spans), "\n", " ")
			if strings.HasSuffix(block, "#") { // it would be taken for a closing mark
				block = strings.TrimSuffix(block, "#") + "&#35;"
			}
		case b.Kind == Table:
			block = b.tableMarkdown()
		case b.Marker == "":
			block = inlineMarkdown(b.Spans)
		default:
			level := 0
			for level < min(len(items), maxIndent) && items[level].Depth < b.Depth {
				level++
			}
			if level < len(items) && miscounts(items[level], b) { // a paragraph ends that list
				block = "\n" + itemMarkdown(append(items[:level:level], Block{})) + "\n\n"
			}
			items = append(items[:level], b)
			block += itemMarkdown(items)
		}
		if b.Quote {
			block = "> " + strings.ReplaceAll(block, "\n", "\n> ")
		}
		out.WriteString(block)
	}
	return out.String()
}

// itemMarkdown renders the last of some list items, each of which is inside the one before.
func itemMarkdown(items []Block) string {
	indent := ""
	item := items[len(items)-1]
	for _, outer := range items[:len(items)-1] {
		indent += strings.Repeat(" ", max(4, len(outer.Marker)))
	}
	marker := strings.Replace(item.Marker, bullet, "- ", 1)
	body := cmp.Or(inlineMarkdown(item.Spans), "\u200b") // an empty item would be taken for text
	return indent + marker + strings.ReplaceAll(body, "\n", "\n"+indent+strings.Repeat(" ", len(marker)))
}

var cellEscaper = strings.NewReplacer("\n", " ", "|", `\|`)

func (b Block) tableMarkdown() string {
	var lines []string
	for i, row := range b.Rows {
		line := "|"
		for _, cell := range row {
			line += " " + cellEscaper.Replace(inlineMarkdown(cell)) + " |"
		}
		lines = append(lines, line)
		if i == 0 {
			lines = append(lines, "|"+strings.Repeat(" --- |", len(row)))
		}
	}
	return strings.Join(lines, "\n")
}

var (
	// markup matches what could be taken for markup. Its groups match harmless
	// look-alikes first, which stay as they are.
	markup = text.Pattern(`([\pL\pN]_[\pL\pN](?:[\pL\pN]|_[\pL\pN])*| \* )|[*_~\x60\\<\[\]|]|&#?\w+;|(?m)^[ \t]*(?:[-+#>=:]|\d+[.)](?:\s|$))|!$`)
	// decoration is what may not stand just inside emphasis marks.
	decoration = func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
)

func escapeMarkdown(s string) string {
	const marks = "*_~`\\<[]|&-+#>=:.)!"
	if !strings.ContainsAny(s, marks) {
		return s
	}
	return markup().ReplaceAllStringFunc(s, func(match string) string {
		i := strings.IndexAny(match, marks)
		if match == " * " || i > 0 && match[i] == '_' {
			return match
		}
		return match[:i] + "&#" + strconv.Itoa(int(match[i])) + ";" + match[i+1:]
	})
}

func inlineMarkdown(spans []Span) string {
	var out strings.Builder
	marked := false // the output ends with a mark, which the next must not touch
	for _, s := range linkAddresses(spans) {
		var pieces []string
		for line := range strings.SplitSeq(s.Text, "\n") {
			pieces = append(pieces, s.markdown(line))
		}
		piece := strings.Join(pieces, "\n")
		if marked && strings.IndexAny(piece, "*~`") == 0 {
			out.WriteString("\u200b")
		}
		out.WriteString(piece)
		marked = strings.LastIndexAny(piece, "*~`") == len(piece)-1
	}
	return indentation.ReplaceAllString(strings.Trim(out.String(), " \t\n"), "\n")
}

var scheme = regexp.MustCompile(`https?://`)

// linkAddresses makes a link of each bare address that escaping changes, since
// a renderer would end the address at the first escape.
func linkAddresses(spans []Span) (out []Span) {
	for _, s := range spans {
		for from := 0; s.Link == "" && s.Style&Code == 0; {
			at := scheme.FindStringIndex(s.Text[from:])
			if at == nil {
				break
			}
			start := from + at[0]
			from = start + addressLength(s.Text[start:])
			if address := s.Text[start:from]; len(address) <= maxLink && escapeMarkdown(address) != address {
				out = append(appendSpan(out, s, s.Text[:start]), Span{Text: address, Style: s.Style, Link: address})
				s.Text = s.Text[from:]
				from = 0
			}
		}
		if s.Text != "" {
			out = append(out, s)
		}
	}
	return out
}

// indentation is not shown, and after a blank line would start a code block.
var indentation = regexp.MustCompile(`\n[ \t]+`)

var linkEscaper = strings.NewReplacer("(", "%28", ")", "%29", "|", "%7C", `\`, "%5C", "`", "%60")

func (s Span) markdown(line string) string {
	core := strings.TrimFunc(line, decoration)
	var out string
	switch {
	case strings.TrimSpace(line) == "":
		return line
	case s.Style&Code != 0:
		ticks := "`"
		pad := ""
		for strings.Contains(line, ticks) {
			ticks += ticks
			pad = " "
		}
		out = ticks + pad + line + pad + ticks
	case s.Style != 0 && core != "":
		// Punctuation goes outside the marks, where every renderer closes them.
		before, after, _ := strings.Cut(line, core)
		mark := strings.Repeat("*", 2*int(s.Style&Bold)+int(s.Style&Italic)/2)
		if s.Style&Strike != 0 {
			mark = "~~"
		}
		out = escapeMarkdown(before) + mark + escapeMarkdown(core) + mark + escapeMarkdown(after)
	default:
		out = escapeMarkdown(line)
	}
	if s.Link != "" {
		out = "[" + out + "](" + linkEscaper.Replace(s.Link) + ")"
	}
	return out
}
