package web

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"regexp"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

const (
	channel    = "web"
	linesShown = 200
	titleBytes = 80
)

// A chat is one of the reader's conversations. It exists from its first message on.
type chat struct {
	id, title string
	// caller is the reader in it.
	caller toolcenter.Caller
}

var chatID = regexp.MustCompile(`^(chat\.p_[0-9a-f]+)(?:\.[a-z0-9]{1,20})?$`)

// firstChat is the conversation of a request that names none.
func (r request) firstChat() string { return "chat." + r.caller.Person }

func (c *Console) chatOf(r request) (chat, error) {
	found := chat{id: cmp.Or(r.field("chat"), r.firstChat()), caller: r.caller}
	found.caller.Conversation = sessions.Name(channel, found.id)
	session, err := c.options.Store.SessionNamed(r.Context(), found.caller.Conversation)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return found, err
	}
	found.title = session.Title
	// Linking two people gives one of them the other's conversations.
	match := chatID.FindStringSubmatch(found.id)
	if match == nil || match[1] != r.firstChat() && session.Owner != r.caller.Person {
		return found, r.refuse("You have no such conversation.", "你没有这个对话。")
	}
	return found, nil
}

func chatURL(path, id string) string { return path + "?chat=" + id }

func (c *Console) newChat(r request) (templ.Component, error) {
	return r.done(chatURL("/chat", r.firstChat()+"."+strings.ToLower(rand.Text()[:10])), nil)
}

func (c *Console) chatPage(r request) (templ.Component, error) {
	recent, _, err := c.options.History.Recent(r.Context(), history.Query{Channel: channel, Owner: r.caller.Person, Limit: conversationsShown})
	if err != nil {
		return nil, err
	}
	if r.field("chat") == "" && len(recent) > 0 && recent[0].ID != r.firstChat() && !r.byScript() {
		return r.done(chatURL("/chat", recent[0].ID), nil)
	}
	chat, err := c.chatOf(r)
	if err != nil {
		return nil, err
	}
	view, err := c.threadOf(r, chat)
	return chatPage(r, view, recent), err
}

// thread is the part of the chat page that changes with each word.
func (c *Console) thread(r request) (templ.Component, error) {
	chat, err := c.chatOf(r)
	if err != nil {
		return nil, err
	}
	view, err := c.threadOf(r, chat)
	return threadUpdate(view, r.field("have")), err
}

func (c *Console) send(r request) (templ.Component, error) {
	if err := parseUploads(r); err != nil {
		return nil, err
	}
	if form := r.MultipartForm; form != nil {
		defer func() { _ = form.RemoveAll() }() // they are temporary files
	}
	chat, err := c.chatOf(r)
	if err != nil {
		return nil, err
	}
	m := agent.Message{Caller: chat.caller, SessionID: chat.id, Text: r.field("text"), Steers: true}
	m.Attachments, err = c.saveUploads(r, chat)
	if err != nil {
		return nil, err
	}
	if m.Text == "" && m.Attachments == nil {
		return nil, r.refuse("Write something first.", "请先输入内容。")
	}
	if edited := r.field("edits"); edited != "" {
		m.Edits = edited
		m.Key = edited + "/edit" + strings.ToLower(rand.Text())
	}
	if err := c.submit(r.Context(), chat, m); err != nil {
		return nil, err
	}
	r.w.WriteHeader(http.StatusNoContent)
	return nil, nil
}

func (c *Console) submit(ctx context.Context, chat chat, m agent.Message) error {
	isCommand := m.Edits == "" && c.options.Agent.IsCommand(m.Text)
	c.showReply(m, "")
	ticket := c.options.Agent.Submit(ctx, m, func(e agent.Event) {
		switch {
		case e.Kind != agent.EventDone:
		case isCommand:
			c.showReply(m, e.Text)
		default:
			c.announce(m.Caller.Person, chatTopic(chat.id))
		}
	})
	if err := ticket.Accepted(); err != nil {
		return errors.New(agent.Explain(err, m.Caller.Language))
	}
	if chat.title == "" && !isCommand {
		title := m.Text
		if title == "" {
			title = m.Attachments[0].Name
		}
		_ = c.options.Store.SetTitle(ctx, m.Caller.Conversation, text.Line(title, titleBytes)) // the next message tries again
	}
	c.announce(m.Caller.Person, chatTopic(chat.id), "chats")
	return nil
}

// command runs a button's command: stop, or the answer to a question.
func (c *Console) command(r request) (templ.Component, error) {
	chat, err := c.chatOf(r)
	if err != nil {
		return nil, err
	}
	if _, err := c.options.Agent.Command(r.Context(), chat.caller, r.field("command")); err != nil {
		return nil, err
	}
	c.announce(r.caller.Person, chatTopic(chat.id))
	r.w.WriteHeader(http.StatusNoContent)
	return nil, nil
}
