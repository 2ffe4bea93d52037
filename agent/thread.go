package agent

import (
	"context"
	"slices"
	"time"

	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// A thread starts with the posts of this age among this many of the last lines of its group's log.
const (
	groupPostsFor   = 24 * time.Hour
	groupPostsLines = 20
)

// threadChats are [Chats] in which an answer can open a thread, which is a conversation of its own.
type threadChats interface {
	OpenedFrom(ctx context.Context, c toolcenter.Caller) (conversation string, err error)
}

// groupOpening returns the conversation of the group in which m opens a thread, or "".
func (t *turn) groupOpening(ctx context.Context, m Message) string {
	chats, hasThreads := t.agent.options.Chats.(threadChats)
	if !hasThreads || m.PlatformID != m.Caller.Topic {
		return ""
	}
	group, _ := chats.OpenedFrom(ctx, m.Caller) // the group's talk reports a failure
	return group
}

// takeGroupChoices starts a thread with the assistant and the model that were chosen in its group.
func (t *turn) takeGroupChoices(ctx context.Context) error {
	group := t.groupOpening(ctx, t.message)
	if group == "" || len(t.journal.window()) > 0 {
		return nil
	}
	for line, err := range t.agent.options.Logs.Backward(group, 0) {
		if err != nil { // most groups have no log
			break
		}
		if chosen := line.State; chosen != nil {
			return t.journal.SetState(sessions.State{Assistant: chosen.Assistant, Model: chosen.Model})
		}
	}
	return nil
}

// groupPosts returns what was lately posted from outside in the group where m opens a thread.
func (t *turn) groupPosts(ctx context.Context, m Message) (posts []store.GroupLine) {
	group := t.groupOpening(ctx, m)
	if group == "" {
		return nil
	}
	read := 0
	for line, err := range t.agent.options.Logs.Backward(group, 0) {
		read++
		if err != nil || read > groupPostsLines || time.Since(line.Timestamp) > groupPostsFor { // most groups have no log
			break
		}
		if line.Subtype == sessions.SubtypeOutside {
			posts = slices.Insert(posts, 0, store.GroupLine{User: "posted from outside, by " + line.Speaker,
				Text: line.Message.Content.Text(), Written: store.Time{Time: line.Timestamp}})
		}
	}
	return posts
}

// stopInThreads ends the speaker's own turns in the threads of the group where they
// write, since a mention there is answered in one.
func (a *Agent) stopInThreads(ctx context.Context, c toolcenter.Caller) (string, error) {
	outcome := words.NothingToStop
	if !c.Group || c.Topic != "" || !config.PlatformOf(c.Bot).TopicsShare {
		return outcome.In(c.Language), nil
	}
	heads, err := a.line.heads(ctx)
	for _, t := range heads {
		if by := t.message.Caller; !t.entry.Task && t.entry.Person == c.Person && by.Bot == c.Bot && by.Chat == c.Chat {
			t.Stop()
			outcome = words.Stopped
		}
	}
	return outcome.In(c.Language), err
}
