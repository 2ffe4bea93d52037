package mcpclient

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
)

// Structured content keeps its digits in either kind of body, and a body without any is not changed.
func FuzzShield(f *testing.F) {
	f.Add(`{"id": 9007199254740993, "s": "<\u2028>"}`)
	f.Add(`{"parley/json": "1"}`)
	f.Add(": ping\r\n\r\ndata: {\"id\":1,\ndata: \"result\":{}}\n\n")
	f.Fuzz(func(t *testing.T, content string) {
		read := func(kind, body string) string {
			resp := &http.Response{Header: http.Header{"Content-Type": {kind}}, Body: io.NopCloser(iotest.HalfReader(strings.NewReader(body)))}
			got, err := io.ReadAll(shieldBody(resp).Body)
			if err != nil {
				t.Fatal(err)
			}
			return string(got)
		}
		if got := read("text/event-stream", content); got != content && !strings.Contains(content, "structuredContent") {
			t.Fatalf("the stream became %q", got)
		}
		var want bytes.Buffer
		if json.Compact(&want, []byte(strings.ToValidUTF8(content, "?"))) != nil || want.String() == "null" {
			return
		}
		message := `{"id":1,"result":{"structuredContent":` + want.String() + `}}`
		event := read("text/event-stream", "data: "+message+"\n\n")
		for _, shielded := range []string{read("application/json", message), strings.TrimPrefix(event, "data:")} {
			var decoded struct {
				Result struct{ StructuredContent any }
			}
			err := json.Unmarshal([]byte(shielded), &decoded)
			if got := unshield(decoded.Result.StructuredContent); err != nil || string(got) != want.String() {
				t.Fatalf("%s became %s (%v)", &want, got, err)
			}
		}
	})
}
