package web

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/store"
)

const conversationsShown = 50

// A conversationList is a page of conversations, and the address of the next.
type conversationList struct {
	rows  []history.Glimpse
	older string
}

func (c *Console) listConversations(r request, channel, owner string) (conversationList, error) {
	rows, next, err := c.options.History.Recent(r.Context(), history.Query{Channel: channel, Owner: owner, Words: r.field("q"),
		After: store.Session{Active: r.number("active"), Seq: r.number("seq")}, Limit: conversationsShown})
	list := conversationList{rows: rows}
	for i, row := range rows {
		rows[i].Excerpt = markdown.Parse(text.Head(row.Excerpt, 1000)).Plain()
	}
	if next.Name != "" {
		query := r.URL.Query()
		query.Set("active", strconv.FormatInt(next.Active, 10))
		query.Set("seq", strconv.FormatInt(next.Seq, 10))
		list.older = r.URL.Path + "?" + query.Encode()
	}
	return list, err
}

func titleOf(g history.Glimpse) string {
	return text.Line(cmp.Or(g.Title, g.Excerpt, when(g.When())), titleBytes)
}

func (c *Console) chatsPage(r request) (templ.Component, error) {
	list, err := c.listConversations(r, channel, r.caller.Person)
	return chatsPage(r, list), err
}

func (c *Console) changeChat(r request) (templ.Component, error) {
	chat, err := c.chatOf(r)
	if err != nil {
		return nil, err
	}
	ctx, name := r.Context(), chat.caller.Conversation
	defer c.announce(r.caller.Person, "chats", chatTopic(chat.id))
	if r.field("action") == "delete" {
		return r.done("/chats", c.withdraw(ctx, func() error { return c.options.Operations.DeleteSession(ctx, name) }))
	}
	return r.done("/chats", c.options.Store.SetTitle(ctx, name, text.Line(r.field("title"), titleBytes)))
}

func conversationURL(path, name string) string { return path + "?name=" + url.QueryEscape(name) }

// names maps each person to what they are called.
func names(known []store.Identity) map[string]string {
	names := map[string]string{}
	for _, k := range known {
		if k.Name != "" || names[k.Person] == "" {
			names[k.Person] = cmp.Or(k.Name, k.Identity)
		}
	}
	return names
}

// byName returns the people in the order of what they are called.
func byName(names map[string]string) []string {
	return slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Or(cmp.Compare(names[a], names[b]), cmp.Compare(a, b)) })
}

// conversationLabel says whose a conversation is, and its title if it has one.
func conversationLabel(ctx context.Context, g history.Glimpse, names map[string]string) string {
	whose := text.Line(cmp.Or(names[g.Owner], g.Owner, t(ctx, "Shared", "共享")), 40)
	if g.Title == "" {
		return whose
	}
	return whose + ": " + text.Line(g.Title, titleBytes)
}

func (c *Console) conversationsPage(r request) (templ.Component, error) {
	known, err := c.options.People.List(r.Context())
	if err != nil {
		return nil, err
	}
	c.options.Store.RecordReading(r.Context(), "sessions search", r.field("channel"), r.field("person")) // the list has previews
	list, err := c.listConversations(r, r.field("channel"), r.field("person"))
	return conversationsPage(r, list, names(known)), err
}

func (c *Console) conversationPage(r request) (templ.Component, error) {
	page, err := c.readPage(r.field("name"), r.number("before"))
	if err != nil {
		return nil, unreadable(r, err)
	}
	c.options.Store.RecordReading(r.Context(), "sessions show", r.field("name"))
	return conversationPage(r, r.field("name"), page), nil
}

func unreadable(r request, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return r.refuse("There is no such conversation.", "没有这个对话。")
	}
	return r.refuse("That conversation cannot be read: %v", "无法读取该对话：%v", err)
}

func (c *Console) export(r request) (templ.Component, error) {
	if _, err := c.options.History.Logs.Stat(r.field("name")); err != nil {
		return nil, unreadable(r, err)
	}
	c.options.Store.RecordAct(r.Context(), "sessions export", r.field("name"))
	download(r.w, r.field("name")+".jsonl")
	return nil, c.options.History.Logs.Copy(r.w, r.field("name"))
}
