package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/memory"
	"github.com/parley/parley/toolcenter/schedule"
	"github.com/parley/parley/toolcenter/skills"
)

// What `parley memory` and `parley forget` can ask.
const (
	ImportMemory control.Op[MemoryFile, Imported] = "memory/import"
	Forget       control.Op[string, Forgotten]    = "forget"
)

func (a *App) handleAssistant(mux *http.ServeMux) {
	ImportMemory.Handle(mux, a.importMemory)
	Forget.Handle(mux, withdrawing(a, a.forget))
	ListSchedules.Handle(mux, a.listSchedules)
	RemoveSchedule.Handle(mux, withdrawing(a, a.removeSchedule))
}

// openAssistant sets up memory, schedules and skills.
func (a *App) openAssistant() (err error) {
	a.memory = memory.Memory{Store: a.store}
	a.scheduler = schedule.New(schedule.Options{Host: host{a}, Store: a.store, Logger: a.logger, Roster: host{a}})
	a.tools.Set("assistant", append(a.memory.Tools(), a.scheduler.Tool())...)
	a.skills, err = skills.Open(skills.Options{Dir: a.path("skills"), Tools: a.tools, Logger: a.logger,
		Confined: func() bool { return a.sandbox.Load().Mode() != sandbox.None },
		Chosen: func(name string) []string {
			assistants := a.config.Load().Agent.Assistants
			if assistant, ok := assistants[name]; ok {
				return assistant.Skills
			}
			return assistants[config.DefaultAssistant].Skills
		}})
	return err
}

func (a *App) commands() []agent.Command {
	return []agent.Command{
		a.pairCommand(),
		{Name: "memory", Help: words.HelpMemory, Run: a.memoryCommand},
		{Name: "schedules", Help: words.HelpSchedules, Run: func(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
			reply, err := a.scheduler.Command(ctx, c, args)
			if errors.As(err, new(schedule.Mistake)) {
				err = agent.Refusal(err.Error())
			}
			return reply, err
		}},
		{Name: "timezone", Help: words.HelpTimezone, Run: a.timezone},
		{Name: "auth", Help: words.HelpAuth, Run: a.feishu.Command},
	}
}

// memoryCommand keeps a group's notes from guests, and lets a member delete one
// only where the policy would let them do so by the tool.
func (a *App) memoryCommand(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	if !c.Group || c.Role == toolcenter.Owner {
		return a.memory.Command(ctx, c, args)
	}
	verb, _, _ := strings.Cut(strings.ToLower(args), " ")
	forget, has := a.tools.Find(c, "memory_forget")
	mayDelete := has && a.tools.Decide(c, forget) != toolcenter.Approve
	if c.Role == toolcenter.Guest || !mayDelete && (verb == "delete" || verb == "forget") {
		return "", agent.Refusal(words.NotAllowed.In(c.Language))
	}
	return a.memory.Command(ctx, c, args)
}

func (a *App) timezone(ctx context.Context, c toolcenter.Caller, name string) (string, error) {
	if name = strings.ReplaceAll(name, " ", "_"); name != "" {
		if _, err := time.LoadLocation(name); err != nil {
			return "", agent.Refusal(words.ZoneUnknown.In(c.Language, text.Code(name)))
		}
		if err := a.store.SetSetting(ctx, store.ZoneKey(c.Person), name); err != nil {
			return "", err
		}
	}
	now := time.Now().In(host{a}.Zone(ctx, c.Person))
	return words.ZoneShown.In(c.Language, text.Code(now.Location().String()), now.Format("15:04 -07:00")), nil
}

func (a *App) recall(ctx context.Context, c toolcenter.Caller, message string, first bool) string {
	if !(host{a}).MayUse(c, memory.SearchTool) {
		return ""
	}
	notes, err := a.memory.Recall(ctx, c, message, first)
	if err != nil && ctx.Err() == nil {
		a.logger.Warn("memory could not be searched", "err", err)
	}
	return notes
}

func (a *App) turnFinished(m agent.Message, answer agent.Answer, took time.Duration) {
	a.metrics.Turn(m.Caller.Channel, string(answer.Status), took)
	problem := ""
	if answer.Status == agent.Failed {
		problem = answer.Text
	}
	a.scheduler.Finished(m.Key, problem)
}

// scheduledCallers lists those for whom a schedule will run a turn, in which tools may act as them.
func (a *App) scheduledCallers(ctx context.Context) (callers []toolcenter.Caller, err error) {
	jobs, err := a.scheduler.Jobs(ctx, "")
	for _, j := range jobs {
		if j.Paused || j.Reminder {
			continue
		}
		who, unknown := a.people.Resolve(ctx, j.Caller)
		if unknown == nil && who.Role != "" {
			callers = append(callers, who)
		}
		err = errors.Join(err, unknown)
	}
	return callers, err
}

// A MemoryFile is Markdown to become a person's notes.
type MemoryFile struct {
	Person  string
	Content []byte
}

// Imported counts a file's notes, and those of them that were new.
type Imported struct{ Found, Added int }

func (a *App) importMemory(ctx context.Context, in MemoryFile) (result Imported, err error) {
	person, err := a.personOf(ctx, cmp.Or(in.Person, "local"))
	if err != nil {
		return result, err
	}
	notes, err := memory.Split(in.Content)
	if result.Found = len(notes); err == nil {
		result.Added, err = a.memory.Save(ctx, toolcenter.Caller{Person: person}, notes...)
	}
	return result, err
}
