package agent

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/agent/internal/generate"
	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// A turn is the work of answering one message.
type turn struct {
	agent   *Agent
	entry   *turns.Entry
	message Message
	logger  *slog.Logger
	// scope ends with the turn.
	scope   context.Context
	started time.Time

	settings  *Settings
	caller    toolcenter.Caller // with today's role, and the assistant in use
	assistant config.Assistant

	journal   *journal // nil until the log is open
	voice     voice
	generator *generate.Generator
	steps     int
	// waitsFor counts the tasks that it is waiting for. Only then may they read its log and its caller.
	waitsFor atomic.Int32
}

var errBug = errors.New("bug")

// runTurn answers a message and records the outcome. Only a shutdown leaves it unfinished.
func (ticket *Ticket) runTurn(ctx context.Context) turns.Outcome {
	t := ticket.newTurn(ctx)
	stopShowing := t.startShowing(ticket.preview)
	ticket.turn.Store(t)
	defer ticket.turn.Store(nil)

	err := t.run(ctx)
	if err == nil {
		err = t.remarkOnCost(ctx)
	}
	preview := stopShowing()
	switch {
	case ticket.Accepted() != nil:
		t.closeLog()
		return turns.NotAccepted
	case errors.Is(err, turns.ErrShutdown):
		t.closeLog()
		return turns.Interrupted
	}
	return ticket.endTurn(t, err, preview)
}

func (ticket *Ticket) newTurn(ctx context.Context) *turn {
	a, m := ticket.agent, &ticket.message
	logger := a.options.Logger.With("turn", m.Key)
	return &turn{agent: a, entry: ticket.entry, message: *m, caller: m.Caller, scope: ctx, settings: a.settings.Load(), started: time.Now(),
		logger: logger, voice: voice{observe: ticket.observe}, generator: a.models.ForTurn(logger)}
}

// startShowing sends the turn's events to whoever follows it. stop returns the preview that the answer should replace.
func (t *turn) startShowing(earlierPreview string) (stop func() (preview string)) {
	a, m := t.agent, &t.message
	if m.inChat() {
		t.voice.observe, stop = a.line.Watch(*m, earlierPreview)
		return stop
	}
	if m.Task != nil {
		t.voice.observe = func(e Event) { a.tellParent(*m, e) }
	}
	var flush func()
	t.voice.watcher, flush = a.line.show(*m)
	return func() string {
		flush()
		return ""
	}
}

// run leaves the answer in t.voice, or returns why there is none.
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
	finished, err := t.open(ctx)
	if finished || err != nil {
		return err
	}
	if t.entry.Committing != nil && t.entry.Committing() {
		return t.loopWhileCommitting(ctx)
	}
	if err := t.journal.flush(); err != nil {
		return err
	}
	return t.loop(ctx)
}

// open takes up the message, and reports whether that leaves nothing for the model to do.
func (t *turn) open(ctx context.Context) (finished bool, err error) {
	command, args, isCommand := t.agent.commandIn(t.message)
	switch {
	case t.message.Verbatim:
		return true, t.recite(ctx)
	case len(t.journal.own()) > 0:
		return t.resume(ctx)
	case isCommand:
		err := t.obey(ctx, command, args)
		return !t.journal.hasStaged(), err
	case t.message.Steers && t.hasJoined(t.message.Key):
		return true, nil
	case t.message.Delegator != "" && t.wasUndone(t.message.Delegator):
		return true, nil
	case t.message.Edits != "":
		return t.takeEdit(ctx)
	}
	if err := t.permit(t.models()[0].Name); err != nil {
		return true, err
	}
	return false, t.stageMessage(ctx)
}

// loopWhileCommitting asks the model without waiting for the message's commit,
// and gives up if that fails.
func (t *turn) loopWhileCommitting(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var flushing sync.WaitGroup
	defer flushing.Wait()
	flushing.Go(func() {
		if err := t.journal.flush(); err != nil {
			cancel(err)
		}
	})
	return t.loop(ctx)
}

// loop alternates between the model and its tools until there is an answer.
func (t *turn) loop(ctx context.Context) error {
	if prepare := t.agent.options.Prepare; prepare != nil {
		prepare(ctx, t.caller)
	}
	for step := t.firstStep; ; step = t.step {
		if err := t.takeSteering(ctx); err != nil {
			return err
		}
		if err := t.entry.TakeSlot(ctx); err != nil { // a wait for a task gives it up
			return err
		}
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
			t.voice.say(ending)
			return t.journal.Append(assistantEntry(ending))
		}
	}
}

// begin waits for a slot, opens the log, and settles who is asking whom.
func (t *turn) begin(ctx context.Context) error {
	if err := t.entry.Begin(ctx); err != nil {
		return err
	}
	log, err := t.agent.options.Logs.Open(logOf(t.caller), t.message.header())
	if err != nil {
		return err
	}
	t.journal = &journal{key: t.message.Key, accepted: t.entry.Accepted, log: log}
	if t.entry.Resumed {
		// The inbox row will hold only this run's lines, so those of earlier runs must be on disk.
		if err := t.journal.sync(); err != nil {
			return err
		}
	}
	if err := t.entry.Stake(ctx, len(t.journal.own()) > 0); err != nil {
		return err
	}
	if err := t.takeGroupChoices(ctx); err != nil {
		return err
	}
	return t.chooseAssistant(ctx)
}

func (t *turn) chooseAssistant(ctx context.Context) (err error) {
	if err := t.refreshRole(ctx); err != nil {
		return err
	}
	m := t.message
	m.Caller.Role, m.Caller.Person, m.Caller.Aliases = t.caller.Role, t.caller.Person, t.caller.Aliases
	t.caller.Assistant, t.assistant, err = t.settings.assistantFor(m, t.journal.state())
	return err
}

// refreshRole makes a revocation take effect within a running turn.
func (t *turn) refreshRole(ctx context.Context) error {
	caller, err := t.agent.options.People.Resolve(ctx, t.caller)
	if err != nil {
		return err
	}
	t.caller = caller
	if caller.Role == "" {
		return refusal(caller, words.AccessEnded)
	}
	return nil
}
