package generate

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestAPreviewHoldsBackWhatAFullSearchWould(t *testing.T) {
	pieces := []string{"some more words ", "\n", "\n", " ", "`", "```", "<b>", "<|", "<｜", "｜DSML", "[TOOL_",
		"<tool_call>", "<x:tool_call>", "<function_calls>", "<x:function_calls>",
		"<think>", "</think>", "<thinking>", "</thinking>", "<thought>", "</thought>", "<reasoning>", "</reasoning>"}
	dice := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		reply := []string{"", " \n<think>", "<think>hm</think>\n"}[dice.IntN(3)]
		for range 8 {
			reply += pieces[dice.IntN(len(pieces))]
		}
		var p preview
		for end := 1; end <= len(reply); end += 1 + dice.IntN(3) {
			soFar := reply[:end]
			got := p.withoutCalls(p.withoutThinking(soFar))
			want, _ := cutOutsideCode(withoutThinking(soFar), 0, callMarkupBegun)
			if got != want {
				t.Fatalf("of %q it showed %q, want %q", soFar, got, want)
			}
		}
	}
}

func BenchmarkPreview(b *testing.B) {
	const size, pieceBytes = 32 << 10, 4
	const row = "<tr><td class=\"name\">Alice</td><td><b>12</b></td></tr>\n"
	for _, c := range []struct{ name, start, repeated string }{
		{"paragraphs", "", strings.Repeat("The fox jumps over the dog. ", 30) + "\n\n"},
		{"one line", "", `{"id":1,"name":"Alice"},`},
		{"page", "```html\n", row},
		{"page after a thought", "<think>A table will do.</think>\n```html\n", row},
	} {
		reply := c.start + strings.Repeat(c.repeated, size/len(c.repeated))
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				p := preview{service: &Service{}, show: func(string) {}}
				for end := pieceBytes; end <= len(reply); end += pieceBytes {
					p.update(reply[:end])
				}
			}
		})
	}
}
