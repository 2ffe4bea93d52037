package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// A Command is a message that Parley answers itself: "/name arguments".
type Command struct {
	Name string
	// Help describes the command; one without it is not listed.
	Help words.Phrase
	// Least is the lowest role that may use it. The default is guest.
	Least toolcenter.Role
	// Run answers at once, around the queue. Only a [Refusal]'s text is shown.
	Run func(ctx context.Context, c toolcenter.Caller, args string) (string, error)
	// inTurn is set instead of Run by commands that change the log, which wait their turn.
	inTurn func(t *turn, ctx context.Context, args string) (string, error)
}

func (a *Agent) builtinCommands() []Command {
	question := func(verb string, help words.Phrase) Command {
		return Command{Name: verb, Help: help, Run: func(_ context.Context, c toolcenter.Caller, args string) (string, error) {
			return a.settleQuestion(c, verb, args)
		}}
	}
	return []Command{
		{Name: "help", Help: words.HelpHelp, Run: a.help},
		{Name: "start", Run: a.help},
		{Name: "new", Help: words.HelpNew, inTurn: (*turn).startAfresh},
		{Name: "stop", Help: words.HelpStop, Run: a.stop},
		{Name: "status", Help: words.HelpStatus, Run: a.status},
		{Name: "tools", Help: words.HelpTools, Run: a.listTools},
		{Name: "compact", Help: words.HelpCompact, inTurn: (*turn).compactNow},
		{Name: "model", Help: words.HelpModel, Least: toolcenter.Member, inTurn: (*turn).switchModel},
		{Name: "assistant", Help: words.HelpAssistant, Least: toolcenter.Member, inTurn: (*turn).switchAssistant},
		{Name: "usage", Help: words.HelpUsage, Run: a.usage},
		question("approve", words.HelpApprove),
		question("deny", words.HelpDeny),
		question("answer", words.Phrase{}),
	}
}

// Commands returns the commands that are listed in help and menus.
func (a *Agent) Commands() []Command {
	return slices.DeleteFunc(slices.Clone(a.commands), func(c Command) bool { return c.Help.EN == "" })
}

// commandIn finds the command in a message. An unknown one is ordinary text.
func (a *Agent) commandIn(m Message) (command Command, args string, ok bool) {
	line, slash := strings.CutPrefix(strings.TrimSpace(m.Text), "/")
	if !slash || m.Caller.Scheduled || m.Edits != "" {
		return command, "", false
	}
	name := line
	if i := strings.IndexFunc(line, unicode.IsSpace); i >= 0 {
		name, args = line[:i], strings.TrimSpace(line[i:])
	}
	i := slices.IndexFunc(a.commands, func(c Command) bool { return strings.EqualFold(c.Name, name) })
	if i < 0 {
		return command, "", false
	}
	return a.commands[i], args, true
}

func (a *Agent) answerAtOnce(t *Ticket) {
	if t.Accepted() != nil {
		a.desk.unclaim(t.answers)
		a.settle(t, Answer{Status: Failed})
		return
	}
	var reply string
	var err error
	if t.answers == nil {
		reply, err = a.Command(a.ctx, t.message.Caller, t.message.Text)
	} else if !a.desk.answerWith(t.answers, t.message) {
		a.requeue(t)
		return
	}
	answer := Answer{Text: reply, Status: Done}
	if err != nil {
		answer = Answer{Text: err.Error(), Status: Failed}
	}
	m := t.message
	if answer.Text == words.Stopped.In(m.Caller.Language) && m.Caller.Bot != "" {
		answer.Text = "" // the stopped turn says it
	}
	if !a.finish(m, answer, nil, "") {
		answer = t.interrupted()
	} else if t.observe != nil {
		t.observe(Event{Kind: EventDone, Text: answer.Text, Failed: err != nil})
	}
	a.settle(t, answer)
}

// requeue makes an ordinary message of one whose question ended first.
func (a *Agent) requeue(t *Ticket) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.untrackLocked(t)
	t.atOnce, t.answers = false, nil
	a.enqueueLocked(t)
	a.wakeLocked(t.message.Caller.Conversation)
}

// Command runs a command that needs no place in the queue, such as a button's,
// without storing it. Its error is a [Refusal].
func (a *Agent) Command(ctx context.Context, c toolcenter.Caller, line string) (string, error) {
	command, args, ok := a.commandIn(Message{Text: line, Caller: c})
	if !ok || command.Run == nil {
		return "", refusal(c, words.NotAllowed)
	}
	reply, err := a.runCommand(ctx, command, c, nil, args)
	if err != nil && !errors.As(err, new(Refusal)) {
		a.options.Logger.Error("a command failed", "command", command.Name, "err", err)
		err = refusal(c, words.Bug)
	}
	return reply, err
}

// runCommand is the one place where commands are authorised.
func (a *Agent) runCommand(ctx context.Context, command Command, c toolcenter.Caller, t *turn, args string) (string, error) {
	c, err := a.options.People.Resolve(ctx, c) // the command may have waited out a restart
	if err != nil {
		return "", err
	}
	least := cmp.Or(command.Least, toolcenter.Guest)
	if command.inTurn != nil && c.Group && least == toolcenter.Guest {
		least = toolcenter.Member // the history is everyone's
	}
	if !atLeast(c.Role, least) {
		return "", refusal(c, words.NotAllowed)
	}
	if command.inTurn != nil {
		return command.inTurn(t, ctx, args)
	}
	return command.Run(ctx, c, args)
}

func atLeast(role, least toolcenter.Role) bool {
	ranks := []toolcenter.Role{toolcenter.Guest, toolcenter.Member, toolcenter.Owner}
	return slices.Index(ranks, role) >= max(0, slices.Index(ranks, least))
}

func (a *Agent) help(_ context.Context, c toolcenter.Caller, _ string) (string, error) {
	lines := []string{words.HelpIntro.In(c.Language), ""}
	for _, command := range a.Commands() {
		if atLeast(c.Role, command.Least) {
			lines = append(lines, "- /"+command.Name+": "+command.Help.In(c.Language))
		}
	}
	return strings.Join(lines, "\n"), nil
}

// stop ends the conversation's current turn. A stop button adds "#" and the
// PlatformID that it is for, so that a late press does not end the next turn.
func (a *Agent) stop(_ context.Context, c toolcenter.Caller, args string) (string, error) {
	only, forOne := strings.CutPrefix(args, "#")
	a.mu.Lock()
	defer a.mu.Unlock()
	target := a.currentLocked(c.Conversation)
	switch {
	case target == nil, forOne && target.message.PlatformID != only:
		return words.NothingToStop.In(c.Language), nil
	case !mayStop(c, target):
		return "", refusal(c, words.NotAllowed)
	}
	target.stopLocked()
	return words.Stopped.In(c.Language), nil
}

// currentLocked returns the message that a conversation is answering, or is about to.
func (a *Agent) currentLocked(conversation string) *Ticket {
	switch c := a.conversations[conversation]; {
	case c == nil:
		return nil
	case c.running == nil && len(c.queue) > 0:
		return c.queue[0]
	default:
		return c.running
	}
}

func mayStop(c toolcenter.Caller, target *Ticket) bool {
	return c.Role != toolcenter.Guest || target.message.Caller.Person == c.Person
}

// glance reads a conversation's settings and last reported size, beside its writer.
func (a *Agent) glance(name string) (state sessions.State, tokens int) {
	for line, err := range a.options.Logs.Backward(name, 0) {
		if err != nil {
			break
		}
		if tokens = cmp.Or(tokens, line.Usage.Input+line.Usage.Output); line.State != nil && state.Loaded == nil {
			state = *line.State
			state.Loaded = []string{}
		}
		if line.Subtype == sessions.SubtypeBoundary || tokens > 0 && state.Loaded != nil {
			break
		}
	}
	return state, tokens
}

func (a *Agent) status(_ context.Context, c toolcenter.Caller, _ string) (string, error) {
	settings := a.settings.Load()
	state, tokens := a.glance(c.Conversation)
	name, assistant, err := settings.assistantFor(Message{Caller: c}, state)
	if err != nil {
		return "", err
	}
	first := settings.modelsFor(assistant.Models, state.Model)[0]
	m := settings.Models[first]
	running, waiting := 0, 0
	a.mu.Lock()
	if conv := a.conversations[c.Conversation]; conv != nil {
		if waiting = len(conv.queue); conv.running != nil {
			running = 1
		}
	}
	a.mu.Unlock()
	status := words.Status.In(c.Language, text.Code(name), text.Code(first+": "+m.Model), text.Code(c.Identity), c.Role,
		tokens, m.ContextTokens, running, waiting)
	if m.KnownContextTokens > 0 && c.Role == toolcenter.Owner {
		status += "\n" + words.LargerContext.In(c.Language, m.KnownContextTokens)
	}
	return status, nil
}

func (a *Agent) listTools(_ context.Context, c toolcenter.Caller, _ string) (string, error) {
	state, _ := a.glance(c.Conversation)
	assistant, _, err := a.settings.Load().assistantFor(Message{Caller: c}, state)
	if err != nil {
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
		if n := perServer[tool.Server]; tool.Server != "" && n > mostListed {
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
			lines = append(lines, words.UsageLine.In(c.Language, text.Code(sum.Key), sum.Input, sum.Cached, sum.Output))
		}
		report = append(report, fmt.Sprintf("**%s**\n%s", part.title.In(c.Language), cmp.Or(strings.Join(lines, "\n"), words.UsageNone.In(c.Language))))
	}
	for _, allowed := range allowances(a.settings.Load().Budgets, c) {
		if allowed.DailyTokens > 0 {
			report = append(report, words.UsageBudget.In(c.Language, allowed.DailyTokens))
		}
	}
	return strings.Join(report, "\n\n"), nil
}

func (t *turn) startAfresh(context.Context, string) (string, error) {
	state := t.log.State()
	err := t.log.Compact(sessions.Compaction{Trigger: "new"}, sessions.State{Assistant: state.Assistant, Model: state.Model}, "")
	return words.Fresh.In(t.caller.Language), err
}

func (t *turn) compactNow(ctx context.Context, _ string) (string, error) {
	name := t.models()[0]
	before := t.estimatePrompt(name)
	compacted, err := t.compact(ctx, name, "manual", before, t.room(name), 0)
	if !compacted {
		return words.NothingOld.In(t.caller.Language), err
	}
	return words.Compacted.In(t.caller.Language, before, t.estimatePrompt(name)), err
}

func (t *turn) switchModel(_ context.Context, name string) (string, error) {
	state := t.log.State()
	state.Model = name
	return choose(t, t.settings.Models, t.models()[0], name, words.NoModel, state)
}

func (t *turn) switchAssistant(_ context.Context, name string) (string, error) {
	state := t.log.State()
	state.Assistant, state.Model = name, ""
	return choose(t, t.settings.Assistants, t.caller.Assistant, name, words.NoAssistant, state)
}

// choose shows the current choice, or stores the state that has a new one.
func choose[T any](t *turn, options map[string]T, current, name string, unknown words.Phrase, next sessions.State) (string, error) {
	if name == "" {
		return words.Current.In(t.caller.Language, text.Code(current), choices(options)), nil
	}
	if _, ok := options[name]; !ok {
		return "", refusal(t.caller, unknown, text.Code(name), choices(options))
	}
	return words.Switched.In(t.caller.Language, text.Code(name)), t.log.SetState(next)
}

func choices[T any](options map[string]T) string {
	return "`" + strings.Join(slices.Sorted(maps.Keys(options)), "`, `") + "`"
}

// IsCommand reports whether a message's text is a command.
func (a *Agent) IsCommand(line string) bool {
	_, _, ok := a.commandIn(Message{Text: line})
	return ok
}
