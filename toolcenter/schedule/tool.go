package schedule

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

const (
	toolName     = "schedule"
	maxTextBytes = 4000
)

// A Mistake is a request that cannot be met, in words for whoever made it.
type Mistake struct{ error }

type input struct {
	Action   string `json:"action" enum:"add list change remove run pause resume"`
	ID       string `json:"id,omitempty"`
	Reminder string `json:"reminder,omitempty" jsonschema:"text to send as it is"`
	Prompt   string `json:"prompt,omitempty" jsonschema:"or a task for you to do then"`
	timing
}

// Tool returns the schedule tool. A job's own turn does not have it, so jobs cannot multiply.
func (s *Scheduler) Tool() toolcenter.Tool {
	return toolcenter.Typed(toolcenter.Tool{
		Name: toolName, Description: "Manage reminders and recurring tasks in this chat.",
		Offered: func(c toolcenter.Caller) bool { return !c.Scheduled && !c.Direct && c.Task == "" },
		RiskOf: func(raw json.RawMessage) toolcenter.Risk {
			var in input
			if json.Unmarshal(raw, &in) == nil && in.Action == "remove" {
				return toolcenter.Destructive
			}
			return toolcenter.Ordinary
		},
		Subject: s.subject,
	}, func(ctx context.Context, call toolcenter.Call, in input) (toolcenter.Result, error) {
		out, err := s.act(ctx, call.Caller, in, false)
		return toolcenter.Result{Text: cmp.Or(out, "There are no schedules here.")}, err
	})
}

// subject describes the caller's job that a call names, if it names one.
func (s *Scheduler) subject(ctx context.Context, call toolcenter.Call) (string, error) {
	var in input
	if err := json.Unmarshal(call.Input, &in); err != nil || in.Action == "add" || in.Action == "list" {
		return "", err
	}
	jobs, err := s.Jobs(ctx, call.Caller.Person)
	for _, j := range shownTo(call.Caller, jobs) {
		if j.ID == in.ID {
			return text.Line(j.Text, maxTextBytes), err
		}
	}
	return "", cmp.Or(err, errNoJob(in.ID, call.Caller.Language))
}

func errNoJob(id, language string) error {
	return Mistake{errors.New(words.NoSuchJob.In(language, text.Code(id)))}
}

// shownTo keeps a group from hearing of what someone has scheduled elsewhere.
func shownTo(c toolcenter.Caller, jobs []Job) []Job {
	return slices.DeleteFunc(jobs, func(j Job) bool { return j.hiddenFrom(c) })
}

// act carries out an action on the caller's own jobs, or with oversee on other people's too.
func (s *Scheduler) act(ctx context.Context, c toolcenter.Caller, in input, oversee bool) (string, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	jobs, err := s.Jobs(ctx, c.Person)
	if err != nil {
		return "", err
	}
	if limit := s.options.Host.Limits().SchedulesPerPerson; in.Action == "add" && len(jobs) >= limit {
		return "", fmt.Errorf("one person may have %d schedules (limits.schedulesPerPerson); remove one first", limit)
	}
	jobs = shownTo(c, jobs)
	if oversee {
		others, err := s.others(ctx, c)
		if err != nil {
			return "", err
		}
		jobs = append(jobs, others...)
	}
	switch i := slices.IndexFunc(jobs, func(j Job) bool { return j.ID == in.ID }); {
	case in.Action == "list":
		var lines []string
		for _, j := range jobs {
			lines = append(lines, "- "+j.describe(c.Language))
		}
		return strings.Join(lines, "\n"), nil
	case in.Action == "add":
		return s.change(ctx, Job{ID: strings.ToLower(rand.Text()[:8]), Caller: c, Zone: s.options.Host.Zone(ctx, c.Person).String()}, in, c.Language)
	case i < 0:
		return "", errNoJob(in.ID, c.Language)
	case in.Action == "remove":
		return words.JobRemoved.In(c.Language, in.ID), s.options.Store.DeleteJob(ctx, in.ID)
	case in.Action == "run":
		return "It runs next in its chat.", s.runLocked(ctx, jobs[i])
	default:
		return s.change(ctx, jobs[i], in, c.Language)
	}
}

// runLocked starts a job out of turn.
func (s *Scheduler) runLocked(ctx context.Context, j Job) error {
	busy, err := s.options.Store.HasUnanswered(ctx, keyPrefix+j.ID+"/", "")
	if err != nil || busy {
		return cmp.Or(err, errors.New("its last run has not ended yet"))
	}
	who, objection, err := s.vet(ctx, j)
	if err != nil {
		return err
	}
	if objection != "" {
		return errors.New("its maker may no longer have schedules in its chat")
	}
	return s.startLocked(ctx, j, who, time.Now())
}

func (s *Scheduler) change(ctx context.Context, j Job, in input, language string) (string, error) {
	if given := in.Reminder + in.Prompt; given != "" {
		j.Text = strings.TrimSpace(given)
		j.Reminder = in.Reminder != ""
	}
	if j.Text == "" || len(j.Text) > maxTextBytes || in.Reminder != "" && in.Prompt != "" {
		return "", fmt.Errorf("give either reminder or prompt, of at most %d bytes", maxTextBytes)
	}
	if in.Action != "change" {
		j.Paused = in.Action == "pause"
		j.Failures = 0
	}
	if now := time.Now(); in.timing == (timing{}) && in.Action != "add" && j.next(now).IsZero() {
		j.Due = now // its only run fell in a pause
	} else if in.Action != "pause" {
		if err := in.apply(&j, now, time.Duration(s.options.Host.Limits().ScheduleSeconds)*time.Second); err != nil {
			return "", Mistake{err}
		}
	}
	confirmation := j.describe(language)
	if j.Caller.Bot == "" {
		confirmation += "\nNothing can be pushed to this channel, so each run will only be in this session's history."
	}
	return confirmation, s.save(ctx, j)
}

// Remove deletes anyone's job.
func (s *Scheduler) Remove(ctx context.Context, id string) error {
	return s.Exclusive(func() error { return s.options.Store.DeleteJob(ctx, id) })
}

// Exclusive runs do while no job is being started or changed.
func (s *Scheduler) Exclusive(do func() error) error {
	unlock, err := s.lock(context.Background())
	if err != nil {
		return err
	}
	defer unlock()
	return do()
}

// Command runs "/schedules", and "/schedules pause|resume|remove ID". An
// owner also sees other people's jobs, and may pause and remove them.
func (s *Scheduler) Command(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	action, id, _ := strings.Cut(strings.ToLower(args), " ")
	action = strings.Replace(action, "delete", "remove", 1)
	if slices.Contains([]string{"pause", "resume", "remove"}, action) {
		return s.act(ctx, c, input{Action: action, ID: strings.TrimSpace(id)}, action != "resume")
	}
	list, err := s.act(ctx, c, input{Action: "list"}, false)
	if err != nil {
		return "", err
	}
	others, err := s.others(ctx, c)
	if len(others) > 0 {
		list = strings.TrimSpace(list + "\n\n" + describeOthers(others, c.Language))
	}
	if list == "" {
		return words.NoJobs.In(c.Language), err
	}
	return list + "\n\n" + config.Hint(c.Bot, words.JobsHint).In(c.Language), err
}
