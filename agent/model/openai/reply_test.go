package openai

import (
	"strings"
	"testing"
)

// BenchmarkLongReply gathers 48 KB in pieces of four bytes, as models send them.
func BenchmarkLongReply(b *testing.B) {
	for _, c := range []struct{ name, first, piece string }{
		{"text", `{"content":""}`, `{"content":"word"}`},
		{"arguments", `{"tool_calls":[{"index":0,"id":"1","function":{"name":"write_file","arguments":"{\"text\":\""}}]}`,
			`{"tool_calls":[{"index":0,"function":{"arguments":"word"}}]}`},
		{"reasoning", `{"content":""}`, `{"reasoning_details":[{"type":"reasoning.text","index":0,"text":"word"}]}`},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				r := reply{onText: func(string) {}, done: true}
				for delta := range strings.Lines(c.first + strings.Repeat("\n"+c.piece, 12_000)) {
					if err := r.add([]byte(`{"choices":[{"delta":` + delta + `}]}`)); err != nil {
						b.Fatal(err)
					}
				}
				resp, err := r.response()
				if err != nil || len(resp.Content) != 1 {
					b.Fatal(resp, err)
				}
				if got := resp.Content[0]; len(got.Text)+len(got.Input)+len(got.Opaque) < 48_000 {
					b.Fatalf("pieces were lost: %.80v", got)
				}
			}
		})
	}
}
