package telegram

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzRead(f *testing.F) {
	f.Add(`{"entities":[{"type":"text_link","offset":1,"length":2,"url":"https://a.example"}],"photo":[{"file_id":"p"}]}`, "a😀b")
	f.Add(`{"quote":{"text":"b","position":1},"reply_to_message":{"text":"abc","entities":[{"type":"text_link","offset":1,"length":1,"url":"u"}]}}`, "")
	f.Add(`{"reply_to_message":{"rich_message":{"blocks":[{"type":"table","cells":[[{"text":["a",{"type":"bold","text":"b"}]}],[]]},{"type":"list","items":[{}]}]}}}`, "x")
	f.Add(`{"external_reply":{"origin":{"type":"user"},"poll":{"options":[{}]}}}`, "x")
	f.Fuzz(func(t *testing.T, update, typed string) {
		var m message
		if json.Unmarshal([]byte(update), &m) != nil || !utf8.ValidString(typed) {
			return
		}
		m.Text = typed
		said, _ := m.describe(m.body())
		quote, _ := m.quoted()
		if m.Rich == nil && !strings.Contains(said, strings.TrimSpace(typed)) {
			t.Fatalf("%q lost the typed %q", said, typed)
		}
		if !utf8.ValidString(said + quote) {
			t.Fatalf("%q is cut inside a character", said+quote)
		}
	})
}
