package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

const maxParallelCalls = 8

var errWithdrawn = errors.New("it is no longer available here")

// runCalls runs a step's calls in order, read-only neighbours side by side,
// and logs each result. ending is set if a tool ended the turn.
func (t *turn) runCalls(ctx context.Context, calls sessions.Content) (ending string, err error) {
	for len(calls) > 0 && ending == "" {
		n := 1
		for t.sideBySide(calls[0]) && n < len(calls) && t.sideBySide(calls[n]) {
			n++
		}
		results := make([]toolcenter.Result, n)
		var group errgroup.Group
		group.SetLimit(maxParallelCalls)
		for i, call := range calls[:n] {
			group.Go(func() (err error) {
				results[i], err = t.runCall(ctx, call)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return "", err
		}
		for _, result := range results {
			ending = cmp.Or(ending, result.EndTurn)
		}
		calls = calls[n:]
		if ctx.Err() != nil {
			return "", context.Cause(ctx)
		}
	}
	if len(calls) > 0 {
		return ending, t.journal.Append(t.journal.closingResults()...)
	}
	return ending, nil
}

func (t *turn) sideBySide(call sessions.Block) bool {
	tool, ok := t.agent.options.Tools.Find(t.caller, call.Name)
	return ok && (tool.ReadOnly || tool.Name == delegateName) && t.agent.options.Tools.Decide(t.caller, tool) == toolcenter.Allow
}

func (t *turn) runCall(ctx context.Context, call sessions.Block) (toolcenter.Result, error) {
	var beginErr error
	t.voice.emit(Event{Kind: EventToolStarted, Tool: call.Name, Input: call.Input})
	result := t.agent.options.Tools.Call(withCall(ctx, t, call.ID), toolcenter.Call{
		Name: call.Name, Input: call.Input, Caller: t.caller, Turn: t.scope, Request: t.message.Text,
		Progress: func(line string) { t.voice.emit(Event{Kind: EventToolProgress, Tool: call.Name, Text: line}) },
		Begin: func() error {
			beginErr = t.beginCall(ctx, call)
			return beginErr
		},
	})
	t.voice.emit(Event{Kind: EventToolEnded, Tool: call.Name, Failed: result.IsError})
	if beginErr != nil && !errors.Is(beginErr, errWithdrawn) {
		return result, beginErr
	}
	if result.IsError && t.agent.queue.Starting().Err() != nil && (ctx.Err() != nil || !t.journal.began(call.ID) || call.Name == delegateName) {
		return result, turns.ErrShutdown // recovery says what became of the call
	}
	return result, t.logResult(ctx, call, result)
}

// beginCall puts on disk that a call is about to run, so that it never runs twice.
func (t *turn) beginCall(ctx context.Context, call sessions.Block) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// The wait for an approval may have been long.
	now, err := t.agent.options.People.Resolve(ctx, t.caller)
	if err != nil || now.Role == "" {
		return cmp.Or(err, refusal(t.caller, words.AccessEnded))
	}
	if _, ok := t.agent.options.Tools.Find(now, call.Name); !ok {
		return errWithdrawn
	}
	if err := t.journal.Append(sessions.Entry{Type: sessions.Meta, Subtype: sessions.SubtypeToolStarted, CallID: call.ID}); err != nil {
		return err
	}
	if t.repeatable(call) && call.Name != delegateName { // a task is found again by its call's id
		return nil
	}
	return t.journal.sync()
}

// repeatable reports whether a call may run again after a crash. Only built-in
// read-only tools may, and delegate: a server's word for it is not trusted.
func (t *turn) repeatable(call sessions.Block) bool {
	tool, _ := t.agent.options.Tools.Find(t.caller, call.Name)
	return t.sideBySide(call) && tool != nil && tool.Server == ""
}

func (t *turn) logResult(ctx context.Context, call sessions.Block, result toolcenter.Result) error {
	if result.IsError {
		result.Send = nil
	}
	files, err := t.keepMedia(ctx, call.Name, result.Media)
	if err != nil {
		return err
	}
	result.Send = append(result.Send, files.toSend...)
	entry := resultEntry(call.ID, strings.Join(append([]string{resultText(result)}, files.notes...), "\n"), result.IsError)
	entry.Message.Content = append(entry.Message.Content, files.images...)
	if result.Personal {
		entry.PrivateTo = t.caller.Person
	}
	if len(entry.Message.Content[0].Content.Text()) > t.resultBytes() {
		result.Load = append(result.Load, prompt.ReadResultTool)
	}
	// A call that worked without its schema is likely to be made again.
	if tool, ok := t.agent.options.Tools.Find(t.caller, call.Name); ok {
		result.Load = append(result.Load, tool.Name)
	}
	if err := t.loadTools(result.Load); err != nil {
		return err
	}
	for _, file := range result.Send {
		if err := t.send(ctx, file); err != nil {
			return err
		}
	}
	return t.journal.Append(entry)
}

// send gives the person a file as it is now, whatever becomes of it later.
func (t *turn) send(ctx context.Context, file string) error {
	kept := t.keepSent(file)
	if t.caller.Bot == "" {
		return t.journal.Append(sentEntry(kept))
	}
	return t.agent.Post(ctx, t.caller, Reply{File: kept, Conversation: t.caller.Conversation, ReplyTo: t.message.PlatformID})
}

// loadTools records tools whose schemas the model gets from now on. Past the
// cap, the longest loaded go.
func (t *turn) loadTools(names []string) error {
	return t.journal.changeState(func(state sessions.State) (sessions.State, bool) {
		loaded := slices.Clone(state.Loaded)
		for _, name := range names {
			if tool, ok := t.agent.options.Tools.Find(t.caller, name); ok && tool.Listing != toolcenter.Loaded && !slices.Contains(loaded, tool.Name) {
				loaded = append(loaded, tool.Name)
			}
		}
		changed := len(loaded) > len(state.Loaded)
		state.Loaded = loaded[max(0, len(loaded)-t.settings.Limits.LoadedTools):]
		return state, changed
	})
}

// recoverCalls settles the calls that a restart left open.
func (t *turn) recoverCalls(ctx context.Context) error {
	for _, call := range t.journal.openCalls() {
		if t.repeatable(call) {
			if _, err := t.runCall(ctx, call); err != nil {
				return err
			}
		}
	}
	return t.journal.Append(t.journal.closingResults()...)
}
