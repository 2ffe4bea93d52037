package openai

import (
	"strings"
	"testing"
)

func TestReasoningItemsAreJoinedAndOtherwiseLeftAsTheyCame(t *testing.T) {
	var r reply
	for _, item := range []string{`{"type":"t","text":"a"}`, `{"type":"t","text":"b"}`, `{"type":"t","text":"c","signature":"s"}`, `{"type":"u","summary":[1]}`} {
		if err := r.add([]byte(`{"choices":[{"delta":{"reasoning_details":[` + item + `]},"finish_reason":"stop"}]}`)); err != nil {
			t.Fatal(err)
		}
	}
	const want = `{"reasoning_details":[{"signature":"s","text":"abc","type":"t"},{"summary":[1],"type":"u"}]}`
	if resp, err := r.response(); err != nil || string(resp.Content[0].Opaque) != want {
		t.Errorf("got %+v, %v", resp, err)
	}
}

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
