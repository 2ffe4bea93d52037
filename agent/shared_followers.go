package agent

import (
	"slices"
	"sync"

	"github.com/parley/parley/agent/internal/turns"
)

// A follower is the ticket of a message that any node may be answering.
type follower struct {
	ticket *Ticket
	settle func(turns.Outcome)
}

// followers holds them until their message ends. The zero value is empty.
type followers struct {
	mu    sync.Mutex
	byKey map[string][]*follower
	// closed means that nothing will be heard of any message.
	closed bool
}

// add follows a message from before start stores it or looks it up, and until wait fails.
func (fs *followers) add(a *Agent, m Message, observe func(Event), start func() (wait func() error)) *follower {
	f := &follower{ticket: &Ticket{agent: a, message: m, observe: observe}}
	started := make(chan func() error, 1)
	f.ticket.entry, f.settle = a.queue.StandIn(m.label(false), sync.OnceValue(func() error {
		wait := <-started
		err := wait()
		if err != nil {
			fs.refuse(f)
		}
		return err
	}))
	fs.mu.Lock()
	if fs.byKey == nil {
		fs.byKey = map[string][]*follower{}
	}
	if fs.closed {
		f.settle(turns.Interrupted)
	} else {
		fs.byKey[m.Key] = append(fs.byKey[m.Key], f)
	}
	fs.mu.Unlock()
	started <- start()
	return f
}

func (fs *followers) refuse(f *follower) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	key := f.ticket.entry.Key
	i := slices.Index(fs.byKey[key], f)
	if i < 0 {
		return
	}
	fs.byKey[key] = slices.Delete(fs.byKey[key], i, i+1)
	if len(fs.byKey[key]) == 0 {
		delete(fs.byKey, key)
	}
	f.settle(turns.NotAccepted)
}

func (fs *followers) find(key string) *Ticket {
	fs.mu.Lock()
	known := slices.Clone(fs.byKey[key])
	fs.mu.Unlock()
	for _, f := range known {
		if f.ticket.Accepted() == nil {
			return f.ticket
		}
	}
	return nil
}

// observe passes on any event but the last, which comes with the answer.
func (fs *followers) observe(key string, e Event) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.byKey[key] {
		if f.ticket.observe != nil && e.Kind != EventDone {
			f.ticket.observe(e)
		}
	}
}

func (fs *followers) settle(key string, o turns.Outcome, answer keptAnswer) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, f := range fs.byKey[key] {
		t := f.ticket
		t.answer, t.files = answer.Answer, answer.Files
		if t.observe != nil && o == turns.Answered {
			t.observe(Event{Kind: EventDone, Text: answer.Text, Failed: answer.Status == Failed})
		}
		f.settle(o)
	}
	delete(fs.byKey, key)
}

// areAwaited reports whether a sender may be on the line for any.
func (fs *followers) areAwaited() bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, known := range fs.byKey {
		if slices.ContainsFunc(known, func(f *follower) bool { return f.ticket.observe != nil }) {
			return true
		}
	}
	return false
}

func (fs *followers) interruptAll() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.closed = true
	for _, known := range fs.byKey {
		for _, f := range known {
			f.settle(turns.Interrupted)
		}
	}
	clear(fs.byKey)
}
