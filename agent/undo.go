package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// An exchange is the lines of one turn that a person asked for.
type exchange struct {
	lines []sessions.Entry
	// asked has their message, and those that joined it. It is empty if there is no exchange.
	asked []sessions.Entry
}

// lastExchange passes over what nobody asked for, such as a reminder.
func lastExchange(window []sessions.Entry) (x exchange) {
	for _, first := range slices.Backward(window) {
		if !isAsked(first) || first.Subtype == sessions.SubtypeJoined {
			continue
		}
		for _, e := range window {
			if !e.UndoneBy(first.Inbox) {
				continue
			}
			x.lines = append(x.lines, e)
			if isAsked(e) {
				x.asked = append(x.asked, e)
			}
		}
		break
	}
	return x
}

func isAsked(e sessions.Entry) bool {
	return e.Type == sessions.User && e.Context != "" && slices.Contains([]string{"", sessions.SubtypeMerged, sessions.SubtypeJoined}, e.Subtype)
}

// sourceOf returns the key of the message that a user line holds.
func sourceOf(e sessions.Entry) string { return cmp.Or(e.Source, e.Inbox) }

func (x exchange) endsWith(key string) bool {
	return len(x.asked) > 0 && isVersionOf(x.asked[len(x.asked)-1], key)
}

func (x exchange) isOneMessage() bool { return len(x.asked) == 1 && x.asked[0].Subtype == "" }

// ownExchange returns the last exchange, if it is the caller's to take back.
func (t *turn) ownExchange() (exchange, error) {
	last := lastExchange(t.journal.window())
	if len(last.asked) == 0 {
		return last, refusal(t.caller, words.NothingToUndo)
	}
	return last, t.mayRevise(last.asked[0])
}

// mayRevise leaves a group's line to whoever wrote it, and to owners.
func (t *turn) mayRevise(line sessions.Entry) error {
	if !t.caller.Group || t.caller.Role == toolcenter.Owner || line.Identity == t.caller.Identity {
		return nil
	}
	return refusal(t.caller, words.NotYourMessage)
}

func (t *turn) undo(_ context.Context, _ string) (string, error) {
	last, err := t.ownExchange()
	if err != nil {
		return "", err
	}
	line := t.undoLine(last)
	undone := words.Undone.In(t.caller.Language, text.Code(text.Line(wordsOf(last.asked[0].Message.Content), 60)))
	said := strings.TrimSpace(undone + " " + line.Message.Content.Text())
	line.Message.Content = sessions.Text(said)
	line.Context = last.groupTalk() + line.Context // what the others said still stands
	return said, t.journal.Append(slices.Concat(t.undoEdits(last), t.undoReports(last), undoJoined(last), []sessions.Entry{line})...)
}

// undoJoined names the messages that joined an exchange, so that an edit of one is known to come too late.
func undoJoined(x exchange) (lines []sessions.Entry) {
	for _, e := range x.asked[1:] {
		lines = append(lines, undoEntry(sourceOf(e)))
	}
	return lines
}

func (t *turn) retry(ctx context.Context, _ string) (string, error) {
	last, err := t.ownExchange()
	if err != nil {
		return "", err
	}
	if err := t.becomeSpeakerOf(ctx, last.asked); err != nil {
		return "", err
	}
	first := last.asked[0]
	again := t.lineOf(Message{Merged: !last.isOneMessage()}, nil)
	again.Source = sourceOf(first)
	for _, e := range last.asked {
		again.Message.Content = append(again.Message.Content, e.Message.Content...)
	}
	t.stageUndo(last)
	t.message.Text = wordsOf(again.Message.Content)
	again.Context = last.groupTalk() + t.situation(ctx)
	t.journal.stage(again)
	return "", nil
}

// becomeSpeakerOf has the turn run as whoever wrote its message, so that an
// owner's /retry does not lend a member the owner's tools and accounts.
func (t *turn) becomeSpeakerOf(ctx context.Context, lines []sessions.Entry) error {
	i := slices.IndexFunc(lines, isAsked)
	if i < 0 || lines[i].Identity == "" || lines[i].Identity == t.caller.Identity {
		return nil
	}
	speaker := t.caller
	speaker.Identity, speaker.Name = lines[i].Identity, lines[i].Speaker
	speaker.User = people.UserOf(speaker.Identity)
	speaker.Person = ""
	speaker.InTenant = false // only a message of their own shows that
	speaker, err := t.agent.options.People.Resolve(ctx, speaker)
	if err != nil {
		return err
	}
	if speaker.Role == "" {
		return refusal(t.caller, words.OnlyTheyRetry)
	}
	t.caller = speaker
	return nil
}

// stageUndo takes an exchange back in the same write as the message that replaces it.
func (t *turn) stageUndo(x exchange) {
	line := t.undoLine(x)
	t.voice.say(line.Message.Content.Text())
	for _, e := range slices.Concat(t.undoEdits(x), t.undoReports(x), []sessions.Entry{line}) {
		t.journal.stage(e)
	}
}

// undoEdits takes back the notes that hold other versions of an exchange's message.
func (t *turn) undoEdits(x exchange) (lines []sessions.Entry) {
	for _, e := range t.journal.window() {
		if e.Subtype == sessions.SubtypeEdit && isVersionOf(e, sourceOf(x.asked[0])) {
			lines = append(lines, undoEntry(e.Inbox))
		}
	}
	return lines
}

// undoReports takes back the turns that told the results of an exchange's tasks.
func (t *turn) undoReports(x exchange) (lines []sessions.Entry) {
	for _, turn := range t.reportsOf(x) {
		lines = append(lines, undoEntry(turn))
	}
	return lines
}

func (t *turn) reportsOf(x exchange) (keys []string) {
	window := t.journal.window()
	for _, call := range callsIn(x.lines) {
		task := taskKey(taskID(x.asked[0].Inbox, call.ID))
		for _, e := range window {
			if strings.HasPrefix(e.Inbox, task+"/") && !slices.Contains(keys, e.Inbox) {
				keys = append(keys, e.Inbox)
			}
		}
	}
	return keys
}

func (t *turn) wasUndone(turn string) bool {
	return slices.ContainsFunc(t.journal.window(), func(e sessions.Entry) bool { return e.Undoes == turn })
}

func undoEntry(turn string) sessions.Entry {
	line := noticeEntry("")
	line.Undoes = turn
	return line
}

// undoLine takes an exchange back, stops its tasks, and tells both the person and the model what it has done for good.
func (t *turn) undoLine(x exchange) sessions.Entry {
	line := undoEntry(x.asked[0].Inbox)
	stopped, _ := t.agent.stopTasks(t.scope, func(m *Message) bool { return m.Task.Parent == line.Undoes }) // a store that fails takes no line either
	reports := t.reportsOf(x)
	told := slices.DeleteFunc(slices.Clone(t.journal.window()), func(e sessions.Entry) bool { return !slices.Contains(reports, e.Inbox) })
	ran := t.sideEffects(slices.Concat(x.lines, told))
	if len(ran) == 0 {
		return line
	}
	var calls []string
	for _, call := range ran {
		if t.caller.Group { // its arguments may be private
			call.Input = nil
		}
		calls = append(calls, strings.TrimSpace(call.Name+" "+text.Clip(string(call.Input), 200)))
	}
	said := words.AlreadyRan.In(t.caller.Language, toolNames(ran))
	noted := "These calls of it had run, and were not reversed: " + strings.Join(calls, "; ")
	if len(stopped) > 0 {
		said += " " + words.ItsTasksStopped.In(t.caller.Language)
		noted += ". Its running tasks were stopped."
	}
	line.Message.Content = sessions.Text(said)
	line.Context = "[An exchange was taken back here. " + noted + "]"
	return line
}

func toolNames(calls sessions.Content) string {
	var names []string
	for _, call := range calls {
		names = append(names, text.Code(call.Name))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}

// sideEffects returns the calls that began, of tools not known to be read-only, and those of their tasks.
func (t *turn) sideEffects(lines []sessions.Entry) (ran sessions.Content) {
	for _, call := range callsIn(lines) {
		began := slices.IndexFunc(lines, func(e sessions.Entry) bool { return e.CallID == call.ID })
		tool, known := t.agent.options.Tools.Find(t.caller, call.Name)
		if began < 0 || known && tool.ReadOnly || call.Name == askUserName {
			continue
		}
		ran = append(ran, call)
		if call.Name == delegateName {
			ran = append(ran, t.sideEffects(t.taskLines(taskID(lines[began].Inbox, call.ID)))...)
		}
	}
	return ran
}

// taskLines returns as much of a task's log as can be read.
func (t *turn) taskLines(id string) (lines []sessions.Entry) {
	for line, err := range t.agent.options.Logs.Backward(sessions.Name(taskChannel, id), 0) {
		if err != nil {
			break
		}
		lines = append(lines, line.Entry)
	}
	slices.Reverse(lines)
	return lines
}

func callsIn(lines []sessions.Entry) (calls sessions.Content) {
	for _, e := range lines {
		calls = append(calls, e.Message.Content.Of(sessions.BlockToolUse)...)
	}
	return calls
}
