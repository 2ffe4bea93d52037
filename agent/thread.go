package agent

import (
	"context"
	"slices"
	"time"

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

// groupPosts returns what was lately posted from outside in the group where m opens a thread.
func (t *turn) groupPosts(ctx context.Context, m Message) (posts []store.GroupLine) {
	chats, hasThreads := t.agent.options.Chats.(threadChats)
	if !hasThreads || m.PlatformID != m.Caller.Topic {
		return nil
	}
	group, err := chats.OpenedFrom(ctx, m.Caller)
	if group == "" || err != nil { // the group's talk reports that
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
