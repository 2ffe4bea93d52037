package agent

import (
	"context"
	"time"

	"github.com/parley/parley/internal/words"
)

// A Ticket follows one submitted message.
type Ticket struct {
	agent    *Agent
	message  Message
	observe  func(Event)
	accepted func() error
	arrived  time.Time
	// atOnce marks a message that goes around the queue: a command, or one that answers a question.
	atOnce  bool
	answers *Question

	// From the inbox, for a message that an earlier run accepted.
	resumed bool
	blame   int
	// alone means that no other conversation had work when that run ended.
	alone   bool
	preview string

	done   chan struct{}
	answer Answer

	// Guarded by agent.mu.
	cancel  context.CancelCauseFunc
	stopped bool
	counted share
	// staked is the blame that the ticket gets if the process dies now.
	staked int
	// completed means that a later message takes over the answer; giveWay ends the wait for the model.
	completed bool
	giveWay   context.CancelCauseFunc
}

// Accepted waits until the message is on disk, after which it will be answered
// whatever happens. Otherwise it returns [ErrRepeat], a [Refusal], or a
// storage error, on which the platform should be made to send it again.
func (t *Ticket) Accepted() error { return t.accepted() }

// Done is closed when the answer is ready.
func (t *Ticket) Done() <-chan struct{} { return t.done }

// Answer waits for the answer.
func (t *Ticket) Answer() Answer {
	<-t.done
	return t.answer
}

// SessionID returns the id of the session that the message is in.
func (t *Ticket) SessionID() string { return t.message.SessionID }

// Stop ends the message's turn, or keeps it from starting.
func (t *Ticket) Stop() {
	t.agent.mu.Lock()
	defer t.agent.mu.Unlock()
	t.stopLocked()
}

func (t *Ticket) stopLocked() {
	if t.stopped = true; t.cancel != nil {
		t.cancel(errStopped)
	}
}

func (t *Ticket) interrupted() Answer {
	return Answer{Text: words.Restarting.In(t.message.Caller.Language), Status: Interrupted}
}
