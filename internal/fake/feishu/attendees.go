package feishutest

import (
	"net/http"
	"slices"
	"strings"
	"time"

	larkcalendar "github.com/larksuite/oapi-sdk-go/v3/service/calendar/v4"
)

// attendeeIDs names the field that identifies each type of attendee.
var attendeeIDs = map[any]string{"user": "user_id", "chat": "chat_id", "resource": "room_id", "third_party": "third_party_email"}

// routeAttendees serves invitations and free and busy times. own guards a person's calendar.
func (s *Server) routeAttendees(own func(handler) handler) {
	s.attendees = map[string][]Fields{}
	onEvent := func(h func(r *request, id string, event Fields) (any, *Fault)) handler {
		return own(func(r *request) (any, *Fault) {
			id := r.PathValue("event")
			i := slices.IndexFunc(s.calendars[r.user], func(e Fields) bool { return e["event_id"] == id })
			if i < 0 {
				return nil, &Fault{Status: http.StatusNotFound, Code: 193001, Message: "event not found"}
			}
			return h(r, id, s.calendars[r.user][i])
		})
	}
	const path = "calendar/v4/calendars/{calendar}/events/{event}/attendees"
	s.asUser("POST "+path, "calendar:calendar.event:update", larkcalendar.CreateCalendarEventAttendeeReqBody{}, larkcalendar.CreateCalendarEventAttendeeRespData{}, onEvent(s.invite))
	s.asUser("GET "+path, "calendar:calendar.event:read", nil, larkcalendar.ListCalendarEventAttendeeRespData{}, onEvent(func(r *request, id string, _ Fields) (any, *Fault) {
		return pageOf(r, "items", s.attendees[id], 100)
	}))
	s.asUser("POST calendar/v4/freebusy/list", "calendar:calendar.free_busy:read", larkcalendar.ListFreebusyReqBody{}, larkcalendar.ListFreebusyRespData{}, s.freeBusy)
}

func (s *Server) invite(r *request, id string, event Fields) (any, *Fault) {
	for _, a := range bodyOf[struct{ Attendees []Fields }](r).Attendees {
		field := attendeeIDs[a["type"]]
		who, _ := a[field].(string)
		if who == "" || field == "user_id" && !strings.HasPrefix(who, "ou_") {
			return nil, refuse(194004, "invalid attendee type")
		}
		if slices.ContainsFunc(s.attendees[id], func(had Fields) bool { return had[field] == who }) {
			continue
		}
		a["display_name"], a["rsvp_status"] = Name(who), "needs_action"
		if who == r.user {
			a["is_organizer"], a["rsvp_status"] = true, "accept"
		} else {
			s.calendars[who] = append(s.calendars[who], event)
		}
		s.attendees[id] = append(s.attendees[id], a)
	}
	return Fields{"attendees": s.attendees[id]}, nil
}

func (s *Server) freeBusy(r *request) (any, *Fault) {
	body := bodyOf[struct {
		From time.Time `json:"time_min"`
		To   time.Time `json:"time_max"`
		User string    `json:"user_id"`
		Room string    `json:"room_id"`
	}](r)
	if !body.From.Before(body.To) || body.To.Sub(body.From) > 90*24*time.Hour || (body.User == "") == (body.Room == "") {
		return nil, refuse(190002, "invalid parameters in request")
	}
	var busy []Fields
	for _, e := range s.calendars[body.User+body.Room] {
		start, _ := moment(e["start_time"])
		end, _ := moment(e["end_time"])
		if start.Before(body.To) && end.After(body.From) {
			busy = append(busy, Fields{"start_time": start.UTC(), "end_time": end.UTC()})
		}
	}
	return Fields{"freebusy_list": busy}, nil
}
