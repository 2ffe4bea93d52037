package web

import (
	"context"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
)

const maxLiveChats = 1000

// A liveChat is what neither the log nor the inbox holds of a conversation.
type liveChat struct {
	person, id string
	// turn is the key of the message whose answer so far is text.
	turn, text, activity string
	// reply is the answer to a command, or why a turn failed. It stays until the next message.
	reply string
	// replyTurn is the turn whose lines in the log may already hold reply.
	replyTurn string
}

// liveChats holds them by conversation.
type liveChats struct {
	mu    *sync.Mutex
	chats *simplelru.LRU[string, liveChat]
}

func newLiveChats() liveChats {
	chats, _ := simplelru.NewLRU[string, liveChat](maxLiveChats, nil) // only a size below one fails
	return liveChats{new(sync.Mutex), chats}
}

func (l liveChats) of(conversation string) liveChat {
	l.mu.Lock()
	defer l.mu.Unlock()
	chat, _ := l.chats.Get(conversation)
	return chat
}

// A chatRef names a conversation, and whose pages show it under which id.
type chatRef struct{ Conversation, Person, ID string }

func refOf(m agent.Message) chatRef {
	return chatRef{m.Caller.Conversation, m.Caller.Person, m.SessionID}
}

// changeLive changes what this node keeps of a conversation, and tells its own pages.
func (c *Console) changeLive(ref chatRef, change func(*liveChat)) {
	c.live.mu.Lock()
	chat, _ := c.live.chats.Get(ref.Conversation)
	chat.person = ref.Person
	chat.id = ref.ID
	change(&chat)
	c.live.chats.Add(ref.Conversation, chat)
	c.live.mu.Unlock()
	c.options.Store.Notices().Post(personal(chat.person) + chatTopic(chat.id))
}

// A reply is the answer to a command, or empty once there is a newer message.
type reply struct {
	In   chatRef
	Text string
}

const replies store.Kind[reply] = "console reply"

// showReply has every node keep it, since the page may ask any.
func (c *Console) showReply(m agent.Message, said string) {
	r := reply{refOf(m), said}
	c.keepReply(r)
	c.options.Node.Send(replies.To(store.Others, r))
}

func (c *Console) keepReply(r reply) {
	c.changeLive(r.In, func(l *liveChat) { l.setReply(r.Text) })
}

func chatTopic(id string) string { return "chat/" + id }

// Observe shows the events of turns, whoever began them. It is for [agent.Options].
func (c *Console) Observe(m agent.Message, e agent.Event) {
	if m.Caller.Channel != channel {
		return
	}
	c.changeLive(refOf(m), func(chat *liveChat) {
		if m.Task == nil {
			chat.observe(m, e)
		}
	})
}

func (l *liveChat) observe(m agent.Message, e agent.Event) {
	if l.turn != m.Key {
		*l = liveChat{person: l.person, id: l.id, reply: l.reply, replyTurn: l.replyTurn, turn: m.Key}
	}
	switch e.Kind {
	case agent.EventText:
		l.activity = ""
		if !m.Caller.Scheduled { // it may turn out to have nothing to say
			l.text = e.Text
		}
	case agent.EventToolStarted, agent.EventToolProgress:
		l.activity = text.Code(strings.TrimSpace(e.Tool + " " + text.Line(e.Text, 200)))
	case agent.EventNotice:
		l.activity = e.Text
	case agent.EventDone:
		l.text = ""
		l.activity = ""
		if e.Failed {
			l.setReply(e.Text)
		}
	case agent.EventToolEnded, agent.EventQuestion, agent.EventFile:
	}
}

func (l *liveChat) setReply(said string) {
	l.reply = said
	l.replyTurn = l.turn
}

// dropErasedReplies runs until ctx ends. A command's answer may quote what has since been erased.
func (c *Console) dropErasedReplies(ctx context.Context) {
	erased := c.options.Store.Notices().For(store.TopicErased)
	defer erased.Close()
	for {
		select {
		case <-erased.Ready():
		case <-ctx.Done():
			return
		}
		c.live.mu.Lock()
		for _, conversation := range c.live.chats.Keys() {
			chat, _ := c.live.chats.Peek(conversation)
			if chat.reply != "" {
				chat.reply = ""
				c.live.chats.Add(conversation, chat)
				c.announce(chat.person, chatTopic(chat.id))
			}
		}
		c.live.mu.Unlock()
	}
}
