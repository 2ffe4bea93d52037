package connectors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

// Wake implements [agent.Chats]. Each chat's replies are sent in order by one
// goroutine, which exits when there are none.
func (h *Hub) Wake(bot, chat string) {
	l := h.openLane(bot, chat)
	h.mu.Lock()
	start := !l.delivering
	l.delivering = true
	l.woken = true
	h.mu.Unlock()
	if !start || !h.spawn(func() { h.deliverAll(l) }) {
		h.closeLane(l)
	}
}

func (h *Hub) deliverAll(l *lane) {
	defer h.closeLane(l)
	for failures := 0; ; {
		h.mu.Lock()
		more := l.woken
		l.delivering = more
		l.woken = false
		h.mu.Unlock()
		if !more {
			return
		}
		replies, err := h.options.Store.Undelivered(h.ctx, l.bot, l.chat)
		for _, o := range replies {
			err = h.deliver(l, o)
			if err != nil {
				break
			}
		}
		again := len(replies) == store.UndeliveredPage
		if err != nil {
			failures++
			again = !errors.Is(err, errBotOff) && pause(h.idling, failures, 0)
		}
		h.mu.Lock()
		l.woken = l.woken || again
		h.mu.Unlock()
	}
}

// deliver sends the rest of a reply, recording each part, so that neither a
// retry nor a restart repeats one.
func (h *Hub) deliver(l *lane, o store.Outbound) error {
	bot, err := h.bot(l.bot)
	if err != nil {
		return err
	}
	var reply agent.Reply
	if err := json.Unmarshal(o.Reply, &reply); err != nil {
		h.options.Logger.Error("an outbox row cannot be read, and is dropped", "connector", l.bot, "err", err)
	}
	posts := h.posts(bot, l.chat, reply)
	for i := o.Sent; i < len(posts); i++ {
		err := h.send(h.ctx, l, posts[i], reply.Language, 0)
		var failure *SendError
		if errors.As(err, &failure) && failure.Fault != Temporary {
			h.options.Logger.Warn("a reply cannot be delivered", "connector", l.bot, "turn", reply.Key, "err", err)
			if failure.Fault == Permanent {
				if h.options.Undelivered != nil {
					h.options.Undelivered(reply.Key, err)
				}
				break
			}
		} else if err != nil {
			return err
		}
		if i+1 < len(posts) {
			if err := h.record(func() error { return h.options.Store.MarkSent(h.ctx, o.Seq, i+1) }); err != nil {
				return err
			}
		}
	}
	if err := h.record(func() error { return h.options.Store.MarkDelivered(h.ctx, o.Seq) }); err != nil {
		return err
	}
	_ = h.options.Workspaces.DropSent(reply.Conversation, reply.File) // at worst the copy stays
	return nil
}

// record keeps trying a write, since going on without it would send a part again.
func (h *Hub) record(write func() error) error {
	for failures := 1; ; failures++ {
		err := write()
		if err != nil && failures == 1 {
			h.options.Logger.Error("a delivery could not be recorded; trying until it can", "err", err)
		}
		if err == nil || !pause(h.idling, min(failures, 4), 0) {
			return err
		}
	}
}

// posts cuts a reply into what is sent: the first replaces the preview and
// quotes the question, and the last has the buttons.
func (h *Hub) posts(bot *Bot, chat string, r agent.Reply) (posts []Post) {
	base := Post{Chat: chat, Topic: r.Topic, Group: r.Group, ReplyTo: r.ReplyTo, Key: r.Key}
	if r.File != "" {
		data, err := h.options.Workspaces.Read(r.Conversation, r.File, workspace.MaxFileBytes)
		if err == nil {
			base.FileName = path.Base(r.File)
			base.File = data
			return []Post{base}
		}
		r.Text = words.FileNotSent.In(r.Language, text.Code(workspace.Original(r.File)), err)
	}
	parts := bot.platform.Split(r.Text)
	if len(parts) == 0 && r.Preview != "" {
		parts = []Part{{}}
	}
	for i, part := range parts {
		p := base
		p.Part = part
		p.Key = fmt.Sprintf("%s/%d", r.Key, i)
		if i == 0 {
			p.Preview = r.Preview
		} else if p.Topic == "" {
			p.ReplyTo = ""
		}
		if i == len(parts)-1 {
			p.Buttons = r.Buttons
		}
		posts = append(posts, p)
	}
	return posts
}

// send delivers one post, as plain text if its markup is refused. It retries
// temporary faults, without end if attempts is 0.
func (h *Hub) send(ctx context.Context, l *lane, p Post, language string, attempts int) error {
	apologised := false
	for failures := 0; ; {
		bot, err := h.bot(l.bot)
		if err != nil {
			return err
		}
		err = h.pass(ctx, l, bot, p, essential, func(ctx context.Context) error { return bot.platform.Send(ctx, p) })
		failure := &SendError{}
		errors.As(err, &failure) // any other error leaves it Temporary
		switch {
		case err == nil, failure.Fault == Permanent, failure.Fault == Rejected && apologised:
			return err
		case failure.Fault == Rejected && p.Rich != "":
			p.Rich = ""
			p.Key += "/plain"
		case failure.Fault == Rejected && p.Buttons != nil: // the text says how to answer without them
			p.Buttons = nil
			p.Key += "/bare"
		case failure.Fault == Rejected:
			h.options.Logger.Warn("the platform refused a message", "connector", l.bot, "err", err)
			p.Plain = words.AnswerFailed.In(language, words.Why(err, language))
			if p.File != nil {
				p.Plain = words.FileNotSent.In(language, p.FileName, words.Why(err, language))
			}
			p.File = nil
			p.Key += "/refused"
			apologised = true
		default:
			if h.options.Delayed != nil && ctx.Err() == nil {
				h.options.Delayed(l.bot, err)
			}
			failures++
			if failures == 1 && ctx.Err() == nil {
				h.options.Logger.Warn("a send failed, and will be retried", "connector", l.bot, "err", err)
			}
			if failures == attempts || ctx.Err() != nil || h.idling.Err() != nil || failure.RetryAfter == 0 && !pause(h.idling, failures, 0) {
				return err
			}
		}
	}
}

// attempts bounds the tries of what is not in the outbox.
const attempts = 5

// Tell implements [agent.Chats]. The reply's buttons last until ctx ends.
func (h *Hub) Tell(ctx context.Context, to toolcenter.Caller, r agent.Reply) error {
	bot, err := h.bot(to.Bot)
	if err != nil {
		return err
	}
	l := h.openLane(to.Bot, to.Chat)
	defer h.closeLane(l)
	for _, p := range h.posts(bot, to.Chat, r) {
		if len(p.Buttons) > 0 {
			p = h.whileOpen(ctx, to.Bot, p, r.Language)
		}
		if err := h.send(ctx, l, p, r.Language, attempts); err != nil {
			return err
		}
	}
	return nil
}

// Send passes a post of the platform's own making through the chat's gate.
func (b *Bot) Send(ctx context.Context, p Post) error {
	l := b.hub.openLane(b.name, p.Chat)
	defer b.hub.closeLane(l)
	return b.hub.send(ctx, l, p, "", attempts)
}
