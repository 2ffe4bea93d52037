package feishu

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
)

const (
	messageEvent = "im.message.receive_v1"

	// lookupTimeout leaves time to store a message within the 3 s that Feishu allows.
	lookupTimeout = 1500 * time.Millisecond
)

type receivedEvent struct {
	Header struct {
		Tenant string `json:"tenant_key"`
	}
	Event struct {
		Sender struct {
			ID struct {
				OpenID string `json:"open_id"`
			} `json:"sender_id"`
			Type   string `json:"sender_type"`
			Tenant string `json:"tenant_key"`
		}
		Message struct {
			ID       string `json:"message_id"`
			Parent   string `json:"parent_id"`
			Root     string `json:"root_id"`
			Thread   string `json:"thread_id"`
			Chat     string `json:"chat_id"`
			ChatType string `json:"chat_type"`
			Type     string `json:"message_type"`
			Created  string `json:"create_time"`
			Content  string
			Mentions []mention
		}
	}
}

// redeliveredAfter is when Feishu first sends again an event that it could not deliver.
const redeliveredAfter = 15 * time.Second

// notInEvents names the types of message for which an event has only a stand-in.
var notInEvents = map[string]words.Phrase{"interactive": words.TheCard, "merge_forward": words.ForwardedMessages}

// handle takes an event of any type, and returns the JSON that answers a click. It may call inLine
// as soon as the next event can begin.
func (p *Platform) handle(ctx context.Context, bot *connectors.Bot, eventType string, body []byte, inLine func()) (reply string, err error) {
	switch eventType {
	case messageEvent:
		return "", p.onMessage(ctx, bot, body, inLine)
	case recallEvent:
		return "", p.onRecall(ctx, bot, body, inLine)
	case clickEvent:
		inLine()
		return text.JSON(p.onClick(ctx, bot, body)), nil
	}
	return "", nil
}

// onMessage returns once the message is stored. An error makes Feishu send it
// again. It calls inLine when the message has its place among its chat's.
func (p *Platform) onMessage(ctx context.Context, bot *connectors.Bot, body []byte, inLine func()) error {
	var e receivedEvent
	if err := json.Unmarshal(body, &e); err != nil {
		bot.Logger().Warn("an event was only partly understood", "err", err)
	}
	sender := e.Event.Sender
	m := e.Event.Message
	if sender.Type != "user" || sender.ID.OpenID == "" || m.ID == "" || m.Type == "system" {
		return nil
	}
	p.fromBot.Add(m.ID, false)
	if m.Thread != "" {
		p.threads.Add(cmp.Or(m.Root, m.ID), m.Thread)
	}
	in := connectors.Incoming{ID: m.ID, Chat: m.Chat, Topic: m.Thread, User: sender.ID.OpenID, Group: m.ChatType != "p2p",
		InTenant: sender.Tenant != "" && sender.Tenant == e.Header.Tenant}
	if created, err := strconv.ParseInt(m.Created, 10, 64); err == nil {
		in.Written = time.UnixMilli(created)
		in.Backlog = created < p.receivingSince.Load() || time.Since(time.UnixMilli(created)) > redeliveredAfter
	}
	label, fetchedLater := notInEvents[m.Type]
	if !fetchedLater {
		in.Text, in.Attachments = p.decode(m.ID, m.Type, m.Content, m.Mentions)
	}
	in.Language = p.language(in.User, in.Text)
	if fetchedLater {
		in.Attachments = []agent.Attachment{{Name: label.In(in.Language), Ref: messageRef + m.ID}}
	}
	if slices.Contains([]string{"image", "file", "media"}, m.Type) { // those picked together come one by one
		in.Batch = "files"
	}
	in.Addressed = slices.ContainsFunc(m.Mentions, func(m mention) bool { return m.openID() == p.botID.Load() }) ||
		p.config.MentionAll && strings.Contains(m.Content, mentionAll)
	turn := p.order.join(m.Chat, m.Created)
	inLine()
	if in.Group {
		lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		in.Addressed = in.Addressed || m.Parent != "" && p.isFromBot(lookup, m.Parent) || len(m.Mentions) == 0 && bot.IsCommand(in.Text)
		if m.Thread == "" && m.Root != "" {
			in.Topic = p.topicOf(lookup, m.Chat, m.ID, m.Root)
		}
		if bot.Wants(lookup, in) {
			in.Name = p.SpeakerName(lookup, m.Chat, in.User, m.ID)
		}
	}
	// In a topic every message has the first for its parent, which is quoted only once.
	seen, _ := p.topics.Get(in.Topic)
	if m.Parent != "" && (!seen || m.Parent != m.Root) {
		in.Attachments = append(in.Attachments, agent.Attachment{Kind: agent.Quoted, Name: words.QuotedMessage.In(in.Language), Ref: messageRef + m.Parent})
	}
	if in.Topic != "" && !seen && bot.Wants(ctx, in) {
		p.noteAnchor(in.Topic, firstAnchor, cmp.Or(m.Root, m.ID))
		p.topics.Add(in.Topic, !bot.IsCommand(in.Text))
	}
	var wait func() error
	turn(func() { wait = bot.Accept(ctx, in) })
	return wait()
}

// language goes by what someone last wrote, since events do not say.
func (p *Platform) language(user, said string) string {
	switch {
	case strings.ContainsFunc(said, text.IsCJK):
		p.languages.Add(user, "zh")
	case strings.IndexFunc(said, unicode.IsLetter) == 0: // not a command, a sticker or a number
		p.languages.Add(user, "en")
	}
	language, known := p.languages.Get(user)
	if !known && strings.HasSuffix(p.config.BaseURL("open"), ".feishu.cn") {
		return "zh"
	}
	return language
}

func (p *Platform) isFromBot(ctx context.Context, id string) bool {
	ours, known := p.fromBot.Get(id)
	if !known {
		items, err := p.getMessage(ctx, id, cardAsSent)
		ours = err == nil && items[0].Sender.ID == p.config.AppID
		if err == nil {
			p.fromBot.Add(id, ours)
		}
	}
	return ours
}
