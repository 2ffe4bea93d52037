package markdown

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestRendering(t *testing.T) {
	wide := strings.Repeat("w", 40)
	for _, c := range []struct{ name, source, html, markdown string }{
		{"a lone star", "a *b", "a *b", "a &#42;b"},
		{"arithmetic", "2*3*4, 3~5 and snake_case_name", "2*3*4, 3~5 and snake_case_name", "2&#42;3&#42;4, 3&#126;5 and snake_case_name"},
		{"Chinese colon", "**注意：**后文", "<b>注意：</b>后文", "**注意**：后文"},
		{"Chinese quotes", "他说**“你好”**。", "他说<b>“你好”</b>。", "他说“**你好**”。"},
		{"heading and list", "# Plan\n- a\n- [x] b", "<b>Plan</b>\n\n• a\n• ☑ b", "#### Plan\n\n- a\n- ☑ b"},
		{"nested lists", "1. a\n   - b\n     - c\n2. d", "1. a\n  • b\n    • c\n2. d", "1. a\n    - b\n        - c\n2. d"},
		{"a list in a quote", "> - a\n>\n>   - b", "<blockquote>• a\n  • b</blockquote>", "> - a\n>     - b"},
		{"code", "```go\na < b\n```", `<pre><code class="language-go">a &lt; b</code></pre>`, "```go\na < b\n```"},
		{"a fence's title", "```go main.go\nx\n```", "<pre><code class=\"language-go\">main.go\nx</code></pre>", "```go\nmain.go\nx\n```"},
		{"a narrow table", "| a | 名字 |\n|-|-|\n| 10 | b |", "<pre>a   名字\n10  b</pre>", "| a | 名字 |\n| --- | --- |\n| 10 | b |"},
		{"a wide table", "| a | b |\n|-|-|\n| 1 | " + wide + " |", "<b>a</b>: 1\n<b>b</b>: " + wide, "| a | b |\n| --- | --- |\n| 1 | " + wide + " |"},
		{"cells beyond the header", "| a |\n|---|\n| 1 | 2 |", "<pre>a\n1 | 2</pre>", "| a |\n| --- |\n| 1 &#124; 2 |"},
		{"a rule below a table", "above\n| a |\n|---|\n---", "above\n\n<pre>a</pre>\n\n———", "above\n\n| a |\n| --- |\n\n———"},
		{"an image", "![x](https://e.com/a.png)", `<a href="https://e.com/a.png">x</a>`, "[x](https://e.com/a.png)"},
		{"a link that mentions", "[you](tg://user?id=1)", "you (tg://user?id=1)", "you (tg://user?id=1)"},
		{"everyone", "hi <at id=all></at>", "hi &lt;at id=all&gt;&lt;/at&gt;", "hi &#60;at id=all>&#60;/at>"},
		{"a forged button", "a <button>OK</button>", "a &lt;button&gt;OK&lt;/button&gt;", "a &#60;button>OK&#60;/button>"},
	} {
		d := Parse(c.source)
		if got := d.HTML(); got != c.html {
			t.Errorf("%s: HTML is %q, want %q", c.name, got, c.html)
		}
		if got := d.Markdown(); got != c.markdown {
			t.Errorf("%s: Markdown is %q, want %q", c.name, got, c.markdown)
		}
	}
}

func TestSplitting(t *testing.T) {
	for source, want := range map[string][]string{
		"**The first sentence. And then the second.**":                {"**The first sentence**.", "**And then the second**."},
		"Twenty letters here.\n\n# Title\n\nAnd some more.":           {"Twenty letters here.", "#### Title\n\nAnd some more."},
		"- the outer list item\n  - inner\n    - a deep one\n    - b": {"- the outer list item\n    - inner", "- a deep one\n- b"},
		"|h|\n|-|\n|twenty letters here|\n|and twenty more too|":      {"| h |\n| --- |\n| twenty letters here |", "| h |\n| --- |\n| and twenty more too |"},
	} {
		var got []string
		for _, part := range Parse(source).Split(func(d Doc) bool { return len(d.Plain()) <= 36 }) {
			got = append(got, part.Markdown())
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", source, got, want)
		}
	}
}

func FuzzSplitKeepsTheText(f *testing.F) {
	f.Add("# h\n\n**a b** `c` [d](https://e.f)\n\n> - 一。二\n\n```\ng\n```\n|a|b|\n|-|-|\n|1|2|3|", uint8(9))
	f.Fuzz(func(t *testing.T, source string, limit uint8) {
		written := func(d Doc) (s string) {
			for _, b := range d {
				s += strings.Join(strings.Fields(b.Text()), "")
			}
			return s
		}
		doc, got := Parse(source).WithoutTables(), ""
		fits := func(d Doc) bool { return len(written(d)) <= int(limit)+utf8.UTFMax }
		for _, part := range doc.Split(fits) {
			if got += written(part); !fits(part) || !utf8.ValidString(part.HTML()+part.Markdown()) {
				t.Fatalf("the part %q is too long, or cut inside a character", part.Plain())
			}
		}
		if got != written(doc) {
			t.Fatalf("got %q, want %q", got, written(doc))
		}
	})
}

func BenchmarkSplitLongTable(b *testing.B) {
	doc := Parse("| Name | City | Paid |\n|---|---|---|\n" + strings.Repeat("| [Alice](https://example.com) | Paris | 12.50 |\n", 2000))
	for b.Loop() {
		doc.Split(func(d Doc) bool { return len(d.Markdown()) <= 12_000 })
	}
}
