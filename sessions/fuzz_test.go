package sessions

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// Whatever a file holds, it is refused untouched or the conversation goes on in
// it, and none of its bytes is lost.
func FuzzLog(f *testing.F) {
	const (
		header   = `{"type":"meta","subtype":"header","header":{"version":1,"channel":"c","id":"id","owner":"p"},"uuid":"h"}` + "\n"
		user     = `{"type":"user","message":{"role":"user","content":"hi"},"uuid":"u","parentUuid":null,"timestamp":"2026-02-01T10:00:00Z"}` + "\n"
		call     = `{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"t","input":{"a":1}}]},"uuid":"c"}` + "\n"
		result   = `{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1","content":[{"type":"text","text":"ok"}]}]},"uuid":"r"}` + "\n"
		boundary = `{"type":"system","subtype":"compact_boundary","compactMetadata":{"firstKeptUuid":"c"},"state":{"model":"m"},"uuid":"b"}` + "\n"
		summary  = `{"type":"user","isCompactSummary":true,"message":{"content":"gist"},"uuid":"s"}` + "\n"
	)
	for _, seed := range []string{
		"", header + user + call + result + boundary + summary, header + user + boundary, header + user + call[:40],
		"\ufeff" + user + "\r\n" + "not JSON\n" + user[:len(user)-1], user + "\x00\x00\x00", "\xff\xfe{\x00",
		`{"header":{"version":2}}`, "null\n[]\n7", summary + summary + boundary,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		d := newDir(t)
		path := filepath.Join(string(d.logs.(folder)), "log.jsonl")
		must(t, os.WriteFile(path, content, 0o600))
		l, err := d.Open("log", Header{Channel: "c", ID: "id"})
		if errors.Is(err, ErrUnreadable) {
			if now, _ := os.ReadFile(path); !bytes.Equal(now, content) {
				t.Fatalf("a refused log was changed to %q", now)
			}
			return
		}
		must(t, err)
		must(t, errors.Join(l.Append(said("z")), l.Close()))

		again := open(t, d, "log")
		defer again.Close()
		view := func(l *Log) []byte {
			data, err := json.Marshal([]any{l.last, l.State(), l.Window()})
			must(t, err)
			return data
		}
		if inMemory, onDisk := view(l), view(again); !bytes.Equal(inMemory, onDisk) {
			t.Fatalf("in memory: %s\non disk: %s", inMemory, onDisk)
		}
		for line, err := range d.Backward("log", 0) {
			must(t, err)
			if got := line.Message.Content.Text(); got != "z" {
				t.Fatalf("the newest line says %q", got)
			}
			break
		}
		now, _ := os.ReadFile(path)
		torn, _ := os.ReadFile(path + tornSuffix)
		if kept, ok := bytes.CutSuffix(content, torn); !ok || !bytes.HasPrefix(now, bytes.TrimRight(kept, "\x00")) {
			t.Fatalf("the log is now %q, with %q set aside", now, torn)
		}
	})
}
