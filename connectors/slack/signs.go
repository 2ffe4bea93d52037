package slack

import (
	"context"
	"strings"

	"github.com/slack-go/slack"

	"github.com/parley/parley/connectors"
)

// A bot cannot be shown as typing, so the signs are reactions.
const (
	workingSign = "eyes"
	queuedSign  = "hourglass_flowing_sand"
)

// Signal implements [connectors.Platform].
func (p *Platform) Signal(ctx context.Context, post connectors.Post) (undo func(context.Context) error, err error) {
	err = p.react(ctx, p.api.AddReactionContext, workingSign, post)
	return func(ctx context.Context) error { return p.RemoveSignal(ctx, post) }, err
}

// RemoveSignal implements [connectors.Tidier].
func (p *Platform) RemoveSignal(ctx context.Context, post connectors.Post) error {
	return p.react(ctx, p.api.RemoveReactionContext, workingSign, post)
}

// MarkQueued shows that post.ReplyTo waits for its turn.
func (p *Platform) MarkQueued(ctx context.Context, post connectors.Post) (undo func(context.Context) error, err error) {
	err = p.react(ctx, p.api.AddReactionContext, queuedSign, post)
	return func(ctx context.Context) error { return p.UnmarkQueued(ctx, post) }, err
}

// UnmarkQueued takes that sign away.
func (p *Platform) UnmarkQueued(ctx context.Context, post connectors.Post) error {
	return p.react(ctx, p.api.RemoveReactionContext, queuedSign, post)
}

func (p *Platform) react(ctx context.Context, change func(context.Context, string, slack.ItemRef) error, sign string, post connectors.Post) error {
	if post.ReplyTo == "" || strings.HasPrefix(post.ReplyTo, commandID) {
		return nil
	}
	channel, err := p.channelOf(ctx, post.Chat)
	if err != nil {
		return err
	}
	err = change(ctx, sign, slack.NewRefToMessage(channel, post.ReplyTo))
	if says(err, "already_reacted", "no_reaction") {
		return nil
	}
	return classify(err)
}
