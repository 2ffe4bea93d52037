package agent

import (
	"context"
	"slices"

	"github.com/parley/parley/sessions"
)

const joinedContext = "<context>\nThe speaker sent this while you were working. It may correct or add to their request.\n</context>"

// takeSteering adds what the speaker has sent since, if the turn is between tool calls.
// A job's or a task's turn takes nothing, since the message is not about that.
func (t *turn) takeSteering(ctx context.Context) error {
	if t.steps == 0 || t.message.unasked() || t.entry.Person != t.caller.Person {
		return nil
	}
	for {
		follower := t.entry.Follower(t.ownKeys())
		if follower == nil || follower.Accepted() != nil {
			return nil
		}
		if err := t.join(ctx, ticketOf(follower.Work).message); err != nil {
			return err
		}
		t.entry.Join(follower)
	}
}

// join moves a message from the inbox to the log. After a crash in between, the log's copy counts.
func (t *turn) join(ctx context.Context, m Message) error {
	changed := true
	if m.Edits != "" {
		m, changed = t.asEditNote(m)
	}
	if changed && !t.hasJoined(m.Key) {
		line, err := t.readMessage(ctx, m)
		if err != nil {
			return err
		}
		line.Subtype, line.Source, line.Context = sessions.SubtypeJoined, m.Key, t.groupTalk(ctx, m)+joinedContext
		if err := t.journal.Append(line); err != nil {
			return err
		}
	}
	if err := t.journal.sync(); err != nil {
		return err
	}
	return t.agent.options.Store.Retire(context.WithoutCancel(ctx), []string{m.Key})
}

// ownKeys names the messages that the turn is answering.
func (t *turn) ownKeys() (keys []string) {
	for _, e := range t.journal.own() {
		if isAsked(e) {
			keys = append(keys, sourceOf(e))
		}
	}
	return keys
}

func (t *turn) hasJoined(key string) bool {
	return slices.ContainsFunc(t.journal.window(), func(e sessions.Entry) bool { return e.Subtype == sessions.SubtypeJoined && e.Source == key })
}
