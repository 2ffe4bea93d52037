package web

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/sessions"
)

// A threadView is a conversation as its own person sees it now.
type threadView struct {
	chat
	items []item
	// edition changes with the log. older is where the page before ends, and past means that this is not the last.
	edition string
	older   int64
	past    bool

	busy bool
	// waiting are the messages that have yet to reach the log, and tasks those that run in the background.
	waiting, tasks []agent.Message
	// text is what the log lacks of the answer so far.
	text, activity, reply string
	questions             []agent.Question
}

func (c *Console) threadOf(r request, chat chat) (view threadView, err error) {
	// A message moves from the inbox to the log, and so do the words of an answer: the log is read last.
	name := chat.caller.Conversation
	live := c.live.of(name)
	open, err := c.options.Store.Unanswered(r.Context(), name, "task/")
	if err != nil {
		return view, err
	}
	info, _ := c.options.History.Logs.Stat(name) // a new chat has no log
	page, err := c.readPage(name, r.number("before"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.options.Logger.Error("a conversation cannot be shown", "session", name, "err", err)
		live.reply = words.LogUnreadable.In(r.caller.Language)
	}
	view = threadView{chat: chat, items: itemsOf(page.Entries), edition: strconv.FormatInt(info.Bytes, 10), older: page.Before, past: r.number("before") > 0,
		questions: c.questionsFor(r, chat)}
	if !view.past {
		view.addOpen(open, page.Entries)
		view.addLive(live, page.Entries)
	}
	return view, nil
}

func (v *threadView) addOpen(inbox [][]byte, log []sessions.Entry) {
	for _, stored := range inbox {
		var m agent.Message
		if json.Unmarshal(stored, &m) != nil || m.Caller.Conversation != v.caller.Conversation {
			continue
		}
		logged := slices.ContainsFunc(log, func(e sessions.Entry) bool { return e.Inbox == m.Key || e.Source == m.Key })
		switch {
		case m.Task == nil:
			v.busy = true
			if !logged && !m.Caller.Scheduled && !m.Report {
				v.waiting = append(v.waiting, m)
			}
		case m.Task.Background:
			v.tasks = append(v.tasks, m)
		}
	}
}

// addLive takes only what the log does not show.
func (v *threadView) addLive(live liveChat, log []sessions.Entry) {
	v.reply = live.reply
	if v.busy {
		v.text = live.text
		v.activity = live.activity
	}
	for _, e := range log {
		said := strings.TrimSpace(e.Message.Content.Text())
		if said == "" || e.Type == sessions.User {
			continue
		}
		if _, rest, found := strings.Cut(v.text, said); found && e.Inbox == live.turn {
			v.text = rest
		}
		if e.Inbox == live.replyTurn && strings.HasSuffix(v.reply, said) {
			v.reply = ""
		}
	}
}

// lastAsked returns the message that Retry and Edit are about, if there is one.
func (v threadView) lastAsked() (item, bool) {
	for _, it := range slices.Backward(v.items) {
		if it.kind == asked || it.kind == divider {
			return it, it.kind == asked && !v.busy && !v.past
		}
	}
	return item{}, false
}

// questionsFor returns the questions that the reader can answer from a chat, or with a zero one from any page.
func (c *Console) questionsFor(r request, in chat) []agent.Question {
	return slices.DeleteFunc(c.options.Agent.Questions(), func(q agent.Question) bool {
		return q.ForOwners && !r.owner() || !q.ForOwners && q.Requester.Conversation != in.caller.Conversation
	})
}
