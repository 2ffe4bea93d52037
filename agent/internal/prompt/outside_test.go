package prompt

import (
	"strings"
	"testing"

	"github.com/parley/parley/sessions"
)

func TestATurnFromOutsideSeesOnlyItsOwnPrivateResultsInAGroup(t *testing.T) {
	var window []sessions.Entry
	for _, turn := range []string{"earlier", "now"} {
		call := sessions.Block{Type: sessions.BlockToolUse, ID: turn, Name: "mail", Input: []byte("{}")}
		result := sessions.Block{Type: sessions.BlockToolResult, ToolUseID: turn, Content: sessions.Text("letter of " + turn)}
		window = append(window,
			sessions.Entry{Type: sessions.Assistant, Inbox: turn, Message: sessions.Message{Content: sessions.Content{call}}},
			sessions.Entry{Type: sessions.User, Inbox: turn, PrivateTo: "p", Message: sessions.Message{Content: sessions.Content{result}}})
	}
	for _, outside := range []bool{false, true} {
		shown := Describe(Build(Input{Window: window, Turn: "now", Person: "p", Group: true, Outside: outside, Frame: &Frame{}, ResultBytes: 100}).Request)
		if !strings.Contains(shown, "letter of now") || strings.Contains(shown, "letter of earlier") == outside {
			t.Errorf("with outside %v the model gets:\n%s", outside, shown)
		}
	}
}
