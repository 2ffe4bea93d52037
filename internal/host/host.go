// Package host joins the assistant's tools to what lies above them: it lets them reach a chat, the owners
// or a new turn, and gives them their chat commands. Its only I/O is through the parts in a [Host].
package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/memory"
	"github.com/parley/parley/toolcenter/schedule"
)

// A Host is made before the agent and the scheduler, which need it. Both must be set before it is used.
type Host struct {
	// Lifetime ends with the app.
	Lifetime  context.Context
	Config    *config.Live
	Store     *store.Store
	Memory    memory.Memory
	People    *people.People
	Tools     *toolcenter.Center
	Hub       *connectors.Hub
	Logger    *slog.Logger
	Agent     *agent.Agent
	Scheduler *schedule.Scheduler
}

// TellPrivately queues a remark for a user's private chat, with a button if there is a URL.
func (h *Host) TellPrivately(ctx context.Context, bot, user, remark, label, url string) error {
	reply := agent.Reply{Text: remark}
	if url != "" {
		reply.Buttons = []agent.Button{{Label: label, URL: url}}
	}
	return h.Agent.Post(ctx, people.PrivateChat(bot, user), reply)
}

// TellOwners queues a remark for each owner's private chat.
func (h *Host) TellOwners(remark string) {
	owners, err := h.People.Owners(h.Lifetime)
	for _, owner := range owners {
		if err == nil {
			err = h.Agent.Post(h.Lifetime, owner, agent.Reply{Text: remark})
		}
	}
	if err != nil {
		h.Logger.Error("the owners could not be told", "err", err)
	}
}

// Continue starts a turn in the caller's conversation.
func (h *Host) Continue(ctx context.Context, key string, c toolcenter.Caller, message string) error {
	_, err := h.Enqueue(ctx, key, c, message, false)
	return err
}

// Enqueue stores a message of our own making in a conversation that has been before.
func (h *Host) Enqueue(ctx context.Context, key string, c toolcenter.Caller, message string, verbatim bool) (queued bool, err error) {
	m := agent.Message{Key: key, Caller: c, Text: message, Verbatim: verbatim}
	session, err := h.Store.SessionNamed(ctx, m.Caller.Conversation)
	if errors.Is(err, store.ErrNotFound) { // it has been deleted since
		_, session.ID, _ = strings.Cut(m.Caller.Conversation, "__")
	} else if err != nil {
		return false, err
	}
	switch _, on := maps.Collect(h.Config.Load().Connectors.Bots)[c.Bot]; {
	case session.Owner != "" && session.Owner != c.Person && !slices.Contains(strings.Fields(c.Aliases), session.Owner):
		return false, fmt.Errorf("%w: its session was deleted, and the name is now someone else's", schedule.ErrRefused)
	case c.Scheduled && c.Bot != "" && !on: // nobody would see what it spent
		return false, fmt.Errorf("%w: its bot is switched off", schedule.ErrRefused)
	}
	if err := h.chooseAssistant(&m); err != nil {
		return false, err
	}
	m.SessionID = session.ID
	m.Caller.Present = m.Caller.Bot != ""
	m.Caller.TakesFiles = false // no call waits for this turn
	err = h.Agent.Submit(ctx, m, nil).Accepted()
	switch {
	case errors.Is(err, agent.ErrRepeat):
		return false, nil
	case errors.As(err, new(agent.Refusal)):
		return false, fmt.Errorf("%w: %w", schedule.ErrRefused, err)
	}
	return err == nil, err
}

// chooseAssistant gives a message in a chat the assistant that its bot names now. A reminder needs none.
func (h *Host) chooseAssistant(m *agent.Message) error {
	settings := h.Config.Load()
	c := &m.Caller
	if m.Verbatim {
		c.Assistant = ""
	} else if c.Bot != "" {
		c.Assistant = people.SettingsIn(*c, settings.Connectors.Rules[c.Bot]).Assistant
	}
	if _, ok := settings.Agent.Assistants[c.Assistant]; !ok && c.Assistant != "" {
		return fmt.Errorf("%w: the assistant %s is not in agent.json", schedule.ErrRefused, c.Assistant)
	}
	return nil
}

func (h *Host) Resolve(ctx context.Context, c toolcenter.Caller) (toolcenter.Caller, error) {
	return h.People.Resolve(ctx, c)
}

// InChat asks the platform whether a schedule's maker is still in its group.
func (h *Host) InChat(ctx context.Context, c toolcenter.Caller) (bool, error) {
	rules, on := maps.Collect(h.Config.Load().Connectors.Bots)[c.Bot]
	if !on {
		return true, nil // Enqueue refuses the run, and says why
	}
	if rules.Problem != "" {
		return false, fmt.Errorf("%w: %s", schedule.ErrRefused, rules.Problem)
	}
	present, err := h.Hub.InChat(ctx, c)
	if failure, ok := errors.AsType[*connectors.SendError](err); ok && failure.Fault != connectors.Temporary {
		return false, fmt.Errorf("%w: %w", schedule.ErrRefused, err)
	}
	return present, err
}

// Tell reaches a person's private chat. Someone who has none finds the job paused in /schedules.
func (h *Host) Tell(ctx context.Context, c toolcenter.Caller, remark string) error {
	if c.Bot == "" {
		return nil
	}
	return h.TellPrivately(ctx, c.Bot, c.User, remark, "", "")
}

func (h *Host) Limits() config.Limits { return h.Config.Load().Agent.Limits }

func (h *Host) MayUse(c toolcenter.Caller, tool string) bool {
	if _, ok := h.Config.Load().Agent.Assistants[c.Assistant]; !ok {
		c.Assistant = "" // Enqueue finds the one that took its place, or says that none did
	}
	_, ok := h.Tools.Find(c, tool)
	return ok
}

// Zone returns a person's time zone, or else agent.json's, or else the host's.
func (h *Host) Zone(ctx context.Context, person string) *time.Location {
	own, _ := h.Store.Setting(ctx, store.ZoneKey(person)) // one that cannot be read is not set
	for _, name := range []string{own, h.Config.Load().Agent.Timezone} {
		if zone, err := time.LoadLocation(name); err == nil && name != "" {
			return zone
		}
	}
	return time.Local
}

// ScheduledCallers lists those for whom a schedule will run a turn, in which tools may act as them.
func (h *Host) ScheduledCallers(ctx context.Context) (callers []toolcenter.Caller, err error) {
	jobs, err := h.Scheduler.Jobs(ctx, "")
	for _, j := range jobs {
		if j.Paused || j.Reminder {
			continue
		}
		who, unknown := h.People.Resolve(ctx, j.Caller)
		if unknown == nil && who.Role != "" {
			callers = append(callers, who)
		}
		err = errors.Join(err, unknown)
	}
	return callers, err
}
