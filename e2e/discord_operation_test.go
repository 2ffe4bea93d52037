package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	discordtest "github.com/parley/parley/internal/fake/discord"
)

func (w *world) discordChat(fake *discordtest.Server, user int64) chat {
	return chat{w, func(text string) { fake.Say(discordtest.Incoming{User: discordID(user), Text: text}) }, func() (texts []string) {
		for _, m := range fake.Messages(discordChannel(user)) {
			texts = append(texts, discordShows(m.Text))
		}
		return texts
	}}
}

// addDiscord adds direct messages, with previews. Once the chats are known, some absences outlast the session.
func (tr *traffic) addDiscord() {
	fake := tr.newDiscord(discordBot)
	section := discordSection(fake)
	filler := regexp.MustCompile(`^((and|so|on)\s*)+$`) // a long answer's paragraph takes several messages
	var users []string
	var streams []*trafficStream
	for i := range int64(streamsPerChannel) {
		user := 10 + i
		all := tr.discordChat(fake, user)
		say := func(text string) {
			known := !slices.ContainsFunc(streams, func(s *trafficStream) bool { return len(s.sent) <= maxUnanswered+1 })
			if known {
				fake.Expire()
			}
			all.say(text)
		}
		heard := func() []string { return slices.DeleteFunc(all.heard(), filler.MatchString) }
		users = append(users, discordID(user))
		streams = append(streams, &trafficStream{chat: chat{tr.world, say, heard}, channel: "discord",
			log: "discord__" + discordBot + ".dm" + discordID(user), refused: map[int]bool{}})
		tr.Cleanup(func() {
			whole := strings.Join(all.heard(), " ")
			equal(tr.world, "the filler of long answers", strings.Count(whole, "and"), 390*strings.Count(whole, " of 3"))
		})
	}
	tr.streams = append(tr.streams, streams...)
	section["allowFrom"], section["busy"], section["streaming"] = users, "queue", true
	tr.connectors["discord"] = section
	tr.Cleanup(func() {
		tr.Logf("Discord's gateway: %+v", fake.Gateway())
		tr.checkDiscord(fake)
	})
}

func TestDiscordSetupLeadsToAnAnswer(t *testing.T) {
	w := newcomer(t)
	w.write("config/agent.json", w.agent)
	fake := w.newDiscord(discordBot)
	fake.Set(discordtest.Settings{NoGuild: true})
	flags := func(token string) []string {
		return []string{"setup", "--discord-api-url", fake.URL, "--discord-token", token}
	}
	w.contains(w.fails(flags("the-client-secret")...), "token is refused", "Bot page")
	w.lacks(w.read("config/connectors.json"), "discord")

	out := w.run(flags(fake.Token)...)
	report, _, _ := w.try("", "doctor")
	w.contains(report, "https://discord.com/oauth2/authorize?client_id="+discordBot+"&scope=bot+applications.commands&permissions=274878008384")
	_, code, _ := strings.Cut(out, "to become its owner: ")
	code, _, _ = strings.Cut(code, "\n")
	w.launch()
	w.awaitConnectors()
	c := w.discordChat(fake, 7)
	w.contains(c.ask(code), "owner")
	c.say("hello")
	c.await("echo: hello")
}

func TestDiscordDoctor(t *testing.T) {
	d := newDiscordWorld(t, 401)
	d.save()
	name := "discord:" + discordBot
	report := d.diagnose(true)
	d.contains(report, "ok "+name+": @parley")
	d.lacks(report, "warn "+name)
	d.fake.Set(discordtest.Settings{NoContent: true, NoGuild: true, InteractionsURL: "https://example.com/other"})
	d.contains(d.diagnose(true), "warn "+name+": the Message Content intent is off", "in no server", "Interactions Endpoint URL")
	d.fake.Set(discordtest.Settings{TokenReset: true})
	d.contains(d.diagnose(false), "fail "+name, "token is refused")
	equal(d.world, "the gateway", d.fake.Gateway(), discordtest.Gateway{})
}

func TestDiscordSecondBotByConsoleAndToggle(t *testing.T) {
	d := newDiscordWorld(t)
	second := d.newDiscord("1000000000000000888")
	d.start()
	v := d.operatorVisit()
	page := v.post(200, "/bots", "new", "", "platform", "discord", "apiUrl", second.URL, "botToken", second.Token, "owners", discordID(aMember))
	d.lacks(page, d.secrets()...)
	d.eventually("the second bot to connect", func() bool { return second.Gateway().Identifies == 1 })
	first, other := d.discordChat(d.fake, aMember), d.discordChat(second, aMember)
	first.ask("apples")
	other.say("pears")
	other.await("echo: pears")
	d.lacks(d.lastBody(), "apples")
	d.contains(d.fails("send", "--to", d.to(aMember), "x"), "several bots")
	d.run("send", "--to", fmt.Sprintf("discord:%s:%s", second.ID, discordID(aMember)), "by the second")
	other.await("by the second")

	v.post(200, "/connectors", "path", "discord/0", "on", "false")
	d.eventually("the socket to close", func() bool { return d.fake.Gateway().Sockets == 0 })
	first.say("while off")
	other.say("still on")
	other.await("echo: still on")
	d.lacks(d.transcript(aMember), "while off")
	v.post(200, "/connectors", "path", "discord/0", "on", "true")
	first.await("echo: while off")
	equal(d.world, "the other bot's gateway", second.Gateway().Identifies+second.Gateway().Resumes, 1)
}
