package connectors

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"strings"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
)

// LeftoverStore remembers what stands in a chat only for as long as a turn needs it.
type LeftoverStore interface {
	AddLeftover(ctx context.Context, l store.Leftover) error
	Leftovers(ctx context.Context, bot string) ([]store.Leftover, error)
	DropLeftover(key string)
}

// A leftover is a question's buttons, a queued message's mark, or else a typing sign. It is stored as JSON.
type leftover struct {
	Chat     string `json:"chat"`
	Topic    string `json:"topic,omitempty"`
	Group    bool   `json:"group,omitempty"`
	ReplyTo  string `json:"replyTo,omitempty"`
	Message  string `json:"message,omitempty"`
	Text     Part   `json:"text,omitzero"`
	Language string `json:"language,omitempty"`
	// Queued is the key of the message that is marked as waiting.
	Queued string `json:"queued,omitempty"`
}

func (l leftover) post() Post {
	return Post{Chat: l.Chat, Topic: l.Topic, Group: l.Group, ReplyTo: l.ReplyTo, Preview: l.Message, Part: l.Text}
}

// remember stores a leftover, so that the next run clears it if this one does not call forget.
func (h *Hub) remember(bot string, l leftover) (forget func()) {
	if h.options.Leftovers == nil {
		return func() {}
	}
	key := h.run + rand.Text()
	data, _ := json.Marshal(l) // it has only strings
	if err := h.options.Leftovers.AddLeftover(h.ctx, store.Leftover{Key: key, Bot: bot, Data: data}); err != nil {
		h.options.Logger.Warn("a typing sign or a question could not be noted, so a crash would leave it in its chat", "connector", bot, "err", err)
	}
	return func() { h.options.Leftovers.DropLeftover(key) }
}

// sweep clears what earlier runs left in a bot's chats.
func (h *Hub) sweep(bot *Bot) {
	if h.options.Leftovers == nil {
		return
	}
	rows, err := h.options.Leftovers.Leftovers(h.ctx, bot.name)
	if err != nil {
		h.options.Logger.Error("what an earlier run left in chats could not be listed", "connector", bot.name, "err", err)
	}
	for _, row := range rows {
		if strings.HasPrefix(row.Key, h.run) {
			continue
		}
		var l leftover
		_ = json.Unmarshal(row.Data, &l) // one that cannot be read is refused by the platform, and dropped
		forget := func() { h.options.Leftovers.DropLeftover(row.Key) }
		if l.Queued != "" && h.adoptQueuedSign(bot, l, forget) {
			continue
		}
		closed := "\n\n" + words.QuestionClosed.In(l.Language)
		l.Text.Plain += closed
		if l.Text.Rich != "" {
			l.Text.Rich += closed
		}
		if h.clear(bot.name, l) {
			forget()
		}
	}
}

// remover returns the call that takes the leftover away, or nil if the platform has none.
func (l leftover) remover(platform Platform) func(context.Context, Post) error {
	marker, marks := platform.(queueMarker)
	tidier, tidies := platform.(Tidier)
	switch {
	case l.Queued != "" && marks:
		return marker.UnmarkQueued
	case !tidies:
		return nil
	case l.Message == "":
		return tidier.RemoveSignal
	}
	return tidier.RemoveButtons
}

// clear reports whether the leftover is gone, or can never be cleared.
func (h *Hub) clear(botName string, l leftover) bool {
	bot, err := h.bot(botName)
	if err != nil {
		return false
	}
	remove := l.remover(bot.platform)
	if remove == nil {
		return true
	}
	p := l.post()
	lane := h.openLane(botName, l.Chat)
	defer h.closeLane(lane)
	for failures := 1; ; failures++ {
		err = h.pass(h.ctx, lane, bot, p, essential, func(ctx context.Context) error { return remove(ctx, p) })
		if err == nil || IsFinal(err) {
			return true
		}
		if failures == attempts || !pause(h.idling, failures, 0) {
			return false
		}
	}
}

// A prompt is a message whose buttons work for now.
type prompt struct {
	laneKey
	buttons []agent.Button
	// With presses that are under way or worked, the platform replaces the message itself. Hub.mu guards it.
	presses int
}

// whileOpen returns the post with a Keep that removes its buttons once ctx ends.
func (h *Hub) whileOpen(ctx context.Context, bot string, p Post, language string) Post {
	open := &prompt{laneKey: laneKey{bot, p.Chat}, buttons: p.Buttons}
	h.mu.Lock()
	h.prompts[open] = true // before the send returns, since a press may come first
	h.mu.Unlock()
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.prompts, open)
	})
	p.Keep = func(handle string) {
		l := leftover{Chat: p.Chat, Topic: p.Topic, Group: p.Group, Message: handle, Text: p.Part, Language: language}
		forget := h.remember(bot, l)
		context.AfterFunc(ctx, func() {
			h.spawn(func() {
				if h.wasPressed(open) || h.clear(bot, l) {
					forget()
				}
			})
		})
	}
	return p
}

func (h *Hub) wasPressed(p *prompt) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return p.presses > 0
}

// countPress adds to the presses of the chat's prompt that has this command.
func (h *Hub) countPress(bot string, in Incoming, n int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for open := range h.prompts {
		sameChat := open.bot == bot && (open.chat == in.Chat || !in.Group && open.chat == in.User)
		if sameChat && slices.ContainsFunc(open.buttons, func(b agent.Button) bool { return b.Command == in.Text }) {
			open.presses += n
		}
	}
}
