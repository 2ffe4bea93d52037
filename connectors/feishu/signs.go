package feishu

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/feishuapi"
)

// The reactions for a turn that runs, and for one that waits.
const (
	typingEmoji = "Typing"
	queuedEmoji = "OneSecond"
)

type reaction struct {
	ID       string `json:"reaction_id"`
	Operator struct {
		ID string `json:"operator_id"`
	}
}

func reactionsOf(message string) string {
	return "im/v1/messages/" + feishuapi.ID(message) + "/reactions"
}

// Signal implements [connectors.Platform] with a reaction, since Feishu has no typing indicator.
func (p *Platform) Signal(ctx context.Context, post connectors.Post) (func(context.Context) error, error) {
	if post.ReplyTo == "" {
		return nil, nil
	}
	return p.react(ctx, post, typingEmoji)
}

// MarkQueued shows that post.ReplyTo waits for its turn.
func (p *Platform) MarkQueued(ctx context.Context, post connectors.Post) (undo func(context.Context) error, err error) {
	return p.react(ctx, post, queuedEmoji)
}

// UnmarkQueued takes away that sign, if an earlier run left it.
func (p *Platform) UnmarkQueued(ctx context.Context, post connectors.Post) error {
	return p.removeReactions(ctx, post, queuedEmoji)
}

func (p *Platform) react(ctx context.Context, post connectors.Post, emoji string) (undo func(context.Context) error, err error) {
	body := json.RawMessage(`{"reaction_type":{"emoji_type":"` + emoji + `"}}`)
	made, err := feishuapi.Call[reaction](ctx, p.api, feishuapi.Request{Method: http.MethodPost, Path: reactionsOf(post.ReplyTo), Body: body})
	if err != nil {
		return nil, classify(err)
	}
	return func(ctx context.Context) error { return p.unreact(ctx, post.ReplyTo, made) }, nil
}

func (p *Platform) unreact(ctx context.Context, message string, r reaction) error {
	_, err := p.api.Do(ctx, feishuapi.Request{Method: http.MethodDelete, Path: reactionsOf(message) + "/" + feishuapi.ID(r.ID)})
	return classify(err)
}

// RemoveSignal implements [connectors.Tidier].
func (p *Platform) RemoveSignal(ctx context.Context, post connectors.Post) error {
	return p.removeReactions(ctx, post, typingEmoji)
}

func (p *Platform) removeReactions(ctx context.Context, post connectors.Post, emoji string) error {
	query := url.Values{"reaction_type": {emoji}, "page_size": {"50"}}
	listed, err := feishuapi.Call[struct{ Items []reaction }](ctx, p.api, feishuapi.Request{Method: http.MethodGet, Path: reactionsOf(post.ReplyTo), Query: query})
	err = classify(err)
	for _, r := range listed.Items {
		if err == nil && r.Operator.ID == p.config.AppID {
			err = p.unreact(ctx, post.ReplyTo, r)
		}
	}
	return err
}

// RemoveButtons implements [connectors.Tidier].
func (p *Platform) RemoveButtons(ctx context.Context, post connectors.Post) error {
	body := struct {
		Content string `json:"content"`
	}{text.JSON(newCard(post, false))}
	_, err := p.api.Do(ctx, feishuapi.Request{Method: http.MethodPatch, Path: "im/v1/messages/" + feishuapi.ID(post.Preview), Body: body})
	return classify(err)
}
