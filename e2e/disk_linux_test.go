package e2e

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// limitFiles makes the server's writes past that offset fail, as on a full disk.
func (w *world) limitFiles(bytes uint64) {
	w.Helper()
	var limit unix.Rlimit
	w.must(unix.Prlimit(w.process.Process.Pid, unix.RLIMIT_FSIZE, nil, &limit))
	limit.Cur = min(bytes, limit.Max)
	w.must(unix.Prlimit(w.process.Process.Pid, unix.RLIMIT_FSIZE, &limit, nil))
}

func TestSendersHearOfAFullDisk(t *testing.T) {
	w := newWorld(t).onFiles().start()
	asker := w.asker("a", "member")
	w.limitFiles(1)
	for _, c := range w.memberChats() {
		w.contains(c.ask("hello"), "could not save your message")
	}
	text, _ := asker.call("askWithSession", obj{"message": "hello"})
	w.contains(text, "could not save your message")
	w.contains(w.fails("ask", "hello"), "could not save your message")
	w.limitFiles(unix.RLIM_INFINITY)
	for _, c := range w.memberChats() {
		c.await("echo: hello") // it was never acknowledged, so the platform sent it again
	}
}

func TestDiskFillsDuringATurn(t *testing.T) {
	w := newWorld(t).onFiles()
	release := w.hold()
	c := w.start().telegramChat(tgMember)
	c.say("slow")
	w.awaitLogged("slow")
	before := w.read("sessions/telegram__4242.2.jsonl")
	w.limitFiles(uint64(len(before) + 20))
	release()
	c.await("cannot save the answer")
	equal(w, "the log", w.read("sessions/telegram__4242.2.jsonl"), before)
	w.limitFiles(unix.RLIM_INFINITY)
	c.await("echo: slow")
	equal(w, "the next turn works", strings.HasSuffix(c.ask("next"), "next"), true)
}

func TestRefusedMessageIsTakenWhileAnEarlierTurnRuns(t *testing.T) {
	w := newWorld(t).onFiles()
	w.set("telegram", obj{"streaming": false})
	release := w.hold()
	c := w.start().telegramChat(tgMember)
	c.say("slow")
	w.awaitLogged("slow")
	w.limitFiles(1)
	c.say("one")
	c.await("could not save your message")
	w.limitFiles(unix.RLIM_INFINITY)
	c.say("two")
	w.eventually("both to be confirmed", func() bool { return w.telegram.Unconfirmed() == 0 })
	release()
	c.await("echo: two")
	equal(w, "answers", strings.Join(c.heard()[1:], ", "), "echo: slow, echo: one, echo: two")
}
