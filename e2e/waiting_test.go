package e2e

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func TestASecondMessageDuringAQuestionIsNotLost(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	c.ask(`ask_user {"question":"Which?"}`)
	w.telegram.Say(telegramtest.Incoming{From: tgMember, Text: "red"}, telegramtest.Incoming{From: tgMember, Text: "and a hat"})
	c.await("echo: and a hat")
	w.contains(w.lastBody(), `"content":"red"`)
}

func (p platform) hears(chat int64, text string) {
	p.Helper()
	p.eventually(text, func() bool {
		return slices.ContainsFunc(p.bubbles(chat), func(b bubble) bool { return strings.Contains(b.text, text) })
	})
}

func (p platform) awaitButtons(chat int64, want int) {
	p.Helper()
	p.eventually(fmt.Sprint(want, " buttons"), func() bool {
		n := 0
		for _, b := range p.bubbles(chat) {
			n += len(b.buttons)
		}
		return n == want
	})
}

func TestAPlainYesOrNoAnswersAConfirmation(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		p.configure(obj{"busy": "queue"}) // so that each message that is no answer has its own echo
		p.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "decision": "confirm"}, {"tools": "list_files", "decision": "approve"}}})
		p.start()
		p.say(utterance{chat: theGroup, mention: true, text: `write_file {"path":"a","content":"x"}`})
		p.awaitButtons(theGroup, 2)
		p.say(utterance{chat: theGroup, from: anOwner, text: "no"})
		p.say(utterance{chat: theGroup, text: "好！"})
		p.hears(theGroup, "Wrote 1 bytes")
		p.awaitButtons(theGroup, 0)

		p.say(utterance{text: `write_file {"path":"a","content":"x"}`})
		p.awaitButtons(aMember, 2)
		p.say(utterance{text: "yes, but name it b"})
		p.say(utterance{text: "No."})
		p.hears(aMember, "the request was denied")
		p.hears(aMember, "echo: yes, but name it b")

		p.say(utterance{from: anOwner, text: "hi"})
		p.hears(anOwner, "echo: hi")
		p.say(utterance{text: `list_files {}`})
		p.awaitButtons(anOwner, 2)
		p.say(utterance{text: "yes"}) // which is not the member's to say
		p.say(utterance{chat: theGroup, mention: true, text: `list_files {"path":"."}`})
		p.awaitButtons(anOwner, 4)
		p.say(utterance{from: anOwner, text: "yes"})
		p.hears(anOwner, "echo: yes")
		p.say(utterance{chat: theGroup, mention: true, text: "/stop"})
		p.awaitButtons(anOwner, 2)
		p.say(utterance{from: anOwner, text: "ok"}) // which is about that echo
		p.hears(anOwner, "echo: ok")
		p.say(utterance{chat: theGroup, mention: true, text: `list_files {"path":"."}`})
		p.awaitButtons(anOwner, 4)
		p.say(utterance{from: anOwner, text: "ok"})
		p.hears(anOwner, "Approved")
	})
}

// outage makes the model fail until the returned function is called.
func (w *world) outage() (end func()) {
	var over atomic.Bool
	w.think(func(r modeltest.Request) modeltest.Reply {
		if over.Load() {
			return modeltest.Echo(r)
		}
		return modeltest.Reply{Status: 503, Message: "down"}
	})
	return func() { over.Store(true) }
}

func TestAnOutageIsToldOnceAndOutlasted(t *testing.T) {
	w := newWorld(t)
	w.agent["maxConcurrentTurns"] = 1
	end := w.outage()
	c := w.quietChat()
	w.contains(c.ask("first"), "not answering", "keep trying for up to 30m")
	c.say("second")
	w.contains(w.telegramChat(tgOwner).ask("mine"), "keep trying")
	w.contains(w.fails("ask", "from a script"), "try again in a while")
	for range 3 {
		w.awaitRequests(len(w.model.Requests()) + 2)
		w.stop()
		w.start()
	}
	end()
	c.await("echo: second")
	w.telegramChat(tgOwner).await("echo: mine")
	equal(w, "after the notice", strings.Join(c.heard()[1:], "|"), "echo: first|echo: second")
}

func TestAScheduledTaskOutlastsAnOutageOrIsNamed(t *testing.T) {
	t.Parallel()
	for seconds, want := range map[int]string{1800: "echo: check the oven", 1: "About the scheduled task check the oven: The model is not answering"} {
		t.Run(fmt.Sprint(seconds), func(t *testing.T) {
			w := newWorld(t)
			w.agent["limits"] = obj{"outageSeconds": seconds}
			var over atomic.Bool
			w.think(func(r modeltest.Request) modeltest.Reply {
				if r.Said() == "check the oven" && !over.Load() {
					return modeltest.Reply{Status: 503}
				}
				return modeltest.Echo(r)
			})
			c := w.quietChat()
			c.ask(`schedule {"action":"add","at":"1s","prompt":"check the oven"}`)
			c.await("About the scheduled task check the oven")
			over.Store(true)
			c.await(want)
		})
	}
}

func TestOnlyTheMessageThatKillsTheServerIsSetAside(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"allowFrom": []int{10, 11, 12, 13}})
	gate, poisoned := make(chan struct{}), make(chan struct{}, 100)
	w.think(func(r modeltest.Request) modeltest.Reply {
		if r.Said() == "poison" {
			poisoned <- struct{}{}
		}
		reply := modeltest.Echo(r)
		reply.Hold = gate
		return reply
	})
	w.quietChat()
	for user := int64(11); user <= 13; user++ {
		w.telegramChat(user).say("innocent")
	}
	w.awaitRequests(3)
	guilty := w.telegramChat(10)
	guilty.say("poison")
	for deaths := 0; len(guilty.heard()) == 0; deaths++ {
		w.eventually("the poison to run or be set aside", func() bool { return len(poisoned)+len(guilty.heard()) > 0 })
		if len(poisoned) > 0 {
			<-poisoned
			w.kill()
			w.launch()
		}
		equal(w, "a bounded number of deaths", deaths <= 12, true) // nine, and any that came before it was on disk
	}
	w.contains(guilty.heard()[0], "set that message aside")
	close(gate)
	for user := int64(11); user <= 13; user++ {
		w.telegramChat(user).await("echo: innocent")
	}
}

func TestAKillAfterSIGTERMIsNoCrash(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	c := w.quietChat()
	c.say("slow")
	for i := 1; i <= 4; i++ {
		w.awaitRequests(i)
		w.must(w.process.Process.Signal(syscall.SIGTERM))
		w.eventually("the drain", func() bool { return strings.Contains(w.run("status", "--json"), `"serving": false`) })
		w.run("token", "create", fmt.Sprint("t", i)) // a later commit, so that the earlier ones are on disk
		w.kill()
		w.launch()
	}
	release()
	c.await("echo: slow")
}

func TestChatsAreTidiedAfterAKill(t *testing.T) {
	onEveryPlatform(t, func(p platform) {
		release := p.hold()
		p.start()
		p.say(utterance{text: `ask_user {"question":"Which?","options":["red","blue"]}`})
		p.say(utterance{chat: theGroup, mention: true, text: "slow"})
		p.awaitButtons(aMember, 2)
		p.eventually("the typing sign", p.signalled)
		p.run("token", "create", "t") // a later commit, so that the earlier ones are on disk
		p.kill()
		release()
		p.start()
		p.hears(theGroup, "echo: slow")
		p.hears(aMember, "ended with a restart")
		p.awaitButtons(aMember, 0)
		p.eventually("no reactions", func() bool { return p.reactions() == 0 })
	})
}

func TestFeishuPreviewThatAKillCutOffBecomesTheAnswer(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	w.start()
	var sending atomic.Bool
	w.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		if strings.HasSuffix(c.Path, "/reply") && !sending.Swap(true) {
			return &feishutest.Fault{Unanswered: true}
		}
		return nil
	})
	c := w.feishuChat(fsMember)
	c.say("slow and long")
	w.eventually("the preview", func() bool { return len(w.feishu.Messages("")) == 1 })
	w.kill()
	release()
	w.start()
	c.await("echo: slow and long")
	equal(w, "messages", len(w.feishu.Messages("")), 1)
}

func TestAServerThatDiesWithoutTheMessageClearsIt(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	c := w.quietChat()
	c.say("slow")
	w.awaitLogged("slow")
	for i := 1; i <= 3; i++ {
		w.awaitRequests(i)
		w.kill()
		w.launch()
	}
	w.eventually("the recess", func() bool {
		var blame int
		w.inDatabase(`SELECT max(crashes) FROM inbox`, nil, &blame)
		return blame == 0
	})
	w.kill()
	release()
	w.launch()
	c.await("echo: slow")
}

func TestSeveralGuiltyMessagesOnOneSlotAreAllSetAsideAndLeftOut(t *testing.T) {
	w := newWorld(t)
	w.agent["maxConcurrentTurns"] = 1
	w.set("telegram", obj{"allowFrom": []int{10, 11}})
	poisoned := make(chan struct{}, 100)
	w.think(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Echo(r)
		if strings.Contains(string(r.Body), "poison") {
			poisoned <- struct{}{}
			reply.Hold = make(chan struct{})
		}
		return reply
	})
	w.quietChat()
	first, second := w.telegramChat(10), w.telegramChat(11)
	first.say("poison")
	second.say("poison")
	w.eventually("both to be stored", func() bool { return w.telegram.Unconfirmed() == 0 })
	bothTold := func() bool { return len(first.heard()) > 0 && len(second.heard()) > 0 }
	for deaths := 0; !bothTold(); deaths++ {
		w.eventually("a poison to run, or both to be set aside", func() bool { return len(poisoned) > 0 || bothTold() })
		if len(poisoned) > 0 {
			w.kill()
			for len(poisoned) > 0 {
				<-poisoned
			}
			w.launch()
		}
		equal(w, "a bounded number of deaths", deaths <= 24, true)
	}
	first.say("innocent")
	first.await("echo: innocent")
}
