package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/internal/store"
)

// A conversation exists while it has work. All fields are guarded by Agent.mu.
type conversation struct {
	queue   []*Ticket
	running *Ticket
	turn    *turn // set while running has one
	working bool
	// unsynced are finished turns of an earlier run whose lines the log may lack.
	unsynced []finishedTurn
}

// Submit starts to store a message and queues its turn. It does not wait for
// the disk, so a connector can submit a batch in order and then wait for each
// with [Ticket.Accepted]. observe may be nil; it gets the turn's events one at
// a time, and must not block.
func (a *Agent) Submit(ctx context.Context, m Message, observe func(Event)) *Ticket {
	if m.Key == "" {
		m.Key = newKey()
	}
	m.Text = strings.ToValidUTF8(m.Text, "\ufffd")
	t := &Ticket{agent: a, message: m, observe: observe, arrived: time.Now(), done: make(chan struct{})}
	stored := encode(m)

	a.mu.Lock()
	defer a.mu.Unlock()
	command, _, isCommand := a.commandIn(m)
	if !isCommand {
		t.answers = a.desk.claim(m)
	}
	t.atOnce = command.Run != nil || t.answers != nil
	if err := a.admitLocked(t); err != nil {
		a.desk.unclaim(t.answers)
		t.accepted = func() error { return err }
		if first := a.tickets[m.Key]; first != nil {
			// A repeat is safe to acknowledge only once the first copy is on disk.
			t.accepted = func() error { return repeatOf(first.Accepted()) }
		}
		close(t.done)
		return t
	}
	h := m.header()
	wait := a.options.Store.Accept(ctx, m.Key, store.Session{Name: m.Caller.Conversation, Channel: h.Channel, ID: h.ID, Owner: h.Owner}, stored)
	t.accepted = sync.OnceValue(func() error {
		err := wait()
		if errors.Is(err, store.ErrRepeat) {
			return ErrRepeat
		}
		if err != nil {
			a.withdraw(t)
		} else if m.Completes != "" {
			a.takeOver(m.Completes)
		}
		return err
	})
	a.enqueueLocked(t)
	a.wakeLocked(m.Caller.Conversation)
	return t
}

// withdraw forgets a message that could not be stored, so that its next copy
// is taken as new even while an earlier turn keeps the queue waiting.
func (a *Agent) withdraw(t *Ticket) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.untrackLocked(t)
	// Between turns the head of the queue is the worker's, which drops such a ticket itself.
	if c := a.conversations[t.message.Caller.Conversation]; c != nil && c.running != nil && slices.Contains(c.queue, t) {
		c.queue = slices.DeleteFunc(c.queue, func(other *Ticket) bool { return other == t })
		a.settleLocked(t, Answer{Status: Failed})
	}
}

func newKey() string { return strings.ToLower(rand.Text()) }

func repeatOf(first error) error {
	if first != nil {
		return first
	}
	return ErrRepeat
}

func (a *Agent) conversationLocked(name string) *conversation {
	if a.conversations[name] == nil {
		a.conversations[name] = &conversation{}
	}
	return a.conversations[name]
}

func (a *Agent) enqueueLocked(t *Ticket) {
	switch {
	case a.starting != nil && a.starting.Err() != nil:
		a.settleLocked(t, t.interrupted())
		return
	case t.atOnce:
		a.workers.Go(func() { a.answerAtOnce(t) })
	default:
		c := a.conversationLocked(t.message.Caller.Conversation)
		c.queue = append(c.queue, t)
	}
	a.trackLocked(t)
}

func (a *Agent) wakeLocked(name string) {
	if c := a.conversations[name]; c != nil && !c.working && a.starting.Err() == nil {
		c.working = true
		a.workers.Go(func() { a.work(name, c) })
	}
}

func (a *Agent) settleLocked(t *Ticket, answer Answer) {
	answer.SessionID = t.message.SessionID
	a.untrackLocked(t)
	t.answer = answer
	close(t.done)
}

func (a *Agent) settle(t *Ticket, answer Answer) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.settleLocked(t, answer)
}

// Follow returns the ticket of a message that was submitted with KeepAnswer,
// running or finished, or nil if the key is unknown.
func (a *Agent) Follow(ctx context.Context, key string) (*Ticket, error) {
	a.mu.Lock()
	t := a.tickets[key]
	a.mu.Unlock()
	if t != nil && t.Accepted() == nil {
		return t, nil
	}
	stored, err := a.options.Store.Answer(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t = &Ticket{agent: a, accepted: func() error { return nil }, done: make(chan struct{})}
	close(t.done)
	err = json.Unmarshal(stored, &t.answer)
	t.message.SessionID = t.answer.SessionID
	return t, err
}

// work runs a conversation's turns in order, and exits when there are none.
func (a *Agent) work(name string, c *conversation) {
	a.restore(c)
	a.mu.Lock()
	defer a.mu.Unlock()
	defer delete(a.conversations, name)
	for first := true; len(c.queue) > 0 && a.starting.Err() == nil; first = false {
		if !first || !c.queue[0].resumed { // nothing may come between the lines of a turn that was cut off
			a.mu.Unlock()
			a.advanceEdits(c)
			a.mu.Lock()
		}
		t := c.queue[0]
		a.mu.Unlock()

		accepted := t.Accepted() == nil
		if accepted && t.message.Batch != "" {
			a.gatherBatch(c, t)
		}
		ctx, cancel := context.WithCancelCause(a.ctx)
		a.mu.Lock()
		c.queue = slices.Delete(c.queue, 0, 1)
		if c.running, t.cancel = t, cancel; t.stopped {
			cancel(errStopped)
		}
		a.mu.Unlock()
		answer := Answer{Status: Failed}
		if accepted {
			answer = a.runTurn(ctx, c, t)
		}
		cancel(nil)
		a.mu.Lock()
		c.running, c.turn = nil, nil
		a.settleLocked(t, answer)
	}
}

// Exclusive runs do while no turn of the conversation can. It refuses if the
// conversation has work.
func (a *Agent) Exclusive(name string, do func() error) error {
	a.mu.Lock()
	c := a.conversationLocked(name)
	if c.running != nil || len(c.queue) > 0 || c.working {
		a.mu.Unlock()
		return fmt.Errorf("the conversation %s has a message in progress; wait for it, or send /stop there", name)
	}
	c.working = true
	a.mu.Unlock()

	a.restore(c)
	err := do()

	a.mu.Lock()
	defer a.mu.Unlock()
	if c.working = false; len(c.queue) == 0 {
		delete(a.conversations, name)
	}
	a.wakeLocked(name)
	return err
}
