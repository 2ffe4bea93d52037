package agent

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/outbound"
	"github.com/parley/parley/sessions"
)

// batchQuiet is how long after a batch's last message its turn starts.
const batchQuiet = 800 * time.Millisecond

// gatherBatch waits for the rest of the head's batch, and folds it into the head.
func (a *Agent) gatherBatch(c *conversation, head *Ticket) {
	var rest []*Ticket
	for last := head; ; {
		a.mu.Lock()
		rest = nil
		closed := false
		for _, t := range c.queue[1:] {
			if closed = t.message.Batch != head.message.Batch; closed {
				break
			}
			rest, last = append(rest, t), t
		}
		a.mu.Unlock()
		wait := time.Until(last.arrived.Add(batchQuiet))
		if closed || wait <= 0 || !outbound.Sleep(a.starting, wait) {
			break
		}
	}
	merged, keys := head.message, []string{}
	merged.Batch = "" // once its turn may have begun, nothing more joins it
	for _, t := range rest {
		if t.Accepted() == nil {
			merged.Text = strings.TrimSpace(merged.Text + "\n" + t.message.Text)
			if !strings.Contains(merged.Quote, t.message.Quote) {
				merged.Quote = strings.TrimSpace(merged.Quote + "\n" + t.message.Quote)
			}
			merged.Attachments = slices.Concat(merged.Attachments, t.message.Attachments)
			merged.Overheard = merged.Overheard && t.message.Overheard
			keys = append(keys, t.message.Key)
		}
	}
	if err := a.options.Store.Merge(a.ctx, merged.Key, encode(merged), keys); err != nil {
		a.options.Logger.Error("a batch could not be joined, so its messages are answered one by one", "turn", merged.Key, "err", err)
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	head.message.Text, head.message.Quote, head.message.Attachments = merged.Text, merged.Quote, merged.Attachments
	head.message.Overheard = merged.Overheard
	c.queue = slices.Delete(c.queue, 1, 1+len(rest))
	for _, t := range rest {
		a.settleLocked(t, Answer{Status: Done})
	}
}

var errCompleted = errors.New("a later message takes over the answer")

// takeOver tells a message's turn that the rest of the message is on disk.
// Joining the two this late spares every other message a wait for such a rest.
func (a *Agent) takeOver(key string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.tickets[key]
	if t == nil || t.message.Batch != "" { // a batch may have absorbed the rest
		return
	}
	t.completed = true
	if t.giveWay != nil {
		t.giveWay(errCompleted)
	}
}

// firstStep is a step that leaves the message to the next turn, if that one
// completes it before the model has replied.
func (t *turn) firstStep(ctx context.Context) (sessions.Content, error) {
	ctx, giveWay := context.WithCancelCause(ctx)
	defer giveWay(nil)
	t.Agent.mu.Lock()
	t.ticket.giveWay = giveWay
	completed := t.ticket.completed
	t.Agent.mu.Unlock()
	if completed {
		return nil, nil
	}
	calls, err := t.step(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errCompleted) {
		return nil, nil
	}
	return calls, err
}
