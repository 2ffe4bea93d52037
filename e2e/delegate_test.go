package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

func (w *world) neverFinishTasks() {
	w.think(func(r modeltest.Request) modeltest.Reply {
		if !r.Has("delegate") {
			return modeltest.Reply{Text: "never done", Hold: make(chan struct{})}
		}
		return modeltest.Echo(r)
	})
}

func delegation(task string, background bool) string {
	return fmt.Sprintf(`delegate {"task":%q,"background":%t}`, task, background)
}

func TestATaskHasAFreshContextAndItsParentsWorkspace(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.start()
		p.say(utterance{text: "a secret word"})
		p.see(aMember, "echo: a secret")
		p.say(utterance{text: delegation(`write_file {"path":"笔记.txt","content":"from the task"}`, false)})
		p.see(aMember, "got: got:")
		child := p.model.Requests()[2]
		p.lacks(string(child.Body), "a secret word")
		equal(p.world, "a task can delegate", child.Has("delegate"), false)
		p.say(utterance{text: `read_file {"path":"笔记.txt"}`})
		p.see(aMember, "from the task")
		equal(p.world, "messages", len(p.bubbles(aMember)), 3)

		p.say(utterance{text: delegation(`ask_user {"question":"Which day?"}`, false)})
		p.see(aMember, "Which day?")
		p.say(utterance{text: "周五"})
		p.see(aMember, "got: got: 周五")
	})
}

func TestAFewTasksRunSideBySideOnOneSlotEach(t *testing.T) {
	w := newWorld(t)
	gate := make(chan struct{})
	w.think(func(r modeltest.Request) modeltest.Reply {
		if !r.Has("delegate") {
			return modeltest.Reply{Text: "did " + r.Said(), Hold: gate}
		}
		if results := r.Results(); len(results) > 0 {
			return modeltest.Reply{Text: strings.Join(results, ", ")}
		}
		var calls []modeltest.Call
		for i := range 7 {
			calls = append(calls, modeltest.Call{Name: "delegate", Arguments: fmt.Sprintf(`{"task":"part %d"}`, i)})
		}
		return modeltest.Reply{Calls: calls}
	})
	c := w.quietChat()
	c.say("split it")
	w.awaitRequests(1 + 5)
	equal(w, "tasks at once", strings.Count(c.ask("/tasks"), "part"), 5)
	w.kill()
	close(gate)
	w.launch()
	answer := c.await("did part")
	for i := range 7 {
		equal(w, fmt.Sprint("results of part ", i), strings.Count(answer, fmt.Sprint("did part ", i)), 1)
	}
}

func TestATaskNeedsNoSecondSlot(t *testing.T) {
	w := newWorld(t)
	w.agent["maxConcurrentTurns"] = 1
	equal(w, "answer", w.quietChat().ask(delegation("one", false)), "got: echo: one")
}

func TestABackgroundResultComesOnceAcrossACrash(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		gate := make(chan struct{})
		p.think(func(r modeltest.Request) modeltest.Reply {
			if !r.Has("delegate") {
				return modeltest.Reply{Text: "forty-two, says the task", Hold: gate}
			}
			return modeltest.Echo(r)
		})
		p.start()
		p.say(utterance{chat: theGroup, mention: true, text: delegation("count", true)})
		p.see(theGroup, "has started")
		p.say(utterance{chat: theGroup, mention: true, text: "meanwhile"})
		p.see(theGroup, "echo: meanwhile")
		p.kill()
		close(gate)
		p.start()
		p.see(theGroup, "forty-two")
		p.kill()
		p.start()
		p.say(utterance{chat: theGroup, from: anOwner, mention: true, text: "last"})
		p.see(theGroup, "echo: last")
		equal(p.world, "reports in the log", strings.Count(p.lastBody(), "says the task"), 1) // its echo; the report is the member's
		p.contains(p.lastBody(), "private to the person")
	})
}

func TestTasksAreListedAndStoppedByTheirOwnPerson(t *testing.T) {
	w := newWorld(t)
	w.neverFinishTasks()
	c := w.quietChat()
	c.ask(delegation("dig", true))
	id := regexp.MustCompile(`[0-9a-f]{6}`).FindString(c.ask("/tasks"))
	other := w.telegramChat(tgOwner)
	w.contains(other.ask("/tasks"), "No task is running")
	w.contains(other.ask("/tasks stop "+id), "No task of yours")
	w.contains(c.ask("/tasks stop "+id), "Stopped", "dig")
	w.eventually("the task to end", func() bool { return strings.Contains(c.ask("/tasks"), "No task is running") })

	c.say(delegation("wait", false))
	w.eventually("the task to start", func() bool { return w.lastRequest().Said() == "wait" })
	equal(w, "the parent's end", c.ask("/stop"), "Stopped.")
	w.contains(c.ask("/tasks"), "No task is running")
}

func TestTasksEndWithWhatBeganThem(t *testing.T) {
	w := newWorld(t)
	w.neverFinishTasks()
	c := w.quietChat()
	c.ask(delegation("find the zebra", true))
	w.contains(c.ask("/undo"), "tasks have been stopped")
	w.eventually("the task to end", func() bool { return strings.Contains(c.ask("/tasks"), "No task is running") })
	w.lacks(c.ask(`history_search {"query":"find zebra"}`), "find the zebra")

	c.ask(delegation("dig", true))
	w.run("forget", "telegram:2")
	w.lacks(w.run("sessions", "list"), "task__")
	w.contains(c.ask("/tasks"), "No task is running")
}

func TestABackgroundQuestionSaysWhoAsks(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	c.say(delegation(`ask_user {"question":"Which day?"}`, true))
	c.await("has started")
	c.await("next message answers it")
	c.say("Friday")
	c.await("got: Friday")
	w.eventually("the answer to be confirmed", func() bool { return len(c.heard()) == 4 })
}

func TestATaskSpendsItsPersonsBudget(t *testing.T) {
	for name, background := range map[string]bool{"foreground": false, "background": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyTokens": 4500}}}
			w.set("telegram", obj{"language": "zh"})
			w.costing(func(r modeltest.Request) modeltest.Reply {
				if !r.Has("delegate") {
					return callOf("read_file", fmt.Sprintf(`{"path":"%d"}`, len(r.Results())))
				}
				return modeltest.Echo(r)
			})
			c := w.quietChat()
			c.say(delegation("挖掘", background))
			c.await("4500 token 额度已用完")
			if background {
				w.contains(c.await("后台任务 挖掘 已结束"), "额度已用完")
			}
			w.contains(c.ask("/tasks"), "没有正在运行的任务")
			w.contains(c.ask("/usage"), fmt.Sprint(993*len(w.model.Requests())))
			equal(w, "the calls ended with the budget", len(w.model.Requests()) <= 6, true)
			equal(w, "another person's answer", w.telegramChat(tgOwner).ask("hi"), "echo: hi")
		})
	}
}

func TestAGroupsTasksAreItsSpeakersAndGoWithItsLog(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.configure(obj{"language": "zh"})
		p.think(func(r modeltest.Request) modeltest.Reply {
			if r.Said() == "挖掘" {
				return modeltest.Reply{Text: "never done", Hold: make(chan struct{})}
			}
			return modeltest.Echo(r)
		})
		p.start()
		p.tell(aMember, 0, delegation("private", false))
		p.tell(aMember, theGroup, delegation("shared", false))
		p.tell(aMember, theGroup, delegation("挖掘", true))
		p.crash()
		p.contains(p.tell(aStranger, theGroup, "/tasks"), "没有正在运行的任务")
		p.contains(p.tell(aStranger, theGroup, "/tasks stop all"), "没有正在运行的任务")
		p.contains(p.tell(anOwner, 0, "/tasks"), "没有正在运行的任务")
		p.contains(p.tell(anOwner, theGroup, "/tasks"), "以下任务正在运行", "挖掘")
		p.contains(p.tell(aMember, 0, "/tasks"), "挖掘")

		var group string
		p.inDatabase(`SELECT name FROM sessions WHERE owner = ''`, nil, &group)
		p.run("sessions", "delete", group)
		left := p.allLogs()
		equal(p.world, "tasks' logs", strings.Count(left, `"channel":"task"`), 1)
		p.contains(left, "echo: private")
		p.contains(p.tell(aMember, 0, "/tasks"), "没有正在运行的任务")
	})
}
