package telegram

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/parley/parley/agent"
)

func TestRichBlocksOfALaterVersion(t *testing.T) {
	var m message
	err := json.Unmarshal([]byte(`{"rich_message":{"blocks":[{"type":"hologram"},
		{"type":"note","text":[{"type":"glow","size":"large","text":"kept"},7,null]}]},"date":5}`), &m)
	b := m.body()
	if err != nil || m.Date != 5 || b.text != "kept" {
		t.Errorf("got the text %q, the date %d and %v", b.text, m.Date, err)
	}
	if want := (agent.Attachment{Kind: agent.Unsupported, Name: "hologram block"}); len(b.files) != 1 || b.files[0] != want {
		t.Errorf("got %v, want the sender to be told of %v", b.files, want)
	}
}

func TestRichNestingWithoutEndIsCut(t *testing.T) {
	for _, deep := range []string{
		strings.Repeat(`{"type":"blockquote","text":"a","blocks":[`, 4000) + strings.Repeat("]}", 4000),
		strings.Repeat(`{"type":"code","text":`, 9000) + `"a"` + strings.Repeat("}", 9000),
	} {
		var m message
		if err := json.Unmarshal([]byte(`{"rich_message":{"blocks":[`+deep+`,{"type":"paragraph","text":"kept"}]}}`), &m); err != nil {
			t.Fatal(err)
		}
		if got := m.body().text; !strings.Contains(got, tooDeep) || !strings.HasSuffix(got, "kept") {
			t.Errorf("got %d bytes: %.100s", len(got), got)
		}
	}
}
