package agent

import (
	"context"
	"slices"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/sessions"
)

const joinedContext = "<context>\nThe speaker sent this while you were working. It may correct or add to their request.\n</context>"

// takeSteering adds what the speaker has sent since, if the turn is between tool calls.
func (t *turn) takeSteering(ctx context.Context) error {
	if parent := t.agent.waitingParent(t.message); parent != nil {
		return t.overhear(ctx, parent)
	}
	if t.steps == 0 {
		return nil
	}
	for {
		followers := t.followers()
		if len(followers) == 0 || followers[0].Accepted() != nil {
			return nil
		}
		if err := t.join(ctx, ticketOf(followers[0].Work).message); err != nil {
			return err
		}
		t.entry.Join(followers[0])
	}
}

// followers returns the messages that may join the turn: its speaker's, or a task's amendments.
// A job's or a report's turn takes nothing, since the message is not about that.
func (t *turn) followers() []*turns.Entry {
	if t.message.unasked() && t.message.Task == nil || t.entry.Person != t.caller.Person {
		return nil
	}
	return t.entry.Followers(t.ownKeys())
}

// overhear shows a task what is to join the turn that waits for it. That turn takes them too, once the task has ended.
func (t *turn) overhear(ctx context.Context, parent *turn) error {
	if parent.waitsFor.Load() == 0 { // after a restart the task may go on first
		return nil
	}
	for _, follower := range parent.followers() {
		if follower.Accepted() != nil {
			return nil
		}
		m := ticketOf(follower.Work).message
		if err := t.addJoined(ctx, m, parent); err != nil {
			return err
		}
	}
	return nil
}

// join moves a message from the inbox to the log. After a crash in between, the log's copy counts.
func (t *turn) join(ctx context.Context, m Message) error {
	if err := t.addJoined(ctx, m, t); err != nil {
		return err
	}
	if err := t.journal.sync(); err != nil {
		return err
	}
	return t.agent.options.Store.Retire(context.WithoutCancel(ctx), []string{m.Key})
}

// addJoined logs a message that was sent during a turn, which is this one or its parent, unless the log has it.
func (t *turn) addJoined(ctx context.Context, m Message, during *turn) error {
	changed := true
	if m.Edits != "" {
		m, changed = during.asEditNote(m)
	}
	if !changed || t.hasJoined(m.Key) {
		return nil
	}
	line, err := t.readMessage(ctx, m)
	if err != nil {
		return err
	}
	line.Subtype = sessions.SubtypeJoined
	line.Source = m.Key
	line.Context = joinedContext
	if t.message.Task == nil {
		line.Context = t.groupTalk(ctx, m) + joinedContext
	}
	return t.journal.Append(line)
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
