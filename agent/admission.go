package agent

import (
	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
)

const (
	// ticketBytes stands for what a waiting message costs beside its text.
	ticketBytes = 2 << 10
	// crowd is how many people's full queues one conversation holds.
	crowd = 100
)

// A share is what one person has in the agent at this moment.
type share struct{ bytes, commands int }

func (t *Ticket) bytes() int { return ticketBytes + len(t.message.Text) + len(t.message.Quote) }

// trackLocked counts a ticket as open until untrackLocked.
func (a *Agent) trackLocked(t *Ticket) {
	a.tickets[t.message.Key] = t
	t.counted = share{bytes: t.bytes()}
	if t.atOnce {
		t.counted.commands = 1
	}
	s := a.shares[t.message.Caller.Person]
	a.shares[t.message.Caller.Person] = share{s.bytes + t.counted.bytes, s.commands + t.counted.commands}
}

func (a *Agent) untrackLocked(t *Ticket) {
	if a.tickets[t.message.Key] != t {
		return
	}
	delete(a.tickets, t.message.Key)
	person := t.message.Caller.Person
	s := a.shares[person]
	a.shares[person] = share{s.bytes - t.counted.bytes, s.commands - t.counted.commands}
	if a.shares[person] == (share{}) {
		delete(a.shares, person)
	}
}

// admitLocked says why a message cannot be taken. The limits are each person's
// own, so that nobody's flood costs another their place.
func (a *Agent) admitLocked(t *Ticket) error {
	settings, m := a.settings.Load(), t.message
	limits, mine := settings.Limits, a.shares[m.Caller.Person]
	var queue []*Ticket
	if c := a.conversations[m.Caller.Conversation]; c != nil {
		queue = c.queue
	}
	_, knownAssistant := settings.Assistants[m.Assistant]
	switch {
	case a.tickets[m.Key] != nil:
		return ErrRepeat
	case len(m.Text) > limits.MessageBytes:
		return refusal(m.Caller, words.TooLong, text.Size(limits.MessageBytes))
	case m.Assistant != "" && !knownAssistant:
		return refusal(m.Caller, words.NoAssistant, text.Code(m.Assistant), choices(settings.Assistants))
	case t.atOnce && mine.commands >= limits.WaitingMessages && !m.Backlog:
		return refusal(m.Caller, words.QueueFull, limits.WaitingMessages)
	case t.atOnce && a.endsAWaitLocked(t):
		return nil
	case mine.bytes > 0 && mine.bytes+t.bytes() > limits.WaitingBytes:
		return refusal(m.Caller, words.TooMuchWaiting, text.Size(limits.WaitingBytes))
	case !t.atOnce && len(queue) >= crowd*limits.WaitingMessages:
		return refusal(m.Caller, words.QueueFull, len(queue))
	case m.Backlog: // its sender could not be told to slow down
		return nil
	case !t.atOnce && countFrom(queue, m.Caller.Person) >= limits.WaitingMessages:
		return refusal(m.Caller, words.QueueFull, limits.WaitingMessages)
	case len(queue) > 0 && m.Batch != "" && queue[len(queue)-1].message.Batch == m.Batch:
		return nil
	}
	return a.rates.admit(settings.Budgets, m.Caller)
}

func countFrom(queue []*Ticket, person string) (n int) {
	for _, t := range queue {
		if t.message.Caller.Person == person {
			n++
		}
	}
	return n
}

// endsAWaitLocked reports whether a message stops a turn or answers a question.
// Someone at their limit must still be able to do that.
func (a *Agent) endsAWaitLocked(t *Ticket) bool {
	c := t.message.Caller
	command, _, _ := a.commandIn(t.message)
	switch command.Name {
	case "stop":
		target := a.currentLocked(c.Conversation)
		return target != nil && !target.stopped && mayStop(c, target)
	case "approve", "deny", "answer":
		return a.desk.hasQuestionFor(c)
	}
	return t.answers != nil
}
