package connectors

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	maxLineBytes = 16 << 10
	maxLineFiles = 30
	trimEvery    = 10 * time.Minute
	// groupLookups bounds what a mention waits for names and for the platform's settings.
	groupLookups = 5 * time.Second
)

// A withholder is a [Platform] that may not deliver the group messages that do not address the bot.
type withholder interface {
	// Withholds returns what an operator must change to get a chat's, or "" if they arrive or it cannot tell.
	Withholds(ctx context.Context, chat string) (cure string)
}

// A namer is a [Platform] whose messages come without their sender's name.
type namer interface {
	// SpeakerName may cost a call, and never returns "".
	SpeakerName(ctx context.Context, chat, user, messageID string) string
}

func (b *Bot) keepsLines() bool { return b.hub.options.GroupLines != nil && b.config.GroupContext > 0 }

// overhear keeps a group's own talk for the next mention. It calls neither the model nor the platform.
func (b *Bot) overhear(ctx context.Context, in Incoming, c toolcenter.Caller) (wait func() error) {
	if !b.keepsLines() {
		return func() error { return nil }
	}
	c, err := b.hub.options.People.Resolve(ctx, c)
	mayAnswer := false
	if err == nil {
		mayAnswer, err = b.mayAnswerIn(ctx, c)
	}
	if err != nil || !mayAnswer {
		return func() error { return err }
	}
	files := slices.Clone(in.Attachments[:len(in.Attachments)-in.QuotedFiles])
	files = slices.DeleteFunc(files, func(a agent.Attachment) bool { return a.Kind == agent.Quoted })
	line := store.GroupLine{Key: b.key(in.Chat, in.ID), Bot: b.name, Conversation: c.Conversation, Identity: c.Identity, User: c.User, Name: c.Name,
		Text: text.Clip(strings.ToValidUTF8(in.Text, "\ufffd"), maxLineBytes), Files: text.JSON(files[:min(len(files), maxLineFiles)]),
		Written: store.Time{Time: time.Now()}}
	if !in.Written.IsZero() && in.Written.Before(line.Written.Time) {
		line.Written.Time = in.Written
	}
	if in.Edit != "" {
		return b.hub.options.GroupLines.EditGroupLine(ctx, line)
	}
	return b.hub.options.GroupLines.KeepGroupLine(ctx, line, b.config.GroupContext)
}

// A host is someone who has written in a group, and may use the bot there. It is stored as JSON.
type host struct {
	User     string `json:"user"`
	InTenant bool   `json:"inTenant,omitempty"`
}

// mayAnswerIn reports whether the speaker's group has a host, and notes the speaker as that if
// they can be. A group of strangers who added the bot has none, so nothing of it is stored.
func (b *Bot) mayAnswerIn(ctx context.Context, speaker toolcenter.Caller) (bool, error) {
	options := b.hub.options
	key := "host/" + b.name + "/" + cmp.Or(speaker.FormerChat, speaker.Chat)
	stored, err := options.Store.Setting(ctx, key)
	if err != nil {
		return false, err
	}
	var known host
	if json.Unmarshal([]byte(stored), &known) == nil {
		c := people.PrivateChat(b.name, known.User)
		c.Chat, c.FormerChat = speaker.Chat, speaker.FormerChat
		c.InTenant = known.InTenant
		c, err = options.People.Resolve(ctx, c)
		if err != nil || c.Role != "" {
			return err == nil, err
		}
	}
	if speaker.Role == "" {
		return false, nil
	}
	return true, options.Store.SetSetting(ctx, key, text.JSON(host{speaker.User, speaker.InTenant}))
}

// Recalled starts to forget a group's message that its sender took back.
func (b *Bot) Recalled(ctx context.Context, chat, messageID string) (wait func() error) {
	if !b.keepsLines() {
		return func() error { return nil }
	}
	return b.hub.options.GroupLines.DropGroupLine(ctx, b.key(chat, messageID))
}

// trimLines holds what is kept to the bot's setting and to its age limit, until ctx ends.
func (h *Hub) trimLines(ctx context.Context, bot *Bot) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.idling, cancel)()
	for h.options.GroupLines != nil && ctx.Err() == nil {
		err := h.options.GroupLines.TrimGroupLines(ctx, time.Now(), bot.name, bot.config.GroupContext)
		if err != nil && ctx.Err() == nil {
			bot.Logger().Warn("old group messages could not be removed", "err", err)
		}
		outbound.Sleep(ctx, trimEvery)
	}
}

// keeper returns the bot that keeps the talk of the caller's group, or nil. It may be switched off.
func (h *Hub) keeper(c toolcenter.Caller) *Bot {
	if !c.Group {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if bot := h.bots[c.Bot]; bot != nil && bot.keepsLines() {
		return bot
	}
	return nil
}

// KeepsGroupLines reports whether the caller is in a group whose own talk is kept.
func (h *Hub) KeepsGroupLines(c toolcenter.Caller) bool { return h.keeper(c) != nil }

// GroupLine returns a kept line of the caller's conversation, or of the one that it was opened from.
func (h *Hub) GroupLine(ctx context.Context, c toolcenter.Caller, seq int64) (store.GroupLine, error) {
	if h.keeper(c) == nil {
		return store.GroupLine{}, store.ErrNotFound
	}
	line, err := h.options.GroupLines.GroupLine(ctx, c.Conversation, seq)
	if !errors.Is(err, store.ErrNotFound) {
		return line, err
	}
	group, err := h.OpenedFrom(ctx, c)
	if group == "" || err != nil {
		return line, cmp.Or(err, store.ErrNotFound)
	}
	return h.options.GroupLines.GroupLine(ctx, group, seq)
}

// ClaimGroupLines returns what was said before a message and has not been shown, with the
// speakers' names. The same message gets the same lines again, and no other gets them.
// But a message that opens a thread gets all of its group's, since its conversation has seen none.
// If the platform withholds such lines, cure says what would change that.
func (h *Hub) ClaimGroupLines(ctx context.Context, m agent.Message) (lines []store.GroupLine, cure string, err error) {
	c := m.Caller
	bot := h.keeper(c)
	if bot == nil {
		return nil, "", nil
	}
	var group string
	if m.PlatformID == c.Topic {
		group, err = h.OpenedFrom(ctx, c)
	}
	if err != nil {
		return nil, "", err
	}
	kept, err := h.options.GroupLines.ClaimGroupLines(ctx, cmp.Or(group, c.Conversation), m.Key, bot.config.GroupContext)
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, groupLookups)
	defer cancel()
	arrive := m.Overheard
	names, needsNames := bot.platform.(namer)
	for _, line := range kept {
		arrive = arrive || !strings.HasPrefix(line.Text, "/") // a command may come even where the rest do not
		if line.ShownIn != m.Key && group == "" {
			continue
		}
		if line.Name == "" && needsNames {
			line.Name = names.SpeakerName(ctx, c.Chat, line.User, strings.TrimPrefix(line.Key, bot.key(c.Chat, "")))
		}
		lines = append(lines, line)
	}
	if platform, may := bot.platform.(withholder); may && !arrive && m.PlatformID != "" {
		cure = platform.Withholds(ctx, c.Chat)
	}
	return lines, cure, nil
}
