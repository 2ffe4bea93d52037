package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// vetCalls makes a message's calls fit to store, and returns results for those that must not run.
func (t *turn) vetCalls(ctx context.Context, content sessions.Content, cut, noCalls bool) (kept sessions.Content, results []sessions.Entry) {
	ids := map[string]bool{"": true}
	for _, e := range t.journal.window() {
		for _, b := range e.Message.Content {
			ids[b.ID] = true
		}
	}
	for i, b := range content {
		if b.Type != sessions.BlockToolUse {
			kept = append(kept, b)
			continue
		}
		if noCalls {
			continue
		}
		if ids[b.ID] {
			b.ID = "call_" + newKey()
		}
		ids[b.ID] = true
		var problem string
		b.Input, problem = vetInput(b.Input, cut && i == len(content)-1, t.settings.Limits.JSONDepth)
		if problem != "" {
			refused := t.agent.options.Tools.Call(ctx, toolcenter.Call{Name: b.Name, Input: b.Input, Caller: t.caller, Unreadable: problem})
			results = append(results, resultEntry(b.ID, refused.Text, true))
		}
		kept = append(kept, b)
	}
	return kept, results
}

func vetInput(input json.RawMessage, cut bool, maxDepth int) (_ json.RawMessage, problem string) {
	var twiceEncoded string
	if json.Unmarshal(input, &twiceEncoded) == nil {
		input = json.RawMessage(twiceEncoded)
	}
	none := json.RawMessage("{}")
	var compact bytes.Buffer
	readable := prompt.IsObject(input) && json.Compact(&compact, input) == nil
	switch {
	case text.JSONDepth(input) > maxDepth:
		return none, fmt.Sprintf("its arguments nest deeper than the limit of %d (limits.jsonDepth).", maxDepth)
	case readable && (!cut || compact.Len() > len(none)):
		return bytes.ToValidUTF8(compact.Bytes(), []byte("\ufffd")), ""
	case cut:
		return none, "its arguments were cut off by the output limit. Do it in smaller pieces."
	case len(bytes.TrimSpace(input)) == 0:
		return none, ""
	}
	return none, "its arguments are not a valid JSON object: " + text.Line(string(input), 200)
}
