package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

const writeA = `write_file {"path":"a","content":"x"}`

// guardedWrites starts a world in which write_file needs that decision.
func guardedWrites(t *testing.T, decision string) (w *world, member, owner chat) {
	t.Helper()
	w = newWorld(t)
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "decision": decision}}})
	member = w.quietChat()
	owner = w.telegramChat(tgOwner)
	owner.ask("hi") // a bot cannot write first
	return w, member, owner
}

func TestAnOkApprovesNothingThatWasNotShown(t *testing.T) {
	w, member, owner := guardedWrites(t, "approve")
	var tried atomic.Bool
	w.telegram.Intercept(func(call telegramtest.Call) *telegramtest.Fault {
		if strings.Contains(fmt.Sprint(call), "/approve") && !tried.Swap(true) {
			return &telegramtest.Fault{Code: 429, RetryAfter: 2}
		}
		return nil
	})
	member.say(writeA)
	w.eventually("the question to be held up", tried.Load)
	owner.say("ok")
	owner.await("echo: ok")
	w.contains(w.run("approvals"), "write_file")
}

func TestAnOwnersYesIsAboutTheLastThingSaid(t *testing.T) {
	w, member, owner := guardedWrites(t, "approve")
	member.ask(writeA)
	owner.ask("shall we book the table?")
	w.contains(owner.ask("好"), "echo: 好")
	member.say("/stop")
	member.await("Stopped")

	member.ask(writeA)
	w.contains(owner.ask("ＹＥＳ, please"), "Approved")
}

func TestOtherWordsToAConfirmationGetAHint(t *testing.T) {
	_, member, _ := guardedWrites(t, "confirm")
	member.ask(writeA)
	member.say("what is this?")
	member.await("with yes or no first")
	member.say("no thanks")
	member.await("echo: what is this?")
}

func TestOnePersonCannotTakeEveryQuestion(t *testing.T) {
	w, _, owner := guardedWrites(t, "confirm")
	flood := w.asker("flood", "member")
	for i := range 20 {
		flood.askWith(obj{"message": writeA, "sessionId": fmt.Sprint(i), "waitSeconds": 0})
	}
	w.eventually("the owner to be asked", func() bool { return len(owner.heard()) == 1+20 })
	text, _ := flood.call("askWithSession", obj{"message": writeA})
	w.contains(text, "questions are waiting already")
	w.contains(owner.ask(`ask_user {"question":"Which day?"}`), "Which day?")
}
