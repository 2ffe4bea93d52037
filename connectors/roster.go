package connectors

import (
	"context"
	"errors"

	"github.com/parley/parley/toolcenter"
)

// A Roster is a [Platform] that can tell who is in a group.
type Roster interface {
	// InChat reports whether a user is in a group now. It may run beside any
	// other call, and its errors are as Send's.
	InChat(ctx context.Context, chat, user string) (bool, error)
}

// InChat asks the caller's platform whether they are still in their group.
func (h *Hub) InChat(ctx context.Context, c toolcenter.Caller) (bool, error) {
	h.mu.Lock()
	bot := h.bots[c.Bot]
	isOn := bot != nil && (!bot.off || bot.elsewhere)
	h.mu.Unlock()
	if !isOn {
		return false, errBotOff
	}
	roster, ok := bot.platform.(Roster)
	if !ok {
		return false, &SendError{Fault: Permanent, Err: errors.New("the platform does not say who is in a group")}
	}
	return roster.InChat(ctx, c.Chat, c.User)
}
