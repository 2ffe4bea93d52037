package feishutest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"time"

	larkcalendar "github.com/larksuite/oapi-sdk-go/v3/service/calendar/v4"
	larktask "github.com/larksuite/oapi-sdk-go/v3/service/task/v2"
)

type agenda struct {
	calendars map[string][]Fields // by user
	attendees map[string][]Fields // by event
	tasks     []Fields
}

// moment reads an event's start or end. Whole days are in UTC.
func moment(info any) (at time.Time, allDay bool) {
	fields, _ := info.(Fields)
	if date, ok := fields["date"].(string); ok && fields["timestamp"] == nil {
		at, _ = time.Parse(time.DateOnly, date)
		return at, true
	}
	stamp, _ := fields["timestamp"].(string)
	if seconds, _ := strconv.ParseInt(stamp, 10, 64); len(stamp) == 10 && fields["date"] == nil {
		at = time.Unix(seconds, 0)
	}
	return at, false
}

func (s *Server) routeAgenda() {
	s.calendars = map[string][]Fields{}
	calendarOf := func(r *request) string { return "feishu.cn_" + r.user + "@group.calendar.feishu.cn" }
	own := func(h handler) handler {
		return func(r *request) (any, *Fault) {
			if r.PathValue("calendar") != calendarOf(r) {
				return nil, &Fault{Status: http.StatusForbidden, Code: 191002, Message: "no calendar access_role"}
			}
			return h(r)
		}
	}
	s.asUser("POST calendar/v4/calendars/primary", "calendar:calendar:read", nil, larkcalendar.PrimaryCalendarRespData{}, func(r *request) (any, *Fault) {
		return Fields{"calendars": []Fields{{"user_id": r.user, "calendar": Fields{"calendar_id": calendarOf(r)}}}}, nil
	})
	s.asUser("POST calendar/v4/calendars/{calendar}/events", "calendar:calendar.event:create", larkcalendar.CalendarEvent{}, larkcalendar.CreateCalendarEventRespData{}, own(func(r *request) (any, *Fault) {
		e := bodyOf[Fields](r)
		start, allDay := moment(e["start_time"])
		end, endsAllDay := moment(e["end_time"])
		if start.IsZero() || end.Before(start) || allDay != endsAllDay {
			return nil, refuse(190002, "invalid parameters in request")
		}
		if allDay { // as Lark's CLI has it: the last day is given, and the day after it comes back
			e["end_time"] = Fields{"date": end.AddDate(0, 0, 1).Format(time.DateOnly)}
		}
		id := s.newID("event")
		e["event_id"], e["status"], e["app_link"] = id, "confirmed", "https://applink.feishu.cn/client/calendar/event/detail?key="+id
		s.calendars[r.user] = append(s.calendars[r.user], e)
		return Fields{"event": e}, nil
	}))
	s.asUser("GET calendar/v4/calendars/{calendar}/events/instance_view", "calendar:calendar.event:read", nil, larkcalendar.InstanceViewCalendarEventRespData{}, own(func(r *request) (any, *Fault) {
		from, _ := moment(Fields{"timestamp": r.FormValue("start_time")})
		to, _ := moment(Fields{"timestamp": r.FormValue("end_time")})
		if !from.Before(to) || to.Sub(from) >= 40*24*time.Hour {
			return nil, refuse(193103, "the time range must be under 40 days")
		}
		return Fields{"items": slices.DeleteFunc(slices.Clone(s.calendars[r.user]), func(e Fields) bool {
			start, _ := moment(e["start_time"])
			end, _ := moment(e["end_time"])
			return !start.Before(to) || !end.After(from)
		})}, nil
	}))

	s.routeAttendees(own)

	assigned := func(t Fields, user string) bool {
		members, _ := t["members"].([]any)
		return slices.ContainsFunc(members, func(m any) bool { return m.(Fields)["id"] == user && m.(Fields)["role"] == "assignee" })
	}
	s.asUser("GET task/v2/tasks", "task:task:read", nil, larktask.ListTaskRespData{}, func(r *request) (any, *Fault) {
		return pageOf(r, "items", slices.DeleteFunc(slices.Clone(s.tasks), func(t Fields) bool {
			return !assigned(t, r.user) || r.FormValue("completed") == strconv.FormatBool(t["completed_at"] == "0")
		}), 100)
	})
	s.asUser("POST task/v2/tasks", "task:task:write", larktask.InputTask{}, larktask.CreateTaskRespData{}, func(r *request) (any, *Fault) {
		t, id := bodyOf[Fields](r), s.newID("task")
		if due := bodyOf[larktask.InputTask](r).Due; t["summary"] == nil || due != nil && len(*cmp.Or(due.Timestamp, new(string))) != 13 {
			return nil, refuse(1470400, "Invalid Param 'summary' or 'due'")
		}
		t["guid"], t["completed_at"], t["creator"], t["url"] = id, "0", Fields{"id": r.user}, "https://applink.feishu.cn/client/todo/detail?guid="+id
		s.tasks = append(s.tasks, t)
		return Fields{"task": t}, nil
	})
	s.asUser("PATCH task/v2/tasks/{guid}", "task:task:write", larktask.PatchTaskReqBody{}, larktask.PatchTaskRespData{}, func(r *request) (any, *Fault) {
		i := slices.IndexFunc(s.tasks, func(t Fields) bool {
			return t["guid"] == r.PathValue("guid") && (assigned(t, r.user) || t["creator"].(Fields)["id"] == r.user)
		})
		if i < 0 {
			return nil, &Fault{Status: http.StatusForbidden, Code: 1470403, Message: "no permission"}
		}
		for _, name := range bodyOf[larktask.PatchTaskReqBody](r).UpdateFields {
			s.tasks[i][name] = bodyOf[struct{ Task Fields }](r).Task[name]
		}
		return Fields{"task": s.tasks[i]}, nil
	})
}
