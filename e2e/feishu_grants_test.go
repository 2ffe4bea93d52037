package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	feishutest "github.com/parley/parley/internal/fake/feishu"
)

func TestFeishuGrantIsKeptAliveOnlyForASchedule(t *testing.T) {
	const lifetime = 8 * time.Second
	w := newWorld(t)
	w.feishu.SetRefreshLifetime(lifetime)
	w.start()
	member, owner := w.feishuChat(fsMember), w.feishuChat(fsOwner)
	member.ask(`schedule {"action":"add","cron":"0 9 1 * *","prompt":"list my tasks"}`)
	owner.ask(`schedule {"action":"add","cron":"0 9 1 * *","reminder":"pay the rent"}`)
	owner.say(listMyTasks)
	w.consentTo(w.consentCard(fsOwner, 1), fsOwner)
	owner.await("got: None.")
	member.say(listMyTasks)
	w.consentTo(w.consentCard(fsMember, 1), fsMember)
	member.await("got: None.")

	metered := len(w.feishu.Calls("task/v2"))
	w.eventually("renewals for longer than a token lasts", func() bool { return len(w.refreshCalls()) >= 3 })
	equal(w, "calls while idle", len(w.feishu.Calls("task/v2")), metered)
	w.feishu.ExpireAccess(fsMember)
	w.contains(member.ask(listMyTasks), "got: None.")
	w.feishu.ExpireAccess(fsOwner)
	owner.say(listMyTasks)
	w.consentCard(fsOwner, 2)
}

func TestFeishuConsentAsksOnlyForTheAppsUserScopes(t *testing.T) {
	w := newWorld(t)
	w.feishu.GrantScope("tenant", "task:task:write")
	w.feishu.DisableScopes("offline_access")
	c := w.start().withTaskGrant()
	w.lacks(w.consentCard(fsMember, 1).Text, "task:task:write", "offline_access")
	w.feishuChat(fsOwner).await("offline_access")
	w.contains(c.ask(`feishu_task_create {"title":"No"}`), "task:task:write; the owner has been told")

	// With no list to go by, only what the call needs is asked for.
	w.feishu.DisableScopes("calendar:calendar.event:create")
	w.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		return map[string]*feishutest.Fault{"application/v6/scopes": {Status: http.StatusInternalServerError, Code: 1}}[c.Path]
	})
	c.say(`feishu_calendar_agenda {}`)
	w.consentTo(w.consentCard(fsMember, 2), fsMember)
	c.await("got: Times are in")
}

func TestFeishuDoctorTellsUserScopesFromTenantOnes(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.feishu.GrantScope("user", "im:message:readonly")
	p.feishu.DisableScopes("im:chat:read")
	p.save()
	p.contains(p.diagnose(false), "it lacks the scopes im:message:readonly\n")
}

func tryMeetings(u *officeUser) {
	created := u.gets("calendar_create_event", obj{"title": "Sync", "start": "2027-05-03 10:00", "attendees": []string{"Name-lee", "ou_lee", "kim@partner.example", "omm_4"}},
		"Created 2027-05-03 10:00", fsMember+": accept", "Name-lee ou_lee: needs_action", "kim@partner.example", "omm_4")
	id := u.match(`\(id (\w+)\)`, created)
	u.gets("calendar_invite", obj{"event_id": id, "attendees": []string{"Name-leena", "oc_team"}}, "ou_leena", "oc_team")
	equal(u.world, "attendees", strings.Count(u.gets("calendar_attendees", obj{"event_id": id}, "Name-leena"), "\n")+1, 6)
	u.gets("calendar_create_event", obj{"title": "Lost", "start": "2027-05-03 15:00", "attendees": []string{"Name-le"}}, "does not name exactly one person")
	u.lacks(u.gets("calendar_agenda", obj{"from": "2027-05-03"}, id), "Lost")

	u.use("calendar_create_event", obj{"title": "Alone", "start": "2027-05-03 10:30", "end": "2027-05-03 12:00"})
	u.gets("calendar_free_busy", obj{"people": []string{"me", "Name-lee", "omm_4"}, "from": "2027-05-03 09:00", "to": "2027-05-03 18:00"},
		"Busy, Name-lee:\n2027-05-03 10:00 to 2027-05-03 11:00\nBusy, omm_4:\n2027-05-03 10:00",
		"Free, all of them:\n2027-05-03 09:00 to 2027-05-03 10:00\n2027-05-03 12:00 to 2027-05-03 18:00")
	u.gets("calendar_free_busy", obj{"people": []string{"me"}, "from": "2027-05-04"}, "None.\nFree, all of them:\n2027-05-04 00:00 to 2027-05-05 00:00")
	u.gets("calendar_free_busy", obj{"people": []string{"me"}, "from": "2027-05-04", "to": "2027-12-01"}, "90 days at most")
}
