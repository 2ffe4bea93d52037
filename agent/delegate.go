package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

const (
	delegateName = "delegate"
	taskChannel  = history.TaskChannel
	// maxTasks is how many of one person's tasks run at once.
	maxTasks = 5
	// taskTime is how long a turn waits for a task, with its questions and outages.
	taskTime = 2 * time.Hour
)

var errTooManyTasks = fmt.Errorf("%d of this person's tasks are running already; /tasks lists and stops them", maxTasks)

// A Task is delegated work: a turn in a log of its own, with its parent's
// caller, workspace and chat. Only the agent makes one.
type Task struct {
	ID string `json:"id"`
	// Parent is the Key of the message whose turn began it, and Model that conversation's own choice.
	Parent     string    `json:"parent"`
	Model      string    `json:"model,omitempty"`
	Background bool      `json:"background,omitempty"`
	Began      time.Time `json:"began"`
}

// A turnCall is a tool call as the agent's own tools see it.
type turnCall struct {
	turn *turn
	id   string
}

type callKey struct{}

func withCall(ctx context.Context, t *turn, id string) context.Context {
	return context.WithValue(ctx, callKey{}, turnCall{t, id})
}

type delegateInput struct {
	Task       string `json:"task" jsonschema:"all that it needs to know"`
	Background bool   `json:"background,omitempty" jsonschema:"the result comes as a later message"`
	Amends     string `json:"amends,omitempty" jsonschema:"id of a running task to tell this instead"`
}

func (a *Agent) delegateTool() toolcenter.Tool {
	return toolcenter.Typed(toolcenter.Tool{Name: delegateName, Timeout: taskTime,
		Offered:     func(c toolcenter.Caller) bool { return !c.Direct && c.Task == "" },
		Description: "Give a long task to a helper with your tools and files, but not this conversation. Calls run side by side."}, a.delegate)
}

func (a *Agent) delegate(ctx context.Context, _ toolcenter.Call, in delegateInput) (toolcenter.Result, error) {
	call, inTurn := ctx.Value(callKey{}).(turnCall)
	switch {
	case !inTurn:
		return toolcenter.Result{}, errors.New("only a turn can delegate")
	case strings.TrimSpace(in.Task) == "":
		return toolcenter.Result{}, errors.New("the task is empty")
	case in.Amends != "":
		return a.amend(ctx, call, in)
	case in.Background && call.turn.message.Report:
		return toolcenter.Result{}, errors.New("a task's result cannot start another in the background; ask the person first")
	}
	m := call.taskMessage(in)
	if in.Background {
		_, err := a.startTask(ctx, m)
		started := "Task " + m.Task.ID + " has started. Tell the person so and end your answer; its result will come to you as a message. " +
			"Pass on their corrections with amends. " + config.PlatformOf(m.Caller.Bot).Command("tasks") + " lists and stops it."
		if m.Caller.Bot == "" {
			started += " Nothing can notify them here, so they must look at this session or ask again later."
		}
		return toolcenter.Result{Text: started}, err
	}
	call.turn.entry.StepAside()
	call.turn.waitsFor.Add(1)
	defer call.turn.waitsFor.Add(-1)
	answer, err := a.runTask(ctx, m)
	return toolcenter.Result{Text: answer.Text, IsError: answer.Status != Done, Personal: m.Caller.Group}, err
}

// amend queues more words for a running task. They join its turn, or get one of their own if that ends first.
func (a *Agent) amend(ctx context.Context, call turnCall, in delegateInput) (toolcenter.Result, error) {
	tasks, err := a.line.tasks(ctx)
	if err != nil {
		return toolcenter.Result{}, err
	}
	c := call.turn.caller
	i := slices.IndexFunc(tasks, func(task *Ticket) bool {
		began := task.message.Caller
		return task.message.Task.Background && isTaskID(in.Amends, task.message.Task.ID) && began.Person == c.Person && began.Conversation == c.Conversation
	})
	if i < 0 || call.turn.message.unasked() {
		return toolcenter.Result{}, fmt.Errorf("the speaker has no background task %s running here; leave amends out to start one", in.Amends)
	}
	m := tasks[i].message
	m.Key = taskKey(m.Task.ID) + "/" + taskID(call.turn.message.Key, call.id)
	m.Text = in.Task
	m.Steers = true
	err = a.Submit(context.WithoutCancel(ctx), m, nil).Accepted()
	if errors.Is(err, ErrRepeat) {
		err = nil
	}
	return toolcenter.Result{Text: "The task gets this before its next step. If it is already writing its answer, that comes first, and a corrected one follows."}, err
}

func taskID(parent, call string) string {
	sum := sha256.Sum256([]byte(parent + "\x00" + call))
	return fmt.Sprintf("%x", sum[:8])
}

func taskKey(id string) string { return taskChannel + "/" + id }

// taskMessage is the same whenever the call is made, so that a restart finds the task instead of repeating it.
func (c turnCall) taskMessage(in delegateInput) Message {
	parent := c.turn.message
	task := &Task{ID: taskID(parent.Key, c.id), Parent: parent.Key, Model: c.turn.journal.state().Model, Background: in.Background, Began: time.Now()}
	caller := c.turn.caller
	caller.Task = sessions.Name(taskChannel, task.ID)
	caller.Assistant = parent.Caller.Assistant
	caller.TakesFiles = false              // only the turn that a call waits for can return them
	if in.Background && caller.Bot == "" { // whoever is on the line will have left
		caller.Present = false
	}
	return Message{Key: taskKey(task.ID), Caller: caller, SessionID: parent.SessionID, PlatformID: parent.PlatformID,
		Assistant: c.turn.caller.Assistant, Text: in.Task, Task: task, KeepAnswer: !in.Background, Backlog: true}
}

// startTask returns once the task is on disk. The ticket is nil for one in the background that has ended.
func (a *Agent) startTask(ctx context.Context, m Message) (*Ticket, error) {
	ticket, err := a.Follow(ctx, m.Key)
	if ticket != nil || err != nil {
		return ticket, err
	}
	ticket = a.Submit(context.WithoutCancel(ctx), m, nil)
	err = ticket.Accepted()
	if errors.Is(err, ErrRepeat) {
		return a.Follow(ctx, m.Key)
	}
	return ticket, err
}

// runTask waits for room and then for the answer. A task ends with the turn that waits for it.
func (a *Agent) runTask(ctx context.Context, m Message) (Answer, error) {
	ticket, err := a.startTask(ctx, m)
	for errors.Is(err, errTooManyTasks) && outbound.Sleep(ctx, 250*time.Millisecond) {
		ticket, err = a.startTask(ctx, m)
	}
	if ticket == nil || err != nil {
		return Answer{}, cmp.Or(err, errors.New("the task ran, but its answer has been deleted"))
	}
	select {
	case <-ticket.Done():
		return ticket.Answer(), nil
	case <-ctx.Done():
	}
	if a.queue.Running().Err() == nil { // else both go on after the restart
		ticket.Stop()
		<-ticket.Done()
	}
	return Answer{}, context.Cause(ctx)
}

// waitingParent returns the turn that waits for a message's answer, or nil if that is no task in the foreground.
func (a *Agent) waitingParent(m Message) *turn {
	if m.Task == nil || m.Task.Background {
		return nil
	}
	parent := a.turnIn(m.Caller.Conversation)
	if parent == nil || parent.entry.Key != m.Task.Parent {
		return nil
	}
	return parent
}

// tellParent passes on what a task has for the person, to the turn that waits for it.
func (a *Agent) tellParent(m Message, e Event) {
	parent := a.waitingParent(m)
	if parent == nil {
		return
	}
	switch e.Kind {
	case EventQuestion, EventNotice:
		parent.voice.emit(e)
	case EventFile:
		if m.Caller.Bot == "" && parent.waitsFor.Load() > 0 { // a chat has had it already
			_ = parent.send(parent.scope, e.Text) // a log that cannot be written fails the parent's next line too
		}
	case EventToolStarted:
		parent.voice.emit(Event{Kind: EventToolProgress, Tool: delegateName, Text: e.Tool})
	case EventText, EventToolProgress, EventToolEnded, EventDone:
	}
}
