package toolcenter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
)

const (
	// maxResultBytes bounds a result's text; the prompt's share is far smaller.
	maxResultBytes = 4 << 20
	maxMediaBytes  = 20 << 20
)

// A Question is put to a person before or during a call.
type Question struct {
	// Decision is Confirm or Approve to ask leave for Tool to run with Input,
	// and empty for an open question of Text, with Options to choose from.
	Decision Decision
	Caller   Caller
	Tool     string
	Input    json.RawMessage
	Text     string
	Options  []string
	// Subject is what the call would act on, if the tool says.
	Subject string
}

// An Answer settles a [Question].
type Answer struct {
	Agreed bool
	Text   string
	// By is the person who answered.
	By string
}

// Call runs a tool for a caller. Whatever goes wrong is in the result, in
// words that a model can act on.
func (c *Center) Call(ctx context.Context, call Call) Result {
	record := Record{Caller: call.Caller, Tool: text.Line(call.Name, 128), Decision: Deny, At: time.Now()}
	result := c.call(ctx, call, &record)
	result = c.contain(result)
	if c.options.Audit != nil {
		record.Duration = time.Since(record.At)
		record.Input = text.Clip(c.options.Redact(maskInput(call.Input)), maxAuditBytes)
		c.options.Audit(record)
	}
	return result
}

func (c *Center) call(ctx context.Context, call Call, record *Record) Result {
	settings := c.settings.Load()
	e := c.find(call.Caller, call.Name)
	if e == nil {
		record.Outcome = "unavailable"
		return failure("There is no tool named %q here.", record.Tool)
	}
	call.Name = e.Name
	record.Tool = e.Name
	record.Decision = settings.decide(call.Caller, e.Name, e.RiskFor(nil))

	if call.Unreadable != "" {
		record.Outcome = "invalid"
		return failure("The call was not run: %s", call.Unreadable)
	}
	var err error
	call.Input, err = e.validate(call.Input, settings.JSONDepth)
	if err != nil {
		record.Outcome = "invalid"
		result := failure("%s was not run: %s\nIts input schema: %s", e.Name, text.Clip(err.Error(), 1000), e.Schema)
		result.Load = []string{e.Name}
		result.Personal = e.Person != ""
		return result
	}
	record.Decision = settings.decide(call.Caller, e.Name, e.RiskFor(call.Input))
	record.Approver, err = c.permit(ctx, &e.Tool, call, record.Decision)
	if err != nil {
		record.Outcome = "refused"
		return failure("%s was not run: %v", e.Name, err)
	}
	if call.Begin != nil {
		if err := call.Begin(); err != nil {
			record.Outcome = "not run"
			return failure("%s was not run: %v", e.Name, err)
		}
	}
	call.Caller, err = c.recheck(ctx, &e.Tool, call, record.Decision)
	if err != nil {
		record.Outcome = "refused"
		return failure("%s was not run: %v", e.Name, err)
	}
	timeout := e.Timeout
	if timeout == 0 {
		timeout = settings.Timeout
	}
	result, outcome := c.run(ctx, &e.Tool, call, timeout)
	result.Personal = result.Personal || e.Personal
	record.Outcome = outcome
	return result
}

// permit gets whatever agreement the decision needs, and says who gave it.
func (c *Center) permit(ctx context.Context, t *Tool, call Call, decision Decision) (approver string, err error) {
	switch caller := call.Caller; {
	case decision == Allow:
		return "", nil
	case decision != Confirm && decision != Approve:
		return "", errors.New("the policy denies it")
	case caller.Direct && decision == Confirm:
		return caller.Person, nil
	}
	q := Question{Decision: decision, Caller: call.Caller, Tool: call.Name, Input: call.Input}
	if t.Subject != nil {
		q.Subject, err = t.Subject(ctx, call)
		if err != nil {
			return "", err
		}
	}
	answer, err := c.ask(ctx, q)
	if err == nil && !answer.Agreed {
		err = errors.New("the request was denied. Do not try it again unless asked to")
	}
	return answer.By, err
}

// recheck returns the caller as they are now, if the decision that the call met
// still suffices. Role and rules may have changed while it waited.
func (c *Center) recheck(ctx context.Context, t *Tool, call Call, met Decision) (now Caller, err error) {
	if c.options.Resolve == nil {
		return call.Caller, nil
	}
	now, err = c.options.Resolve(ctx, call.Caller)
	if err != nil {
		return now, err
	}
	settings := c.settings.Load()
	switch {
	case !settings.shows(now, t):
		return now, errors.New("it is no longer available here")
	case !met.covers(settings.decide(now, t.Name, t.RiskFor(call.Input))):
		return now, errors.New("the policy for it changed meanwhile; call it again")
	}
	return now, nil
}

func (c *Center) ask(ctx context.Context, q Question) (Answer, error) {
	if c.options.Ask == nil {
		return Answer{}, errors.New("there is nobody to ask")
	}
	return c.options.Ask(ctx, q)
}

var errTimeout = errors.New("timeout")

func (c *Center) run(ctx context.Context, t *Tool, call Call, timeout time.Duration) (result Result, outcome string) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	clock := time.AfterFunc(timeout, func() { cancel(errTimeout) })
	defer clock.Stop()
	defer func() {
		if p := recover(); p != nil {
			c.options.Logger.Error("a tool panicked", "tool", t.Name, "panic", p, "stack", string(debug.Stack()))
			result = failure("%s failed because of a bug; the server's log has the details.", t.Name)
			outcome = "panic"
		}
	}()
	if call.Turn == nil {
		call.Turn = ctx
	}
	if call.Progress == nil {
		call.Progress = func(string) {}
	}
	call.Ask = func(ctx context.Context, text string, options []string) (string, error) {
		clock.Stop()
		defer clock.Reset(timeout)
		answer, err := c.ask(ctx, Question{Caller: call.Caller, Tool: t.Name, Text: text, Options: options})
		if err == nil && !answer.Agreed {
			err = errors.New("the person declined to answer")
		}
		return answer.Text, err
	}

	result, err := t.Run(ctx, call)
	switch {
	case err == nil && !result.IsError:
		return result, "ok"
	case errors.Is(context.Cause(ctx), errTimeout):
		return failure("%s timed out after %v; it may have had some effect.\n%s", t.Name, timeout, result.Text), "timeout"
	case ctx.Err() != nil:
		return failure("%s was stopped; it may have had some effect.\n%s", t.Name, result.Text), "stopped"
	case err != nil:
		return failure("%s failed: %v", t.Name, err), "error"
	}
	return result, "error"
}

// contain caps a result and keeps secrets out of it.
func (c *Center) contain(r Result) Result {
	data := c.options.Redact(string(r.Structured))
	r.Structured = nil
	if len(data) <= maxResultBytes && json.Valid([]byte(data)) {
		r.Structured = json.RawMessage(data)
	} else if data != "" { // as text, it can be cut
		r.Text = strings.TrimPrefix(r.Text+"\n"+data, "\n")
	}
	r.Text = strings.ToValidUTF8(c.options.Redact(r.Text), "\ufffd")
	if len(r.Text) > maxResultBytes {
		r.Text = text.Head(r.Text, maxResultBytes) + "\n[cut at the result limit of " + text.Size(maxResultBytes) + "]"
	}
	room := maxMediaBytes
	for i, m := range r.Media {
		room -= len(m.Data)
		if room < 0 {
			r.Text += fmt.Sprintf("\n[%d files left out: over the limit of %s]", len(r.Media)-i, text.Size(maxMediaBytes))
			r.Media = r.Media[:i]
			break
		}
	}
	return r
}
