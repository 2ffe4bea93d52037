package telegram

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	tgbotapi "github.com/go-telegram-bot-api/telegram-bot-api/v5"
)

// InChat implements [connectors.Roster].
func (p *Platform) InChat(ctx context.Context, chat, user string) (bool, error) {
	type chatMember struct {
		Status string
		// IsMember is set only for the status "restricted".
		IsMember bool `json:"is_member"`
	}
	member, err := call[chatMember](ctx, p, "getChatMember", tgbotapi.Params{"chat_id": chat, "user_id": user})
	if refusal, ok := errors.AsType[*apiError](err); ok && refusal.movedTo != 0 {
		member, err = call[chatMember](ctx, p, "getChatMember", tgbotapi.Params{"chat_id": strconv.FormatInt(refusal.movedTo, 10), "user_id": user})
	}
	if err != nil {
		return false, fmt.Errorf("%w (Telegram promises an answer only to a bot that is an administrator of the group)", err)
	}
	return member.IsMember || member.Status == "member" || member.Status == "administrator" || member.Status == "creator", nil
}
