package turns

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
)

// This file joins messages that belong together: a batch, an edit and its
// original, and a comment and what it is about.

// batchQuiet is how long after a batch's last message its turn starts.
const batchQuiet = 800 * time.Millisecond

// gatherBatch waits for the rest of the head's batch, and folds it into the head.
func (q *Queue) gatherBatch(c *conversation, head *Entry) {
	batch, closed := q.batchOf(c)
	for !closed {
		wait := time.Until(batch[len(batch)-1].arrived.Add(batchQuiet))
		if wait <= 0 || !outbound.Sleep(q.starting, wait) {
			break
		}
		batch, closed = q.batchOf(c)
	}
	var rest []Work
	for _, e := range batch[1:] {
		if e.Accepted() == nil {
			rest = append(rest, e.Work)
		}
	}
	if err := head.Work.Absorb(q.running, rest); err != nil {
		q.logger.Error("a batch could not be joined, so its messages are answered one by one", "turn", head.Key, "err", err)
		return
	}
	q.absorbed(c, batch[1:]...)
}

// batchOf returns the head of a queue and those of its batch behind it, and whether another message follows them.
func (q *Queue) batchOf(c *conversation) (batch []*Entry, closed bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	end := slices.IndexFunc(c.waiting, func(e *Entry) bool { return e.Batch != c.waiting[0].Batch })
	if end < 0 {
		return slices.Clone(c.waiting), false
	}
	return slices.Clone(c.waiting[:end]), true
}

func (q *Queue) absorbed(c *conversation, entries ...*Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range entries {
		c.remove(e)
		q.settleLocked(e, Absorbed)
	}
}

// advanceEdits lets the next turn know of the edits that wait behind it, and
// returns the new head. An edit whose message waits too replaces its words; the
// others go first, in order.
func (q *Queue) advanceEdits(c *conversation) *Entry {
	q.mu.Lock()
	waiting := slices.Clone(c.waiting)
	q.mu.Unlock()
	for i, edit := range waiting {
		if edit.Edits == "" || edit.Accepted() != nil {
			continue
		}
		original := slices.IndexFunc(waiting[:i], func(e *Entry) bool { return e.Key == edit.Edits })
		if original >= 0 {
			q.replace(c, waiting[original], edit)
		} else {
			q.advance(c, edit)
		}
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return c.waiting[0]
}

func (q *Queue) advance(c *conversation, edit *Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	front := slices.IndexFunc(c.waiting, func(e *Entry) bool { return e == edit || e.Edits == "" })
	c.remove(edit)
	c.waiting = slices.Insert(c.waiting, front, edit)
}

func (q *Queue) replace(c *conversation, original, edit *Entry) {
	if original.Resumed || original.Accepted() != nil { // it may be in the log, or hold a whole batch
		return
	}
	if err := original.Work.Replace(q.running, edit.Work); err != nil {
		q.logger.Error("an edit could not replace its message, so it follows it", "turn", original.Key, "err", err)
		return
	}
	q.absorbed(c, edit)
}

// ErrCompleted ends the wait for a model when a later message takes over the answer.
var ErrCompleted = errors.New("a later message takes over the answer")

// takeOver tells a message's turn that the rest of the message is on disk.
// Joining the two this late spares every other message a wait for such a rest.
func (q *Queue) takeOver(key string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e := q.open[key]
	if e == nil || e.Batch != "" { // a batch may have absorbed the rest
		return
	}
	e.completed = true
	if e.giveWay != nil {
		e.giveWay(ErrCompleted)
	}
}

// UntilCompleted returns a context that ends with [ErrCompleted] once a later message completes this one.
func (e *Entry) UntilCompleted(ctx context.Context) (_ context.Context, stop func()) {
	ctx, giveWay := context.WithCancelCause(ctx)
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	e.giveWay = giveWay
	if e.completed {
		giveWay(ErrCompleted)
	}
	return ctx, func() { giveWay(nil) }
}
