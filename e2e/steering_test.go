package e2e

import (
	"regexp"
	"strings"
	"sync"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// inSteps makes the model answer "work" with two calls in a row, each after a gate of
// its own, and then with all that it was told. Anything else gets an echo.
func (w *world) inSteps() (first, second func()) {
	gates := []chan struct{}{make(chan struct{}), make(chan struct{})}
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		var told []string
		calls := 0
		for _, m := range r.Messages {
			calls += len(m.Calls)
			if m.Role == "assistant" && len(m.Calls) == 0 {
				return modeltest.Echo(r)
			}
			if _, said, ok := strings.Cut(m.Text, "</context>"); ok {
				told = append(told, strings.TrimSpace(said))
			}
		}
		if calls >= len(gates) {
			return modeltest.Reply{Text: "did " + strings.Join(told, ", ")}
		}
		reply := callOf("list_files", `{"path":"."}`)
		reply.Text, reply.Hold = "Looking.", gates[calls]
		return reply
	})
	return sync.OnceFunc(func() { close(gates[0]) }), sync.OnceFunc(func() { close(gates[1]) })
}

func TestACorrectionJoinsTheRunningTurn(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		first, second := p.inSteps()
		p.start()
		p.say(utterance{chat: theGroup, mention: true, text: "work"})
		p.awaitRequests(1)
		p.say(utterance{chat: theGroup, from: anOwner, mention: true, text: "another's"})
		p.chatter(aStranger, "周四没空")
		p.say(utterance{chat: theGroup, mention: true, text: "不对，改成周五"})
		p.say(utterance{chat: theGroup, mention: true, text: "/tasks"})
		p.eventually("the rest to be in", func() bool { return len(p.bubbles(theGroup)) > 0 })
		first()
		second()
		p.see(theGroup, "did work, 不对，改成周五")
		p.see(theGroup, "echo: another's")
		p.lacks(p.transcript(theGroup), "echo: 不对")
		p.contains(p.model.Requests()[1].Last().Text, "周四没空", "不对")
		equal(p.world, "copies of the group's talk", strings.Count(p.lastBody(), "周四没空"), 1)
	})
}

func TestACorrectionInAGroupOutlastsACrash(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		first, second := p.inSteps()
		p.start()
		p.say(utterance{chat: theGroup, mention: true, text: "work"})
		p.awaitRequests(1)
		p.say(utterance{chat: theGroup, mention: true, text: "不对，改成周五"})
		p.say(utterance{chat: theGroup, mention: true, text: "/tasks"})
		p.eventually("the rest to be in", func() bool { return regexp.MustCompile("task|任务").MatchString(p.transcript(theGroup)) })
		p.kill()
		first()
		second()
		p.launch()
		p.see(theGroup, "did work, 不对，改成周五")
		equal(p.world, "copies of the correction", strings.Count(p.lastBody(), "不对"), 1)
	})
}

func TestACorrectionJoinsOnceAcrossCrashes(t *testing.T) {
	w := newWorld(t)
	first, second := w.inSteps()
	c := w.quietChat()
	c.say("work")
	w.awaitRequests(1)
	c.say("on Friday")
	c.ask("/tasks")
	w.kill()
	first()
	w.launch()
	w.eventually("the correction to reach the model", func() bool { return strings.Contains(w.lastBody(), "on Friday") })
	w.kill()
	second()
	w.launch()
	w.contains(c.await("did work"), "did work, on Friday")
	equal(w, "the next answer", c.ask("next"), "echo: next")
	equal(w, "copies", strings.Count(w.lastBody(), "on Friday"), 2) // the message and its answer
}

func TestBusyQueueGivesEachMessageItsOwnAnswer(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"busy": "queue"})
	first, second := w.inSteps()
	c := w.quietChat()
	c.say("work")
	w.awaitRequests(1)
	c.say("on Friday")
	c.ask("/tasks")
	first()
	second()
	c.await("echo: on Friday")
	w.lacks(c.await("did work"), "Friday")
}

func TestStoppingKeepsWhatWasWritten(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.configure(obj{"streaming": true})
		p.thinkOnce(modeltest.Reply{Text: "Once upon a time there lived a king", Hold: make(chan struct{})})
		p.start()
		p.say(utterance{text: "a story"})
		p.eventually("a preview", func() bool { return strings.Contains(p.previewed(), "Once upon") })
		p.say(utterance{text: "/stop"})
		p.contains(p.see(aMember, "Stopped").text, "Once upon")
		p.say(utterance{text: "go on"})
		p.see(aMember, "echo: go on")
		p.contains(p.lastBody(), "Once upon")
		p.lacks(p.lastBody(), "a king")
	})
}

func TestEditsJoinTheRunningTurnToo(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	first, second := p.inSteps()
	p.start()
	running := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "book Thursday"})
	p.awaitRequests(1)
	p.telegram.Edit(running, telegramtest.Incoming{Text: "book Friday"})
	waiting := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "pay 1000"})
	p.telegram.Edit(waiting, telegramtest.Incoming{Text: "pay 25"})
	p.awaitConfirmation()
	first()
	second()
	p.see(aMember, "did book")
	p.contains(p.lastBody(), "book Friday", "pay 25")
	p.say(utterance{text: "next"})
	p.see(aMember, "echo: next")
	equal(p.world, "answers", len(p.bubbles(aMember)), 2)
}
