package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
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
	// If one stages a message, the model answers that.
	inTurn func(t *turn, ctx context.Context, args string) (string, error)
}

func (a *Agent) builtinCommands() []Command {
	question := func(verb string, help words.Phrase) Command {
		return Command{Name: verb, Help: help, Run: func(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
			return a.settleQuestion(ctx, c, verb, args)
		}}
	}
	return []Command{
		{Name: "help", Help: words.HelpHelp, Run: a.help},
		{Name: "start", Run: a.help},
		{Name: "new", Help: words.HelpNew, inTurn: (*turn).startAfresh},
		{Name: "resume", Help: words.HelpResume, inTurn: (*turn).resumeEarlier},
		{Name: "retry", Help: words.HelpRetry, Least: toolcenter.Guest, inTurn: (*turn).retry},
		{Name: "undo", Help: words.HelpUndo, Least: toolcenter.Guest, inTurn: (*turn).undo},
		{Name: "tasks", Help: words.HelpTasks, Run: a.tasks},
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
	if !slash || m.unasked() || m.Edits != "" {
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

// answerAtOnce is the whole turn of a message that goes around the queue.
func (t *Ticket) answerAtOnce(ctx context.Context) turns.Outcome {
	a, m := t.agent, t.message
	if t.Accepted() != nil {
		a.desk.Unclaim(t.answers)
		return turns.NotAccepted
	}
	answer := Answer{Status: Done}
	if t.answers == nil {
		var err error
		answer.Text, err = a.Command(ctx, m.Caller, m.Text)
		if err != nil {
			answer = Answer{Text: err.Error(), Status: Failed}
		}
	} else {
		reply, settled := a.answerWith(ctx, t.answers, m)
		if !settled {
			return turns.Requeue
		}
		answer.Text = reply
	}
	if answer.Text == words.Stopped.In(m.Caller.Language) && m.Caller.Bot != "" {
		answer.Text = "" // the stopped turn says it
	}
	if !a.finish(m, keptAnswer{Answer: answer}, nil, "") {
		return turns.Interrupted
	}
	t.answer = answer
	if t.observe != nil {
		t.observe(Event{Kind: EventDone, Text: answer.Text, Failed: answer.Status == Failed})
	}
	return turns.Answered
}

// obey is the whole turn of a command that has waited in the queue.
func (t *turn) obey(ctx context.Context, command Command, args string) error {
	reply, err := t.agent.runCommand(ctx, command, t.caller, t, args)
	if err == nil {
		t.voice.say(reply)
	}
	return err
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
	if command.inTurn != nil && c.Group && command.Least == "" {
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
	platform := config.PlatformOf(c.Channel)
	lines := []string{words.HelpIntro.In(c.Language), ""}
	for _, command := range a.Commands() {
		if atLeast(c.Role, command.Least) {
			lines = append(lines, "- "+platform.Command(command.Name)+": "+config.Hint(c.Bot, command.Help).In(c.Language))
		}
	}
	if platform.CommandMark != "" {
		lines = append(lines, "", words.HelpMark.In(c.Language, platform.Title, platform.CommandMark))
	}
	return strings.Join(lines, "\n"), nil
}

// stop ends the conversation's current turn. A stop button adds "#" and the
// PlatformID that it is for, so that a late press does not end the next turn.
func (a *Agent) stop(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	only, forOne := strings.CutPrefix(args, "#")
	target, _, err := a.line.head(ctx, c.Conversation)
	switch {
	case err != nil:
		return "", err
	case target == nil && !forOne:
		return a.stopInThreads(ctx, c)
	case target == nil, forOne && target.message.PlatformID != only:
		return words.NothingToStop.In(c.Language), nil
	case !mayStop(c, target.entry.Person):
		return "", refusal(c, words.NotAllowed)
	}
	target.Stop()
	return words.Stopped.In(c.Language), nil
}

func mayStop(c toolcenter.Caller, sender string) bool {
	return c.Role != toolcenter.Guest || sender == c.Person
}

func (t *turn) compactNow(ctx context.Context, _ string) (string, error) {
	before, after, compacted, err := t.generator.Compact(ctx, t.scene())
	if !compacted {
		return words.NothingOld.In(t.caller.Language), err
	}
	return words.Compacted.In(t.caller.Language, before, after), err
}

func (t *turn) switchModel(_ context.Context, name string) (string, error) {
	state := t.journal.state()
	state.Model = name
	options := t.settings.modelsOf(t.caller)
	if slices.Contains(options, name) {
		if err := t.settings.checkModel(t.caller, name); err != nil {
			return "", err
		}
	}
	return choose(t, options, t.models()[0].Name, name, words.NoModel, state)
}

func (t *turn) switchAssistant(_ context.Context, name string) (string, error) {
	state := t.journal.state()
	state.Assistant, state.Model = name, ""
	return choose(t, t.settings.assistantsOf(t.caller), t.caller.Assistant, name, words.NoAssistant, state)
}

// choose shows the current choice, or stores the state that has a new one.
func choose(t *turn, options []string, current, name string, unknown words.Phrase, next sessions.State) (string, error) {
	if !slices.Contains(options, current) {
		current = noChoice
	}
	if name == "" {
		return words.Current.In(t.caller.Language, text.Code(current), choices(options)), nil
	}
	if !slices.Contains(options, name) {
		return "", refusal(t.caller, unknown, text.Code(name), choices(options))
	}
	return words.Switched.In(t.caller.Language, text.Code(name)), t.journal.SetState(next)
}

const noChoice = "-"

func choices(options []string) string {
	return "`" + cmp.Or(strings.Join(options, "`, `"), noChoice) + "`"
}

// IsCommand reports whether a message's text is a command.
func (a *Agent) IsCommand(line string) bool {
	_, _, ok := a.commandIn(Message{Text: line})
	return ok
}
