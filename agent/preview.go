package agent

import (
	"context"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// Prompt writes out the request that a caller's first message would make. It
// calls no model and stores nothing. The caller's role is taken as given.
func (a *Agent) Prompt(ctx context.Context, c toolcenter.Caller, said string) (_ string, err error) {
	t := &turn{agent: a, message: Message{Key: newKey(), Caller: c, Text: said}, caller: c, scope: ctx, settings: a.settings.Load(), logger: a.options.Logger}
	t.journal = &journal{key: t.message.Key, accepted: func() error { return nil }, log: &sessions.Log{}}
	t.caller.Assistant, t.assistant, err = t.settings.assistantFor(t.message, sessions.State{})
	if err != nil {
		return "", err
	}
	if err := t.permit(t.models()[0].Name); err != nil {
		return "", err
	}
	if a.options.Prepare != nil {
		a.options.Prepare(ctx, t.caller)
	}
	if err := t.stageMessage(ctx); err != nil {
		return "", err
	}
	in := t.promptInput()
	in.Model = t.models()[0]
	return prompt.Describe(prompt.Build(in).Request), nil
}
