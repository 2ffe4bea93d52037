// Package turns decides when each message gets its turn: one ordered queue for
// each conversation, slots shared between people, stops, open questions, and what
// a crash leaves behind. It knows nothing of what a message says or a turn does.
package turns

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Why a turn's context ends, or a message is not queued.
var (
	ErrStopped  = errors.New("stopped")
	ErrShutdown = errors.New("shutting down")
	ErrRepeat   = errors.New("the message is a repeat")
)

// A Label is what the queue knows of a message.
type Label struct {
	Key, Conversation, Person string
	// Bytes is what it holds in memory.
	Bytes int
	// AtOnce sends it around its conversation's queue.
	AtOnce bool
	// Steers lets it join its person's running turn. Task marks delegated work.
	Steers, Task bool
	// Batch is shared by messages that make one turn if they arrive together.
	// Completes and Edits are the keys of earlier messages.
	Batch, Completes, Edits string
}

// Work is the other side of an [Entry]. Its methods are called one at a time.
type Work interface {
	// Run answers the message. ctx ends with ErrStopped or ErrShutdown.
	Run(ctx context.Context) Outcome
	// Absorb adds the rest of its batch, and Replace takes the words of its edit.
	// The others are done with if that is on disk.
	Absorb(ctx context.Context, rest []Work) error
	Replace(ctx context.Context, edit Work) error
}

// An Outcome says what became of an entry.
type Outcome int

// The outcomes.
const (
	Answered    Outcome = iota
	Interrupted         // it goes on after the restart
	Absorbed            // another entry answers for it
	NotAccepted
	// Requeue is how an AtOnce entry asks for a place in the queue after all.
	Requeue
)

// An Entry follows one message from its arrival to its answer.
type Entry struct {
	Label
	Work Work
	// Resumed marks a message that an earlier run accepted.
	Resumed bool
	// Committing, if set, reports whether the message is new and only waits for the
	// disk. Run is then called at once, and must keep nothing before Accepted.
	Committing func() bool
	// Settled, if set, hears the outcome. It must not block, or use the queue.
	Settled func(Outcome)

	queue    *Queue
	arrived  time.Time
	accepted func() error
	done     chan struct{}
	outcome  Outcome

	// blame is what it came with, and excused how much of that is lifted for now.
	blame, excused int
	// alone means that no other conversation had work when the last run ended.
	alone     bool
	leaveDock func()

	// slotMu guards hasSlot, for tools that wait side by side.
	slotMu  sync.Mutex
	hasSlot bool

	// Guarded by Queue.mu.
	cancel  context.CancelCauseFunc
	stopped bool
	counted share
	// staked is the blame that the entry gets if the process dies now.
	staked int
	// completed means that a later message takes over the answer; giveWay ends the wait for the model.
	completed bool
	giveWay   context.CancelCauseFunc
}

// NewEntry returns an entry for [Queue.Submit] or [Queue.Restore].
func (q *Queue) NewEntry(l Label, w Work) *Entry {
	return &Entry{Label: l, Work: w, queue: q, arrived: time.Now(), done: make(chan struct{}),
		accepted: func() error { return nil }, leaveDock: func() {}}
}

// AnsweredEntry stands for a message whose turn ended earlier.
func (q *Queue) AnsweredEntry() *Entry {
	e := q.NewEntry(Label{}, nil)
	close(e.done)
	return e
}

// StandIn returns an entry for a message that may be in another node's queue. settle must be called once at most.
func (q *Queue) StandIn(l Label, accepted func() error) (e *Entry, settle func(Outcome)) {
	e = q.NewEntry(l, nil)
	e.accepted = accepted
	return e, func(o Outcome) {
		e.outcome = o
		close(e.done)
	}
}

// Accepted waits until the message is on disk, or says why it never will be.
func (e *Entry) Accepted() error { return e.accepted() }

// Done is closed when the entry has its outcome.
func (e *Entry) Done() <-chan struct{} { return e.done }

// Outcome waits for it.
func (e *Entry) Outcome() Outcome {
	<-e.done
	return e.outcome
}

// Stop ends the entry's turn, or has it end as soon as it starts.
func (e *Entry) Stop() {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	e.stopped = true
	if e.cancel != nil {
		e.cancel(ErrStopped)
	}
}

// Begin waits until the turn may run, which it must not before.
func (e *Entry) Begin(ctx context.Context) error {
	waiting, stop := e.queue.UntilShutdown(ctx)
	defer stop()
	if err := e.awaitRecess(waiting); err != nil {
		return err
	}
	if e.blame >= guiltyBlame { // its turn only says so, which must not wait behind the next suspect
		return nil
	}
	if err := e.awaitTrial(waiting); err != nil {
		return err
	}
	return e.TakeSlot(waiting)
}

// TakeSlot waits for a place among the running turns, unless the entry has one.
func (e *Entry) TakeSlot(ctx context.Context) error {
	e.slotMu.Lock()
	defer e.slotMu.Unlock()
	if e.hasSlot {
		return nil
	}
	err := e.queue.slots.Acquire(ctx, e.Person)
	e.hasSlot = err == nil
	return err
}

// YieldSlot lends the entry's place to others until TakeSlot.
func (e *Entry) YieldSlot() {
	e.slotMu.Lock()
	defer e.slotMu.Unlock()
	if e.hasSlot {
		e.hasSlot = false
		e.queue.slots.Release(e.Person)
	}
}

// StepAside is YieldSlot for a long wait, in which the turn holds up no suspect and can crash nothing.
func (e *Entry) StepAside() {
	e.YieldSlot()
	e.leaveDock()
	e.lowerStake(0)
}
