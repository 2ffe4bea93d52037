package agent

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// shownID is how much of a task's id a person sees and types.
const shownID = 6

// tasks runs "/tasks" and "/tasks stop ID", where the id may be "all".
func (a *Agent) tasks(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	fields := strings.Fields(strings.ToLower(args))
	stops := len(fields) == 2 && fields[0] == "stop"
	tasks, err := a.line.tasks(ctx)
	if err != nil {
		return "", err
	}
	var lines []string
	listed := map[string]bool{}
	for _, task := range tasks {
		m := &task.message
		if !maySeeTask(c, m.Caller) || stops && fields[1] != "all" && !isTaskID(fields[1], m.Task.ID) {
			continue
		}
		if stops {
			task.Stop()
			a.noteStopped(ctx, task)
		}
		if listed[m.Task.ID] { // this is an amendment
			continue
		}
		listed[m.Task.ID] = true
		age := time.Since(m.Task.Began).Round(time.Second)
		lines = append(lines, fmt.Sprintf("- %s, %s: %s", text.Code(m.Task.ID[:shownID]), age, text.Code(text.Line(m.Text, 100))))
	}
	list := strings.Join(lines, "\n")
	switch {
	case stops && list == "" && fields[1] != "all":
		return "", refusal(c, words.NoSuchTask, text.Code(fields[1]))
	case list == "":
		return words.NoTasks.In(c.Language), nil
	case stops:
		return words.TasksStopped.In(c.Language, list), nil
	}
	return config.Hint(c.Bot, words.TasksRunning).In(c.Language, list), nil
}

// noteStopped tells the history of a task's conversation, in which the model awaits its result, that none will come.
func (a *Agent) noteStopped(ctx context.Context, task *Ticket) {
	m := &task.message
	if !m.Task.Background {
		return
	}
	note := Message{Key: taskKey(m.Task.ID) + "/stopped", Caller: m.Caller, SessionID: m.SessionID, Report: true, Verbatim: true,
		Text: fmt.Sprintf("[The person has stopped the background task %s, so no result will come.]", m.Task.ID)}
	_ = a.Submit(ctx, note, nil).Accepted() // the task stops all the same
}

func isTaskID(typed, id string) bool { return len(typed) >= shownID && strings.HasPrefix(id, typed) }

// maySeeTask shows people their own tasks, but a group only those begun in it. Owners see all of the conversation's.
func maySeeTask(c, began toolcenter.Caller) bool {
	here, own := began.Conversation == c.Conversation, began.Person == c.Person
	return here && (own || c.Role == toolcenter.Owner) || own && !c.Group
}

// StopTasks stops the tasks of the callers that match, and waits for their end.
func (a *Agent) StopTasks(ctx context.Context, match func(toolcenter.Caller) bool) error {
	keys, err := a.stopTasks(ctx, func(m *Message) bool { return match(m.Caller) })
	for _, key := range keys {
		task, err := a.line.find(ctx, key)
		if err != nil {
			return err
		}
		if task == nil {
			continue
		}
		select {
		case <-task.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return err
}

func (a *Agent) stopTasks(ctx context.Context, match func(*Message) bool) (keys []string, err error) {
	tasks, err := a.line.tasks(ctx)
	for _, task := range tasks {
		if match(&task.message) {
			task.Stop()
			keys = append(keys, task.entry.Key)
		}
	}
	return keys, err
}

// inBackground reports whether a turn, which may be nil, is a task that nobody waits for.
func (t *turn) inBackground() bool {
	return t != nil && t.message.Task != nil && t.message.Task.Background
}
