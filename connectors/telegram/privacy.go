package telegram

import (
	"context"
	"time"

	tgbotapi "github.com/go-telegram-bot-api/telegram-bot-api/v5"
)

// standingLasts is how long the bot's standing in a group is taken to hold.
const standingLasts = 10 * time.Minute

type standing struct {
	admin bool
	asked time.Time
}

// Withholds says how to get a group's messages, if privacy mode keeps them from the bot.
// The Bot API has no call that reads a chat's history.
func (p *Platform) Withholds(ctx context.Context, chat string) (cure string) {
	botID := p.privateID.Load()
	if botID == 0 {
		return ""
	}
	known, _ := p.standings.Get(chat)
	if time.Since(known.asked) > standingLasts {
		member, err := call[struct{ Status string }](ctx, p, "getChatMember", tgbotapi.Params{"chat_id": chat, "user_id": id(botID)})
		known = standing{admin: err == nil && member.Status == "administrator", asked: time.Now()} // Telegram does answer an admin
		p.standings.Add(chat, known)
	}
	if known.admin {
		return ""
	}
	return "make the bot an admin of the group, or turn off its privacy mode with @BotFather and add it again"
}
