package web

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
)

// prose shows Markdown from anyone. local is as for [markdown.Page], and may be nil.
func prose(source string, local func(string) string) templ.Component {
	if local == nil {
		local = func(string) string { return "" }
	}
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		copyButton := `<button type="button" class="copy">` + t(ctx, "Copy", "复制") + "</button>"
		page := strings.NewReplacer("<pre>", `<div class="codeblock">`+copyButton+`<pre tabindex="0">`, "</pre>", "</pre></div>").Replace(markdown.Page(source, local))
		_, err := io.WriteString(w, `<div class="prose">`+page+"</div>")
		return err
	})
}

func indented(input json.RawMessage) string {
	var out bytes.Buffer
	_ = json.Indent(&out, input, "", "  ") // the log holds only valid JSON
	return text.Clip(out.String(), 4000)
}

// domID makes anything fit to be in an element's id. Nothing stays nothing.
func domID(s string) string {
	if s == "" {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(s)))
}

// count groups a number's digits.
func count(n int) string {
	s := strconv.Itoa(n)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func when(t time.Time) string { return t.Local().Format("2006-01-02 15:04") }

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
