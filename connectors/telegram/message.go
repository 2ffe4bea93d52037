package telegram

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
)

// directTopic starts the topic of one person in a channel's direct messages.
const directTopic = "dm"

func (m *message) envelope(from user) connectors.Incoming {
	in := connectors.Incoming{ID: id(m.ID), Chat: id(cmp.Or(m.Chat.ID, from.ID)), User: id(from.ID), Name: from.name(), Language: from.Language,
		Group: m.Chat.Type != "private" && m.Chat.ID != 0}
	switch {
	case m.Direct.Topic != 0:
		in.Topic = directTopic + id(m.Direct.Topic)
	// Reply chains have thread ids too, and a forum's General topic must be sent none.
	case m.InTopic && (m.Thread != 1 || !in.Group):
		in.Topic = id(m.Thread)
	}
	return in
}

func (c *callback) incoming() connectors.Incoming {
	in := c.Message.envelope(c.From)
	in.Text = c.Data
	return in
}

// incoming is a /stop for the one answer, since a draft has the id of the message that it answers.
func (s *stopPress) incoming() connectors.Incoming {
	return connectors.Incoming{Chat: id(s.Chat.ID), User: id(s.Chat.ID), Topic: id(s.Thread), Text: "/stop #" + id(s.Draft)}
}

// incoming decodes a message, and reports false for one that nobody wrote to us.
func (p *Platform) incoming(bot *connectors.Bot, m *message) (connectors.Incoming, bool) {
	in := m.envelope(m.From)
	if m.SenderChat != nil { // an anonymous admin, or someone posting as a channel
		in.User = id(m.SenderChat.ID)
		in.Name = m.SenderChat.Title
	} else if m.From.IsBot {
		return in, false
	}
	body := m.body()
	in.Addressed = p.addressed(bot, m, body) || p.albums.Contains(m.MediaGroup)
	forOther := false
	if m.Forward == nil {
		body.text, forOther = p.withoutName(body)
	}
	in.Text, in.Attachments = m.describe(body)
	if forOther || m.AutoForwarded || in.User == "" || in.Text == "" && len(in.Attachments) == 0 {
		return in, false
	}
	quote, quotedFiles := m.quoted()
	in.Quote = quote
	in.QuotedFiles = len(quotedFiles)
	if m.Date != 0 {
		in.Written = time.Unix(m.Date, 0)
	}
	in.Attachments = append(in.Attachments, quotedFiles...)
	return in, true
}

// repliesTo returns the message of this chat that m answers, or nil.
func (m *message) repliesTo() *message {
	if m.ReplyTo == nil || m.ReplyTo.TopicCreated != nil { // a topic's messages name its first
		return nil
	}
	return m.ReplyTo
}

// quoted returns what a message replies to: all of it, or the part that the sender picked.
func (m *message) quoted() (string, []agent.Attachment) {
	part := plainBody(m.Quote.Text, m.Quote.Entities)
	switch original := m.repliesTo(); {
	case m.External != nil:
		said, files := (&message{media: m.External.media}).describe(part)
		return m.External.Origin.name() + ": " + said, files
	case original != nil:
		body := original.body()
		if part.text != "" { // Telegram leaves links out of a part's own entities
			start, end := m.Quote.Position, m.Quote.Position+text.UTF16Length(part.text)
			outside := func(k mark) bool { return k.Offset >= end || k.Offset+k.Length <= start }
			if original.Rich != nil {
				part.text += "\n[picked from:]\n" + body.text
			}
			body.text = part.text
			body.marks = slices.DeleteFunc(body.marks, outside)
		}
		said, files := original.describe(body)
		if original.SenderChat != nil {
			return original.SenderChat.Title + ": " + said, files
		}
		return original.From.name() + ": " + said, files
	case m.ReplyToStory != nil:
		return part.text, []agent.Attachment{unsupported("story")}
	}
	return part.text, nil
}

func (p *Platform) isMe(mention string) bool { return strings.EqualFold(mention, "@"+p.me.Username) }

func (p *Platform) addressed(bot *connectors.Bot, m *message, b body) bool {
	for _, k := range b.marks {
		_, target, _ := strings.Cut(k.covered, "@")
		if k.Type == "mention" && p.isMe(k.covered) || k.Type == "text_mention" && k.User.ID == p.me.ID ||
			k.Type == "bot_command" && k.Offset == 0 && m.Forward == nil && (p.isMe("@"+target) || bot.IsCommand(k.covered)) {
			return true
		}
	}
	if m.External != nil {
		return m.External.Origin.User.ID == p.me.ID
	}
	return m.repliesTo() != nil && m.ReplyTo.From.ID == p.me.ID
}

// withoutName returns what was typed, without the bot's name at its start.
// forOther marks a command for another bot.
func (p *Platform) withoutName(b body) (typed string, forOther bool) {
	for _, k := range b.marks {
		command, target, targeted := strings.Cut(k.covered, "@")
		switch rest := strings.TrimPrefix(b.text, k.covered); {
		case k.Offset > 0:
		case k.Type == "bot_command" && targeted:
			return command + rest, !p.isMe("@" + target)
		case k.Type == "mention" && p.isMe(k.covered):
			return cmp.Or(strings.TrimSpace(rest), b.text), false
		}
	}
	return b.text, false
}
