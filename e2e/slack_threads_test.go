package e2e

import (
	"regexp"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	slacktest "github.com/parley/parley/internal/fake/slack"
)

// A slackWorld is for tests in Slack's own terms.
type slackWorld struct {
	platform
	fake *slacktest.Server
}

func newSlackWorld(t *testing.T) slackWorld {
	p, fake := slackWithFake(newWorld(t))
	t.Cleanup(p.tidy)
	return slackWorld{p, fake}
}

// post writes in the group as a member, and returns the ts.
func (s slackWorld) post(thread, text string) string {
	return s.fake.Say(slacktest.Incoming{User: slackID(aMember), Channel: slackID(theGroup), Thread: thread, Text: text})
}

// threadOf waits for a message in the group, and returns the thread that it is in.
func (s slackWorld) threadOf(text string) string {
	s.Helper()
	return s.see(theGroup, text).handle.(slacktest.Message).Thread
}

func (s slackWorld) unacknowledged() (n int) {
	for _, e := range s.fake.Envelopes() {
		if !e.Acked {
			n++
		}
	}
	return n
}

func (s slackWorld) awaitAcks() {
	s.Helper()
	s.eventually("every envelope to be acknowledged", func() bool { return s.unacknowledged() == 0 })
}

func TestSlackAnswersInAThreadAndFollowsIt(t *testing.T) {
	s := newSlackWorld(t)
	s.start()
	s.post("", "we ship on Friday")
	first := s.post("", slackMention+"summarise the above")
	equal(s.world, "the answer's thread", s.threadOf("echo: summarise"), first)
	s.contains(s.lastRequest().Last().Text, `"from":"User2","text":"we ship on Friday"`)

	second := s.post("", slackMention+"translate the above")
	equal(s.world, "the second answer's thread", s.threadOf("echo: translate"), second)
	s.contains(s.lastRequest().Last().Text, "we ship on Friday")
	s.lacks(s.lastBody(), "summarise the above")

	s.awaitAcks()
	s.stop()
	s.start()
	s.post("", "not for the bot")
	s.post(first, "<@U1> do you agree?")
	s.fake.Say(slacktest.Incoming{User: slackID(anOwner), Channel: slackID(theGroup), Thread: s.post("", "lunch?"), Text: "at noon"})
	s.post(first, "shorter, please")
	equal(s.world, "the follow-up's thread", s.threadOf("echo: shorter"), first)
	s.contains(s.lastBody(), "echo: summarise the above", "@User1 do you agree?")
	s.lacks(s.lastBody(), "translate the above", "not for the bot", "at noon")
	equal(s.world, "model calls", len(s.model.Requests()), 3)
}

func TestSlackJoinsAThreadWithItsRoot(t *testing.T) {
	s := newSlackWorld(t)
	s.start()
	root := slackID(1001)
	s.fake.Seed(slackID(theGroup), root, slackID(anOwner), "db1 is down &amp; out")
	s.post(root, "!status")
	equal(s.world, "the command's thread", s.threadOf("Assistant"), root)
	s.post(root, "since when?")
	s.post(root, slackMention+"why?")
	s.see(theGroup, "why?")
	s.contains(s.lastRequest().Last().Text, "User1: db1 is down & out", "since when?")
	s.post(root, "thanks")
	s.see(theGroup, "echo: thanks")
	equal(s.world, "look-ups of the root", len(s.fake.Calls("conversations.replies")), 1)
}

func TestSlackAnswersAReplyToItsOwnPost(t *testing.T) {
	s := newSlackWorld(t)
	s.start()
	s.run("send", "--to", s.to(theGroup), "the disk is full")
	root := s.see(theGroup, "the disk is full").handle.(slacktest.Message).TS
	s.post(root, "<@U1> yours?")
	s.post(root, "why?")
	equal(s.world, "the answer's thread", s.threadOf("why?"), root)
	s.contains(s.lastRequest().Last().Text, "the disk is full", "@User1 yours?")
	equal(s.world, "model calls", len(s.model.Requests()), 1)
}

func TestSlackThreadsShareTheirChannelsNotesAndSchedules(t *testing.T) {
	const otherChannel = -200
	s := newSlackWorld(t)
	s.start()
	s.tell(aMember, 0, `memory_save {"text":"I am vegetarian"}`)
	s.addJob(0, obj{"reminder": "see the dentist", "every": "2h"})
	inANewThread := func(text string) string {
		before := len(s.bubbles(theGroup))
		s.post("", slackMention+text)
		s.eventually("the answer to "+text, func() bool { return len(s.bubbles(theGroup)) > before })
		return s.bubbles(theGroup)[before].text
	}
	inANewThread(`memory_save {"text":"we ship on Friday"}`)
	inANewThread(`schedule {"action":"add","reminder":"stand up","every":"2h"}`)
	s.contains(inANewThread(`schedule {"action":"list"}`), "stand up")
	s.contains(s.lastBody(), "we ship on Friday")
	s.lacks(s.lastBody(), "vegetarian", "dentist")
	s.contains(inANewThread("/schedules"), "stand up")
	s.contains(inANewThread("/memory"), "we ship on Friday")

	s.tell(aMember, otherChannel, `schedule {"action":"list"}`)
	s.lacks(s.lastBody(), "we ship", "stand up")
}

func TestSlackRepeatsAreOneTurn(t *testing.T) {
	s := newSlackWorld(t)
	root := s.post("", slackMention+"once") // while nothing is connected, and as two events
	s.start()
	s.post(root, slackMention+"/status")
	s.see(theGroup, "echo: once")
	s.see(theGroup, "Assistant")
	s.awaitAcks()
	s.fake.Repeat()
	s.awaitAcks()
	s.fake.Edit(slackID(theGroup), root, slackMention+"once")
	s.fake.Disconnect()
	s.post(root, "last")
	s.see(theGroup, "echo: last")
	equal(s.world, "messages", len(s.bubbles(theGroup)), 3)
	equal(s.world, "model calls", len(s.model.Requests()), 2)
}

func TestSlackEditsAndDeletions(t *testing.T) {
	s := newSlackWorld(t)
	s.start()
	group := slackID(theGroup)
	s.fake.Delete(group, s.post("", "my password is hunter2"))
	s.fake.Edit(group, s.post("", "at noon"), "at one")
	root := s.post("", slackMention+"where?")
	s.see(theGroup, "echo: where?")
	s.contains(s.lastBody(), "at one")
	s.lacks(s.lastBody(), "hunter2", "at noon")
	s.fake.Edit(group, root, slackMention+"when?")
	equal(s.world, "the thread of the edit's answer", s.threadOf("when?"), root)
}

func TestSlackQuestionNamesCommandsThatCanBeTyped(t *testing.T) {
	s := newSlackWorld(t)
	s.write("config/tools.json", toJSON(writingNeeds("confirm")))
	s.start()
	question := s.exchange(utterance{text: writeApples}).text
	s.lacks(question, "/approve", "/deny")
	s.say(utterance{text: regexp.MustCompile(`!approve \w+`).FindString(question)})
	s.see(aMember, "got: ")
}

func TestSlackCommands(t *testing.T) {
	s := newSlackWorld(t)
	s.start()
	s.fake.Command(slackID(aMember), slackChannel(aMember), "")
	s.contains(s.see(aMember, "!new").text, "!status", "type ! instead")
	s.exchange(utterance{from: aStranger, text: "hi"})
	s.see(anOwner, "asks to use").press(anOwner, 0)
	s.see(aStranger, "try !help")
	s.fake.Command(slackID(aMember), slackID(theGroup), "status")
	equal(s.world, "the thread", s.threadOf("Assistant"), "")
	s.fake.Command(slackID(aMember), slackID(theGroup), "what is 1 &lt; 2?")
	s.see(theGroup, "echo: what is 1 < 2?")
	for _, sentence := range []string{"Help me write this", "new ideas for lunch"} {
		s.fake.Command(slackID(aMember), slackChannel(aMember), sentence)
		s.see(aMember, "echo: "+sentence)
	}
	equal(s.world, "not a command", s.exchange(utterance{text: "!important"}).text, "echo: !important")

	defer s.hold()()
	root := s.post("", slackMention+"slow")
	s.awaitRequests(3)
	s.post(root, "!stop")
	equal(s.world, "the thread that was stopped", s.threadOf("Stopped"), root)
}

func TestSlackTextArrivesAsItWasSeen(t *testing.T) {
	s := newSlackWorld(t)
	s.start()
	s.fake.Say(slacktest.Incoming{User: slackID(aMember), Channel: slackChannel(aMember),
		Text:   "<@U1> <#C1|ops> <!here> <http://a.example|a.example> <https://b.example?x=1&amp;y=2|the doc> &lt;@U1&gt; &amp;lt;",
		Files:  []obj{{"id": s.fake.Upload("", []byte("from another workspace"))["id"], "file_access": "check_file_info"}},
		Fields: obj{"blocks": "a shape that the library does not know"}})
	s.awaitRequests(1)
	s.contains(s.lastRequest().Said(), "@User1 #ops @here a.example [the doc](https://b.example?x=1&y=2) <@U1> &lt;", "from another workspace")
	s.see(aMember, "echo:")
	s.fake.Revoke("files:read")
	s.exchange(utterance{kind: "document", name: "a.txt", data: []byte("x")})
	s.eventually("the model to hear why", func() bool { return strings.Contains(s.lastBody(), "files:read") })
}

func TestSlackStreamGivesAWholeAnswer(t *testing.T) {
	for _, mode := range []string{"open", "ended", "ended at the last"} {
		t.Run(mode, func(t *testing.T) { newSlackWorld(t).streamInSteps(mode) })
	}
}

func (s slackWorld) streamInSteps(mode string) {
	s.configure(obj{"streaming": true, "quiet": true})
	ending := strings.TrimSpace(strings.Repeat("很长的回答 ", 1000)) // over what an edit's text takes
	steps := []string{"One.", "Two.", ending}
	gate := make(chan struct{})
	s.model.Script(func(modeltest.Request) modeltest.Reply {
		step := len(s.model.Requests()) - 1
		if step > 0 {
			select {
			case <-gate:
			case <-s.Context().Done():
			}
		}
		reply := modeltest.Reply{Text: steps[step]}
		if step < 2 {
			reply.Calls = []modeltest.Call{{Name: "list_files", Arguments: "{}"}}
		}
		return reply
	})
	s.start()
	s.post("", slackMention+"go")
	streaming := func(text string) bool { return s.see(theGroup, text).handle.(slacktest.Message).Streaming }
	equal(s.world, "it streams", streaming("One."), true)
	if mode == "ended" {
		s.fake.EndStreams()
	}
	gate <- struct{}{}
	equal(s.world, "it still streams", streaming("Two."), mode != "ended")
	if mode == "ended at the last" {
		s.fake.EndStreams()
	}
	close(gate)
	s.eventually("the end", func() bool { return !streaming(ending) })
	equal(s.world, "messages", s.transcript(theGroup), strings.Join(steps, "\n\n"))
}

// The check of every Slack test, that no message notified anyone, is the point of this one.
func TestSlackAnswersPingNobody(t *testing.T) {
	s := newSlackWorld(t)
	s.start()
	for _, said := range []string{"<!channel> <@U1> @here", "**hi** <!here|here> @everyone &lt;!channel&gt;", "`<@U1>`\n```\n<!subteam^S1>\n```"} {
		s.answerWith(said)
		s.contains(s.exchange(utterance{text: "ping"}).text, "\u2060")
	}
}

func TestSlackStopInTheChannelEndsOnesOwnThreads(t *testing.T) {
	s := newSlackWorld(t)
	defer s.hold()()
	s.start()
	root := s.post("", slackMention+"slow")
	s.awaitRequests(1)
	s.fake.Say(slacktest.Incoming{User: slackID(anOwner), Channel: slackID(theGroup), Text: "!stop"})
	s.see(theGroup, "Nothing is running")
	s.post("", "!stop")
	equal(s.world, "the thread that was stopped", s.threadOf("Stopped"), root)
}
