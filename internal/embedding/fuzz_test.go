package embedding

import (
	"math"
	"testing"
)

// An answer that is taken has a vector for each text, and those can be compared.
func FuzzReply(f *testing.F) {
	f.Add(`{"data":[{"index":1,"embedding":[0.5,-1e308]},{"index":0,"embedding":[0,5e-324]}],"usage":{"prompt_tokens":3}}`)
	f.Add(`{"data":[{"embedding":[1]},{"embedding":[0,0]}],"usage":{"total_tokens":2}}`)
	f.Fuzz(func(t *testing.T, body string) {
		vectors, _, err := readReply([]byte(body), 2)
		if err != nil {
			return
		}
		if len(vectors) != 2 || len(vectors[0]) == 0 || len(vectors[1]) == 0 {
			t.Fatalf("got %v", vectors)
		}
		a, b := vectors[0], vectors[1]
		if cosine := a.cosine(b); math.IsNaN(cosine) || math.Abs(cosine) > 1+1e-9 || cosine != b.cosine(a) {
			t.Fatalf("the cosine of %v and %v is %v", a, b, cosine)
		}
	})
}
