package discord

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bwmarrin/discordgo"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
)

// outgoing is the body of every send and edit. Only [compose] makes one.
type outgoing struct {
	Content string `json:"content"`
	// Mentions allows none: without it, @everyone in a model's text would ping.
	Mentions     discordgo.MessageAllowedMentions `json:"allowed_mentions"`
	Flags        discordgo.MessageFlags           `json:"flags"`
	Rows         []discordgo.ActionsRow           `json:"components"`
	Nonce        string                           `json:"nonce,omitempty"`
	EnforceNonce bool                             `json:"enforce_nonce,omitempty"`
	ReplyTo      *discordgo.MessageReference      `json:"message_reference,omitempty"`
}

// compose turns link previews off, or Discord would fetch whatever address a model wrote.
func compose(post connectors.Post) outgoing {
	const maxLabel, buttonsARow = 79, 5
	body := outgoing{Content: cmp.Or(post.Rich, escape(post.Plain)), Flags: discordgo.MessageFlagsSuppressEmbeds, Rows: []discordgo.ActionsRow{}}
	body.Mentions.Parse = []discordgo.AllowedMentionType{}
	for buttons := range slices.Chunk(post.Buttons, buttonsARow) {
		var row discordgo.ActionsRow
		for _, b := range buttons {
			made := discordgo.Button{Style: discordgo.SecondaryButton, Label: text.Line(b.Label, maxLabel), CustomID: b.Command}
			if b.URL != "" {
				made.Style, made.CustomID, made.URL = discordgo.LinkButton, "", b.URL
			}
			row.Components = append(row.Components, made)
		}
		body.Rows = append(body.Rows, row)
	}
	return body
}

// channelPath returns the route of a post's thread, channel or private chat, and opens the last if need be.
func (p *Platform) channelPath(ctx context.Context, post connectors.Post) (string, error) {
	user, private := strings.CutPrefix(post.Chat, config.DiscordPlatform.PrivateChatPrefix)
	if !private {
		return "/channels/" + cmp.Or(post.Topic, post.Chat), nil
	}
	if known, ok := p.privateChannels.Get(user); ok {
		return "/channels/" + known, nil
	}
	type recipient struct {
		ID string `json:"recipient_id"`
	}
	opened, err := decode[discordgo.Channel](submit(ctx, p, http.MethodPost, "/users/@me/channels", recipient{user}))
	if err == nil {
		p.privateChannels.Add(user, opened.ID)
	}
	return "/channels/" + opened.ID, err
}

// callIn makes a request with no body below a post's channel.
func (p *Platform) callIn(ctx context.Context, post connectors.Post, method, below string) error {
	path, err := p.channelPath(ctx, post)
	if err == nil {
		_, err = p.call(ctx, method, path+below, nil)
	}
	return err
}

// Send implements [connectors.Platform].
func (p *Platform) Send(ctx context.Context, post connectors.Post) error {
	if post.Preview != "" {
		if post.Plain != "" && post.File == nil {
			err := p.edit(ctx, post)
			if codeOf(err) != discordgo.ErrCodeUnknownMessage && codeOf(err) != discordgo.ErrCodePerformedOperationOnArchivedThread {
				return err
			}
		}
		_ = p.callIn(ctx, post, http.MethodDelete, "/messages/"+post.Preview) // it may be gone
		post.Key += "/after" + post.Preview                                   // the preview has used the nonce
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

// Preview implements [connectors.Platform] with a message that is edited. It takes the
// key of the answer's first part, which so finds it even if a crash lost its id.
func (p *Platform) Preview(ctx context.Context, post connectors.Post) (string, error) {
	if post.Preview != "" {
		return post.Preview, p.edit(ctx, post)
	}
	post.Key += "/0"
	return p.create(ctx, post)
}

func (p *Platform) edit(ctx context.Context, post connectors.Post) error {
	path, err := p.channelPath(ctx, post)
	if err == nil {
		_, err = submit(ctx, p, http.MethodPatch, path+"/messages/"+post.Preview, compose(post))
	}
	return err
}

// create sends a message and returns its id. For some minutes, Discord answers a repeat with the first.
func (p *Platform) create(ctx context.Context, post connectors.Post) (string, error) {
	const needsHistory = 160002
	path, err := p.channelPath(ctx, post)
	if err != nil {
		return "", err
	}
	body := compose(post)
	digest := sha256.Sum256([]byte(path + "/" + cmp.Or(post.Key, rand.Text())))
	body.Nonce, body.EnforceNonce = hex.EncodeToString(digest[:12]), true
	if post.Group && post.ReplyTo != "" {
		body.ReplyTo = &discordgo.MessageReference{MessageID: post.ReplyTo, FailIfNotExists: new(false)}
	}
	contentType, data := "application/json", []byte(text.JSON(body))
	if post.File != nil {
		contentType, data, err = discordgo.MultipartBodyWithJSON(body, []*discordgo.File{{Name: post.FileName, Reader: bytes.NewReader(post.File)}})
		if err != nil {
			return "", err
		}
	}
	sent, err := decode[message](p.request(ctx, http.MethodPost, path+"/messages", contentType, data))
	switch {
	case codeOf(err) == needsHistory && body.ReplyTo != nil:
		post.ReplyTo = ""
		return p.create(ctx, post)
	case err == nil && post.File == nil && sent.Content != strings.TrimSpace(body.Content): // it is an earlier preview
		post.Preview = sent.ID
		err = p.edit(ctx, post)
	}
	return sent.ID, err
}

// RemoveButtons implements [connectors.Tidier].
func (p *Platform) RemoveButtons(ctx context.Context, post connectors.Post) error {
	return p.edit(ctx, post)
}

// Signal implements [connectors.Platform].
func (p *Platform) Signal(ctx context.Context, post connectors.Post) (func(context.Context) error, error) {
	return nil, p.callIn(ctx, post, http.MethodPost, "/typing")
}

// RemoveSignal implements [connectors.Tidier]. Discord's sign lapses by itself.
func (*Platform) RemoveSignal(context.Context, connectors.Post) error { return nil }

func hourglassOn(post connectors.Post) string {
	return "/messages/" + post.ReplyTo + "/reactions/" + url.PathEscape("⏳") + "/@me"
}

// MarkQueued shows that post.ReplyTo waits for its turn.
func (p *Platform) MarkQueued(ctx context.Context, post connectors.Post) (undo func(context.Context) error, err error) {
	err = p.callIn(ctx, post, http.MethodPut, hourglassOn(post))
	return func(ctx context.Context) error { return p.UnmarkQueued(ctx, post) }, err
}

// UnmarkQueued takes that sign away.
func (p *Platform) UnmarkQueued(ctx context.Context, post connectors.Post) error {
	return p.callIn(ctx, post, http.MethodDelete, hourglassOn(post))
}
