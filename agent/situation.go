package agent

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/toolcenter"
)

// situation is what changes from turn to turn. It goes with the newest
// message, so that the prompt's prefix stays the same.
func (t *turn) situation(ctx context.Context) string {
	now := time.Now().In(t.zone(ctx))
	lines := []string{"time: " + now.Format("Monday 2006-01-02 15:04 -07:00")}
	if zone := now.Location().String(); zone != "Local" {
		lines[0] += " " + zone
	} else {
		lines[0] += " (the server's time zone; /timezone Area/City sets the speaker's)"
	}
	if name := speakerName(t.caller.Name); name != "" || t.caller.Group {
		lines = append(lines, "speaker: "+cmp.Or(name, t.caller.User))
	}
	switch {
	case t.message.Task != nil:
	case t.caller.Outside != "":
		lines = append(lines, outsideLine(t.caller))
	case t.caller.Scheduled:
		lines = append(lines, "This is a scheduled job that the speaker set up. If there is nothing to report, answer only "+words.Silence+".")
	}
	if t.message.Overheard {
		lines = append(lines, "This message does not mention you. If it needs nothing from you, answer only "+words.Silence+".")
	}
	if notes := t.notes(ctx); notes != "" {
		lines = append(lines, notes)
	}
	return "<context>\n" + strings.Join(lines, "\n") + "\n</context>"
}

func (a *Agent) zoneOf(ctx context.Context, c toolcenter.Caller) *time.Location {
	if a.options.Zone == nil {
		return time.Local
	}
	return a.options.Zone(ctx, c.Person)
}

func (t *turn) zone(ctx context.Context) *time.Location { return t.agent.zoneOf(ctx, t.caller) }

var noMarkup = strings.NewReplacer("<", "", ">", "", `"`, "")

func speakerName(name string) string {
	return noMarkup.Replace(text.Line(name, 64))
}
