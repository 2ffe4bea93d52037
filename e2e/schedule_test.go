package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite" // for backdating jobs

	modeltest "github.com/parley/parley/internal/fake/model"
)

var scheduleID = regexp.MustCompile(`got: ([a-z2-7]{8})[:：]`)

// addJob returns the id of a schedule made with those fields.
func (p platform) addJob(chat int64, fields obj) string {
	p.Helper()
	fields["action"] = "add"
	answer := p.tell(aMember, chat, "schedule "+toJSON(fields))
	id := scheduleID.FindStringSubmatch(answer)
	if id == nil {
		p.Fatalf("no schedule was made: %s", answer)
	}
	return id[1]
}

func jobLine(action, id string) string { return "schedule " + toJSON(obj{"action": action, "id": id}) }

// withQuickJobs is Telegram with a minimum interval of one second.
func withQuickJobs(t *testing.T) platform {
	p := telegramPlatform(newWorld(t))
	p.agent["limits"] = obj{"scheduleSeconds": 1}
	return p
}

func TestScheduleIsItsMakersInItsChat(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.configure(obj{"language": "zh"})
		p.agent["limits"] = obj{"schedulesPerPerson": 2}
		p.start()
		p.contains(p.tell(aMember, 0, "/timezone Mars/Olympus"), "不是有效的时区")
		p.tell(aMember, 0, "/timezone Asia/Shanghai")
		id := p.addJob(0, obj{"prompt": "发日程", "cron": "0 9 * * 1-5"})
		p.contains(p.tell(aMember, 0, `schedule {"action":"add","prompt":"x","every":"1m"}`), "limits.scheduleSeconds")
		shared := p.addJob(theGroup, obj{"reminder": "站会", "every": "2h"})
		p.contains(p.tell(aMember, 0, `schedule {"action":"add","prompt":"x","every":"1h"}`), "limits.schedulesPerPerson")
		p.stop()
		p.start()

		p.contains(p.tell(aMember, 0, "/schedules"), id+"：任务", "下次 周", "09:00 Asia/Shanghai", shared+"：提醒")
		p.lacks(p.tell(aMember, theGroup, "/schedules"), id)
		equal(p.world, "another's list", p.tell(aStranger, theGroup, "/schedules"), "你在这里没有定时任务。")
		p.contains(p.tell(aStranger, theGroup, "/schedules remove "+shared), "没有定时任务")

		p.tell(aMember, 0, jobLine("run", id))
		p.see(aMember, "echo: 发日程")
		equal(p.world, "a job can schedule", p.lastRequest().Has("schedule"), false)
		before := p.transcript(theGroup)
		p.tell(aMember, 0, jobLine("run", shared))
		p.eventually("the group's reminder", func() bool { return p.transcript(theGroup) == before+"|站会" })

		p.contains(p.tell(aMember, 0, "/schedules pause "+id), "已暂停")
		p.contains(p.tell(aMember, 0, `schedule {"action":"change","id":"`+id+`","cron":"30 8 * * *"}`), "已暂停")
		p.contains(p.tell(aMember, 0, "/schedules resume "+id), "08:30 Asia/Shanghai")
		p.contains(p.tell(aMember, 0, "/schedules remove "+id), "已删除")
		p.lacks(p.tell(aMember, 0, "/schedules"), id)
	})
}

func TestScheduleKeepsItsTopic(t *testing.T) {
	p := withQuickJobs(t)
	p.start()
	p.exchange(utterance{chat: theGroup, topic: 7, mention: true, text: `schedule {"action":"add","prompt":"standup","at":"1s"}`})
	p.tell(aMember, 0, "elsewhere")
	equal(p.world, "topic", p.see(theGroup, "echo: standup").topic, 7)
	p.lacks(p.transcript(aMember), "standup")
}

func TestScheduleCatchesUpOnce(t *testing.T) {
	p := withQuickJobs(t)
	p.start()
	id := p.addJob(0, obj{"prompt": "tick", "every": "1h"})
	p.stop()
	p.backdateJobs(5*time.Hour + 30*time.Minute)
	p.start()
	p.contains(p.see(aMember, "echo: tick").text, "while the server was down")
	// As after a crash between queueing the run and recording the next.
	p.stop()
	p.backdateJobs(5 * time.Hour)
	p.start()
	p.eventually("the next run to be recorded", func() bool { return p.jobsDue().After(time.Now()) })
	p.tell(aMember, 0, "hello")
	equal(p.world, "runs", strings.Count(p.transcript(aMember), "echo: tick"), 1)
	p.contains(p.tell(aMember, 0, "/schedules"), id)
}

func TestScheduleMayStaySilentAndCannotMultiply(t *testing.T) {
	p := withQuickJobs(t)
	p.model.Script(func(r modeltest.Request) modeltest.Reply {
		if r.Said() != "check" {
			return modeltest.Echo(r)
		} else if len(r.Results()) > 0 {
			return modeltest.Reply{Text: "NO_REPLY"}
		}
		return modeltest.Reply{Text: "Looking.", Calls: []modeltest.Call{{Name: "schedule", Arguments: `{"action":"add","prompt":"more","every":"1h"}`}}}
	})
	p.start()
	p.addJob(0, obj{"prompt": "check", "at": "1s"})
	p.awaitRequests(4)
	p.tell(aMember, 0, "hello")
	equal(p.world, "schedules", p.tell(aMember, 0, "/schedules"), "You have no schedules here.")
	equal(p.world, "messages", len(p.bubbles(aMember)), 3)
}

func TestScheduleThatCannotGoOnIsPaused(t *testing.T) {
	for cause, test := range map[string]struct {
		spoil func(platform)
		told  string
	}{
		"model": {func(p platform) {
			p.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Status: 402, Message: "no credit"} })
		}, "failures in a row: 3"},
		"budget": {func(p platform) {
			p.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyTokens": 1}}}
			p.reconfigure("agent.json", p.agent)
		}, "failures in a row: 3"},
		"role": {func(p platform) {
			p.configure(obj{"chatIds": []int{}, "allowFrom": "*"})
			p.reconfigure("connectors.json", p.connectors)
		}, "may no longer have schedules"},
		"chat": {func(p platform) {
			p.refuseSends(func(content string) string { return map[string]string{"echo: tick": "blocked"}[content] })
		}, "blocked"},
		"bot": {func(p platform) {
			p.configure(obj{"enabled": false})
			p.reconfigure("connectors.json", p.connectors)
			p.eventually("the pause", func() bool { return p.jobsDue().IsZero() })
			p.configure(obj{"enabled": true})
			p.reconfigure("connectors.json", p.connectors)
		}, "its bot is switched off"},
	} {
		t.Run(cause, func(t *testing.T) {
			p := withQuickJobs(t)
			p.start()
			p.tell(aMember, 0, "hello")
			p.addJob(theGroup, obj{"prompt": "tick", "every": "1s"})
			test.spoil(p)
			p.contains(p.see(aMember, "I paused your schedule").text, test.told)
			p.contains(p.tell(aMember, 0, "/schedules"), "every 1s, paused")
		})
	}
}

func TestScheduleRunsOnceResumedAfterItsTime(t *testing.T) {
	p := withQuickJobs(t)
	p.start()
	id := p.addJob(0, obj{"reminder": "Stretch.", "at": "1h"})
	p.tell(aMember, 0, "/schedules pause "+id)
	p.tell(aMember, 0, "/new")
	p.stop()
	p.backdateJobs(2 * time.Hour)
	p.start()
	p.say(utterance{text: "/schedules resume " + id})
	p.eventually("the reminder", func() bool { return strings.Contains(p.transcript(aMember), "|Stretch.") })
	p.eventually("the command's answer", func() bool { return len(p.bubbles(aMember)) == 5 })
	equal(p.world, "a history that starts with it", p.tell(aMember, 0, "done"), "echo: done")
}

func TestScheduleStaysOutOfItsSessionsNextOwner(t *testing.T) {
	w := newWorld(t).start()
	ann, bob := w.asker("ann", "member"), w.asker("bob", "member")
	id := scheduleID.FindStringSubmatch(ann.ask(`schedule {"action":"add","prompt":"what was said?","every":"1h"}`))[1]
	w.eventually("the session to be deleted", func() bool { _, _, err := w.try("", "sessions", "delete", "mcp-ask__s"); return err == nil })
	bob.ask("my secret")
	w.contains(ann.ask(jobLine("run", id)), "someone else's")
	w.lacks(w.read("sessions/mcp-ask__s.jsonl"), "what was said?")
}

func TestScheduleAsksItsMakerForConsent(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.configure(obj{"redirectUrl": fmt.Sprintf("http://127.0.0.1:%d/feishu/oauth/callback", p.webPort), "language": "en"})
	p.start()
	p.addJob(theGroup, obj{"prompt": "feishu_wiki_list_spaces {}", "at": "1s"})
	p.tell(anOwner, theGroup, "hello")
	p.see(aMember, "I need to act as you")
	equal(p.world, "the owner's chat", p.transcript(anOwner), "")
	p.contains(p.run("forget", p.id(aMember)), "1 grants")
}

// jobsDue returns when the only job runs next, or the zero time if it is paused.
func (w *world) jobsDue() time.Time {
	var due sql.NullInt64
	if w.inDatabase(`SELECT due FROM jobs`, nil, &due); !due.Valid {
		return time.Time{}
	}
	return time.UnixMilli(due.Int64)
}

// backdateJobs makes it seem that the server has been down, by moving the only job's next run.
func (w *world) backdateJobs(by time.Duration) {
	var (
		stored []byte
		job    obj
	)
	w.inDatabase(`SELECT job FROM jobs`, nil, &stored)
	w.must(json.Unmarshal(stored, &job))
	at, err := time.Parse(time.RFC3339Nano, job["due"].(string))
	w.must(err)
	job["due"] = at.Add(-by)
	w.inDatabase(`UPDATE jobs SET due = due - $1, job = $2 RETURNING id`, []any{by.Milliseconds(), []byte(toJSON(job))}, new(string))
}
