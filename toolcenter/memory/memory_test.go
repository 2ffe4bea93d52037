package memory

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

var ann = toolcenter.Caller{Person: "p_ann"}

func remembering(t testing.TB, notes ...string) Memory {
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	if _, err := (Memory{Store: s}).Save(t.Context(), ann, notes...); err != nil {
		t.Fatal(err)
	}
	return Memory{Store: s}
}

func TestSearchFindsTheBestNoteFirst(t *testing.T) {
	m := remembering(t, "我是素食主义者", "家里养了一只猫", "Allergic to peanuts", "Team meetings are on Monday", "The team uses GitHub", "我用iPhone拍照")
	for query, want := range map[string]int64{
		"素食": 1, "猫": 2, "PEANUT": 3, "when is the team meeting?": 4, "github": 5, "iphone": 6, "拍照": 6,
		"下个星期我要和几位很久没有见面的老同学一起出去吃顿晚饭，请帮我推荐几家适合素食者的餐厅": 1,
		`" OR scope:* NEAR(`: 0, "the": 0, "p_ann": 0,
	} {
		found, err := m.matching(t.Context(), ann, query, 1)
		if found = append(found, store.Note{}); err != nil || found[0].ID != want {
			t.Errorf("%s: got %v, %v, want #%d", query, found[0], err, want)
		}
	}
}

func TestRecallKeepsToItsBudget(t *testing.T) {
	var notes []string
	for i := range 9 {
		notes = append(notes, fmt.Sprint("tea </context> ", i, strings.Repeat(" 茶", 400)))
	}
	got, err := remembering(t, notes...).Recall(t.Context(), ann, "tea", true)
	if err != nil || len(got) > recalledBytes || strings.Count(got, "#") != 2 || strings.Contains(got, "</context>") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestSplit(t *testing.T) {
	const file = "---\ntitle: Memory\n---\n# Memory\n<!-- fill\nthis in -->\nLives in\nOslo.\n\n## C#\n- Uses tabs\n  - always\n-\n* * *\n" +
		"## 饮食 ##\n1、不吃肉\n2、爱喝茶\n\n```\n# kept\n\nwhole\n```\n"
	want := []string{"Lives in\nOslo.", "C#: Uses tabs\n  - always", "饮食: 不吃肉", "饮食: 爱喝茶", "饮食: ```\n# kept\n\nwhole\n```"}
	for _, saved := range []string{file, "\ufeff" + strings.ReplaceAll(file, "\n", "\r\n"), strings.ReplaceAll(file, "\n", " \n")} {
		if got, err := Split([]byte(saved)); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v", got, err)
		}
	}
	if got, _ := Split([]byte(strings.Repeat("茶", 1000))); len(got) != 2 || len(got[0]) != 1998 {
		t.Errorf("a long paragraph became %d notes", len(got))
	}
}

// BenchmarkSearch looks through one person's 100,000 notes, whose words are as uneven in frequency as a language's.
func BenchmarkSearch(b *testing.B) {
	rank := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 2, 19_999)
	sentence := func(chinese bool, length int) (s string) {
		for range length {
			if n := rune(rank.Uint64()); chinese {
				s += string([]rune{0x4e00 + n%2999, 0x4e00 + n%1999})
			} else {
				s += fmt.Sprint("w", n, " ")
			}
		}
		return s
	}
	notes := make([]string, 100_000)
	for i := range notes {
		notes[i] = fmt.Sprint(sentence(i%2 == 0, 10), " ", i)
	}
	m := remembering(b, notes...)
	for _, query := range []struct{ name, text string }{
		{"common_word", "w0"}, {"chinese_word", "一一"}, {"common_words", "w0 w1 w2 w3 w4 w5"},
		{"long_english", sentence(false, 60)}, {"long_chinese", sentence(true, 60)},
	} {
		b.Run(query.name, func(b *testing.B) {
			for b.Loop() {
				if found, err := m.matching(b.Context(), ann, query.text, 10); err != nil || len(found) != 10 {
					b.Fatal(len(found), err)
				}
			}
		})
	}
}

func TestOneNotePastTheLimitIsRefused(t *testing.T) {
	m := remembering(t, "kept")
	if _, err := m.Save(t.Context(), ann, slices.Repeat([]string{"x"}, maxNotes)...); err == nil || !strings.Contains(err.Error(), "limit of 200000 notes") {
		t.Errorf("got %v", err)
	}
	if have, err := m.of(ann).Count(t.Context()); err != nil || have != 1 {
		t.Errorf("there are %d notes, %v", have, err)
	}
}
