package feishu

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const scopeInvite = "calendar:calendar.event:update"

type attendee struct {
	Type  string `json:"type"`
	User  string `json:"user_id,omitempty"`
	Chat  string `json:"chat_id,omitempty"`
	Room  string `json:"room_id,omitempty"`
	Email string `json:"third_party_email,omitempty"`
	// Feishu sets the rest.
	Name   string `json:"display_name,omitempty"`
	Answer string `json:"rsvp_status,omitempty"`
}

func (a attendee) line() string {
	line := strings.TrimSpace(a.Name + " " + cmp.Or(a.User, a.Chat, a.Room, a.Email))
	if a.Answer != "" {
		line += ": " + a.Answer
	}
	return line
}

// findAttendees reads names, ids and addresses, and drops repeats.
func (u *user) findAttendees(names []string) (found []attendee, err error) {
	for _, name := range names {
		var a attendee
		name = strings.TrimSpace(name)
		switch {
		case strings.HasPrefix(name, "oc_"):
			a = attendee{Type: "chat", Chat: name}
		case strings.HasPrefix(name, "omm_"):
			a = attendee{Type: "resource", Room: name}
		case strings.Index(name, "@") > 0:
			a = attendee{Type: "third_party", Email: name}
		default:
			a.Type = "user"
			a.User, err = u.openID(name)
			if err != nil {
				return nil, err
			}
		}
		if !slices.Contains(found, a) {
			found = append(found, a)
		}
	}
	return found, nil
}

func (u *user) addAttendees(calendar, event string, attendees []attendee) (string, error) {
	type list struct {
		Attendees []attendee `json:"attendees"`
	}
	added, err := send[list](u, http.MethodPost, values("user_id_type", "open_id"), list{attendees}, "calendar/v4/calendars/%s/events/%s/attendees", calendar, event)
	return "Attendees:\n" + lines(added.Attendees, "", attendee.line), err
}

type inviteInput struct {
	Event     string   `json:"event_id"`
	Attendees []string `json:"attendees" jsonschema:"names, open_ids, group or room ids, or outsiders' email addresses"`
}

func (u *user) invite(in inviteInput) (string, error) {
	attendees, err := u.findAttendees(in.Attendees)
	if err != nil || len(attendees) == 0 {
		return "", cmp.Or(err, errors.New("no attendees were given"))
	}
	calendar, err := u.primaryCalendar()
	if err != nil {
		return "", err
	}
	return u.addAttendees(calendar, in.Event, attendees)
}

type attendeesInput struct {
	Event     string `json:"event_id"`
	PageToken string `json:"page_token,omitempty"`
}

func (u *user) listAttendees(in attendeesInput) (string, error) {
	calendar, err := u.primaryCalendar()
	if err != nil {
		return "", err
	}
	attendees, next, err := list[attendee](u, in.PageToken, listed, 100, values("user_id_type", "open_id"), "calendar/v4/calendars/%s/events/%s/attendees", calendar, in.Event)
	return lines(attendees, next, attendee.line), err
}

type freeBusyInput struct {
	People []string `json:"people" jsonschema:"names, open_ids or room ids; me is the person"`
	From   string   `json:"from,omitempty" jsonschema:"a date or a time; the default is today"`
	To     string   `json:"to,omitempty" jsonschema:"a time, or the last day; the default is the end of the first"`
}

type period struct {
	Start time.Time `json:"start_time"`
	End   time.Time `json:"end_time"`
}

func (u *user) periodLine(p period) string {
	return u.formatTime(p.Start) + " to " + u.formatTime(p.End)
}

func (u *user) parsePeriod(from, to string) (period, error) {
	start, _, err := u.parseTime(cmp.Or(from, time.Now().In(u.zone).Format(time.DateOnly)))
	if err != nil {
		return period{}, err
	}
	end, wholeDay, err := u.parseTime(cmp.Or(to, start.In(u.zone).Format(time.DateOnly)))
	if wholeDay {
		end = end.AddDate(0, 0, 1)
	}
	if err == nil && (!end.After(start) || end.Sub(start) > 90*24*time.Hour) {
		err = errors.New("to must be after from, by 90 days at most")
	}
	return period{start, end}, err
}

// without returns the parts of a period that none of the busy ones touch.
func (p period) without(busy []period) (free []period) {
	next := p.Start
	for _, b := range slices.SortedFunc(slices.Values(busy), func(a, b period) int { return a.Start.Compare(b.Start) }) {
		if b.Start.After(next) && b.Start.Before(p.End) {
			free = append(free, period{next, b.Start})
		}
		if b.End.After(next) && b.Start.Before(p.End) {
			next = b.End
		}
	}
	if next.Before(p.End) {
		free = append(free, period{next, p.End})
	}
	return free
}

func (u *user) busyTimes(name string, within period) ([]period, error) {
	who, err := u.findAttendees([]string{name})
	if err != nil || who[0].User+who[0].Room == "" {
		return nil, cmp.Or(err, errors.New("only colleagues and rooms have busy times; give a name or an id"))
	}
	query := struct {
		From string `json:"time_min"`
		To   string `json:"time_max"`
		User string `json:"user_id,omitempty"`
		Room string `json:"room_id,omitempty"`
	}{within.Start.Format(time.RFC3339), within.End.Format(time.RFC3339), who[0].User, who[0].Room}
	found, err := send[struct {
		Busy []period `json:"freebusy_list"`
	}](u, http.MethodPost, values("user_id_type", "open_id"), query, "calendar/v4/freebusy/list")
	return found.Busy, err
}

func (u *user) freeBusy(in freeBusyInput) (string, error) {
	const maxPeople = 30
	within, err := u.parsePeriod(in.From, in.To)
	if err != nil || len(in.People) == 0 || len(in.People) > maxPeople {
		return "", cmp.Or(err, fmt.Errorf("give 1 to %d people", maxPeople))
	}
	out := []string{"Times are in " + within.Start.In(u.zone).Format("MST -07:00") + "."}
	var all []period
	for _, name := range in.People {
		busy, err := u.busyTimes(name, within)
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		all = append(all, busy...)
		out = append(out, "Busy, "+name+":", lines(busy, "", u.periodLine))
	}
	out = append(out, "Free, all of them:", lines(within.without(all), "", u.periodLine))
	return strings.Join(out, "\n"), nil
}
