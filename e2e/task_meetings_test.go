package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// These tests are of delegated tasks where they meet other features.

// helpInTwoSteps has a task list files once the gate opens, and then repeat all that it has been told.
func (w *world) helpInTwoSteps() (gate chan struct{}) {
	gate = make(chan struct{})
	w.think(func(r modeltest.Request) modeltest.Reply {
		switch {
		case r.Has("delegate"):
			return modeltest.Echo(r)
		case !strings.Contains(string(r.Body), `"role":"tool"`):
			return modeltest.Reply{Calls: []modeltest.Call{{Name: "list_files", Arguments: "{}"}}, Hold: gate}
		}
		return modeltest.Reply{Text: fmt.Sprint("the helper heard of Friday ", strings.Count(string(r.Body), "make it Friday"), " times")}
	})
	return gate
}

func TestACorrectionReachesATaskInTheForegroundAndItsParent(t *testing.T) {
	w := newWorld(t)
	gate := w.helpInTwoSteps()
	c := w.quietChat()
	c.say(delegation("book a room", false))
	w.awaitRequests(2)
	c.say("make it Friday")
	w.contains(c.ask("/status"), "waiting: 1")
	close(gate)
	c.await("make it Friday")
	w.contains(w.lastBody(), "the helper heard of Friday 1 times")
	equal(w, "messages in the chat", len(c.heard()), 2)
}

func TestTheModelAmendsItsSpeakersBackgroundTask(t *testing.T) {
	w := newWorld(t)
	gate := w.helpInTwoSteps()
	c := w.quietChat()
	id := regexp.MustCompile(`[0-9a-f]{16}`).FindString(c.ask(delegation("book a room", true)))
	amend := fmt.Sprintf(`delegate {"task":"make it Friday","amends":%q}`, id)
	w.contains(w.telegramChat(tgOwner).ask(amend), "no background task")
	w.contains(c.ask(amend), "before its next step")
	equal(w, "tasks listed", strings.Count(c.ask("/tasks"), id[:6]), 1)
	w.kill()
	close(gate)
	w.launch()
	c.await("the helper heard of Friday 1 times")
	w.contains(c.ask(amend), "no background task")
	equal(w, "reports", strings.Count(strings.Join(c.heard(), ""), "the helper heard"), 1)
}

func TestAFinishedTasksAnswerIsShownThoughTheCapIsUsedUp(t *testing.T) {
	for background, callsAllowed := range map[bool]float64{false: 2, true: 3} {
		t.Run(fmt.Sprint("background ", background), func(t *testing.T) {
			w := newWorld(t)
			w.atADimeACall()
			w.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyCost": callsAllowed*0.1 - 0.05}}}
			gate := make(chan struct{})
			w.costing(func(r modeltest.Request) modeltest.Reply {
				if r.Has("delegate") {
					return modeltest.Echo(r)
				}
				return modeltest.Reply{Text: "forty-two", Hold: gate}
			})
			c := w.quietChat()
			c.say(delegation("count", background))
			w.awaitRequests(int(callsAllowed))
			close(gate)
			w.contains(c.await("forty-two"), "is used up", "the task's own answer")
			if !background { // where the turn that began the task has rightly warned
				c.ask("/status")
				equal(w, "refusals", strings.Count(strings.Join(c.heard(), ""), "is used up"), 1)
			}
		})
	}
}

func TestUndoNamesWhatATaskDidAndTakesItsReportBack(t *testing.T) {
	w := newWorld(t)
	w.think(func(r modeltest.Request) modeltest.Reply {
		if strings.Contains(r.Said(), "has ended") {
			return modeltest.Reply{Text: "the report"}
		}
		return modeltest.Echo(r)
	})
	c := w.quietChat()
	c.say(delegation(`write_file {"path":"a.txt","content":"x"}`, true))
	c.await("the report")
	w.contains(c.ask("/undo"), "delegate", "write_file")
	c.ask("next")
	w.lacks(w.lastBody(), "the report", "has ended")
}

func TestARevokedPersonsTaskSaysNothingInTheGroup(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"chatIds": []int{-5}})
	gate := w.helpInTwoSteps()
	w.quietChat()
	group := w.telegramChat(-5)
	mention := func(from int64, text string) {
		w.telegram.Say(telegramtest.Incoming{From: from, Chat: -5, Text: "@" + telegramtest.Username + " " + text})
	}
	mention(77, delegation("dig", true))
	group.await("has started")
	w.run("pair", "revoke", "telegram:77")
	close(gate)
	w.eventually("the task to end", func() bool { return strings.Contains(w.allLogs(), "access has ended") })
	w.eventually("its report to end", func() bool { return strings.Contains(w.run("status", "--json"), `"runningTurns": 0`) })
	mention(tgOwner, "last")
	group.await("echo: last")
	equal(w, "messages in the group", len(group.heard()), 2)
}

func TestRetentionPassesOverARunningTask(t *testing.T) {
	w := newWorld(t).onFiles()
	w.neverFinishTasks()
	w.quietChat().ask(delegation("dig", true))
	w.awaitRequests(3)
	w.telegramChat(tgOwner).ask("hi")
	logs, err := filepath.Glob(filepath.Join(w.dir, "sessions", "task__*"))
	w.must(err)
	then := time.Now().AddDate(0, 0, -40)
	for _, log := range []string{logs[0], filepath.Join(w.dir, "sessions/telegram__4242.1.jsonl")} {
		w.must(os.Chtimes(log, then, then))
	}
	removed := w.run("retention", "--days", "30", "--apply")
	w.contains(removed, "telegram__4242.1", "1 conversation")
	w.lacks(removed, "task__")
}

func TestACapThatEndsInMidTaskNamesWhatTheTaskHadDone(t *testing.T) {
	w := newWorld(t)
	w.atADimeACall()
	w.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyCost": 0.15}}}
	c := w.quietChat()
	c.say(delegation(`write_file {"path":"a.txt","content":"x"}`, false))
	w.contains(c.await("is used up"), "unfinished", "write_file")
}

func TestAForegroundTaskMayGoOnBeforeItsParent(t *testing.T) {
	for round := range 4 { // which of the two gets the slot is a matter of chance
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			w := newWorld(t)
			w.agent["maxConcurrentTurns"] = 1
			gate := w.helpInTwoSteps()
			c := w.quietChat()
			c.say(delegation("book a room", false))
			w.awaitRequests(2)
			w.kill()
			close(gate)
			w.launch()
			w.contains(c.await("got: "), "the helper heard")
		})
	}
}

func TestUndoTakesBackAResultThatStillWaits(t *testing.T) {
	w := newWorld(t)
	parent, task := make(chan struct{}), make(chan struct{})
	w.think(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Echo(r)
		if !r.Has("delegate") {
			reply.Hold = task
		} else if len(r.Results()) > 0 {
			reply.Hold = parent
		}
		return reply
	})
	c := w.quietChat()
	awaitWaiting := func(n int) {
		w.eventually(fmt.Sprint(n, " to wait"), func() bool { return strings.Contains(w.run("status", "--json"), fmt.Sprint(`"waitingMessages": `, n)) })
	}
	c.say(delegation("dig", true))
	w.awaitRequests(3)
	c.say("/undo")
	awaitWaiting(1)
	close(task)
	awaitWaiting(2)
	close(parent)
	c.await("Took back")
	c.say("next")
	c.await("echo: next")
	w.lacks(w.lastBody(), "has ended")
}
