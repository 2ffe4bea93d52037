package feishu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/feishuapi"
)

type storedMessage struct {
	ID       string `json:"message_id"`
	Type     string `json:"msg_type"`
	Thread   string `json:"thread_id"`
	Deleted  bool
	Mentions []mention
	Sender   struct {
		ID   string
		Name string `json:"sender_name"`
	}
	Body struct{ Content string }
}

// The forms in which a card can be asked for.
const (
	cardAsSent = "user_card_content"
	cardParsed = "raw_card_content"
)

// getMessage returns a message, followed by those inside it if it is a forward.
func (p *Platform) getMessage(ctx context.Context, id, cardForm string) ([]storedMessage, error) {
	page, err := feishuapi.Call[struct{ Items []storedMessage }](ctx, p.api, feishuapi.Request{Method: http.MethodGet,
		Path: "im/v1/messages/" + feishuapi.ID(id), Query: url.Values{"card_msg_content_type": {cardForm}, "with_sender_name": {"true"}}})
	if err == nil && (len(page.Items) == 0 || page.Items[0].Deleted) {
		err = &feishuapi.Error{Code: codeRecalled, Message: "the message was recalled"}
	}
	return page.Items, err
}

// Fetch implements [connectors.Platform].
func (p *Platform) Fetch(ctx context.Context, a agent.Attachment, limit int) (agent.Fetched, error) {
	if id, ok := strings.CutPrefix(a.Ref, messageRef); ok {
		return p.quote(ctx, id, a.Name)
	}
	resource, rest, _ := strings.Cut(a.Ref, "/")
	id, key, _ := strings.Cut(rest, "/")
	data, err := p.api.Do(ctx, feishuapi.Request{Method: http.MethodGet, DownloadLimit: limit,
		Path: "im/v1/messages/" + feishuapi.ID(id) + "/resources/" + feishuapi.ID(key), Query: url.Values{"type": {resource}}})
	if errors.Is(err, feishuapi.ErrTooBig) {
		return agent.Fetched{}, agent.ErrTooBig
	}
	return agent.Fetched{Data: data}, classify(err)
}

func (m storedMessage) blankCard() bool {
	return m.Type == "interactive" && cardText([]byte(m.Body.Content)) == ""
}

// getWithCards is getMessage with each card as it was sent, which keeps its
// Markdown whole. One that was sent as a template's id has words only once parsed.
func (p *Platform) getWithCards(ctx context.Context, id string) ([]storedMessage, error) {
	items, err := p.getMessage(ctx, id, cardAsSent)
	if err != nil || !slices.ContainsFunc(items, storedMessage.blankCard) {
		return items, err
	}
	parsed, _ := p.getMessage(ctx, id, cardParsed) // a card that stays blank is reported
	for i := range min(len(items), len(parsed)) {
		if items[i].ID == parsed[i].ID && items[i].blankCard() {
			items[i] = parsed[i]
		}
	}
	return items, nil
}

// quote reads a message, which the person knows as label, or the messages in a forward.
func (p *Platform) quote(ctx context.Context, id, label string) (fetched agent.Fetched, err error) {
	items, err := p.getWithCards(ctx, id)
	if err != nil {
		return fetched, classify(err)
	}
	var lines, unread []string
	for i, m := range items {
		if i > maxForwarded {
			lines = append(lines, fmt.Sprintf("[%d more messages were left out]", len(items)-i))
			break
		}
		if m.Type == "merge_forward" { // its messages follow
			continue
		}
		said, attachments := p.decode(m.ID, m.Type, m.Body.Content, m.Mentions)
		for _, a := range attachments {
			switch {
			case m.ID != id:
				said += " [" + a.Name + ": files inside forwarded messages cannot be read]"
				unread = append(unread, a.Name)
			case m.Type == "interactive":
				unread = append(unread, label)
			default:
				fetched.Attachments = append(fetched.Attachments, a)
			}
		}
		name, _ := p.names.Get(m.Sender.ID)
		if m.Sender.ID == p.config.AppID {
			name = "you"
		}
		lines = append(lines, cmp.Or(name, m.Sender.Name, "user "+text.Tail(m.Sender.ID, 6))+": "+said)
	}
	if len(unread) > 0 {
		names := text.Line(strings.Join(slices.Compact(unread), ", "), 200)
		fetched.Attachments = append(fetched.Attachments, agent.Attachment{Kind: agent.Unsupported, Name: names})
	}
	fetched.Quote = text.Clip(strings.Join(lines, "\n"), maxQuote)
	return fetched, nil
}
