package telegram

import (
	"context"

	tgbotapi "github.com/go-telegram-bot-api/telegram-bot-api/v5"

	"github.com/parley/parley/connectors"
)

// MarkQueued shows that post.ReplyTo waits for its turn. Telegram has no hourglass among its reactions.
func (p *Platform) MarkQueued(ctx context.Context, post connectors.Post) (undo func(context.Context) error, err error) {
	err = p.react(ctx, post, `[{"type":"emoji","emoji":"👀"}]`)
	return func(ctx context.Context) error { return p.UnmarkQueued(ctx, post) }, err
}

// UnmarkQueued takes that sign away.
func (p *Platform) UnmarkQueued(ctx context.Context, post connectors.Post) error {
	return p.react(ctx, post, `[]`)
}

func (p *Platform) react(ctx context.Context, post connectors.Post, reactions string) error {
	_, err := call[bool](ctx, p, "setMessageReaction", tgbotapi.Params{"chat_id": post.Chat, "message_id": post.ReplyTo, "reaction": reactions})
	return err
}
