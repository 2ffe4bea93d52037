package e2e

import (
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// crash is kill -9 and a new start, once no reply is on its way: such a one may be sent twice.
func (w *world) crash() {
	w.Helper()
	w.eventually("the outbox to empty", func() bool {
		var waiting int
		w.inDatabase(`SELECT count(*) FROM outbox`, nil, &waiting)
		return waiting == 0
	})
	w.kill()
	w.start()
}

func TestUndoTakesBackExchangesAndRewritesNothing(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	w.contains(c.ask("/undo"), "no earlier message")
	c.ask("apples")
	c.ask(`write_file {"path":"pears.txt","content":"x"}`)
	c.ask("plums")
	before := w.read("sessions/telegram__4242.2.jsonl")
	w.lacks(c.ask("/undo"), "already run")
	w.contains(c.ask("/undo"), "Took back", "already run", "write_file")
	w.kill()
	w.start()
	c.ask("next")
	w.contains(w.lastBody(), "apples", "were not reversed: write_file")
	w.lacks(w.lastBody(), "plums")
	equal(w, "the log only grew", strings.HasPrefix(w.read("sessions/telegram__4242.2.jsonl"), before), true)
	w.lacks(c.ask(`history_search {"query":"plums echo"}`), "echo: plums")
}

func TestRetryAnswersAgainAlsoAcrossACrash(t *testing.T) {
	w := newWorld(t)
	w.thinkOnce(modeltest.Reply{Text: "a poor answer"}, modeltest.Reply{Text: "never seen whole", Hold: make(chan struct{})})
	c := w.quietChat()
	c.ask("为什么？")
	c.say("/retry")
	w.awaitRequests(2)
	w.kill()
	w.launch()
	c.await("echo: 为什么？")
	equal(w, "messages", len(w.lastRequest().Messages), 1)

	c.ask(`write_file {"path":"a","content":"x"}`)
	w.contains(c.ask("/retry"), "already run", "write_file", "got:")
}

func TestInAGroupOnlyTheSpeakerOrAnOwnerRevises(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.write("config/tools.json", obj{"policy": []obj{{"tools": "list_files", "roles": []string{"member"}, "decision": "deny"}}})
		p.start()
		ask := func(from int64, text, answer string) {
			p.Helper()
			before := len(p.bubbles(theGroup))
			p.say(utterance{chat: theGroup, from: from, mention: true, text: text})
			p.eventually("an answer to "+text, func() bool { return len(p.bubbles(theGroup)) > before })
			p.contains(p.bubbles(theGroup)[before].text, answer)
		}
		ask(anOwner, "mine", "echo: mine")
		ask(aMember, "/undo", "someone else's")
		ask(aMember, "/retry", "someone else's")
		ask(aMember, "theirs", "echo: theirs")
		ask(anOwner, "/retry", "echo: theirs")
		equal(p.world, "the retry has the owner's tools", p.lastRequest().Has("list_files"), false)
		ask(aMember, "/undo", "Took back")
		ask(anOwner, "/new", "")
		ask(aMember, "/resume 1", "Only whoever")
		ask(anOwner, "/resume 1", "mine")
	})
}

func TestResumeReturnsToWhatNewPutAway(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	w.contains(c.ask("/resume"), "Nothing has been put away")
	for _, said := range []string{"apples", "/new", "/new", "pears", "/new", "plums"} {
		c.ask(said)
	}
	listed := c.ask("/resume")
	w.contains(listed, "pears", "apples")
	w.lacks(listed, "plums")
	w.contains(c.ask("/resume ２"), "apples")
	c.ask("cider")
	w.contains(w.lastBody(), "apples")
	w.lacks(w.lastBody(), "pears")
	w.lacks(w.lastBody(), "plums")

	w.contains(c.ask("/resume 1"), "plums")
	w.kill()
	w.start()
	listed = c.ask("/resume")
	w.contains(listed, "cider", "pears")
	w.lacks(listed, "apples") // it goes on in the one with cider
	c.ask("/resume 1")
	c.ask("juice")
	w.contains(w.lastBody(), "apples", "cider")
	w.lacks(w.lastBody(), "plums")
}

func TestSecondThoughtsInAChineseGroupOutlastACrash(t *testing.T) {
	onBothPlatforms(t, func(p platform) {
		p.configure(obj{"language": "zh"})
		p.start()
		p.tell(aMember, theGroup, "苹果")
		p.tell(aMember, theGroup, "/new")
		p.tell(aMember, theGroup, `memory_save {"text":"周五聚餐"}`)
		p.crash()
		p.contains(p.tell(aStranger, theGroup, "/undo"), "别人发的")
		p.contains(p.tell(aStranger, theGroup, "/retry"), "别人发的")
		p.contains(p.tell(aStranger, theGroup, "/resume 1"), "只有收起")
		p.contains(p.tell(aMember, theGroup, "/retry"), "已经执行", "memory_save")
		p.contains(p.tell(aMember, theGroup, "/undo"), "已撤回")
		equal(p.world, "copies of the note", strings.Count(p.tell(anOwner, theGroup, "/memory"), "周五聚餐"), 1)
		p.contains(p.tell(aMember, 0, "/resume"), "还没有被")
		p.contains(p.tell(aMember, theGroup, "/resume 1"), "已回到", "苹果")
	})
}

func TestAnEditOfWhatIsGoneIsToldSo(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	first, second := p.inSteps()
	p.start()
	edit := func(message any, want string) {
		p.Helper()
		before := len(p.bubbles(aMember))
		p.telegram.Edit(message.(obj), telegramtest.Incoming{Text: "quinces"})
		p.eventually("an answer to the edit", func() bool { return len(p.bubbles(aMember)) > before })
		p.contains(p.bubbles(aMember)[before].text, want)
	}
	p.telegram.Open(aMember)
	p.run("send", "--to", p.to(aMember), "an alert")
	work := p.say(utterance{text: "work"})
	p.awaitRequests(1)
	joined := p.say(utterance{text: "on Friday"})
	p.awaitConfirmation()
	first()
	second()
	p.see(aMember, "on Friday")
	p.tell(aMember, 0, "/undo")
	p.crash()
	edit(work, "Send it as a new message")
	edit(joined, "Send it as a new message")
	p.model.Script(modeltest.Echo)
	apples := p.say(utterance{text: "apples"})
	p.see(aMember, "echo: apples")
	p.lacks(p.lastBody(), "quinces", "on Friday")

	p.tell(aMember, 0, "pears")
	p.tell(aMember, 0, "/undo")
	edit(apples, "echo: quinces") // it is the latest again
	p.tell(aMember, 0, "/new")
	edit(apples, "Send it as a new message")
	p.tell(aMember, 0, "plums")
	p.lacks(p.lastBody(), "quinces")
}
