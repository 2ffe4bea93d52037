package connectors

import (
	"cmp"
	"context"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// movedKey is the setting that holds the id under which a chat's history began.
func movedKey(bot, chat string) string { return "moved/" + bot + "/" + chat }

// Place gives a caller in a chat its conversation and assistant, and returns the id of the session.
func (h *Hub) Place(ctx context.Context, c toolcenter.Caller, rules config.Chat) (_ toolcenter.Caller, sessionID string, err error) {
	var first string
	if c.Group {
		first, err = h.options.Store.Setting(ctx, movedKey(c.Bot, c.Chat))
		c.FormerChat = first
	} else if address := people.PrivateChat(c.Bot, c.User).Chat; address != c.Chat {
		first, err = h.options.Store.Setting(ctx, movedKey(c.Bot, address))
	}
	_, account, _ := strings.Cut(c.Bot, ":")
	sessionID = account + "." + cmp.Or(first, c.Chat)
	if c.Topic != "" {
		sessionID += "." + c.Topic
	}
	c.Assistant = people.SettingsIn(c, rules).Assistant
	c.Conversation = sessions.Name(c.Channel, sessionID)
	return c, sessionID, err
}

// Begin records that a private conversation starts under its user's address,
// since the chat's own id is not known until they write. It then goes on there.
func (h *Hub) Begin(ctx context.Context, c toolcenter.Caller) error {
	return h.options.Store.SetSetting(ctx, movedKey(c.Bot, c.Chat), c.Chat)
}
