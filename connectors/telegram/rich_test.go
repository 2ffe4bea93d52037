package telegram

import (
	"encoding/json"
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
