package knowledge

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzSplit(f *testing.F) {
	f.Add("# 报销\n\n每月五日前提交。\n\nLeave\n---\n\n| a | b |\n|---|---|\n| 1 | 2 |\n```\n# code\n```", uint8(1))
	f.Add("一句话。A sentence. ", uint8(200))
	f.Fuzz(func(t *testing.T, piece string, times uint8) {
		document := strings.Repeat(strings.ToValidUTF8(piece, "?"), int(times))
		for _, name := range []string{"a.md", "a.csv"} {
			for _, p := range split(name, document) {
				if !utf8.ValidString(p.Heading + p.Text) {
					t.Fatalf("a character is cut in %q", p.Heading+p.Text)
				}
			}
		}
	})
}

// Passages are short, and each letter of a document is in a passage or in its heading.
func FuzzSplitKeepsTheText(f *testing.F) {
	f.Add("# Alpha\n## Beta\n# Gamma\nDelta\n===\n\n| x | y |\n~~~\n# z", "word ", uint8(3))
	f.Add("", "一句话。A sentence. ", uint8(200))
	f.Add("\n---\n", "A line. ", uint8(10))
	f.Fuzz(func(t *testing.T, end, piece string, times uint8) {
		document := strings.ToValidUTF8(strings.Repeat(piece, int(times))+end, "?")
		for _, name := range []string{"a.md", "a.csv"} {
			kept := map[rune]int{}
			for _, p := range split(name, document) {
				if p.Text == "" || len(p.Text) > 2*passageBytes {
					t.Fatalf("a passage of %s has %d bytes", name, len(p.Text))
				}
				for _, r := range p.Heading + p.Text {
					kept[r]++
				}
			}
			for _, r := range document {
				kept[r]--
				if unicode.IsLetter(r) && kept[r] < 0 {
					t.Fatalf("%s loses a %q", name, r)
				}
			}
		}
	})
}
