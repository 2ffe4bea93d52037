package feishu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	larkcore "github.com/larksuite/oapi-sdk-go/v3/core"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/transport/feishuapi"
)

const (
	codeRecalled  = 230011
	maxImageBytes = 10 << 20
	// keysLast is how long Feishu drops a repeat of a send.
	keysLast = time.Hour
)

var (
	// Too long, refused by the content check, or a bad card: it would fare no better elsewhere.
	contentCodes = []int{230025, 230022, 230028, 230099}
	// Not in the chat, bot feature off, user out of reach or blocking, bot muted, chat dissolved.
	permanentCodes = []int{230002, 230006, 230013, 230035, 230053, 230018, 232009}
	// Still sending, a click in progress, and a token that was refused twice.
	temporaryCodes = []int{230049, 200810, feishuapi.CodeBadTenantToken}

	reasons = map[int]words.Phrase{230025: words.PlatformTooBig, 230022: words.PlatformCensors, 230028: words.PlatformCensors, feishuapi.CodeAppLacksScope: words.PlatformScope}
)

func classify(err error) error {
	if err == nil {
		return nil
	}
	e := &connectors.SendError{Err: err}
	var refusal *feishuapi.Error
	switch {
	case !errors.As(err, &refusal):
	case refusal.Code == feishuapi.CodeQuotaSpent:
		e.RetryAfter = time.Hour
	case refusal.RetryAfter > 0, refusal.Status >= 500, slices.Contains(temporaryCodes, refusal.Code):
		e.RetryAfter = refusal.RetryAfter
	case slices.Contains(permanentCodes, refusal.Code):
		e.Fault = connectors.Permanent
	default:
		e.Fault = connectors.Rejected
		e.Reason = reasons[refusal.Code]
	}
	return e
}

// failedAs reports whether err is a failed call with that kind of fault.
func failedAs(err error, fault connectors.Fault) bool {
	failure, ok := errors.AsType[*connectors.SendError](err)
	return ok && failure.Fault == fault
}

// Send implements [connectors.Platform].
func (p *Platform) Send(ctx context.Context, post connectors.Post) error {
	var preview streamingCard
	if json.Unmarshal([]byte(post.Preview), &preview) != nil || preview.Message == "" && preview.age() > keysLast {
		return p.sendNew(ctx, post)
	}
	preview, err := p.showCard(ctx, preview, post)
	if failedAs(err, connectors.Temporary) {
		return err
	} else if err != nil {
		return p.sendNew(ctx, post)
	}
	// An old card is far up the chat and tells nobody that it changed.
	if post.Plain != "" && preview.age() < streamingLasts {
		err := p.finishCard(ctx, preview, post)
		if err == nil || failedAs(err, connectors.Temporary) {
			return err
		}
	}
	if err := p.sendNew(ctx, post); err != nil {
		return err
	}
	// The answer has arrived, so a preview that cannot be recalled is no reason to send it again.
	if _, err := p.api.Do(ctx, feishuapi.Request{Method: http.MethodDelete, Path: "im/v1/messages/" + feishuapi.ID(preview.Message)}); err != nil {
		_ = p.endStreaming(ctx, preview) // or else Feishu does, in ten minutes
	}
	return nil
}

func (p *Platform) sendNew(ctx context.Context, post connectors.Post) (err error) {
	kind := "text"
	content := `{"text":` + text.JSON(defuse(tag, post.Plain)) + `}`
	switch {
	case post.File != nil:
		kind, content, err = p.upload(ctx, post)
		if err != nil {
			return err
		}
	case post.Plain == "":
		return nil
	case post.Rich != "" || len(post.Buttons) > 0:
		kind = "interactive"
		content = text.JSON(newCard(post, false))
	}
	sent, err := p.create(ctx, post, kind, content)
	if err == nil && post.Keep != nil {
		post.Keep(sent)
	}
	return err
}

func (p *Platform) upload(ctx context.Context, post connectors.Post) (kind, content string, err error) {
	as := func(kind string, form *larkcore.Formdata) (string, string, error) {
		// The reply's data is the content of a message that shows the upload.
		key, err := feishuapi.Call[json.RawMessage](ctx, p.api, feishuapi.Request{Method: http.MethodPost, Path: "im/v1/" + kind + "s",
			Body: form.AddFileWithName(kind, post.FileName, bytes.NewReader(post.File))})
		return kind, string(key), classify(err)
	}
	if strings.HasPrefix(http.DetectContentType(post.File), "image/") && len(post.File) <= maxImageBytes {
		kind, content, err = as("image", larkcore.NewFormdata().AddField("image_type", "message"))
		if !failedAs(err, connectors.Rejected) { // as for odd dimensions
			return kind, content, err
		}
	}
	return as("file", larkcore.NewFormdata().AddField("file_type", "stream").AddField("file_name", post.FileName))
}

type outgoing struct {
	To       string `json:"receive_id,omitempty"`
	Kind     string `json:"msg_type"`
	Content  string `json:"content"`
	InThread bool   `json:"reply_in_thread,omitempty"`
	UUID     string `json:"uuid"`
}

// create sends a message once however often it is called with the same key,
// and returns its id. If no message takes it as a reply, the chat itself gets it.
func (p *Platform) create(ctx context.Context, post connectors.Post, kind, content string) (string, error) {
	sum := sha256.Sum256([]byte(post.Key))
	send := func(path string, query url.Values, m outgoing) (string, error) {
		m.Kind = kind
		m.Content = content
		m.UUID = hex.EncodeToString(sum[:20])
		sent, err := feishuapi.Call[storedMessage](ctx, p.api, feishuapi.Request{Method: http.MethodPost, Path: path, Query: query, Body: m})
		if err == nil {
			p.fromBot.Add(sent.ID, true)
		}
		return sent.ID, classify(err)
	}
	for anchor := range p.anchors(ctx, post) {
		id, err := send("im/v1/messages/"+feishuapi.ID(anchor)+"/reply", nil, outgoing{InThread: post.Topic != ""})
		if err == nil {
			p.noteAnchor(post.Topic, ownAnchor, id)
		}
		// There are many reasons why a message takes no reply: it is recalled, hidden, folded, self-destructing.
		if !failedAs(err, connectors.Rejected) || slices.Contains(contentCodes, feishuapi.Code(err)) {
			return id, err
		}
	}
	idType := "chat_id"
	if strings.HasPrefix(post.Chat, "ou_") {
		idType = "open_id"
	}
	return send("im/v1/messages", url.Values{"receive_id_type": {idType}}, outgoing{To: post.Chat})
}
