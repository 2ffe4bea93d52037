package discord

import (
	"strings"
	"testing"
)

func TestMarkdownIsWrittenInDiscordsDialect(t *testing.T) {
	for source, want := range map[string]string{
		"**bold**, _italic_ and ~~gone~~":     "**bold**, *italic* and ~~gone~~",
		"# Title\n\n- a\n  - b\n\n> q\n> r":   "### Title\n\n- a\n  - b\n\n> q\n> r",
		"1. one\n2. two":                      "1. one\n2. two",
		"snake_case, 2 * 3, a || b &amp; c":   `snake\_case, 2 \* 3, a \|\| b & c`,
		`\# no heading`:                       `\# no heading`,
		"hello &lt;@1&gt;":                    `hello \<@1>`,
		"[doc](https://example.com/a_(b))":    "[doc](https://example.com/a_%28b%29)",
		"see https://example.com/a_b_c":       "see https://example.com/a_b_c",
		"`a_b` and `` a`b ``":                 "`a_b` and `` a`b ``",
		"````md\n```go\nx\n```\n````":         "```md\n`\u200b`\u200b`go\nx\n`\u200b`\u200b`\n```",
		"| a | b |\n|---|---|\n| one | two |": "```\na    b\none  two\n```",
	} {
		if parts := new(Platform).Split(source); len(parts) != 1 || parts[0].Rich != want {
			t.Errorf("%q gives %q, want %q", source, parts, want)
		}
	}
}

func BenchmarkSplitLongTable(b *testing.B) {
	source := "| Name | City | Note |\n|---|---|---|\n" + strings.Repeat("| Alice Smith | Paris | paid 12.50 on 2024-01-02 |\n", 2000)
	for b.Loop() {
		new(Platform).Split(source)
	}
}
