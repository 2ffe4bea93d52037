package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// A turn is the work of answering one message.
type turn struct {
	*Agent
	ticket    *Ticket
	message   Message
	settings  *Settings
	logger    *slog.Logger
	caller    toolcenter.Caller // with today's role, and the assistant in use
	assistant config.Assistant
	// scope ends with the turn.
	scope context.Context

	// said is the assistant's text so far, a paragraph for each step.
	said         []string
	steps, spent int
	// leaveDock lets the next suspect start.
	leaveDock func()
	// outages counts the rounds of this step in which no model answered.
	outages int
	// By model: the failed attempts of this step, and how plain a prompt it needed.
	failures map[string]int
	fidelity map[string]fidelity

	// mu guards log and the slot while tools run side by side.
	mu      sync.Mutex
	log     *sessions.Log
	hasSlot bool

	emitting sync.Mutex
	observe  func(Event)
}

// runTurn answers a message and records the outcome. Only a shutdown leaves it unfinished.
func (a *Agent) runTurn(ctx context.Context, c *conversation, ticket *Ticket) Answer {
	m := ticket.message
	t := &turn{Agent: a, ticket: ticket, message: m, caller: m.Caller, scope: ctx, observe: ticket.observe,
		settings: a.settings.Load(), logger: a.options.Logger.With("turn", m.Key),
		failures: map[string]int{}, fidelity: map[string]fidelity{}, leaveDock: func() {}}
	finishView := func() string { return "" }
	if m.Caller.Bot != "" && m.Edits == "" {
		t.observe, finishView = a.options.Chats.Watch(m, ticket.preview)
	}
	a.mu.Lock()
	c.turn = t
	a.mu.Unlock()
	defer t.release()

	started := time.Now()
	answer, ok := t.conclude(t.run(ctx))
	preview := finishView()
	if !ok {
		a.pardon(ticket)
		return ticket.interrupted()
	}
	var lines []sessions.Entry
	if t.log != nil {
		lines = t.log.Unsynced()
	}
	if !a.finish(m, answer, lines, preview) {
		return ticket.interrupted()
	}
	t.emit(Event{Kind: EventDone, Text: answer.Text, Failed: answer.Status == Failed})
	t.logger.Debug("turn ended", "session", m.Caller.Conversation, "status", answer.Status, "steps", t.steps)
	if a.options.Finished != nil && m.Edits == "" {
		a.options.Finished(m, answer, time.Since(started))
	}
	return answer
}

func (t *turn) release() {
	t.leaveDock()
	t.yieldSlot()
	if t.log != nil {
		if err := t.log.Close(); err != nil {
			t.logger.Error("a session log could not be closed", "err", err)
		}
	}
}

// takeSlot waits for the turn's place among those running.
func (t *turn) takeSlot(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hasSlot {
		return nil
	}
	err := t.slots.Acquire(ctx, t.message.Caller.Person)
	t.hasSlot = err == nil
	return err
}

// stepAside is for a long wait, in which the turn holds up nobody and can crash nothing.
func (t *turn) stepAside() {
	t.yieldSlot()
	t.leaveDock()
	t.pardon(t.ticket)
}

func (t *turn) yieldSlot() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.hasSlot {
		t.hasSlot = false
		t.slots.Release(t.message.Caller.Person)
	}
}

func (t *turn) emit(e Event) {
	t.emitting.Lock()
	defer t.emitting.Unlock()
	if t.observe != nil {
		t.observe(e)
	}
}

// append writes lines of this turn to the log.
func (t *turn) append(entries ...sessions.Entry) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range entries {
		entries[i].Inbox = t.message.Key
	}
	return t.log.Append(entries...)
}

// own returns the lines that this turn has written, before or after a restart.
func (t *turn) own() []sessions.Entry {
	window := t.log.Window()
	first := len(window)
	for first > 0 && window[first-1].Inbox == t.message.Key {
		first--
	}
	return window[first:]
}

var errBug = errors.New("bug")

// run leaves the answer in t.said, or returns why there is none.
func (t *turn) run(ctx context.Context) (err error) {
	defer func() {
		if p := recover(); p != nil {
			t.logger.Error("a turn panicked", "panic", p, "stack", string(debug.Stack()))
			err = errBug
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	if err := t.begin(ctx); err != nil {
		return err
	}
	if command, args, ok := t.commandIn(t.message); ok {
		reply, err := t.runCommand(ctx, command, t.caller, t, args)
		if err == nil {
			t.say(reply)
		}
		return err
	}
	if t.message.Edits != "" {
		return t.logEdit(ctx)
	}
	if t.message.Verbatim {
		return t.recite()
	}
	if len(t.own()) == 0 {
		if err := t.logMessage(ctx); err != nil {
			return err
		}
	} else if finished, err := t.resume(ctx); finished || err != nil {
		return err
	}
	if t.options.Prepare != nil {
		t.options.Prepare(ctx, t.caller)
	}
	return t.loop(ctx)
}

// begin takes a slot, opens the log, and settles who is asking whom.
func (t *turn) begin(ctx context.Context) (err error) {
	waiting, stop := t.untilShutdown(ctx)
	defer stop()
	t.leaveDock, err = t.awaitTrial(waiting, t.ticket)
	if err != nil {
		return err
	}
	if err := t.takeSlot(waiting); err != nil {
		return err
	}
	if t.log, err = t.options.Logs.Open(t.caller.Conversation, t.message.header()); err != nil {
		return err
	}
	if t.ticket.resumed {
		// The inbox row will hold only this run's lines, so those of earlier runs must be on disk.
		if err := t.log.Sync(); err != nil {
			return err
		}
	}
	if err := t.stake(ctx, t.ticket, len(t.own()) > 0); err != nil {
		return err
	}
	return t.settleWhoAnswers(ctx)
}

// untilShutdown bounds a wait that should not delay the server's end.
func (t *turn) untilShutdown(ctx context.Context) (_ context.Context, stop func()) {
	waiting, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(t.starting, func() { cancel(errShutdown) })
	return waiting, func() {
		forget()
		cancel(nil)
	}
}

func (t *turn) settleWhoAnswers(ctx context.Context) (err error) {
	if err := t.refreshRole(ctx); err != nil {
		return err
	}
	t.caller.Assistant, t.assistant, err = t.settings.assistantFor(t.message, t.log.State())
	return err
}

// assistantFor refuses if the message or its bot names an assistant that is
// gone, since another might have tools that were withheld on purpose.
func (s *Settings) assistantFor(m Message, state sessions.State) (string, config.Assistant, error) {
	for _, name := range []string{m.Assistant, m.Caller.Assistant} {
		if _, ok := s.Assistants[name]; !ok && name != "" {
			return "", config.Assistant{}, refusal(m.Caller, words.AssistantGone, text.Code(name))
		}
	}
	for _, name := range []string{m.Assistant, state.Assistant, m.Caller.Assistant} {
		if assistant, ok := s.Assistants[name]; ok {
			return name, assistant, nil
		}
	}
	return config.DefaultAssistant, s.Assistants[config.DefaultAssistant], nil
}

// refreshRole makes a revocation take effect within a running turn.
func (t *turn) refreshRole(ctx context.Context) error {
	caller, err := t.options.People.Resolve(ctx, t.caller)
	if err != nil {
		return err
	}
	if t.caller = caller; caller.Role == "" {
		return refusal(caller, words.AccessEnded)
	}
	return nil
}

func (t *turn) recite() error {
	t.said = []string{t.message.Text}
	if len(t.own()) > 0 {
		return nil
	}
	return t.append(sessions.Entry{Type: sessions.Assistant, Message: sessions.Message{Content: sessions.Text(t.message.Text)}})
}

// resume picks a turn up from its lines in the log, and reports whether they hold its end.
func (t *turn) resume(ctx context.Context) (finished bool, err error) {
	own := t.own()
	for _, e := range own {
		if e.Type == sessions.Assistant {
			t.steps++
			t.spent += e.Usage.Input + e.Usage.Output - e.Usage.Cached
			t.say(e.Message.Content.Text())
		}
	}
	switch last := own[len(own)-1]; {
	case last.Type == sessions.System:
		t.say(last.Message.Content.Text())
		return true, nil
	case last.Type == sessions.Assistant && len(last.Message.Content.Of(sessions.BlockToolUse)) == 0:
		return true, nil
	}
	return false, t.recoverCalls(ctx)
}

func (t *turn) say(paragraph string) {
	if paragraph = strings.TrimSpace(paragraph); paragraph != "" {
		t.said = append(t.said, paragraph)
	}
}

func (t *turn) textWith(more string) string {
	if more == "" {
		return strings.Join(t.said, "\n\n")
	}
	return strings.Join(append(slices.Clip(t.said), more), "\n\n")
}

// loop alternates between the model and its tools until there is an answer.
func (t *turn) loop(ctx context.Context) error {
	for step := t.firstStep; ; step = t.step {
		calls, err := step(ctx)
		if err != nil || len(calls) == 0 {
			return err
		}
		if err := t.refreshRole(ctx); err != nil {
			return err
		}
		ending, err := t.runCalls(ctx, calls)
		if err != nil {
			return err
		}
		if ending != "" {
			t.say(ending)
			return t.append(sessions.Entry{Type: sessions.Assistant, Message: sessions.Message{Content: sessions.Text(ending)}})
		}
	}
}

// limitReached names the limit that makes the next step the last, if one does.
func (t *turn) limitReached() string {
	switch limits := t.settings.Limits; {
	case t.steps+1 >= limits.Steps:
		return fmt.Sprintf("%d model steps (limits.steps)", limits.Steps)
	case t.spent >= limits.TurnTokens:
		return fmt.Sprintf("%d tokens in one turn (limits.turnTokens)", limits.TurnTokens)
	case mostRepeated(t.own()) >= limits.RepeatedCalls:
		return fmt.Sprintf("%d identical calls with the same result (limits.repeatedCalls)", limits.RepeatedCalls)
	}
	return ""
}
