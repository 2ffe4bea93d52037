package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	slacktest "github.com/parley/parley/internal/fake/slack"
)

func (w *world) slackChat(fake *slacktest.Server, user string) chat {
	direct := slacktest.Direct(user)
	return chat{w, func(text string) { fake.Say(slacktest.Incoming{User: user, Channel: direct, Text: text}) }, func() (texts []string) {
		for _, m := range fake.Messages(direct) {
			texts = append(texts, m.Text)
		}
		return texts
	}}
}

// addSlack adds direct messages. Slack has no idempotency key, so each kill may repeat the one send that was in the air.
func (tr *traffic) addSlack() {
	fake := tr.newSlack("A1")
	section := slackSection(fake)
	var users []string
	for i := range streamsPerChannel {
		user := fmt.Sprint("U1", i)
		users = append(users, user)
		all := tr.slackChat(fake, user)
		once := chat{tr.world, all.say, func() []string { return slices.Compact(all.heard()) }}
		tr.streams = append(tr.streams, &trafficStream{chat: once, channel: "slack", log: "slack__A1." + user, refused: map[int]bool{}})
		tr.Cleanup(func() {
			equal(tr.world, "a kill repeats one part per Slack chat at most", len(all.heard())-len(once.heard()) <= *crashKills, true)
		})
	}
	section["allowFrom"] = users
	section["busy"] = "queue"
	tr.connectors["slack"] = section
	tr.Cleanup(func() { tr.checkSlack(fake) })
}

func TestSlackSetupLeadsToAnAnswer(t *testing.T) {
	w := newcomer(t)
	w.write("config/agent.json", w.agent)
	fake := w.newSlack("A1")
	flags := func(bot, app string) []string {
		return []string{"setup", "--slack-api-url", fake.URL, "--slack-bot-token", bot, "--slack-app-token", app}
	}
	w.contains(w.fails(flags("xoxb-wrong", fake.AppToken)...), "invalid_auth", `"botToken" must be`)
	w.contains(w.fails(flags(fake.BotToken, "xapp-wrong")...), "invalid_auth", `"appToken" must be`)
	w.contains(w.fails(flags(fake.AppToken, fake.BotToken)...), "mixed up")
	w.contains(w.fails(flags(fake.BotToken, "")...), `"appToken" is empty`)
	w.lacks(w.read("config/connectors.json"), "slack")

	_, code, _ := strings.Cut(w.run(flags(fake.BotToken, fake.AppToken)...), "send @parley this code in a direct message: ")
	code, _, _ = strings.Cut(code, "\n")
	w.launch()
	c := w.slackChat(fake, "U7")
	w.contains(c.ask(code), "owner")
	c.say("hello")
	c.await("echo: hello")
}

func TestSlackDoctor(t *testing.T) {
	s := newSlackWorld(t)
	s.save()
	report := s.diagnose(true)
	s.contains(report, "ok slack:A1: @parley")
	s.lacks(report, "scopes")
	s.fake.Revoke("files:read")
	s.contains(s.diagnose(true), "warn slack:A1: the app lacks the scopes files:read")
	s.fake.Revoke("chat:write")
	s.contains(s.diagnose(false), "fail slack:A1: the app lacks the scopes chat:write, files:read")
	equal(s.world, "sockets", s.fake.Sockets(), 0)
}

func TestSlackRecoversFromARefusedToken(t *testing.T) {
	s := newSlackWorld(t)
	s.fake.Intercept(func(c slacktest.Call) *slacktest.Fault {
		return map[string]*slacktest.Fault{"apps.connections.open": {Error: "token_revoked"}}[c.Method]
	})
	s.save()
	s.launch()
	s.eventually("the status to say why", func() bool { return strings.Contains(s.run("status"), "connections:write") })
	s.fake.Intercept(nil)
	equal(s.world, "answer", s.exchange(utterance{text: "hi"}).text, "echo: hi")
}

func TestSlackSecondBotByConsoleAndToggle(t *testing.T) {
	s := newSlackWorld(t)
	second := s.newSlack("A2")
	s.start()
	v := s.operatorVisit()
	page := v.post(200, "/bots", "new", "", "platform", "slack", "apiUrl", second.URL, "botToken", second.BotToken, "appToken", second.AppToken, "owners", "U2")
	s.lacks(page, s.secrets()...)
	first, other := s.slackChat(s.fake, "U2"), s.slackChat(second, "U2")
	first.ask("apples")
	other.say("pears")
	other.await("echo: pears")
	s.lacks(s.lastBody(), "apples")

	v.post(200, "/connectors", "path", "slack/0", "on", "false")
	s.eventually("the socket to close", func() bool { return s.fake.Sockets() == 0 })
	first.say("while off")
	other.say("still on")
	other.await("echo: still on")
	s.lacks(s.transcript(aMember), "while off")
	v.post(200, "/connectors", "path", "slack/0", "on", "true")
	first.await("echo: while off")
	equal(s.world, "connections of the other bot, and the console's check", len(second.Calls("apps.connections.open")), 2)
}
