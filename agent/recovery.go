package agent

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/parley/parley/sessions"
)

type finishedTurn struct {
	message Message
	lines   []sessions.Entry
}

// load queues what the inbox holds from an earlier run.
func (a *Agent) load(ctx context.Context) error {
	rows, err := a.options.Store.Unretired(ctx)
	if err != nil {
		return err
	}
	for _, row := range rows {
		var finished finishedTurn
		err := json.Unmarshal(row.Message, &finished.message)
		if err == nil && row.Finished {
			err = json.Unmarshal(row.Lines, &finished.lines)
		}
		switch {
		case err != nil:
			a.options.Logger.Error("an inbox row cannot be read, and is left as it is", "turn", row.Key, "err", err)
		case row.Finished:
			c := a.conversationLocked(finished.message.Caller.Conversation)
			c.unsynced = append(c.unsynced, finished)
		default:
			a.enqueueLocked(&Ticket{agent: a, message: finished.message, resumed: true, blame: row.Crashes, preview: row.Preview,
				arrived: time.Now(), accepted: func() error { return nil }, done: make(chan struct{})})
		}
	}
	var heads []*Ticket
	for _, c := range a.conversations {
		heads = append(heads, c.queue[:min(len(c.queue), 1)]...)
	}
	if len(heads) == 1 {
		heads[0].alone = true
	}
	return nil
}

// Resume goes on with every conversation that an earlier run left unfinished,
// beside new traffic.
func (a *Agent) Resume() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for name := range a.conversations {
		a.wakeLocked(name)
	}
}

// restore appends to the log what a loss of power may have taken from it.
func (a *Agent) restore(c *conversation) {
	a.mu.Lock()
	turns := c.unsynced
	c.unsynced = nil
	a.mu.Unlock()
	const nobody = "" // so that the checks together are as one person's work
	if len(turns) == 0 || a.slots.Acquire(a.starting, nobody) != nil {
		return
	}
	defer a.slots.Release(nobody)
	var lines []sessions.Entry
	for _, finished := range turns {
		lines = append(lines, finished.lines...)
	}
	first := turns[0].message
	log, err := a.options.Logs.Open(first.Caller.Conversation, first.header())
	if err == nil {
		err = errors.Join(log.Restore(lines), log.Close())
	}
	if err != nil {
		a.options.Logger.Error("a session log could not be checked after a restart", "session", first.Caller.Conversation, "err", err)
		return
	}
	for _, finished := range turns {
		a.syncer.add(a.ctx, finished.message)
	}
}
