package turns

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/parley/parley/internal/base/fair"
	"github.com/parley/parley/internal/store"
)

// Inbox is what the queue itself needs of the database.
type Inbox interface {
	CountCrashes(ctx context.Context, key string, n int) error
}

// A Queue runs the turns of all conversations. It is safe for concurrent use.
type Queue struct {
	inbox  Inbox
	logger *slog.Logger
	slots  fair.Slots
	dock   dock

	// running ends the turns; starting ends earlier, and keeps new ones from beginning.
	running, starting         context.Context
	stopRunning, stopStarting context.CancelCauseFunc
	workers                   sync.WaitGroup

	mu            sync.Mutex
	conversations map[string]*conversation
	open          map[string]*Entry // by key, until the outcome
	shares        map[string]share  // by person, of those who have open entries
}

// A conversation exists while it has work. All fields are guarded by Queue.mu.
type conversation struct {
	waiting []*Entry
	running *Entry
	working bool
	// repair, if set, runs before anything else.
	repair func(ctx context.Context)
}

// A share is what one person has open.
type share struct{ bytes, atOnce, tasks int }

// NewQueue returns an empty queue with no slots. It runs until [Queue.Shutdown].
func NewQueue(inbox Inbox, logger *slog.Logger) *Queue {
	q := &Queue{inbox: inbox, logger: logger, dock: dock{seat: make(chan struct{}, 1)},
		conversations: map[string]*conversation{}, open: map[string]*Entry{}, shares: map[string]share{}}
	q.running, q.stopRunning = context.WithCancelCause(context.Background())
	q.starting, q.stopStarting = context.WithCancelCause(q.running)
	return q
}

// Resize sets how many turns run at once.
func (q *Queue) Resize(slots int) { q.slots.Resize(slots) }

// Running ends when turns are interrupted.
func (q *Queue) Running() context.Context { return q.running }

// Starting ends when a shutdown begins.
func (q *Queue) Starting() context.Context { return q.starting }

// UntilShutdown bounds a wait that should not delay the server's end.
func (q *Queue) UntilShutdown(ctx context.Context) (_ context.Context, stop func()) {
	waiting, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(q.starting, func() { cancel(ErrShutdown) })
	return waiting, func() {
		forget()
		cancel(nil)
	}
}

// A Standing is what a new entry would join.
type Standing = store.Standing

// Submit queues an entry if admit has no objection. save starts to store the
// message, and returns a function that waits for the disk. Neither may block.
func (q *Queue) Submit(e *Entry, admit func(Standing) error, save func() (wait func() error)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first := q.open[e.Key]; first != nil {
		// A repeat is safe to acknowledge only once the first copy is on disk.
		e.accepted = func() error {
			if err := first.Accepted(); err != nil {
				return err
			}
			return ErrRepeat
		}
		q.settleLocked(e, NotAccepted)
		return
	}
	if err := admit(q.standingLocked(e)); err != nil {
		e.accepted = func() error { return err }
		q.settleLocked(e, NotAccepted)
		return
	}
	wait := save()
	e.accepted = sync.OnceValue(func() error { return q.saved(e, wait()) })
	q.enqueueLocked(e)
	q.wakeLocked(e.Conversation)
}

func (q *Queue) standingLocked(e *Entry) Standing {
	own := q.shares[e.Person]
	s := Standing{Bytes: own.bytes, AtOnce: own.atOnce, Tasks: own.tasks}
	c := q.conversations[e.Conversation]
	if c == nil {
		return s
	}
	s.Waiting = len(c.waiting)
	for _, other := range c.waiting {
		if other.Person == e.Person {
			s.OwnWaiting++
		}
		s.JoinsBatch = e.Batch != "" && other.Batch == e.Batch
	}
	if current := c.current(); current != nil && !current.stopped {
		s.Stoppable = true
		s.StoppableOf = current.Person
	}
	return s
}

// saved acts on how the storing of a message ended.
func (q *Queue) saved(e *Entry, err error) error {
	switch {
	case errors.Is(err, store.ErrRepeat):
		return ErrRepeat
	case err != nil:
		q.withdraw(e)
	case e.Completes != "":
		q.takeOver(e.Completes)
	}
	return err
}

// withdraw forgets a message that could not be stored, so that its next copy
// is taken as new even while an earlier turn keeps the queue waiting.
func (q *Queue) withdraw(e *Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.untrackLocked(e)
	// Between turns the head of the queue is the worker's, which drops such an entry itself.
	if c := q.conversations[e.Conversation]; c != nil && c.running != nil && slices.Contains(c.waiting, e) {
		c.remove(e)
		q.settleLocked(e, NotAccepted)
	}
}

func (c *conversation) remove(e *Entry) {
	c.waiting = slices.DeleteFunc(c.waiting, func(other *Entry) bool { return other == e })
}

// current is the entry that is being answered, or is about to be.
func (c *conversation) current() *Entry {
	if c.running == nil && len(c.waiting) > 0 {
		return c.waiting[0]
	}
	return c.running
}

func (q *Queue) conversationLocked(name string) *conversation {
	if q.conversations[name] == nil {
		q.conversations[name] = &conversation{}
	}
	return q.conversations[name]
}

func (q *Queue) enqueueLocked(e *Entry) {
	if q.starting.Err() != nil {
		q.settleLocked(e, Interrupted)
		return
	}
	e.counted = share{bytes: e.Bytes}
	if e.Task {
		e.counted.tasks = 1
	}
	if e.AtOnce {
		e.counted.atOnce = 1
		q.workers.Go(func() { q.runAtOnce(e) })
	} else {
		c := q.conversationLocked(e.Conversation)
		c.waiting = append(c.waiting, e)
	}
	q.open[e.Key] = e
	had := q.shares[e.Person]
	q.shares[e.Person] = share{had.bytes + e.counted.bytes, had.atOnce + e.counted.atOnce, had.tasks + e.counted.tasks}
}

func (q *Queue) untrackLocked(e *Entry) {
	if q.open[e.Key] != e {
		return
	}
	delete(q.open, e.Key)
	had := q.shares[e.Person]
	q.shares[e.Person] = share{had.bytes - e.counted.bytes, had.atOnce - e.counted.atOnce, had.tasks - e.counted.tasks}
	if q.shares[e.Person] == (share{}) {
		delete(q.shares, e.Person)
	}
}

func (q *Queue) settleLocked(e *Entry, o Outcome) {
	q.untrackLocked(e)
	e.outcome = o
	close(e.done)
	if e.Settled != nil {
		e.Settled(o)
	}
}

// Find returns the open entry with a key, or nil.
func (q *Queue) Find(key string) *Entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.open[key]
}

// Tasks returns the open entries of delegated work, oldest first.
func (q *Queue) Tasks() (tasks []*Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.open {
		if e.Task {
			tasks = append(tasks, e)
		}
	}
	slices.SortFunc(tasks, func(a, b *Entry) int { return a.arrived.Compare(b.arrived) })
	return tasks
}

// In returns the entry that a conversation is answering or is about to, or nil,
// and how many wait behind it.
func (q *Queue) In(conversation string) (current *Entry, behind int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.conversations[conversation]
	if c == nil {
		return nil, 0
	}
	if c.running == nil {
		return c.current(), max(len(c.waiting)-1, 0)
	}
	return c.running, len(c.waiting)
}

// AllCurrent returns the entry that each conversation is answering or is about to.
func (q *Queue) AllCurrent() (entries []*Entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range q.conversations {
		if e := c.current(); e != nil {
			entries = append(entries, e)
		}
	}
	return entries
}

// Busy names the conversations in which something runs or is about to.
func (q *Queue) Busy() (names []string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for name, c := range q.conversations {
		if c.working {
			names = append(names, name)
		}
	}
	for _, e := range q.open {
		if e.AtOnce {
			names = append(names, e.Conversation)
		}
	}
	return names
}

// Load counts the entries that hold a slot, and the rest.
func (q *Queue) Load() (running, waiting int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	all := 0
	for _, c := range q.conversations {
		all += len(c.waiting)
		if c.running != nil {
			all++
		}
	}
	running = min(q.slots.Taken(), all)
	return running, all - running
}

// ErrBusy is in the errors of [InProgress].
var ErrBusy = errors.New("a message in progress")

// InProgress is why [Queue.Exclusive] refuses.
func InProgress(name string) error {
	return fmt.Errorf("the conversation %s has %w; wait for it, or send /stop there", name, ErrBusy)
}

// Exclusive runs do while no turn of the conversation can. It refuses if the
// conversation has work.
func (q *Queue) Exclusive(name string, do func() error) error {
	q.mu.Lock()
	c := q.conversationLocked(name)
	if c.current() != nil || c.working {
		q.mu.Unlock()
		return InProgress(name)
	}
	c.working = true
	q.mu.Unlock()

	q.repair(c)
	err := do()

	q.mu.Lock()
	defer q.mu.Unlock()
	c.working = false
	if len(c.waiting) == 0 {
		delete(q.conversations, name)
	}
	q.wakeLocked(name)
	return err
}

// Shutdown starts no more turns, lets the running ones finish until ctx ends,
// and interrupts the rest.
func (q *Queue) Shutdown(ctx context.Context) {
	q.mu.Lock()
	q.stopStarting(ErrShutdown)
	for _, c := range q.conversations {
		if e := c.running; e != nil { // now, since a kill may follow before the turns end
			q.workers.Go(func() { e.lowerStake(0) })
		}
	}
	q.mu.Unlock()
	defer context.AfterFunc(ctx, func() { q.stopRunning(ErrShutdown) })()
	q.workers.Wait()
	q.stopRunning(ErrShutdown)

	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.open {
		q.settleLocked(e, Interrupted)
	}
}
