package connectors

import (
	"context"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// How a bot came to follow a thread. It is stored under threadKey.
const (
	threadOpened = "opened" // by its answer to something said in the group itself
	threadJoined = "joined"
)

func threadKey(bot, chat, thread string) string { return "thread/" + bot + "/" + chat + "/" + thread }

// Follows reports whether the bot has taken part in the thread that a message is in.
func (b *Bot) Follows(ctx context.Context, in Incoming) bool {
	how, _ := b.following(ctx, in) // Accept reports a failing store
	return how != ""
}

func (b *Bot) following(ctx context.Context, in Incoming) (how string, err error) {
	if in.Thread == "" || in.Topic == "" {
		return "", nil
	}
	return b.hub.options.Store.Setting(ctx, threadKey(b.name, in.Chat, in.Thread))
}

// opensThread reports whether a message, said in c's conversation, starts one of its own.
// A command, or the answer to a question, is about the conversation where it was said.
func (b *Bot) opensThread(in Incoming, c toolcenter.Caller) bool {
	return in.Topic == "" && in.Thread != "" && !b.IsCommand(in.Text) && !b.agent.Expects(c.Identity, c.Conversation, in.Text)
}

// follow records the thread in which a message will be answered.
func (b *Bot) follow(ctx context.Context, in Incoming, c toolcenter.Caller) error {
	if in.Thread == "" || c.Topic == "" || b.IsCommand(in.Text) || b.Follows(ctx, in) {
		return nil
	}
	how := threadJoined
	if in.Topic == "" {
		how = threadOpened
	}
	return b.hub.options.Store.SetSetting(ctx, threadKey(b.name, in.Chat, in.Thread), how)
}

// OpenedFrom returns the conversation of the group in which the caller's thread was opened by an answer, or "".
func (h *Hub) OpenedFrom(ctx context.Context, c toolcenter.Caller) (conversation string, err error) {
	if !c.Group || c.Topic == "" {
		return "", nil
	}
	how, err := h.options.Store.Setting(ctx, threadKey(c.Bot, c.Chat, c.Topic))
	if how != threadOpened {
		return "", err
	}
	c.Topic = ""
	c, _, err = h.Place(ctx, c, config.Chat{})
	return c.Conversation, err
}
