package slack

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
)

// A callback is the payload of an event.
type callback struct {
	Team  string `json:"team_id"`
	Event struct {
		message
		Channel  string
		Changed  message `json:"message"`
		Previous message `json:"previous_message"`
		Deleted  string  `json:"deleted_ts"`
	}
}

type message struct {
	Type, Subtype    string
	User, Team, Text string
	TS               string
	ThreadTS         string `json:"thread_ts"`
	RootAuthor       string `json:"parent_user_id"`
	BotID            string `json:"bot_id"`
	Edited           struct{ TS string }
	Files            []file
	Attachments      []struct {
		IsShare bool   `json:"is_share"`
		Author  string `json:"author_name"`
		Text    string
		Files   []file
	}
}

// topic returns the thread that the message is a reply in. A root is in none.
func (m message) topic() string {
	if m.ThreadTS == m.TS {
		return ""
	}
	return m.ThreadTS
}

// byPerson is false for bots, and for Slack's own remarks such as "has joined".
func (m message) byPerson() bool {
	return m.User != "" && m.User != "USLACKBOT" && m.BotID == "" && slices.Contains([]string{"", "file_share", "thread_broadcast", "me_message"}, m.Subtype)
}

// takeEvent starts to store a message. Its key is its channel and ts, so a retry is
// dropped, and so is the second of message and app_mention.
func (s *session) takeEvent(ctx context.Context, c callback, isRetry bool) (stored func() error) {
	e := c.Event
	m := e.message
	edit := ""
	switch {
	case e.Type == "app_mention" && e.Edited.TS == "": // an edit comes as message_changed too
	case e.Type != "message":
		return nothingToStore
	case e.Subtype == "message_deleted":
		return s.bot.Recalled(ctx, e.Channel, e.Deleted)
	case e.Subtype == "message_changed" && e.Changed.Subtype == "tombstone": // a deleted root
		return s.bot.Recalled(ctx, e.Channel, e.Changed.TS)
	case e.Subtype == "message_changed" && e.Changed.Edited.TS != "" && e.Changed.Text != e.Previous.Text: // not a link's preview, or a new reply
		m = e.Changed
		edit = m.Edited.TS
	}
	if !m.byPerson() || m.User == s.me.UserID {
		return nothingToStore
	}
	in := s.read(ctx, e.Channel, m)
	in.Edit = edit
	in.Backlog = isRetry || in.Written.Before(s.started)
	if in.Text == "" && in.Quote == "" && len(in.Attachments) == 0 && !in.Addressed {
		return nothingToStore
	}
	if !in.Group {
		s.directs.Add(in.User, e.Channel)
	}
	s.askers.Add(in.Chat+"/"+in.ID, recipient{m.User, cmp.Or(m.Team, c.Team)})
	if in.Topic != "" && !s.bot.IsCommand(in.Text) && !s.bot.Follows(ctx, in) { // the model has yet to see what the thread is about
		in.Addressed = in.Addressed || !in.Aside && m.RootAuthor == s.me.UserID // a reply to a hook's post, for one
		in.Attachments = append(in.Attachments, agent.Attachment{Kind: agent.Quoted, Name: words.QuotedMessage.In(in.Language), Ref: e.Channel + "/" + in.Topic})
		in.QuotedFiles++
	}
	return s.bot.Accept(ctx, in)
}

func (s *session) read(ctx context.Context, channel string, m message) connectors.Incoming {
	ctx, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	in := s.incoming(ctx, channel, m.User)
	in.ID = m.TS
	in.Topic = m.topic()
	in.Thread = in.Topic
	if in.Group {
		in.Thread = cmp.Or(in.Topic, m.TS)
	}
	if seconds, err := strconv.ParseFloat(m.TS, 64); err == nil {
		in.Written = time.UnixMicro(int64(seconds * 1e6))
	}
	said := reference().ReplaceAllStringFunc(m.Text, func(found string) string {
		target, _ := splitReference(found)
		if target == "@"+s.me.UserID {
			in.Addressed = true
			return ""
		}
		in.Aside = in.Aside || strings.HasPrefix(target, "@")
		return found
	})
	in.Text = s.readable(ctx, said)
	// Slack keeps what starts with a slash for itself, so "!" stands for one.
	if rest, marked := strings.CutPrefix(in.Text, "!"); marked && s.bot.IsCommand("/"+rest) {
		in.Text = "/" + rest
	}
	in.Addressed = in.Addressed || !in.Aside && s.bot.IsCommand(in.Text)
	in.Attachments = attachments(m.Files)
	for _, shared := range m.Attachments {
		if shared.IsShare {
			in.Quote = strings.TrimSpace(in.Quote + "\n" + shared.Author + ": " + s.readable(ctx, shared.Text))
			in.Attachments = append(in.Attachments, attachments(shared.Files)...)
			in.QuotedFiles += len(shared.Files)
		}
	}
	if in.Text == "" && in.Quote == "" && len(in.Attachments) == 0 && in.Addressed { // a mention alone
		in.Text = "@" + s.me.User
	}
	return in
}

// reference matches a mention or a link. A "<" that someone typed comes escaped.
var reference = text.Pattern(`<[^<>]+>`)

func splitReference(found string) (target, label string) {
	target, label, _ = strings.Cut(found[1:len(found)-1], "|")
	return target, label
}

// readable returns Slack's text as its writer saw it.
func (p *Platform) readable(ctx context.Context, said string) string {
	said = reference().ReplaceAllStringFunc(said, func(found string) string {
		target, label := splitReference(found)
		switch {
		case strings.HasPrefix(target, "@"):
			return "@" + escape(p.profileOf(ctx, target[1:]).name)
		case strings.HasPrefix(target, "#"):
			return "#" + cmp.Or(label, target[1:])
		case strings.HasPrefix(target, "!"):
			return cmp.Or(label, "@"+target[1:])
		case label == "":
			return target
		case slices.Contains([]string{"", "http://", "mailto:", "tel:"}, strings.TrimSuffix(target, label)): // Slack made the link
			return label
		}
		return "[" + label + "](" + target + ")"
	})
	return strings.TrimSpace(strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(said))
}
