package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	slacktest "github.com/parley/parley/internal/fake/slack"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// These tests are of places where two features meet.

func TestAMessageThatABudgetRefusedIsNotActedOnLater(t *testing.T) {
	w := newWorld(t)
	w.atADimeACall()
	w.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyCost": 0.05}}}
	c := w.start().telegramChat(tgMember)
	c.ask("hi")
	c.say("send the mail to Bob")
	w.eventually("the refusal", func() bool { return strings.Contains(w.read(memberLog), "is used up") })
	delete(w.agent, "budgets")
	w.reconfigure("agent.json", w.agent)
	c.say("good morning")
	c.await("echo: good morning")
	w.lacks(w.lastBody(), "Bob")
}

func TestTheModelLearnsThatABackgroundTaskWasStopped(t *testing.T) {
	w := newWorld(t)
	w.neverFinishTasks()
	c := w.quietChat()
	c.ask(delegation("dig", true))
	w.contains(c.ask("/tasks stop all"), "Stopped")
	w.contains(c.ask("how is it going?"), "how is it going?")
	w.contains(w.lastBody(), "no result will come")
	equal(w, "messages in the chat", len(c.heard()), 3)
}

func TestSlackTakesAJoinInItsOwnFormsOfACommand(t *testing.T) {
	w := newWorld(t)
	slack := w.newSlack("A1")
	w.connectors["slack"] = slackSection(slack)
	w.smallIssuer()
	w.start()
	for user, send := range map[string]func(user, join string){
		"U71": func(user, join string) {
			slack.Say(slacktest.Incoming{User: user, Channel: slacktest.Direct(user), Text: "!" + join})
		},
		"U72": func(user, join string) { slack.Command(user, slacktest.Direct(user), join) },
	} {
		bo := w.signOn("bo")
		send(user, strings.TrimPrefix(bo.joinLine(), "/"))
		w.eventually("the console to show "+user, func() bool { return strings.Contains(bo.get(200, "/join"), "slack:"+user) })
	}
}

func TestRetentionLeavesAGroupItsFreshTalk(t *testing.T) {
	w := newWorld(t).onFiles()
	w.set("telegram", obj{"chatIds": []int{-5}})
	w.telegram.DisablePrivacy()
	group := w.start().telegramChat(-5)
	group.say = func(text string) {
		w.telegram.Say(telegramtest.Incoming{From: tgOwner, Chat: -5, Text: text + " @" + telegramtest.Username})
	}
	group.ask("hello")
	w.stop()
	then := time.Now().AddDate(0, 0, -40)
	w.must(os.Chtimes(filepath.Join(w.dir, "sessions/telegram__4242.-5.jsonl"), then, then))
	w.start().telegram.Say(telegramtest.Incoming{From: tgMember, Chat: -5, Text: "lunch at noon"})
	w.eventually("the talk to be stored", func() bool { return w.telegram.Unconfirmed() == 0 })
	w.contains(w.run("retention", "--days", "30", "--apply"), "1 conversation")
	group.ask("summarise the above")
	w.contains(w.lastBody(), "lunch at noon")
}

func TestSlackHintsShowCommandsAsTheyAreTypedThere(t *testing.T) {
	w := newWorld(t)
	slack := w.newSlack("A1")
	w.connectors["slack"] = slackSection(slack)
	w.start()
	member := slackID(aMember)
	for command, hint := range map[string]string{"!tasks stop 123456": "!tasks lists", "!timezone": "`!timezone ", "!resume": "!new"} {
		slack.Say(slacktest.Incoming{User: member, Channel: slacktest.Direct(member), Text: command})
		w.eventually("the hint "+hint, func() bool { return strings.Contains(fmt.Sprint(slack.Messages(slacktest.Direct(member))), hint) })
	}
}

func TestDoctorFindsAPersonalServerThatIsNotInstalled(t *testing.T) {
	w := newWorld(t)
	w.save()
	w.write("config/mcp.json", obj{"mcpServers": obj{"own": obj{"command": "no-such-server", "env": obj{"KEY": "${person:KEY}"}}}})
	report, _, _ := w.try("", "doctor")
	w.contains(report, `"no-such-server" is not installed`)
}

func TestForgetErasesAStrangersRequest(t *testing.T) {
	w := newWorld(t)
	w.start().telegramChat(tgStranger).ask("let me in")
	w.contains(w.run("pair", "list"), "telegram:99")
	w.run("forget", "telegram:99")
	w.lacks(w.run("pair", "list"), "telegram:99")
}
