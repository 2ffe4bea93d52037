package feishu

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

func taskTools() []spec {
	return []spec{
		define("task", "list", "List the person's tasks.", reads, "task:task:read", (*user).listTasks),
		define("task", "create", "Create a task.", writes, "task:task:write", (*user).createTask),
		define("task", "complete", "Mark a task as done.", writes, "task:task:write", (*user).completeTask),
	}
}

// A task's times are Unix milliseconds.
type task struct {
	ID          string   `json:"guid,omitempty"`
	Summary     string   `json:"summary,omitempty"`
	Description string   `json:"description,omitempty"`
	Completed   string   `json:"completed_at,omitempty"`
	URL         string   `json:"url,omitempty"`
	Members     []member `json:"members,omitempty"`
	Due         struct {
		Millis string `json:"timestamp"`
		AllDay bool   `json:"is_all_day"`
	} `json:"due,omitzero"`
}

type member struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	Role string `json:"role"`
}

func millis(t time.Time) string { return strconv.FormatInt(t.UnixMilli(), 10) }

func (u *user) taskLine(t task) string {
	line := t.Summary
	if due, _ := strconv.ParseInt(t.Due.Millis, 10, 64); due > 0 && t.Due.AllDay {
		line += ", due " + time.UnixMilli(due).UTC().Format(time.DateOnly)
	} else if due > 0 {
		line += ", due " + u.formatTime(time.UnixMilli(due))
	}
	return strings.TrimSpace(line + " (id " + t.ID + ") " + t.URL)
}

type listTasksInput struct {
	Completed bool `json:"completed,omitempty" jsonschema:"list finished tasks instead"`
	paged
}

func (u *user) listTasks(in listTasksInput) (string, error) {
	tasks, next, err := list[task](u, in.PageToken, listed, 100, values("completed", strconv.FormatBool(in.Completed)), "task/v2/tasks")
	return lines(tasks, next, u.taskLine), err
}

type createTaskInput struct {
	Title       string   `json:"title"`
	Description string   `json:"description,omitempty"`
	Due         string   `json:"due,omitempty" jsonschema:"2026-12-31, or with a time"`
	Assignees   []string `json:"assignees,omitempty" jsonschema:"names; the default is me"`
}

func (u *user) createTask(in createTaskInput) (string, error) {
	t := task{Summary: in.Title, Description: in.Description}
	if in.Due != "" {
		due, allDay, err := u.parseTime(in.Due)
		if err != nil {
			return "", err
		}
		if allDay { // Feishu reads a whole day's date in UTC
			due = time.Date(due.Year(), due.Month(), due.Day(), 0, 0, 0, 0, time.UTC)
		}
		t.Due.Millis = millis(due)
		t.Due.AllDay = allDay
	}
	if len(in.Assignees) == 0 {
		in.Assignees = []string{"me"}
	}
	for _, name := range in.Assignees {
		id, err := u.openID(name)
		if err != nil {
			return "", err
		}
		t.Members = append(t.Members, member{id, "user", "assignee"})
	}
	made, err := post[struct{ Task task }](u, t, "task/v2/tasks")
	return "Created " + u.taskLine(made.Task), err
}

type taskInput struct {
	Task string `json:"task" jsonschema:"id or link"`
}

func (u *user) completeTask(in taskInput) (string, error) {
	ref := u.parse(in.Task, "task")
	done, err := send[struct{ Task task }](u, http.MethodPatch, nil, struct {
		Task   task     `json:"task"`
		Fields []string `json:"update_fields"`
	}{task{Completed: millis(time.Now())}, []string{"completed_at"}}, "task/v2/tasks/%s", cmp.Or(ref.query.Get("guid"), ref.token))
	return "Completed " + u.taskLine(done.Task), err
}
