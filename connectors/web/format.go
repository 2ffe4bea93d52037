package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/sessions"
)

// prose shows Markdown from anyone. Its HTML stays text, and its images are links.
func prose(source string) templ.Component {
	var out strings.Builder
	var run markdown.Doc
	flush := func() {
		out.WriteString(strings.ReplaceAll(run.HTML(), "</pre>\n\n", "</pre>\n")) // a block ends its own line
		run = nil
	}
	for _, b := range markdown.Parse(source) {
		if b.Kind != markdown.Table {
			run = append(run, b)
			continue
		}
		flush()
		out.WriteString(`<div class="scroll"><table>`)
		for i, row := range b.Rows {
			tag := map[bool]string{true: "th", false: "td"}[i == 0]
			out.WriteString("<tr>")
			for _, cell := range row {
				fmt.Fprintf(&out, "<%s>%s</%[1]s>", tag, markdown.Doc{{Spans: cell}}.HTML())
			}
			out.WriteString("</tr>")
		}
		out.WriteString("</table></div>")
	}
	flush()
	return templ.Raw(`<div class="prose">` + out.String() + "</div>")
}

// unpack parts what was said from the text of attached files, each paired with its note.
func unpack(content sessions.Content) (said string, files [][2]string) {
	var rest sessions.Content
	for i, b := range content {
		if i > 0 && strings.HasPrefix(content[i-1].Text, "[attached: ") && strings.HasPrefix(b.Text, "```") {
			files = append(files, [2]string{strings.Trim(content[i-1].Text, "[]"), strings.Trim(b.Text, "`\n")})
			rest = rest[:len(rest)-1]
		} else {
			rest = append(rest, b)
		}
	}
	return rest.Text(), files
}

func indented(input json.RawMessage) string {
	var out bytes.Buffer
	_ = json.Indent(&out, input, "", "  ") // the log holds only valid JSON
	return text.Clip(out.String(), 4000)
}

// sentFile returns the path in a call of send_file, or "".
func sentFile(b sessions.Block) string {
	var in struct{ Path string }
	if b.Name != "send_file" || json.Unmarshal(b.Input, &in) != nil {
		return ""
	}
	return in.Path
}

func fileURL(path string) string { return "/chat/file?path=" + url.QueryEscape(path) }

// count groups a number's digits.
func count(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func when(t time.Time) string { return t.Local().Format("2 Jan 15:04") }

// tone is the colour of a state.
func tone(state string) string {
	switch state {
	case "running", "connected", "ok":
		return "good"
	case "failing", "failed", "invalid", "error", "timeout", "panic":
		return "bad"
	}
	return "plain"
}
