package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/sessions"
)

// saveTool is the tool whose results tell the model of a note.
const saveTool = "memory_save"

// notes returns the lines of a new message's context that bring the model's notes up to date.
func (t *turn) notes(ctx context.Context) string {
	options := t.agent.options
	switch {
	case options.Notes != nil:
		return options.Notes(ctx, t.caller, t.message.Text, notesShown(t.journal.window()))
	case options.Recall != nil:
		const heading = "you remember:\n"
		first := !slices.ContainsFunc(t.journal.window(), func(e sessions.Entry) bool { return strings.Contains(e.Context, heading) })
		if notes := options.Recall(ctx, t.caller, t.message.Text, first); notes != "" {
			return heading + notes
		}
	}
	return ""
}

// notesShown returns the parts of a prompt that may speak of notes, oldest first.
func notesShown(window []sessions.Entry) (shown []string) {
	rejected, saves := prompt.RejectedTurns(window), map[string]bool{}
	for _, e := range window {
		switch {
		case e.IsCompactSummary:
			_, notes, _ := strings.Cut(e.Message.Content.Text(), prompt.SummaryNotes)
			shown = append(shown, notes)
		case rejected[e.Inbox]:
			continue
		case e.Context != "":
			shown = append(shown, e.Context)
		}
		for _, b := range e.Message.Content {
			if b.Type == sessions.BlockToolUse && b.Name == saveTool {
				saves[b.ID] = true
			} else if saves[b.ToolUseID] {
				shown = append(shown, b.Content.Text())
			}
		}
	}
	return shown
}

// A notedLog keeps the notes in view when a compaction within a turn drops the messages that brought them.
type notedLog struct {
	*journal
	turn *turn
}

func (l notedLog) Compact(c sessions.Compaction, s sessions.State, summary string) error {
	t := l.turn
	// After a command, the next message brings them.
	if _, _, isCommand := t.agent.commandIn(t.message); !isCommand && t.agent.options.Notes != nil {
		if notes := t.agent.options.Notes(t.scope, t.caller, t.message.Text, nil); notes != "" {
			summary += prompt.SummaryNotes + notes
		}
	}
	return l.journal.Compact(c, s, summary)
}
