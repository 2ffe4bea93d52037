package e2e

import (
	"fmt"
	"sync/atomic"
	"testing"

	discordtest "github.com/parley/parley/internal/fake/discord"
)

// newDiscordWorld fails the test at any refusal but those with the expected codes.
func newDiscordWorld(t *testing.T, expectedCodes ...int) discordWorld {
	d := discordWithFake(newWorld(t))
	t.Cleanup(func() { d.checkDiscord(d.fake, expectedCodes...) })
	return d
}

const discordRoleMention = "<@&" + discordtest.BotRole + "> "

func (d discordWorld) awaitMenu() {
	d.Helper()
	d.eventually("the slash commands to be set", func() bool { return len(d.fake.Calls("/commands")) > 0 })
}

// slash runs a command, and returns what only its user is shown.
func (d discordWorld) slash(user, chat int64, name, text string) string {
	d.Helper()
	token := d.fake.Slash(discordID(user), discordChannel(chat), name, text)
	equal(d.world, "the app has /"+name, token != "", true)
	d.eventually("the command to be answered", func() bool { return len(d.fake.Whispers(token)) > 0 })
	return discordShows(d.fake.Whispers(token)[0])
}

func TestDiscordMentions(t *testing.T) {
	d := newDiscordWorld(t)
	d.start()
	d.chatter(aMember, "<@&"+discordtest.OtherRole+"> @everyone <@"+discordID(anOwner)+"> stand-up")
	for name, fields := range map[string]obj{"a webhook": {"webhook_id": "5"}, "a pin": {"type": 6}} {
		d.fake.Say(discordtest.Incoming{User: discordID(aMember), Channel: discordID(theGroup), Text: discordMention + name, Fields: fields})
	}
	asked := d.chatter(aMember, discordRoleMention+"by role")
	equal(d.world, "the answer replies", d.see(theGroup, "echo: by role").handle.(discordtest.Message).ReplyTo, asked.(string))
	d.contains(d.lastRequest().Last().Text, "@User1 stand-up")
	d.fake.Say(discordtest.Incoming{User: discordID(aMember), Channel: discordID(theGroup), Text: "what now, " + discordMention, Fields: obj{"member": obj{"nick": "Ann"}}})
	d.see(theGroup, "echo: what now, @parley")
	d.contains(d.lastRequest().Last().Text, "speaker: Ann")
	d.lacks(d.lastBody(), "a webhook", "a pin")
	equal(d.world, "model calls", len(d.model.Requests()), 2)

	d.answerWith("@everyone @here `<@1>` `<@&2>`") // the fake notes whom it would ping
	d.contains(d.mention(utterance{text: "ping them"}), "ping them")
	d.see(theGroup, "@everyone @here `<@1>`")
}

func TestDiscordReadsAllThatAMessageHolds(t *testing.T) {
	d := newDiscordWorld(t)
	d.start()
	alert := d.fake.Say(discordtest.Incoming{User: discordID(aMember), Fields: obj{"author": obj{"id": "7", "username": "monitor", "bot": true},
		"components": []obj{{"type": 999}},
		"embeds":     []obj{{"type": "rich", "title": "db1 is down", "fields": []obj{{"name": "since", "value": "noon"}}}}}})
	d.fake.Say(discordtest.Incoming{User: discordID(aMember), ReplyTo: alert, Text: "why?", Fields: obj{
		"flags":             "of a type that is new",
		"sticker_items":     []obj{{"id": "1", "name": "wave"}},
		"poll":              obj{"question": obj{"text": "Reboot?"}, "answers": []obj{{"poll_media": obj{"text": "at once"}}}},
		"message_snapshots": []obj{{"message": obj{"content": "from ops", "attachments": []obj{d.fake.Upload("log.txt", []byte("out of memory"))}}}}}})
	d.awaitRequests(1)
	d.contains(d.lastRequest().Said(), "monitor: db1 is down", "since: noon", "why?", "[sticker: wave]", "[poll] Reboot?", "- at once", "[forwarded]\nfrom ops", "out of memory")
}

func TestDiscordEditsAndDeletions(t *testing.T) {
	d := newDiscordWorld(t)
	d.start()
	group := discordID(theGroup)
	d.fake.Delete(group, d.chatter(aMember, "my password is hunter2").(string))
	d.fake.Edit(group, d.chatter(aMember, "at noon").(string), "at one")
	asked := d.chatter(aMember, discordMention+"where?").(string)
	d.see(theGroup, "echo: where?")
	d.contains(d.lastBody(), "at one")
	d.lacks(d.lastBody(), "hunter2", "at noon")
	d.fake.Edit(group, asked, "")
	d.fake.Edit(group, asked, discordMention+"when?")
	d.see(theGroup, "when?")
	equal(d.world, "model calls", len(d.model.Requests()), 2)
}

func TestDiscordSlashCommands(t *testing.T) {
	const unlisted = -200
	d := newDiscordWorld(t)
	d.fake.AddChannel(discordID(unlisted), "")
	d.start()
	d.awaitMenu()
	d.contains(d.fake.Calls("/commands")[0].Body, `"name":"stop"`, `"zh-CN"`, `"integration_types":[0],"contexts":[0,1]`)
	equal(d.world, "the receipt", d.slash(aMember, aMember, "timezone", "Asia/Shanghai"), "/timezone Asia/Shanghai")
	d.see(aMember, "Asia/Shanghai")
	d.contains(d.slash(aStranger, unlisted, "status", ""), "may not use me here")

	defer d.hold()()
	d.say(utterance{chat: theGroup, mention: true, text: "slow"})
	d.awaitRequests(1)
	d.slash(aMember, theGroup, "stop", "")
	d.see(theGroup, "Stopped")
	equal(d.world, "the unlisted channel", d.transcript(unlisted), "")
}

func TestDiscordThreads(t *testing.T) {
	const threadArchived = 50083
	d := newDiscordWorld(t, threadArchived)
	d.configure(obj{"streaming": true})
	release := d.hold()
	d.start()
	d.say(utterance{chat: theGroup, topic: 1007, mention: true, text: "slow answer"})
	d.see(theGroup, "echo")
	second := d.say(utterance{from: anOwner, chat: theGroup, topic: 1007, mention: true, text: "second"})
	d.eventually("the sign that it waits", func() bool { return d.queued(second) })
	d.fake.Archive(discordID(1007))
	release()
	equal(d.world, "the answer's thread", d.see(theGroup, "echo: slow answer").topic, 1007)
}

func TestDiscordJoinsAThreadWithItsRoot(t *testing.T) {
	d := newDiscordWorld(t)
	d.start()
	root := d.say(utterance{from: anOwner, chat: theGroup, text: "db1 is down", kind: "document", name: "log.txt", data: []byte("out of memory")}).(string)
	d.fake.AddChannel(root, discordID(theGroup))
	inThread := func(text string) {
		d.fake.Say(discordtest.Incoming{User: discordID(aMember), Channel: root, Text: text})
	}
	inThread("since when?")
	inThread(discordMention + "why?")
	d.see(theGroup, "why?")
	d.contains(d.lastRequest().Last().Text, "User1: db1 is down", "out of memory", "since when?")
	inThread(discordMention + "thanks")
	d.see(theGroup, "echo: thanks")
	d.lacks(d.lastRequest().Last().Text, "db1")
	equal(d.world, "in a thread with no root", d.exchange(utterance{chat: theGroup, topic: 1007, mention: true, text: "hi"}).text, "echo: hi")
}

func TestDiscordPreviewThatAKillCutOffBecomesTheAnswer(t *testing.T) {
	d := newDiscordWorld(t)
	d.configure(obj{"streaming": true})
	release := d.hold()
	d.start()
	var sending atomic.Bool
	d.fake.Intercept(func(c discordtest.Call) *discordtest.Fault {
		if c.Route == discordSend && !sending.Swap(true) {
			return &discordtest.Fault{Unanswered: true}
		}
		return nil
	})
	d.say(utterance{text: "slow and long"})
	d.see(aMember, "echo")
	d.kill()
	release()
	d.start()
	d.see(aMember, "echo: slow and long")
	equal(d.world, "messages", len(d.bubbles(aMember)), 1)
}

func TestDiscordSendThatSeemedToFailIsNotRepeated(t *testing.T) {
	d := newDiscordWorld(t)
	d.start()
	d.fake.Intercept(func(c discordtest.Call) *discordtest.Fault {
		return map[string]*discordtest.Fault{discordSend: {Unanswered: true}}[c.Route]
	})
	d.exchange(utterance{text: "once"})
	d.kill()
	d.fake.Intercept(nil)
	d.start()
	d.exchange(utterance{text: "last"})
	equal(d.world, "messages", d.transcript(aMember), "echo: once|echo: last")
	equal(d.world, "sends", len(d.fake.Calls(discordSend)), 3)
}

func TestDiscordSaysWhenAFileIsTooBigToSend(t *testing.T) {
	const tooLarge = 40005
	d := newDiscordWorld(t, tooLarge)
	d.start()
	d.exchange(utterance{kind: "document", name: "big.bin", data: make([]byte, 10<<20+1)})
	d.contains(d.exchange(utterance{text: `send_file {"path":"attachments/big.bin"}`}).text, "big.bin", "too large")
}

func TestDiscordPrivateChatGoesByItsUser(t *testing.T) {
	const unknownChannel = 10003
	d := newDiscordWorld(t, unknownChannel)
	d.agent["assistants"] = obj{"default": obj{"models": []string{"main"}}, "poet": obj{"models": []string{"main"}, "prompt": "Speak in verse."}}
	d.configure(obj{"chats": obj{discordID(aMember): obj{"assistant": "poet"}}})
	d.connectors["hooks"] = obj{"ask": obj{"secret": hookSecret, "to": d.to(aMember), "as": d.to(aMember), "prompt": "Explain."}}
	d.start()
	d.contains(d.postHook("ask", "the disk is full"), "202")
	d.see(aMember, "echo:")
	d.contains(d.lastRequest().System, "Speak in verse.")
	d.exchange(utterance{text: "why?"})
	d.contains(d.lastBody(), "Speak in verse.", "the disk is full")

	d.contains(d.exchange(utterance{from: aStranger, text: "hi"}).text, "pairing code")
	d.contains(d.fails("send", "--to", d.to(aStranger), "x"), discordID(aStranger))
	d.contains(d.fails("send", "--to", d.to(-5), "x"), "Unknown Channel")
}

func TestDiscordScheduleEndsWithItsMakersViewOfTheChannel(t *testing.T) {
	d := newDiscordWorld(t)
	d.start()
	id := d.addJob(theGroup, obj{"reminder": "stand up", "every": "2h"})
	d.fake.Hide(discordID(theGroup), discordID(aMember))
	before := d.transcript(theGroup)
	d.say(utterance{text: jobLine("run", id)})
	d.see(aMember, "no longer")
	equal(d.world, "the channel", d.transcript(theGroup), before)
}

func TestDiscordWithoutTheContentIntent(t *testing.T) {
	t.Parallel()
	for _, stale := range []bool{false, true} {
		t.Run(fmt.Sprint("refused at the gateway ", stale), func(t *testing.T) {
			d := newDiscordWorld(t)
			d.fake.Set(discordtest.Settings{NoContent: true, StaleFlags: stale})
			d.start()
			equal(d.world, "in private", d.exchange(utterance{text: "hi"}).text, "echo: hi")
			d.chatter(anOwner, "lunch at noon?")
			got := d.mention(utterance{text: "summarise the above"})
			d.contains(got, "summarise the above", "withholds", "Message Content intent")
			d.lacks(got, "lunch")
			d.contains(d.exchange(utterance{chat: theGroup, text: discordRoleMention + "hello"}).text, "did not show me", "Message Content intent")
			equal(d.world, "a second try, without the intent", d.fake.Gateway().Identifies == 2, stale)
			d.awaitLog("reads only what mentions it")
		})
	}
}
