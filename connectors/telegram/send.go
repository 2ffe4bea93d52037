package telegram

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	tgbotapi "github.com/go-telegram-bot-api/telegram-bot-api/v5"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
)

const (
	maxText = 4096
	// Telegram drops the formatting past 100 entities, and refuses raw text over 32 KiB.
	maxEntities   = 100
	maxRawBytes   = 32_000
	maxPhotoBytes = 10 << 20
)

// Split implements [connectors.Platform].
func (*Platform) Split(source string) (parts []connectors.Part) {
	fits := func(d markdown.Doc) bool {
		// Plain text spells out each link's address, so this also bounds the entities' data.
		if text.UTF16Length(d.Plain()) > maxText {
			return false
		}
		html := d.HTML()
		return len(html) <= maxRawBytes && strings.Count(html, "</") <= maxEntities
	}
	for _, d := range markdown.Parse(source).WithoutTables().Split(fits) {
		parts = append(parts, connectors.Part{Rich: d.HTML(), Plain: d.Plain()})
	}
	return parts
}

func place(p connectors.Post) tgbotapi.Params {
	params := tgbotapi.Params{"chat_id": p.Chat}
	if topic, direct := strings.CutPrefix(p.Topic, directTopic); direct {
		params["direct_messages_topic_id"] = topic
	} else {
		params.AddNonEmpty("message_thread_id", topic)
	}
	return params
}

func withText(params tgbotapi.Params, part connectors.Part) tgbotapi.Params {
	params["text"] = part.Plain
	if part.Rich != "" {
		params["text"] = part.Rich
		params["parse_mode"] = "HTML"
	}
	return params
}

// noLinkPreviews keeps Telegram from fetching whatever address a model wrote.
const noLinkPreviews = `{"is_disabled":true}`

// Send implements [connectors.Platform].
func (p *Platform) Send(ctx context.Context, post connectors.Post) error {
	if post.Preview != "" {
		if post.Plain != "" && post.File == nil {
			err := p.edit(ctx, post)
			if !says(err, "message to edit not found", "can't be edited", "no text in the message", "was upgraded") {
				return err
			}
		}
		_, _ = call[bool](ctx, p, "deleteMessage", tgbotapi.Params{"chat_id": post.Chat, "message_id": post.Preview}) // it may be gone
	}
	if post.Plain == "" && post.File == nil {
		return nil
	}
	sent, err := p.create(ctx, post)
	if err == nil && post.Keep != nil {
		post.Keep(sent)
	}
	return err
}

// RemoveButtons implements [connectors.Tidier].
func (p *Platform) RemoveButtons(ctx context.Context, post connectors.Post) error {
	return p.edit(ctx, post)
}

// RemoveSignal implements [connectors.Tidier]. Telegram's sign lapses by itself.
func (*Platform) RemoveSignal(context.Context, connectors.Post) error { return nil }

func keyboard(params tgbotapi.Params, post connectors.Post) {
	var rows [][]tgbotapi.InlineKeyboardButton
	for _, b := range post.Buttons {
		button := tgbotapi.NewInlineKeyboardButtonData(b.Label, b.Command)
		if b.URL != "" {
			button = tgbotapi.NewInlineKeyboardButtonURL(b.Label, b.URL)
		}
		if len(rows) == 1 && len(post.Buttons) == 2 {
			rows[0] = append(rows[0], button)
		} else {
			rows = append(rows, []tgbotapi.InlineKeyboardButton{button})
		}
	}
	if len(rows) > 0 {
		params["reply_markup"] = text.JSON(tgbotapi.NewInlineKeyboardMarkup(rows...))
	}
}

func (p *Platform) edit(ctx context.Context, post connectors.Post) error {
	params := withText(tgbotapi.Params{"chat_id": post.Chat, "message_id": post.Preview, "link_preview_options": noLinkPreviews}, post.Part)
	keyboard(params, post)
	_, err := call[json.RawMessage](ctx, p, "editMessageText", params)
	if says(err, "message is not modified") {
		return nil
	}
	return err
}

type sentMessage struct {
	ID int64 `json:"message_id"`
}

// create sends a new message and returns its id. It follows a group to its new
// id, and falls back to the chat itself if the topic is gone.
func (p *Platform) create(ctx context.Context, post connectors.Post) (string, error) {
	kind := "document"
	if mediaType := http.DetectContentType(post.File); len(post.File) <= maxPhotoBytes && (mediaType == "image/png" || mediaType == "image/jpeg") {
		kind = "photo"
	}
	for {
		params := place(post)
		if post.Group && post.ReplyTo != "" {
			params["reply_parameters"] = `{"message_id":` + post.ReplyTo + `,"allow_sending_without_reply":true}`
		}
		keyboard(params, post)
		var sent sentMessage
		var err error
		if post.File != nil {
			method := map[string]string{"photo": "sendPhoto", "document": "sendDocument"}[kind]
			sent, err = call[sentMessage](ctx, p, method, params, tgbotapi.RequestFile{Name: kind, Data: tgbotapi.FileBytes{Name: post.FileName, Bytes: post.File}})
		} else {
			params["link_preview_options"] = noLinkPreviews
			sent, err = call[sentMessage](ctx, p, "sendMessage", withText(params, post.Part))
		}
		var refusal *apiError
		switch {
		case !errors.As(err, &refusal):
		case refusal.movedTo != 0 && id(refusal.movedTo) != post.Chat:
			post.Chat = id(refusal.movedTo)
			post.ReplyTo = ""
			continue
		case post.Topic != "" && says(err, "thread not found"):
			post.Topic = ""
			post.ReplyTo = ""
			continue
		case kind == "photo" && refusal.code == http.StatusBadRequest: // odd dimensions
			kind = "document"
			continue
		}
		return id(sent.ID), err
	}
}

// Preview implements [connectors.Platform]: a draft in a private chat, and
// elsewhere a message that is edited.
func (p *Platform) Preview(ctx context.Context, post connectors.Post) (string, error) {
	if post.Preview != "" {
		return post.Preview, p.edit(ctx, post)
	}
	if !post.Group && !p.options.NoDrafts && !p.noDrafts.Load() {
		params := withText(place(post), post.Part)
		params["draft_id"] = cmp.Or(post.ReplyTo, "1")
		params.AddBool("can_stop", post.ReplyTo != "")
		_, err := call[bool](ctx, p, "sendMessageDraft", params)
		var refusal *apiError
		if !errors.As(err, &refusal) || refusal.code != http.StatusNotFound && !says(err, "textdraft", "method") {
			return "", err
		}
		p.noDrafts.Store(true)
	}
	return p.create(ctx, post)
}

// Signal implements [connectors.Platform].
func (p *Platform) Signal(ctx context.Context, post connectors.Post) (func(context.Context) error, error) {
	if strings.HasPrefix(post.Topic, directTopic) { // Telegram has no such signal there
		return nil, nil
	}
	params := place(post)
	params["action"] = "typing"
	_, err := call[bool](ctx, p, "sendChatAction", params)
	return nil, err
}
