package knowledge

import (
	"strings"
	"testing"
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
