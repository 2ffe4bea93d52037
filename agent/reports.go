package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// This file has the commands that only look: /status, /tools and /usage.

// glance reads a conversation's settings and last reported size, beside its writer.
func (a *Agent) glance(name string) (state sessions.State, tokens int) {
	hasState := false
	for line, err := range a.options.Logs.Backward(name, 0) {
		if err != nil {
			break
		}
		tokens = cmp.Or(tokens, line.Usage.Input+line.Usage.Output)
		if line.State != nil && !hasState {
			state, hasState = *line.State, true
		}
		if line.Subtype == sessions.SubtypeBoundary || tokens > 0 && hasState {
			break
		}
	}
	return state, tokens
}

func (a *Agent) status(ctx context.Context, c toolcenter.Caller, _ string) (string, error) {
	settings := a.settings.Load()
	state, tokens := a.glance(c.Conversation)
	name, assistant, err := settings.assistantFor(Message{Caller: c}, state)
	if err != nil {
		return "", err
	}
	first := settings.modelsFor(c, assistant, state)[0]
	if err := cmp.Or(settings.checkAssistant(c, name), settings.checkModel(c, first.Name)); err != nil {
		return "", err
	}
	current, waiting, err := a.line.head(ctx, c.Conversation)
	if err != nil {
		return "", err
	}
	running := 0
	if current != nil {
		running = 1
	}
	status := words.Status.In(c.Language, text.Code(name), text.Code(first.Name+": "+first.Settings.Model), text.Code(c.Identity), c.Role,
		tokens, first.Settings.ContextTokens, running, waiting)
	if known := first.Settings.KnownContextTokens; known > 0 && c.Role == toolcenter.Owner {
		status += "\n" + words.LargerContext.In(c.Language, known)
	}
	return status, nil
}

func (a *Agent) listTools(_ context.Context, c toolcenter.Caller, _ string) (string, error) {
	state, _ := a.glance(c.Conversation)
	settings := a.settings.Load()
	assistant, _, err := settings.assistantFor(Message{Caller: c}, state)
	if err := cmp.Or(err, settings.checkAssistant(c, assistant)); err != nil {
		return "", err
	}
	c.Assistant = assistant
	tools := slices.DeleteFunc(a.options.Tools.List(c), func(t *toolcenter.Tool) bool { return t.Risk == toolcenter.Plumbing })
	perServer := map[string]int{}
	for _, tool := range tools {
		perServer[tool.Server]++
	}
	const mostListed = 40
	var lines []string
	for _, tool := range tools {
		line := "- " + text.Code(tool.Name) + ": " + tool.Summary()
		if decision := a.options.Tools.Decide(c, tool); decision != toolcenter.Allow {
			line += " (" + string(decision) + ")"
		}
		if n := perServer[tool.Server]; tool.Server != "" && (n > mostListed || tool.Person != "" && c.Group) { // a person's own catalog is not for the group
			line = "- " + words.ServerTools.In(c.Language, text.Code(tool.Server), n)
		}
		lines = append(lines, line)
	}
	return cmp.Or(strings.Join(slices.Compact(lines), "\n"), words.NoTools.In(c.Language)), nil
}

func (a *Agent) usage(ctx context.Context, c toolcenter.Caller, _ string) (string, error) {
	var report []string
	for _, part := range []struct {
		title words.Phrase
		key   store.UsageKey
		days  int
	}{
		{words.UsageToday, store.UsageKey{Person: c.Person}, 1},
		{words.UsageMonth, store.UsageKey{Person: c.Person}, 30},
		{words.UsageConversation, store.UsageKey{Conversation: c.Conversation}, 30},
	} {
		sums, err := a.options.Store.Usage(ctx, store.UsageQuery{UsageKey: part.key, Days: part.days, By: "model"})
		if err != nil {
			return "", err
		}
		var lines []string
		for _, sum := range sums {
			lines = append(lines, words.UsageLine.In(c.Language, text.Code(sum.Key), sum.Input, sum.Cached, sum.Output, sum.CostIn(c.Language)))
		}
		report = append(report, fmt.Sprintf("**%s**\n%s", part.title.In(c.Language), cmp.Or(strings.Join(lines, "\n"), words.UsageNone.In(c.Language))))
	}
	for _, allowed := range spending.Allowances(a.settings.Load().Budgets, c) {
		if allowed.DailyTokens > 0 {
			report = append(report, words.UsageBudget.In(c.Language, allowed.DailyTokens))
		}
	}
	standings, err := a.options.Meter.Standings(ctx, c)
	return strings.Join(append(report, standings...), "\n\n"), err
}
