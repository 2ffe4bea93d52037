package feishu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const scopeCalendar = "calendar:calendar:read"

func calendarTools() []spec {
	return []spec{
		define("calendar", "agenda", "List the person's calendar events.", reads, scopeCalendar+" calendar:calendar.event:read", (*user).agenda),
		define("calendar", "create_event", "Create a calendar event or meeting, and invite attendees.", writes, scopeCalendar+" calendar:calendar.event:create", (*user).createEvent),
		define("calendar", "invite", "Add attendees to an event.", writes, scopeCalendar+" "+scopeInvite, (*user).invite),
		define("calendar", "attendees", "List an event's attendees and their answers.", reads, scopeCalendar+" calendar:calendar.event:read", (*user).listAttendees),
		define("calendar", "free_busy", "Find when people or rooms are busy, and when all are free.", reads, "calendar:calendar.free_busy:read", (*user).freeBusy),
	}
}

type event struct {
	ID          string    `json:"event_id,omitempty"`
	Summary     string    `json:"summary"`
	Description string    `json:"description,omitempty"`
	Start       eventTime `json:"start_time"`
	End         eventTime `json:"end_time"`
	Status      string    `json:"status,omitempty"`
	Link        string    `json:"app_link,omitempty"`
	Location    struct {
		Name string `json:"name"`
	} `json:"location,omitzero"`
}

// An eventTime is a whole day's Date, or Unix seconds.
type eventTime struct {
	Date    string `json:"date,omitempty"`
	Seconds string `json:"timestamp,omitempty"`
}

func (u *user) eventTime(t eventTime) string {
	seconds, _ := strconv.ParseInt(t.Seconds, 10, 64) // unused if there is a date
	return cmp.Or(t.Date, u.formatTime(time.Unix(seconds, 0)))
}

// lastDay is for whole days. Feishu is given the last one, and gives back the day after it.
func (e event) lastDay() string {
	after, _ := time.Parse(time.DateOnly, e.End.Date) // the start will do without it
	return max(e.Start.Date, after.AddDate(0, 0, -1).Format(time.DateOnly))
}

func (u *user) eventLine(e event) string {
	when := u.eventTime(e.Start) + " to " + u.eventTime(e.End)
	if e.Start.Date != "" {
		when = strings.Join(slices.Compact([]string{e.Start.Date, e.lastDay()}), " to ") + " all day"
	}
	return strings.Join(strings.Fields(when+" "+e.Summary+" "+e.Location.Name+" "+e.Link), " ") + " (id " + e.ID + ")"
}

func (u *user) primaryCalendar() (string, error) {
	found, err := post[struct {
		Calendars []struct {
			Calendar struct {
				ID string `json:"calendar_id"`
			}
		}
	}](u, struct{}{}, "calendar/v4/calendars/primary")
	if err != nil || len(found.Calendars) == 0 {
		return "", cmp.Or(err, errors.New("this person has no calendar"))
	}
	return found.Calendars[0].Calendar.ID, nil
}

func unix(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }

type agendaInput struct {
	From string `json:"from,omitempty" jsonschema:"a date; the default is today"`
	Days int    `json:"days,omitempty" jsonschema:"1 by default, 366 at most"`
}

func (u *user) agenda(in agendaInput) (string, error) {
	const longestView = 30 // days; Feishu allows under 40
	from, _, err := u.parseTime(cmp.Or(in.From, time.Now().In(u.zone).Format(time.DateOnly)))
	if err != nil || in.Days > 366 {
		return "", cmp.Or(err, errors.New("ask for 366 days at most"))
	}
	calendar, err := u.primaryCalendar()
	var events []event
	days := max(in.Days, 1)
	for day := 0; day < days && err == nil; day += longestView {
		var view page[event]
		view, err = get[page[event]](u, values("start_time", unix(from.AddDate(0, 0, day)), "end_time", unix(from.AddDate(0, 0, min(day+longestView, days)))),
			"calendar/v4/calendars/%s/events/instance_view", calendar)
		for _, e := range view.Items {
			// Whole days are kept in UTC, so a view also holds those that only touch it there.
			outside := e.Start.Date != "" && (e.lastDay() < from.Format(time.DateOnly) || e.Start.Date >= from.AddDate(0, 0, days).Format(time.DateOnly))
			if e.Status != "cancelled" && !outside && !slices.Contains(events, e) {
				events = append(events, e)
			}
		}
	}
	slices.SortStableFunc(events, func(a, b event) int { return cmp.Compare(u.eventTime(a.Start), u.eventTime(b.Start)) })
	return fmt.Sprintf("Times are in %s.\n%s", from.Format("MST -07:00"), lines(events, "", u.eventLine)), err
}

type createEventInput struct {
	Title       string   `json:"title"`
	Start       string   `json:"start" jsonschema:"2026-12-31 14:30, or a date for a whole day"`
	End         string   `json:"end,omitempty" jsonschema:"an hour later by default; for whole days, the last one"`
	Description string   `json:"description,omitempty"`
	Location    string   `json:"location,omitempty"`
	Attendees   []string `json:"attendees,omitempty" jsonschema:"names, open_ids, group or room ids, or outsiders' email addresses"`
}

func (u *user) createEvent(in createEventInput) (string, error) {
	start, allDay, err := u.parseTime(in.Start)
	end, _, endErr := u.parseTime(cmp.Or(in.End, in.Start))
	if in.End == "" && !allDay {
		end = start.Add(time.Hour)
	}
	if err := cmp.Or(err, endErr); err != nil || end.Before(start) {
		return "", cmp.Or(err, errors.New("the event would end before it starts"))
	}
	e := event{Summary: in.Title, Description: in.Description, Start: eventTime{Seconds: unix(start)}, End: eventTime{Seconds: unix(end)}}
	e.Location.Name = in.Location
	if allDay {
		e.Start, e.End = eventTime{Date: start.Format(time.DateOnly)}, eventTime{Date: end.Format(time.DateOnly)}
	}
	var attendees []attendee
	if len(in.Attendees) > 0 { // consent and names are settled before anything is made
		u.scopes = union(u.scopes, []string{scopeInvite})
		attendees, err = u.findAttendees(append([]string{"me"}, in.Attendees...))
		if err != nil {
			return "", err
		}
	}
	calendar, err := u.primaryCalendar()
	if err != nil {
		return "", err
	}
	made, err := post[struct{ Event event }](u, e, "calendar/v4/calendars/%s/events", calendar)
	created := "Created " + u.eventLine(made.Event)
	if err != nil || attendees == nil {
		return created, err
	}
	invited, err := u.addAttendees(calendar, made.Event.ID, attendees)
	if err != nil {
		return "", fmt.Errorf("the event %s was created, and must not be again, but nobody was invited; use feishu_calendar_invite: %w", made.Event.ID, err)
	}
	return created + "\n" + invited, nil
}
