// Splitting is a pure function, which the race detector would only slow down.
//go:build !race

package connectors_test

import (
	"encoding/json"
	"flag"
	"html"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/parley/parley/connectors/discord"
	"github.com/parley/parley/connectors/feishu"
	"github.com/parley/parley/connectors/telegram"
	"github.com/parley/parley/internal/base/markdown"
	feishutest "github.com/parley/parley/internal/fake/feishu"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// The properties are repeatable. -rapid.seed and -rapid.checks still override it.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

type failer interface {
	Helper()
	Fatalf(string, ...any)
}

func keep(s string, wanted func(rune) bool) string {
	return strings.Map(func(r rune) rune {
		if wanted(r) {
			return r
		}
		return -1
	}, s)
}

func visible(s string) string {
	return keep(s, func(r rune) bool { return !unicode.IsSpace(r) && r != '\u200b' })
}

// written is the text of a document, with its list markers or without.
func written(d markdown.Doc, markers bool) string {
	var out strings.Builder
	for _, b := range d {
		if markers {
			out.WriteString(b.Marker)
		}
		for _, s := range slices.Concat(b.Spans, slices.Concat(slices.Concat(b.Rows...)...)) {
			out.WriteString(s.Text)
		}
	}
	return out.String()
}

// onTelegram returns what people see of an answer, in markup and in the plain fallback.
func onTelegram(t failer, source string) (rich, plain string) {
	t.Helper()
	var shown, fallback strings.Builder
	for _, part := range new(telegram.Platform).Split(source) {
		text, err := telegramtest.CheckText(part.Rich, "HTML")
		if err != nil {
			t.Fatalf("Telegram refuses %.300q: %v", part.Rich, err)
		}
		if _, err := telegramtest.CheckText(part.Plain, ""); err != nil {
			t.Fatalf("Telegram refuses the plain %.300q: %v", part.Plain, err)
		}
		shown.WriteString(text)
		fallback.WriteString(part.Plain)
	}
	return shown.String(), fallback.String()
}

// onFeishu is onTelegram for Feishu.
func onFeishu(t failer, source string) (rich, plain string) {
	t.Helper()
	size := func(s string) int { // content is JSON inside a JSON string
		inner, _ := json.Marshal(s)
		outer, _ := json.Marshal(string(inner))
		return len(outer)
	}
	const envelope = 2000
	var shown, fallback strings.Builder
	for _, part := range new(feishu.Platform).Split(source) {
		text, fault := feishutest.ReadMarkdown(part.Rich)
		switch {
		case fault != nil:
			t.Fatalf("Feishu refuses %.300q: %s", part.Rich, fault.Message)
		case size(part.Rich) > 30_000-envelope, size(part.Plain) > 150_000-envelope, strings.TrimSpace(part.Plain) == "":
			t.Fatalf("a part has %d bytes as a card and %d as text", size(part.Rich), size(part.Plain))
		case strings.Contains(strings.ToLower(part.Rich), "<at "):
			t.Fatalf("%.300q can mention people", part.Rich)
		}
		if text = html.UnescapeString(text); part.Rich == "" {
			text = part.Plain
		}
		shown.WriteString(text)
		fallback.WriteString(part.Plain)
	}
	return shown.String(), fallback.String()
}

// onDiscord returns the markup itself, since Discord takes any that is short enough.
func onDiscord(t failer, source string) (rich, plain string) {
	t.Helper()
	var shown, fallback strings.Builder
	for _, part := range new(discord.Platform).Split(source) {
		if len(utf16.Encode([]rune(part.Rich))) > 2000 || strings.TrimSpace(part.Rich) == "" || part.Plain == "" {
			t.Fatalf("Discord refuses these %d bytes: %.300q", len(part.Rich), part.Rich)
		}
		shown.WriteString(part.Rich)
		fallback.WriteString(part.Plain)
	}
	return shown.String(), fallback.String()
}

func same(t failer, what, got, want string) {
	t.Helper()
	if got != want {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		at = max(0, at-30)
		t.Fatalf("%s shows %.100q, want %.100q", what, got[at:], want[at:])
	}
}

func subsequence(t failer, what, got, want string) {
	t.Helper()
	for i, r := range want {
		var found bool
		if _, got, found = strings.Cut(got, string(r)); !found {
			t.Fatalf("%s lost %.60q", what, want[i:])
		}
	}
}

// checkRendering holds what each platform shows to the parsed text, punctuation included.
func checkRendering(t failer, source string) {
	t.Helper()
	doc := markdown.Parse(source)
	rich, plain := onTelegram(t, source)
	want := visible(written(doc.WithoutTables(), true))
	same(t, "Telegram", visible(rich), want)
	subsequence(t, "Telegram's plain text", plain, want) // it spells out links too

	rich, _ = onFeishu(t, source)
	if parts := new(feishu.Platform).Split(source); doc.Tables() == 0 || len(parts) == 1 { // else headers are repeated
		same(t, "Feishu", visible(rich), visible(written(doc, false)))
	}
}

// prose is the letters that the generator uses for words, and never for markup.
func prose(s string) string {
	return keep(s, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) || r == '😀' })
}

var pieces = rapid.OneOf(
	rapid.SampledFrom([]string{"слово", "да", "λόγος", "注意", "后文", "😀", " ", " ", "\n", "\n", "\n\n"}),
	rapid.SampledFrom(strings.Split("*,**,***,_,__,~,~~,`,``,\\,<,>,&,!,[,],(,),|,#,-,+,=,:,.,\",x,2,\t,    ,：,。,“,”,（,\r,\x00,\xff,\u00a0", ",")),
	rapid.SampledFrom([]string{"\n# ", "\n> ", "\n- ", "\n  - ", "\n    - ", "\n1. ", "\n   7. ", "\n- [x] ", "\n```\n", "\n```go\n", "\n```", "\n~~~\n", "\n---\n",
		"\n| а | б |\n|---|:-:|\n", "| в | г |\n", "| д | е | ж |\n", "](https://example.com/a_(b)?c=1&d=2)", "](tg://user?id=1)", "![", "<https://example.com>",
		"<b>", "</b>", "<br>", "\n<div>", "<!--", "-->", `<at id=all></at>`, `<at user_id="all">`, "@_all", "&amp;", "&#60;", "&lt;"}),
	rapid.SampledFrom([]string{"https://example.com/", "__x__", "$", "$$", "\n$$\n", `\(`, `\)`, `\[`, `\]`, `\x`, "\n3. ", "\n2) "}),
)

var answers = rapid.Custom(func(t *rapid.T) string {
	var out strings.Builder
	for range rapid.IntRange(1, 3).Draw(t, "runs") {
		run := strings.Join(rapid.SliceOfN(pieces, 1, 30).Draw(t, "pieces"), "")
		out.WriteString(strings.Repeat(run, rapid.SampledFrom([]int{1, 1, 1, 1, 1, 1, 2, 5, 400}).Draw(t, "times")))
	}
	return out.String()
})

func TestEveryPartIsAcceptedAndNothingIsLost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := answers.Draw(t, "source")
		checkRendering(t, source)
		doc := markdown.Parse(source)
		same(t, "the parsed text", prose(written(doc, false)), prose(source))
		markup, _ := onDiscord(t, source) // its markup holds the addresses of links too
		if doc.Tables() == 0 {
			subsequence(t, "Discord", prose(markup), prose(source))
		}
		for name, on := range map[string]func(failer, string) (string, string){"Telegram": onTelegram, "Feishu": onFeishu} {
			rich, plain := on(t, source)
			if doc.Tables() == 0 {
				same(t, name, prose(rich), prose(source))
				same(t, name+"'s plain text", prose(plain), prose(source))
			} else if got, want := len(prose(rich)), len(prose(source)); got < want { // headers move and repeat
				t.Fatalf("%s shows %d bytes of prose, want %d or more", name, got, want)
			}
		}
	})
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"a *b", "\u00a0>", "**注意：**后文", "# h\n- a\n  1. b\n\n> q\n> ```go\n> x\n> ```", "| a | b |\n|---|---|\n| `x\\|y` | 2 | 3 |",
		"![x](https://example.com/a.png) [y](tg://user?id=1)", `<at id=all></at> &lt; \* ~~s~~`, strings.Repeat("**a** ", 120)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) { checkRendering(t, source) })
}

// These make a parser quadratic, or a message grow, unless something bounds them.
func TestPathologicalInput(t *testing.T) {
	const size = 40_000
	fill := func(s string) string { return strings.Repeat(s, size/len(s)) }
	for name, source := range map[string]string{
		"styles": fill("*a* "), "open emphasis": fill("*a _b "), "unmatched": fill("a** b_ *c "), "brackets": fill("["), "open links": fill("[a]("),
		"nested links": fill("![") + fill("](http://a)"), "quotes": fill(">") + "a", "lists": fill("- ") + "a", "items": fill("- a\n"),
		"dollars": fill("$a "), "formulas": fill(`\(`), "addresses": fill("*a http://_ "), "backslashes": fill(`\.`), "numbers": fill("7. a\n"),
		"ticks": "`` " + fill("`") + " ``", "at tags": "```\n" + fill("<at "), "word": fill("字"), "escapes": "# " + fill("<"),
		"wide table":  fill("|a")[:size/4] + "\n" + fill("|-")[:size/4] + "\n" + fill("b\n"),
		"long header": "|" + fill("a") + "|\n|-|\n" + fill("b\n"), "long table": "|a|b|\n|-|-|\n" + fill("|1|2|\n"), "tables": fill("|a|\n|-|\n\n"),
	} {
		t.Run(name, func(t *testing.T) {
			for _, on := range []func(failer, string) (string, string){onTelegram, onFeishu, onDiscord} {
				if shown, _ := on(t, source); shown == "" || len(shown) > 20*len(source) {
					t.Errorf("%d bytes are shown for %d", len(shown), len(source))
				}
			}
		})
	}
}
