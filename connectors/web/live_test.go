package web

import (
	"strings"
	"testing"

	"github.com/parley/parley/agent"
)

func TestAStatusLineIsRendered(t *testing.T) {
	for e, want := range map[*agent.Event]string{
		{Kind: agent.EventNotice, Text: "Waiting for `shell`"}:              "Waiting for <code>shell</code>",
		{Kind: agent.EventToolProgress, Tool: "read_file", Text: "*a* <b>"}: "<code>read_file *a* &lt;b&gt;</code>",
	} {
		var live liveChat
		live.observe(agent.Message{Key: "k"}, *e)
		var page strings.Builder
		if err := liveTurn(threadView{busy: true, activity: live.activity}).Render(t.Context(), &page); err != nil || !strings.Contains(page.String(), want) {
			t.Errorf("got %s (%v), want %s", &page, err, want)
		}
	}
}
