package agent

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
)

// ticketBytes stands for what a waiting message costs beside its text.
const ticketBytes = 2 << 10

// A Ticket follows one submitted message.
type Ticket struct {
	agent   *Agent
	entry   *turns.Entry
	message Message
	observe func(Event)
	// answers is the open question that the message is taken to answer, if any.
	answers *turns.Question
	// preview is what an earlier run showed of the answer.
	preview string
	// turn is set while one runs.
	turn   atomic.Pointer[turn]
	answer Answer
	files  []string
}

func (a *Agent) newTicket(m Message, atOnce bool) *Ticket {
	t := &Ticket{agent: a, message: m}
	t.entry = a.queue.NewEntry(m.label(atOnce), work{t})
	return t
}

func (m Message) label(atOnce bool) turns.Label {
	return turns.Label{Key: m.Key, Conversation: logOf(m.Caller), Person: m.sender(), AtOnce: atOnce, Steers: m.Steers, Task: m.Task != nil,
		Bytes: ticketBytes + len(m.Text) + len(m.Quote), Batch: m.Batch, Completes: m.Completes, Edits: m.Edits}
}

func (m Message) session() store.Session {
	h := m.header()
	return store.Session{Name: logOf(m.Caller), Channel: h.Channel, ID: h.ID, Owner: h.Owner}
}

// arrived returns the ticket of a new message. A command that needs no turn, and the answer to a question, go around the queue.
func (a *Agent) arrived(m Message) *Ticket {
	command, _, isCommand := a.commandIn(m)
	var answers *turns.Question
	if !isCommand && m.couldAnswer() {
		answers = a.desk.Claim(m.Caller, m.Text)
	}
	t := a.newTicket(m, command.Run != nil || answers != nil)
	t.answers = answers
	return t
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
	if m.Task == nil {
		m.Caller.Task = "" // what a task sets going happens in its parent's conversation
	}
	_, _, isCommand := a.commandIn(m)
	m.Steers = m.Steers && !isCommand && (!m.Backlog || m.Task != nil)
	return a.line.submit(ctx, m, observe)
}

// isPlain reports whether a message's turn starts with a model call and nothing
// else, which can go on beside the message's commit.
func (m Message) isPlain() bool {
	return len(m.Attachments) == 0 && m.Batch == "" && m.Edits == "" && m.Completes == "" && !m.Verbatim
}

func (m Message) couldAnswer() bool {
	hasFile := slices.ContainsFunc(m.Attachments, func(a Attachment) bool { return a.Kind != Quoted })
	return m.Text != "" && m.Edits == "" && !hasFile && !m.unasked()
}

func newKey() string { return strings.ToLower(rand.Text()) }

// Follow returns the ticket of a message that was submitted with KeepAnswer,
// running or finished, or nil if the key is unknown.
func (a *Agent) Follow(ctx context.Context, key string) (*Ticket, error) {
	if t, err := a.line.find(ctx, key); t != nil || err != nil {
		return t, err
	}
	stored, err := a.options.Store.Answer(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t := &Ticket{agent: a, entry: a.queue.AnsweredEntry()}
	var kept keptAnswer
	err = json.Unmarshal(stored, &kept)
	t.answer, t.files = kept.Answer, kept.Files
	t.message.SessionID = t.answer.SessionID
	return t, err
}

// Accepted waits until the message is on disk, after which it will be answered
// whatever happens. Otherwise it returns [ErrRepeat], a [Refusal], or a
// storage error, on which the platform should be made to send it again.
func (t *Ticket) Accepted() error { return t.entry.Accepted() }

// Done is closed when the answer is ready.
func (t *Ticket) Done() <-chan struct{} { return t.entry.Done() }

// Answer waits for the answer.
func (t *Ticket) Answer() Answer {
	answer := Answer{Status: Failed}
	switch t.entry.Outcome() {
	case turns.Answered:
		answer = t.answer
	case turns.Absorbed:
		answer.Status = Done
	case turns.Interrupted:
		why := words.Restarting
		if t.agent.options.Node.OthersServe() {
			why = words.GoesOnElsewhere
		}
		answer = Answer{Text: why.In(t.message.Caller.Language), Status: Interrupted}
	case turns.NotAccepted, turns.Requeue:
	}
	answer.SessionID = t.message.SessionID
	return answer
}

// SessionID returns the id of the session that the message is in.
func (t *Ticket) SessionID() string { return t.message.SessionID }

// Stop ends the message's turn, or keeps it from starting.
func (t *Ticket) Stop() { t.agent.line.stop(t) }
