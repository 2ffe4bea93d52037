package agent

import (
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/parley/parley/sessions"
)

// limitReached names the limit that makes the next step the last, if one does.
func (t *turn) limitReached() string {
	switch limits := t.settings.Limits; {
	case t.steps+1 >= limits.Steps:
		return fmt.Sprintf("%d model steps (limits.steps)", limits.Steps)
	case t.generator.Spent >= limits.TurnTokens:
		return fmt.Sprintf("%d tokens in one turn (limits.turnTokens)", limits.TurnTokens)
	case mostRepeated(t.journal.own()) >= limits.RepeatedCalls:
		return fmt.Sprintf("%d identical calls with the same result (limits.repeatedCalls)", limits.RepeatedCalls)
	}
	return ""
}

// mostRepeated counts the steps that made one call, with the same arguments
// and the same result. Polling that gets somewhere does not count.
func mostRepeated(lines []sessions.Entry) (most int) {
	type outcome struct {
		call   string
		result uint64
	}
	seed := maphash.MakeSeed()
	calls, steps := map[string]string{}, map[outcome][]int{}
	step := 0
	for _, e := range lines {
		if e.Type == sessions.Assistant {
			step++
		}
		for _, b := range e.Message.Content {
			switch b.Type {
			case sessions.BlockToolUse:
				calls[b.ID] = b.Name + string(b.Input)
			case sessions.BlockToolResult:
				o := outcome{calls[b.ToolUseID], maphash.String(seed, b.Content.Text())}
				steps[o] = slices.Compact(append(steps[o], step))
				most = max(most, len(steps[o]))
			}
		}
	}
	return most
}
