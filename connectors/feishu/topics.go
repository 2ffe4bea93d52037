package feishu

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"net/url"
	"slices"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/transport/feishuapi"
)

// scopeChatMode spares look-ups, and the connector works without it.
const scopeChatMode = "im:chat:read"

type chatMode int

const (
	unknownMode chatMode = iota
	ordinaryGroup
	topicGroup
)

func (p *Platform) modeOf(ctx context.Context, chat string) chatMode {
	mode, asked := p.modes.Get(chat)
	if asked {
		return mode
	}
	info, err := feishuapi.Call[struct {
		Mode     string `json:"chat_mode"`
		Messages string `json:"group_message_type"`
	}](ctx, p.api, feishuapi.Request{Method: http.MethodGet, Path: "im/v1/chats/" + feishuapi.ID(chat)})
	switch {
	case info.Mode == "topic" || info.Messages == "thread":
		mode = topicGroup
	case err == nil:
		mode = ordinaryGroup
	case feishuapi.Code(err) != feishuapi.CodeAppLacksScope: // it may work next time
		return unknownMode
	}
	p.modes.Add(chat, mode)
	return mode
}

// topicOf finds the topic of a group's message whose event has a root and no
// thread. In an ordinary group that is a chain of replies, and no topic.
func (p *Platform) topicOf(ctx context.Context, chat, message, root string) string {
	threadOf := func(id string) string {
		if items, _ := p.getMessage(ctx, id, cardAsSent); len(items) > 0 { // a recalled one still says
			return items[0].Thread
		}
		return ""
	}
	mode := p.modeOf(ctx, chat)
	if mode == ordinaryGroup {
		return ""
	}
	if thread, known := p.threads.Get(root); known && mode == topicGroup {
		return thread
	}
	thread := threadOf(message)
	if thread == "" && mode == topicGroup {
		return cmp.Or(threadOf(root), root)
	}
	return thread
}

// A topic is reached only by replying to a message in it, and listing those needs a
// sensitive scope. So two are stored for each: its first, and the bot's latest.
const (
	firstAnchor = "first"
	ownAnchor   = "own"
)

func (p *Platform) anchorKey(topic, which string) string {
	return "topic/" + p.config.AppID + "/" + topic + "/" + which
}

func (p *Platform) noteAnchor(topic, which, message string) {
	if p.store != nil && topic != "" {
		p.store.NoteSetting(p.anchorKey(topic, which), message)
	}
}

// anchors yields the messages that a post may be sent in reply to, best first.
func (p *Platform) anchors(ctx context.Context, post connectors.Post) iter.Seq[string] {
	stored := func(which string) (id string) {
		if p.store != nil {
			id, _ = p.store.Setting(ctx, p.anchorKey(post.Topic, which)) // there are other ways in
		}
		return id
	}
	var ways []func() string
	if post.Group || post.Topic != "" {
		ways = append(ways, func() string { return post.ReplyTo })
	}
	if post.Topic != "" {
		ways = append(ways, func() string { return stored(firstAnchor) }, func() string { return stored(ownAnchor) },
			func() string { return p.listedIn(ctx, post.Topic) })
	}
	return func(yield func(string) bool) {
		tried := []string{""}
		for _, way := range ways {
			id := way()
			if !slices.Contains(tried, id) && !yield(id) {
				return
			}
			tried = append(tried, id)
		}
	}
}

func (p *Platform) listedIn(ctx context.Context, topic string) string {
	page, _ := feishuapi.Call[struct{ Items []storedMessage }](ctx, p.api, feishuapi.Request{Method: http.MethodGet, Path: "im/v1/messages",
		Query: url.Values{"container_id_type": {"thread"}, "container_id": {topic}, "page_size": {"20"}}}) // without one, the chat itself gets it
	if i := slices.IndexFunc(page.Items, func(m storedMessage) bool { return !m.Deleted }); i >= 0 {
		return page.Items[i].ID
	}
	return ""
}
