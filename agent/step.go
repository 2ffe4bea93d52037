package agent

import (
	"context"
	"errors"

	"github.com/parley/parley/agent/internal/generate"
	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/sessions"
)

const (
	emptyNudge    = "Your last reply was empty. Answer the user now."
	lostCallNudge = "Your last reply spelt out a tool call as text, so it was neither run nor shown. Make a real tool call, or answer without one."
)

// firstStep is a step that leaves the message to the next turn, if that one
// completes it before the model has replied.
func (t *turn) firstStep(ctx context.Context) (sessions.Content, error) {
	ctx, stop := t.entry.UntilCompleted(ctx)
	defer stop()
	calls, err := t.step(ctx)
	if err != nil && errors.Is(context.Cause(ctx), turns.ErrCompleted) {
		return nil, nil
	}
	return calls, err
}

// step gets the model's next message, logs it, and returns the calls to run.
// At a limit it is an answer without tools. Calls that cannot be run get their
// results here, so the model is asked again.
func (t *turn) step(ctx context.Context) (sessions.Content, error) {
	var ask generate.Ask
	for askedAgain := false; ; {
		limit := t.limitReached()
		if limit != "" {
			ask = generate.Ask{NoCalls: true, Nudge: "You have reached the limit of " + limit + ". Use no more tools; tell the user what you have so far."}
		}
		draft, err := t.generate(ctx, ask)
		if err != nil {
			return nil, err
		}
		t.steps++
		t.voice.unfinished = ""
		var refused []sessions.Entry
		draft.Message.Content, refused = t.vetCalls(ctx, draft.Message.Content, draft.Cut, ask.NoCalls || draft.Filtered)
		hasCalls := len(draft.Message.Content.Of(sessions.BlockToolUse)) > 0
		useless := draft.LostCall && limit == "" || draft.Message.Content.Text() == "" && !hasCalls
		if useless && (askedAgain || limit != "") {
			return nil, t.whyNoAnswer(draft, limit)
		}
		if useless {
			askedAgain, ask.Nudge = true, nudgeAfter(draft)
			continue
		}
		if err := t.logDraft(draft, refused, limit); err != nil {
			return nil, err
		}
		if open := t.journal.openCalls(); len(open) > 0 || !hasCalls {
			return open, nil
		}
		ask.Nudge = ""
	}
}

func nudgeAfter(useless *generate.Draft) string {
	if useless.LostCall {
		return lostCallNudge
	}
	return emptyNudge
}

func (t *turn) whyNoAnswer(useless *generate.Draft, limit string) error {
	switch {
	case limit != "":
		return refusal(t.caller, words.Runaway, limit)
	case useless.LostCall:
		return refusal(t.caller, words.ModelGarbled)
	}
	return refusal(t.caller, words.ModelSilent)
}

// logDraft adds a message to the answer and the log, with a remark if it is an answer that is not whole.
func (t *turn) logDraft(draft *generate.Draft, refused []sessions.Entry, limit string) error {
	lines := append([]sessions.Entry{draft.Entry}, refused...)
	t.voice.say(draft.Message.Content.Text())
	var remark string
	switch language := t.caller.Language; {
	case len(draft.Message.Content.Of(sessions.BlockToolUse)) > 0:
	case limit != "":
		remark = "(" + words.Runaway.In(language, limit) + ")"
	case draft.Filtered:
		remark = words.Filtered.In(language)
	case draft.Cut:
		remark = words.CutShort.In(language)
	}
	if remark != "" {
		t.voice.say(remark)
		lines = append(lines, noticeEntry(remark))
	}
	return t.journal.Append(lines...)
}
