package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func TestOneTokenCannotKeepOthersWaiting(t *testing.T) {
	w := newWorld(t)
	w.agent["maxConcurrentTurns"] = 16
	release := w.hold()
	defer release()
	owner := w.start().telegramChat(tgOwner)
	flood := w.asker("flood", "member")
	for i := range 60 {
		flood.askWith(obj{"message": "slow", "sessionId": fmt.Sprint(i), "waitSeconds": 0})
	}
	w.awaitRequests(14)
	w.contains(w.run("status", "--json"), `"runningTurns": 14`, `"waitingMessages": 46`)
	equal(w, "answer", owner.ask("hello"), "echo: hello")
	equal(w, "model requests", len(w.model.Requests()), 15)
	release()
	w.awaitRequests(61)
}

func TestOnePersonsWaitingBytesAreBounded(t *testing.T) {
	w := newWorld(t)
	w.agent["limits"] = obj{"waitingBytes": 100_000}
	release := w.hold()
	defer release()
	flood := w.start().asker("flood", "member")
	big := func(session string) obj {
		return obj{"message": "slow" + strings.Repeat(" x", 20_000), "sessionId": session, "waitSeconds": 0}
	}
	flood.askWith(big("a"))
	flood.askWith(big("b"))
	refusal, _ := flood.call("askWithSession", big("c"))
	w.contains(refusal, "limits.waitingBytes")
	equal(w, "another's message", w.asker("other", "member").askWith(big("c")).Status, "running")
	release()
	w.eventually("room again", func() bool { _, refused := flood.call("askWithSession", big("c")); return !refused })
}

func TestCommandsCountTowardsTheRateButStopStillWorks(t *testing.T) {
	w := newWorld(t)
	w.agent["budgets"] = obj{"roles": obj{"member": obj{"messagesPerMinute": 2}}}
	defer w.hold()()
	c := w.quietChat()
	c.say("slow")
	w.awaitRequests(1)
	w.contains(c.ask("/help"), "/stop")
	w.contains(c.ask("/status"), "member")
	w.contains(c.ask("/help"), "2 messages a minute")
	w.contains(c.ask("/stop"), "Stopped.")
}

func TestABacklogIsAnsweredWhole(t *testing.T) {
	const group = -100
	w := newWorld(t)
	w.set("telegram", obj{"chatIds": []int{group}, "respondTo": "all"})
	w.agent["limits"] = obj{"waitingMessages": 5}
	w.agent["budgets"] = obj{"roles": obj{"member": obj{"messagesPerMinute": 3}}}
	for i := range int64(130) {
		w.telegram.Say(telegramtest.Incoming{From: 1000 + i, Chat: group, Text: fmt.Sprint("from ", i)})
	}
	for i := range 10 {
		w.telegramChat(tgMember).say(fmt.Sprint("number ", i))
	}
	w.quietChat().await("echo: number 9")
	w.telegramChat(group).await("echo: from 129")
	equal(w, "messages", len(w.telegram.Messages(0)), 140)
}

func TestAFullQueueIsOnlyItsSendersOwn(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.agent["limits"] = obj{"waitingMessages": 2}
		release := p.hold()
		p.start()
		said := func(text string) func() bool {
			return func() bool { return strings.Contains(fmt.Sprint(p.bubbles(theGroup)), text) }
		}
		p.say(utterance{chat: theGroup, mention: true, text: "slow"})
		p.awaitRequests(1)
		for range 3 {
			p.say(utterance{chat: theGroup, mention: true, text: "more"})
		}
		p.eventually("the refusal", said("limits.waitingMessages"))
		p.say(utterance{chat: theGroup, from: aStranger, mention: true, text: "mine"})
		p.say(utterance{chat: theGroup, from: aStranger, mention: true, text: "/status"})
		p.eventually("the status", said("waiting: 3"))
		release()
		p.eventually("the other's answer", said("echo: mine"))
	})
}

func TestALogThatCannotBeSyncedHoldsUpNoOther(t *testing.T) {
	w := newWorld(t).onFiles()
	broken := w.quietChat()
	broken.ask("one")
	path := filepath.Join(w.dir, memberLog)
	w.must(os.Remove(path))
	w.must(os.Mkdir(path, 0o700))
	w.telegramChat(tgOwner).ask("two")
	w.stop()
	// Rows that were not retired would put their lines back into a log.
	w.must(os.Remove(path))
	w.must(os.Remove(filepath.Join(w.dir, "sessions/telegram__4242.1.jsonl")))
	w.start()
	broken.ask("three")
	w.telegramChat(tgOwner).ask("four")
	w.lacks(w.lastBody(), "echo: two")
}
