package discord

import (
	"strings"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
)

// maxText leaves room in Discord's 2,000 characters for the note that closes a question.
const maxText = 1900

// Split implements [connectors.Platform].
func (*Platform) Split(source string) (parts []connectors.Part) {
	short := func(s string) bool { return text.UTF16Length(s) <= maxText }
	fits := func(d markdown.Doc) bool {
		plain := d.Plain()
		return short(plain) && short(escape(plain)) && short(render(d))
	}
	for _, d := range markdown.Parse(source).WithoutTables().Split(fits) {
		parts = append(parts, connectors.Part{Rich: render(d), Plain: d.Plain()})
	}
	return parts
}

// render writes Discord's Markdown, which has no character references and keeps line breaks.
func render(d markdown.Doc) string {
	var out strings.Builder
	for i, b := range d {
		switch {
		case i == 0:
		case b.Tight:
			out.WriteString("\n")
		case b.Quote && d[i-1].Quote:
			out.WriteString("\n> \n")
		default:
			out.WriteString("\n\n")
		}
		block := renderBlock(b)
		if b.Quote {
			block = "> " + strings.ReplaceAll(block, "\n", "\n> ")
		}
		out.WriteString(block)
	}
	return out.String()
}

func renderBlock(b markdown.Block) string {
	if b.Kind == markdown.Preformatted {
		return "```" + b.Language + "\n" + apart(b.Text()) + "\n```"
	}
	var body strings.Builder
	for _, s := range b.Spans {
		piece := renderSpan(s)
		if before := body.String(); before != "" && strings.IndexAny(piece, "*_~`") == 0 && piece[0] == before[len(before)-1] {
			body.WriteString("\u200b") // or the two marks would be read as one
		}
		body.WriteString(piece)
	}
	if b.Kind == markdown.Heading {
		return "### " + strings.ReplaceAll(body.String(), "\n", " ")
	}
	return strings.Replace(b.Prefix(), "•", "-", 1) + body.String()
}

// apart keeps backticks in code from ending it, since Discord has no longer fences.
func apart(code string) string {
	for strings.Contains(code, "``") {
		code = strings.ReplaceAll(code, "``", "`\u200b`")
	}
	return code
}

var linkEscaper = strings.NewReplacer("(", "%28", ")", "%29", " ", "%20", ">", "%3E")

func renderSpan(s markdown.Span) string {
	core := strings.TrimSpace(s.Text)
	if core == "" {
		return s.Text
	}
	before, after, _ := strings.Cut(s.Text, core) // spaces go outside the marks
	out := escape(core)
	switch {
	case s.Style&markdown.Code != 0 && strings.Contains(core, "`"):
		out = "`` " + apart(core) + " ``"
	case s.Style&markdown.Code != 0:
		out = "`" + core + "`"
	}
	target := linkEscaper.Replace(s.Link)
	switch {
	case s.Link == "":
	case s.Link == core && strings.HasPrefix(core, "http"):
		out = "<" + target + ">"
	case strings.HasPrefix(s.Link, "http") && !strings.Contains(core, "://"): // Discord masks no other link
		out = "[" + out + "](" + target + ")"
	default:
		out += " (" + escape(s.Link) + ")"
	}
	for i, mark := range []string{"**", "*", "~~"} {
		if s.Style&(1<<i) != 0 {
			out = mark + out + mark
		}
	}
	return before + out + after
}

// markup matches what Discord could take for markup, and addresses, which a backslash would break.
var markup = text.Pattern(`https?://[^\s<]+|[\\*_~|\x60<\[\]]|(?m)^[ \t]*[-#>]`)

// escape makes text show as it is.
func escape(s string) string {
	return markup().ReplaceAllStringFunc(s, func(match string) string {
		if strings.HasPrefix(match, "http") {
			return match
		}
		last := len(match) - 1
		return match[:last] + `\` + match[last:]
	})
}
