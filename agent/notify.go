package agent

import (
	"cmp"
	"context"
	"time"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// notify tells a message's sender something beside the answer, if it can be done soon.
func (a *Agent) notify(m Message, notice string) {
	if m.Caller.Bot != "" {
		ctx, cancel := context.WithTimeout(a.queue.Starting(), 15*time.Second)
		defer cancel()
		if err := a.line.Tell(ctx, m.Caller, m.reply(newKey(), notice)); err != nil {
			a.options.Logger.Warn("a notice could not be sent", "turn", m.Key, "err", err)
		}
		return
	}
	if t := a.turnIn(logOf(m.Caller)); t != nil {
		t.voice.emit(Event{Kind: EventNotice, Text: notice})
	}
}

// turnIn returns the turn that is running in a conversation, or nil.
func (a *Agent) turnIn(conversation string) *turn {
	current, _ := a.queue.In(conversation)
	if current == nil {
		return nil
	}
	return ticketOf(current.Work).turn.Load()
}

// Post queues a reply for a chat, to be delivered whatever happens.
func (a *Agent) Post(ctx context.Context, to toolcenter.Caller, r Reply) error {
	r.Key = cmp.Or(r.Key, newKey())
	r.Topic = to.Topic
	r.Group = to.Group
	r.Language = to.Language
	if err := a.options.Store.Post(ctx, store.Outbound{Bot: to.Bot, Chat: to.Chat, Reply: encode(r)}); err != nil {
		return err
	}
	a.line.Wake(to.Bot, to.Chat)
	return nil
}
