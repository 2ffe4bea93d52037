package knowledge

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parley/parley/internal/embedding"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// indexed returns a library in which an assistant's name is its pattern.
func indexed(t testing.TB, files map[string]string) *Library {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	data := t.TempDir()
	dir := filepath.Join(data, "knowledge")
	for name, content := range files {
		must(os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	s, err := store.Open(t.Context(), filepath.Join(data, "parley.db"), slog.Default())
	must(err)
	t.Cleanup(func() { _ = s.Close() })
	l := Open(Options{Dir: dir, Store: s, Tools: toolcenter.New(toolcenter.Options{}), Logger: slog.Default(),
		Chosen: func(assistant string) []string { return []string{assistant} }})
	must(l.index(t.Context(), l.listing().files, false))
	return l
}

func TestSplit(t *testing.T) {
	const file = "Intro\n\nTitle\n=====\n\n## C#\nUse tabs.\n```\n# not a heading\n```\n### Alone\n## 饮食 ##\n不吃肉\n"
	want := []store.Passage{{Text: "Intro"}, {Heading: "Title > C#", Text: "Use tabs.\n```\n# not a heading\n```"},
		{Heading: "Title > C# > Alone", Text: "Alone"}, {Heading: "Title > 饮食", Text: "不吃肉"}}
	for _, saved := range []string{file, strings.ReplaceAll(file, "\n", " \r\n")} {
		if got := split("a.md", saved); !slices.Equal(got, want) {
			t.Errorf("got %+v", got)
		}
	}
	long, joined := strings.Repeat("这是一个句子。", 500), ""
	for _, p := range split("a.txt", long) {
		joined += p.Text
		if len(p.Text) > passageBytes || !strings.HasSuffix(p.Text, "。") {
			t.Errorf("a passage of %d bytes: %s", len(p.Text), p.Text)
		}
	}
	if joined != long {
		t.Error("text was lost")
	}
	for name, header := range map[string]string{"a.csv": "name,phone\n", "a.md": "| name | phone |\n"} {
		if got := split(name, header+strings.Repeat("| a, | 1 |\n", 300)); len(got) < 2 || !strings.HasPrefix(got[1].Text, header) {
			t.Errorf("%s: a later passage lacks the header", name)
		}
	}
}

func TestSplitLosesNoWords(t *testing.T) {
	long := strings.Repeat("A long paragraph. ", 20) + "Wanted"
	for _, file := range []string{long + "\n---\nMore.", "# " + long, "# Wanted\n\u3000\n# Next\nMore.", "# Wanted\n## \u3000\n# Next\nMore."} {
		got := split("a.md", file)
		if !slices.ContainsFunc(got, func(p store.Passage) bool { return strings.Contains(p.Heading+p.Text, "Wanted") }) {
			t.Errorf("%q gives %+v", file, got)
		}
	}
}

func TestTheBestPassageIsFoundAmongCommonWords(t *testing.T) {
	l := indexed(t, map[string]string{
		"a.md": strings.Repeat("# One\nannual report\n# Two\nleave the room\n", 2*perTerm),
		"b.md": "Your annual leave is 25 days.",
		"c.md": "# Report\nSend it on Friday.",
		"d.md": "办公室可以带猫",
	})
	for query, want := range map[string]string{"How much annual leave do I get?": "b.md", "annual leave": "b.md", "reports": "c.md", "猫": "d.md"} {
		found, err := l.search(t.Context(), toolcenter.Caller{Assistant: "*"}, query)
		if err != nil || len(found) == 0 || found[0].Path != want {
			t.Errorf("%s: got %v, %v", query, found, err)
		}
	}
}

// BenchmarkHandbook has 10,000 files of about 2.5 KB, half of them Chinese, whose words are as uneven in frequency as a language's.
func BenchmarkHandbook(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	rank := rand.NewZipf(random, 1.1, 2, 19_999)
	sentence := func(chinese bool, length int) string {
		var s strings.Builder
		for range length {
			if n := rune(rank.Uint64()); chinese {
				s.WriteString(string([]rune{0x4e00 + n%2999, 0x4e00 + n%1999}))
			} else {
				fmt.Fprint(&s, "w", n, " ")
			}
		}
		return s.String()
	}
	files := map[string]string{}
	for i := range 10_000 {
		for range 3 {
			files[fmt.Sprintf("team%d/page%d.md", i%21, i)] += "## " + sentence(i%2 == 0, 3) + "\n\n" + sentence(i%2 == 0, 160) + "\n\n"
		}
	}
	l := indexed(b, files)
	for _, query := range []struct{ name, pattern, text string }{
		{"rare_word", "*", "w9000"}, {"common_words", "*", "w0 w1 w2 w3 w4 w5"}, {"one_folder", "team7", "w0 w10 w100 w1000"},
		{"long_english", "*", sentence(false, 20)}, {"long_chinese", "*", sentence(true, 12)},
	} {
		b.Run(query.name, func(b *testing.B) {
			for b.Loop() {
				if found, err := l.search(b.Context(), toolcenter.Caller{Assistant: query.pattern}, query.text); err != nil || len(found) == 0 {
					b.Fatal(len(found), err)
				}
			}
		})
	}
	b.Run("sketches", func(b *testing.B) {
		all := make([]sketch, 30_000)
		for i := range all {
			all[i] = sketch{make(embedding.Sketch, 1536/64), int64(i), "a.md"}
			for j := range all[i].Sketch {
				all[i].Sketch[j] = random.Uint64()
			}
		}
		for b.Loop() {
			likest(all, all[0].Sketch, choice{"*"})
		}
	})
	b.Run("start", func(b *testing.B) {
		for b.Loop() {
			Open(l.options)
		}
	})
	b.Run("rescan", func(b *testing.B) {
		for b.Loop() {
			if err := l.index(b.Context(), list(l.options.Dir).files, false); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("whole_start", func(b *testing.B) {
		if err := l.options.Store.Close(); err != nil {
			b.Fatal(err)
		}
		compareStarts(b, filepath.Dir(l.options.Dir))
	})
}

func TestASheetsPassagesRepeatItsColumnNamesWhateverStandsAbove(t *testing.T) {
	rows := strings.Repeat("bolt,\"small, black, cheap, strong\",3\n", 200)
	for _, above := range []string{"", "Price list,,\n,,\n", "sep=,\n", "# Exported: today\n", "\"Prices, all, of them\",\"\",\"\"\n"} {
		got := split("a.csv", above+"item,note,price\n"+rows)
		if last := got[len(got)-1].Text; len(got) < 2 || !strings.HasPrefix(last, "item,note,price\n") {
			t.Errorf("under %q the last passage is %.40q", above, last)
		}
	}
}
