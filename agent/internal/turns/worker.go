package turns

import "context"

func (q *Queue) wakeLocked(name string) {
	if c := q.conversations[name]; c != nil && !c.working && q.starting.Err() == nil {
		c.working = true
		q.workers.Go(func() { q.work(name, c) })
	}
}

// work runs a conversation's turns in order, and exits when there are none.
func (q *Queue) work(name string, c *conversation) {
	q.repair(c)
	for first := true; ; first = false {
		head := q.headOrEnd(name, c)
		if head == nil {
			return
		}
		if !first || !head.Resumed { // nothing may come between the lines of a turn that was cut off
			head = q.advanceEdits(c)
		}
		q.run(c, head)
	}
}

// headOrEnd returns the next entry. With none to run it ends the conversation.
func (q *Queue) headOrEnd(name string, c *conversation) *Entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(c.waiting) == 0 || q.starting.Err() != nil {
		delete(q.conversations, name)
		return nil
	}
	return c.waiting[0]
}

// run gives the head of a queue its turn.
func (q *Queue) run(c *conversation, e *Entry) {
	accepted := e.Committing != nil && e.Committing() || e.Accepted() == nil
	if accepted && e.Batch != "" {
		q.gatherBatch(c, e)
	}
	ctx, cancel := context.WithCancelCause(q.running)
	defer cancel(nil)
	q.mu.Lock()
	c.remove(e)
	c.running, e.cancel = e, cancel
	if e.stopped {
		cancel(ErrStopped)
	}
	q.mu.Unlock()

	outcome := NotAccepted
	if accepted {
		outcome = e.Work.Run(ctx)
	}
	e.YieldSlot()
	if outcome == Interrupted {
		e.lowerStake(0)
	}
	cancel(nil)

	q.mu.Lock()
	defer q.mu.Unlock()
	c.running = nil
	q.settleLocked(e, outcome)
	e.leaveDock() // last, so that the next suspect finds this one settled
}

func (q *Queue) runAtOnce(e *Entry) {
	outcome := e.Work.Run(q.running)
	q.mu.Lock()
	defer q.mu.Unlock()
	if outcome != Requeue {
		q.settleLocked(e, outcome)
		return
	}
	q.untrackLocked(e)
	e.AtOnce = false
	q.enqueueLocked(e)
	q.wakeLocked(e.Conversation)
}
