package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/toolcenter"
	feishutools "github.com/parley/parley/toolcenter/feishu"
	"github.com/parley/parley/toolcenter/schedule"
)

// host lets tools reach upward: to a chat, to the owners, or to a new turn.
type host struct{ app *App }

func (h host) App(bot string) (feishutools.App, bool) {
	for _, f := range h.app.config.Load().Connectors.Feishu {
		if f.Name() == bot && f.Problem == "" {
			client, _ := h.app.feishuClients.LoadOrStore([4]string{f.AppID, f.AppSecret, f.Domain, f.Proxy}, h.app.feishuClient(f))
			return feishutools.App{Config: f, API: client.(*feishuapi.Client)}, true
		}
	}
	return feishutools.App{}, false
}

func (h host) TellPrivately(ctx context.Context, bot, user, remark, label, url string) error {
	reply := agent.Reply{Text: remark}
	if url != "" {
		reply.Buttons = []agent.Button{{Label: label, URL: url}}
	}
	return h.app.agent.Post(ctx, people.PrivateChat(bot, user), reply)
}

func (h host) TellOwners(remark string) { h.app.tellOwners(remark) }

func (h host) Continue(ctx context.Context, key string, c toolcenter.Caller, message string) error {
	_, err := h.Enqueue(ctx, key, c, message, false)
	return err
}

// Enqueue stores a message of our own making in a conversation that has been before.
func (h host) Enqueue(ctx context.Context, key string, c toolcenter.Caller, message string, verbatim bool) (queued bool, err error) {
	m := agent.Message{Key: key, Caller: c, Text: message, Verbatim: verbatim}
	session, err := h.app.store.SessionNamed(ctx, m.Caller.Conversation)
	if errors.Is(err, store.ErrNotFound) { // it has been deleted since
		_, session.ID, _ = strings.Cut(m.Caller.Conversation, "__")
	} else if err != nil {
		return false, err
	}
	switch _, on := maps.Collect(h.app.config.Load().Connectors.Bots)[c.Bot]; {
	case session.Owner != "" && session.Owner != c.Person && !slices.Contains(strings.Fields(c.Aliases), session.Owner):
		return false, fmt.Errorf("%w: its session was deleted, and the name is now someone else's", schedule.ErrRefused)
	case c.Scheduled && c.Bot != "" && !on: // nobody would see what it spent
		return false, fmt.Errorf("%w: its bot is switched off", schedule.ErrRefused)
	}
	if err := h.chooseAssistant(&m); err != nil {
		return false, err
	}
	m.SessionID, m.Caller.Present = session.ID, m.Caller.Bot != ""
	switch err = h.app.agent.Submit(ctx, m, nil).Accepted(); {
	case errors.Is(err, agent.ErrRepeat):
		return false, nil
	case errors.As(err, new(agent.Refusal)):
		return false, fmt.Errorf("%w: %w", schedule.ErrRefused, err)
	}
	return err == nil, err
}

// chooseAssistant gives a message in a chat the assistant that its bot names now. A reminder needs none.
func (h host) chooseAssistant(m *agent.Message) error {
	settings, c := h.app.config.Load(), &m.Caller
	if m.Verbatim {
		c.Assistant = ""
	} else if c.Bot != "" {
		c.Assistant = settings.Connectors.Rules[c.Bot].InMoved(c.Chat, c.FormerChat, c.Topic).Assistant
	}
	if _, ok := settings.Agent.Assistants[c.Assistant]; !ok && c.Assistant != "" {
		return fmt.Errorf("%w: the assistant %s is not in agent.json", schedule.ErrRefused, c.Assistant)
	}
	return nil
}

func (h host) Resolve(ctx context.Context, c toolcenter.Caller) (toolcenter.Caller, error) {
	return h.app.people.Resolve(ctx, c)
}

// InChat asks the platform whether a schedule's maker is still in its group.
func (h host) InChat(ctx context.Context, c toolcenter.Caller) (bool, error) {
	if rules, on := maps.Collect(h.app.config.Load().Connectors.Bots)[c.Bot]; !on {
		return true, nil // Enqueue refuses the run, and says why
	} else if rules.Problem != "" {
		return false, fmt.Errorf("%w: %s", schedule.ErrRefused, rules.Problem)
	}
	present, err := h.app.hub.InChat(ctx, c)
	if failure, ok := errors.AsType[*connectors.SendError](err); ok && failure.Fault != connectors.Temporary {
		return false, fmt.Errorf("%w: %w", schedule.ErrRefused, err)
	}
	return present, err
}

// Tell reaches a person's private chat. Someone who has none finds the job paused in /schedules.
func (h host) Tell(ctx context.Context, c toolcenter.Caller, remark string) error {
	if c.Bot == "" {
		return nil
	}
	return h.TellPrivately(ctx, c.Bot, c.User, remark, "", "")
}

func (h host) Limits() config.Limits { return h.app.config.Load().Agent.Limits }

func (h host) MayUse(c toolcenter.Caller, tool string) bool {
	if _, ok := h.app.config.Load().Agent.Assistants[c.Assistant]; !ok {
		c.Assistant = "" // Enqueue finds the one that took its place, or says that none did
	}
	_, ok := h.app.tools.Find(c, tool)
	return ok
}

// Zone returns a person's time zone, or else agent.json's, or else the host's.
func (h host) Zone(ctx context.Context, person string) *time.Location {
	own, _ := h.app.store.Setting(ctx, store.ZoneKey(person)) // one that cannot be read is not set
	for _, name := range []string{own, h.app.config.Load().Agent.Timezone} {
		if zone, err := time.LoadLocation(name); err == nil && name != "" {
			return zone
		}
	}
	return time.Local
}

// applyFeishuTools registers the tools once there is an app to use them with.
func (a *App) applyFeishuTools() {
	if a.feishuClients.Clear(); len(a.config.Load().Connectors.Feishu) > 0 {
		a.feishuOnce.Do(func() { a.tools.Set("feishu", a.feishu.Tools()...) })
	}
}
