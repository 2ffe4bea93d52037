package agent

import (
	"context"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// A line is where messages wait, and the way to all that is under way: in this
// process alone (ownLine), or on any node (sharedLine). Turns run in the queue either way.
type line interface {
	Chats
	submit(ctx context.Context, m Message, observe func(Event)) *Ticket
	// keep stores a message for the next server, and runs nothing here.
	keep(ctx context.Context, m Message) error
	// adopt readies a ticket for the queue whose message was stored earlier.
	adopt(t *Ticket)
	// find returns the ticket of a message that waits or runs, or nil.
	find(ctx context.Context, key string) (*Ticket, error)

	// These three return tickets to look at and to stop, but not to wait for. A head is the
	// message that a conversation is answering or is about to. It is nil if there is none.
	head(ctx context.Context, conversation string) (_ *Ticket, behind int, _ error)
	heads(ctx context.Context) ([]*Ticket, error)
	tasks(ctx context.Context) ([]*Ticket, error)

	stop(t *Ticket)
	// settle answers a question, and reports whether it was still open.
	settle(ctx context.Context, q *turns.Question, answer toolcenter.Answer) bool
	// show passes on the events of a turn that is in no chat. flush comes before the turn's end is stored.
	show(m Message) (watcher func(Event), flush func())
	exclusive(name string, do func() error) error
	shutdown(ctx context.Context)
}

type ownLine struct {
	Chats
	agent *Agent
	rates rates
}

func (l *ownLine) submit(ctx context.Context, m Message, observe func(Event)) *Ticket {
	a := l.agent
	stored := encode(m)
	t := a.arrived(m)
	t.observe = observe
	if _, _, isCommand := a.commandIn(m); !isCommand && m.isPlain() {
		ctx, t.entry.Committing = store.Foresee(ctx)
	}
	entrant := a.entrant(m, t.entry.Label, t.answers != nil)
	admit := func(s turns.Standing) error {
		limits, err := entrant.admit(s)
		if err != nil {
			return err
		}
		return l.rates.draw(m.Caller, limits)
	}
	queued := false
	a.queue.Submit(t.entry, admit, func() (wait func() error) {
		queued = true
		return a.options.Store.Accept(ctx, m.Key, m.session(), stored)
	})
	if !queued {
		a.desk.Unclaim(t.answers)
	}
	return t
}

func (l *ownLine) keep(ctx context.Context, m Message) error {
	return l.agent.options.Store.Accept(ctx, m.Key, m.session(), encode(m))()
}

func (*ownLine) adopt(*Ticket) {}

func (l *ownLine) find(_ context.Context, key string) (*Ticket, error) {
	if e := l.agent.queue.Find(key); e != nil && e.Accepted() == nil {
		return ticketOf(e.Work), nil
	}
	return nil, nil
}

func (l *ownLine) head(_ context.Context, conversation string) (_ *Ticket, behind int, _ error) {
	current, behind := l.agent.queue.In(conversation)
	if current == nil {
		return nil, 0, nil
	}
	return ticketOf(current.Work), behind, nil
}

func (l *ownLine) heads(context.Context) ([]*Ticket, error) {
	return ticketsOf(l.agent.queue.AllCurrent()), nil
}

func (l *ownLine) tasks(context.Context) ([]*Ticket, error) {
	return ticketsOf(l.agent.queue.Tasks()), nil
}

func ticketsOf(entries []*turns.Entry) (tickets []*Ticket) {
	for _, e := range entries {
		tickets = append(tickets, ticketOf(e.Work))
	}
	return tickets
}

func (*ownLine) stop(t *Ticket) { t.entry.Stop() }

func (l *ownLine) settle(_ context.Context, q *turns.Question, answer toolcenter.Answer) bool {
	return l.agent.desk.Settle(q, answer)
}

func (l *ownLine) show(m Message) (watcher func(Event), flush func()) {
	return func(e Event) { l.agent.observe(m, e) }, func() {}
}

func (a *Agent) observe(m Message, e Event) {
	if a.options.Observe != nil {
		a.options.Observe(m, e)
	}
}

func (l *ownLine) exclusive(name string, do func() error) error {
	return l.agent.queue.Exclusive(name, do)
}

func (l *ownLine) shutdown(ctx context.Context) { l.agent.queue.Shutdown(ctx) }
