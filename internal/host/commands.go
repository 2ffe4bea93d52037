package host

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/memory"
	"github.com/parley/parley/toolcenter/schedule"
)

// Commands returns the chat commands for memory, schedules and the time zone.
func (h *Host) Commands() []agent.Command {
	return []agent.Command{
		{Name: "memory", Help: words.HelpMemory, Run: h.memoryCommand},
		{Name: "schedules", Help: words.HelpSchedules, Run: h.schedulesCommand},
		{Name: "timezone", Help: words.HelpTimezone, Run: h.timezone},
	}
}

func (h *Host) schedulesCommand(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	reply, err := h.Scheduler.Command(ctx, c, args)
	if verb, id, _ := strings.Cut(strings.ToLower(args), " "); err == nil && id != "" && c.Role == toolcenter.Owner { // it may be anyone's
		h.Store.RecordAct(store.ActingAs(ctx, c.Identity, c.Channel), "schedules "+verb, id)
	}
	if errors.As(err, new(schedule.Mistake)) {
		err = agent.Refusal(err.Error())
	}
	return reply, err
}

// memoryCommand keeps a group's notes from guests, and lets a member delete one
// only where the policy would let them do so by the tool.
func (h *Host) memoryCommand(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	if !c.Group || c.Role == toolcenter.Owner {
		return h.Memory.Command(ctx, c, args)
	}
	verb, _, _ := strings.Cut(strings.ToLower(args), " ")
	forget, has := h.Tools.Find(c, "memory_forget")
	mayDelete := has && h.Tools.Decide(c, forget) != toolcenter.Approve
	if c.Role == toolcenter.Guest || !mayDelete && (verb == "delete" || verb == "forget") {
		return "", agent.Refusal(words.NotAllowed.In(c.Language))
	}
	return h.Memory.Command(ctx, c, args)
}

func (h *Host) timezone(ctx context.Context, c toolcenter.Caller, name string) (string, error) {
	name = strings.ReplaceAll(name, " ", "_")
	if name != "" {
		if _, err := time.LoadLocation(name); err != nil {
			return "", agent.Refusal(words.ZoneUnknown.In(c.Language, text.Code(name)))
		}
		if err := h.Store.SetSetting(ctx, store.ZoneKey(c.Person), name); err != nil {
			return "", err
		}
	}
	now := time.Now().In(h.Zone(ctx, c.Person))
	shown := now.Location().String()
	if now.Location() == time.Local { // whose name is "Local"
		shown, _ = now.Zone()
	}
	return config.Hint(c.Bot, words.ZoneShown).In(c.Language, text.Code(shown), now.Format("15:04 -07:00")), nil
}

// Notes brings the notes in a prompt up to date, if the caller may search them.
func (h *Host) Notes(ctx context.Context, c toolcenter.Caller, message string, shown []string) string {
	if !h.MayUse(c, memory.SearchTool) {
		return ""
	}
	notes, err := h.Memory.Update(ctx, c, message, shown)
	if err != nil && ctx.Err() == nil {
		h.Logger.Warn("memory could not be searched", "err", err)
	}
	return notes
}
