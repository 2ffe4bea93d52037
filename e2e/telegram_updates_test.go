package e2e

import (
	"strings"
	"testing"
	"time"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func (w *world) awaitConfirmation() {
	w.Helper()
	w.eventually("the updates to be confirmed", func() bool { return w.telegram.Unconfirmed() == 0 })
}

func TestTelegramEditsAreKnownByTheNextTurn(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.answerWith("ok")
	p.start()
	first := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "meet at three"})
	p.see(aMember, "ok")
	p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "so that is not the latest"})
	for _, words := range []string{"meet at three", "meet at four", "meet at four", "meet at five", "meet at four"} { // a reaction can repeat the words
		p.telegram.Edit(first, telegramtest.Incoming{Text: words})
	}
	p.awaitConfirmation()
	p.kill()
	p.start()
	said := p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "when?"}).Last().Text
	equal(p.world, "edits in "+said, strings.Count(said, "edited"), 3)
	p.contains(said[strings.LastIndex(said, "edited"):], "meet at four", "when?")
	equal(p.world, "model requests", len(p.model.Requests()), 3)
	equal(p.world, "answers", p.transcript(aMember), "ok|ok|ok")

	p.telegram.Edit(first, telegramtest.Incoming{Text: "/new"})
	p.see(aMember, "does not run a command")
	p.contains(string(p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "still?"}).Body), "meet at four")
}

func TestEditingTheLatestMessageAnswersItAgain(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	sent := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: `write_file {"path":"a","content":"x"}`})
	p.see(aMember, "got:")
	p.telegram.Edit(sent, telegramtest.Incoming{Text: "三点见"})
	p.contains(p.see(aMember, "echo: 三点见").text, "already run", "write_file")
	p.telegram.Edit(sent, telegramtest.Incoming{Text: "三点见"}) // as a reaction makes
	p.telegram.Edit(sent, telegramtest.Incoming{Text: "四点见"})
	p.see(aMember, "四点见")
	p.lacks(p.lastBody(), "三点见")
	equal(p.world, "answers", len(p.bubbles(aMember)), 3)
}

func TestTelegramEditsPassWaitingMessages(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	release := p.hold()
	p.start()
	running := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "slow apples"})
	p.awaitRequests(1)
	waiting := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "tpyo"})
	p.telegram.Edit(waiting, telegramtest.Incoming{Text: "typo"})
	p.telegram.Edit(running, telegramtest.Incoming{Text: "slow pears"})
	p.awaitConfirmation()
	release()
	p.see(aMember, "typo")
	p.contains(p.lastRequest().Last().Text, "slow pears", "typo")
	p.lacks(string(p.lastRequest().Body), "tpyo")
	equal(p.world, "model requests", len(p.model.Requests()), 2)
}

func TestTelegramEditsFollowAdmission(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.answerWith("ok")
	p.start()
	edit := func(in telegramtest.Incoming, words string) {
		p.telegram.Edit(p.telegram.Say(in), telegramtest.Incoming{Text: words})
		p.awaitConfirmation()
	}
	asked := p.telegram.Say(telegramtest.Incoming{From: aMember, Chat: -5, Text: tgMention + " hello"})
	p.see(-5, "ok")
	p.telegram.Edit(asked, telegramtest.Incoming{Text: "without the mention"})
	p.eventually("its new answer", func() bool { return len(p.bubbles(-5)) == 2 })
	edit(telegramtest.Incoming{From: aStranger, Chat: -5, Text: tgMention + " hi"}, tgMention+" a stranger's words")
	edit(telegramtest.Incoming{From: aMember, Chat: -5, Text: "aside"}, "the group's own talk")
	edit(telegramtest.Incoming{From: aMember, Chat: -5, Text: "forgot"}, tgMention+" with the mention added")
	body := string(p.telegramTurn(telegramtest.Incoming{From: anOwner, Chat: -5, Text: tgMention + " next"}).Body)
	p.contains(body, "without the mention", "with the mention added")
	p.lacks(p.transcript(-5), "ok|ok|ok|ok")
	equal(p.world, "model requests", len(p.model.Requests()), 3)
}

func TestTelegramAnEditAnswersNoQuestionAndRepeatsNoFile(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	photo := p.telegramPhoto(8)
	captioned := p.telegram.Say(telegramtest.Incoming{From: aMember, Text: "a cat", Fields: obj{"photo": photo}})
	p.see(aMember, "a cat")
	p.exchange(utterance{text: `ask_user {"question":"Which?"}`})
	p.telegram.Edit(captioned, telegramtest.Incoming{Text: "a dog", Fields: obj{"photo": photo}})
	p.say(utterance{text: "blue"})
	p.see(aMember, "got: blue")
	request := p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "so?"})
	p.contains(request.Last().Text, "a dog")
	equal(p.world, "pictures with a new caption", request.Last().Media, 0)

	p.telegram.Edit(captioned, telegramtest.Incoming{Text: "a dog", Fields: obj{"photo": p.telegramPhoto(900)}})
	equal(p.world, "a replaced picture", p.telegramTurn(telegramtest.Incoming{From: aMember, Text: "now?"}).Last().Media, 1)
}

func TestTelegramStopButton(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.configure(obj{"streaming": true})
	release := p.hold()
	p.start()
	var press func()
	p.say(utterance{topic: 9, text: "slow one"})
	p.eventually("a stop button", func() bool {
		press = p.telegram.StopButton(aMember)
		return press != nil
	})
	press()
	p.see(aMember, "Stopped.")

	p.say(utterance{topic: 9, text: "slow two"})
	p.awaitRequests(2)
	press() // too late for its own answer
	p.awaitConfirmation()
	release()
	p.see(aMember, "echo:")
	p.lacks(p.transcript(aMember), "Stopped.|Stopped.", "Nothing is running")
	p.tidy()
}

func TestTelegramStreamsByEditsIfAsked(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.configure(obj{"streaming": true, "drafts": false})
	release := p.hold()
	p.start()
	equal(p.world, "preview", p.exchange(utterance{text: "slow one"}).text, "echo: s")
	release()
	p.see(aMember, "echo: slow one")
	equal(p.world, "messages", p.transcript(aMember), "echo: slow one")
	equal(p.world, "drafts", len(p.telegram.Calls("sendMessageDraft")), 0)
}

// A slow machine can only lower the count of polls.
func TestTelegramServerThatIgnoresTheTimeout(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.telegram.IgnoreTimeout()
	started := time.Now()
	p.start()
	p.eventually("some polls", func() bool { return len(p.telegram.Calls("getUpdates")) >= 4 })
	equal(p.world, "answer", p.exchange(utterance{text: "hi"}).text, "echo: hi")
	if polls, took := len(p.telegram.Calls("getUpdates")), time.Since(started); polls > 4+int(took.Seconds()) {
		t.Errorf("%d polls in %v", polls, took)
	}
}
