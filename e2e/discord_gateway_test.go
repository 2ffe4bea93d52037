package e2e

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	discordtest "github.com/parley/parley/internal/fake/discord"
)

// leave stops Parley for longer than a session lasts.
func (d discordWorld) leave() {
	d.stop()
	d.eventually("the socket to close", func() bool { return d.fake.Gateway().Sockets == 0 })
	d.fake.Expire()
}

func (d discordWorld) awaitStatus(text string) {
	d.Helper()
	d.eventually("the status to say "+text, func() bool { return strings.Contains(d.run("status"), text) })
}

func TestDiscordResumes(t *testing.T) {
	d := newDiscordWorld(t)
	d.configure(obj{"busy": "queue"})
	d.start()
	var want []string
	for i, interrupt := range []func(){d.fake.Reconnect, func() { d.fake.Drop(4000) }, d.stop, func() { d.fake.Drop(0) }, d.kill} {
		interrupt()
		d.say(utterance{text: fmt.Sprint("message ", i)})
		if i == 2 || i == 4 {
			d.start()
		}
		want = append(want, d.see(aMember, fmt.Sprint("echo: message ", i)).text)
	}
	equal(d.world, "answers", d.transcript(aMember), strings.Join(want, "|"))
	equal(d.world, "sessions", d.fake.Gateway().Identifies, 1)
}

func TestDiscordLeavesAConnectionThatAnswersNoHeartbeat(t *testing.T) {
	d := newDiscordWorld(t)
	d.fake.Set(discordtest.Settings{Heartbeat: 200 * time.Millisecond})
	d.start()
	d.eventually("heartbeats", func() bool { return d.fake.Gateway().Heartbeats >= 2 })
	d.fake.Stall()
	equal(d.world, "answer", d.exchange(utterance{text: "hi"}).text, "echo: hi")
	equal(d.world, "sessions", d.fake.Gateway().Identifies, 1)
}

func TestDiscordCatchesUpAfterALongAbsence(t *testing.T) {
	const unknownChannel, gone, quiet = 10003, -200, -300
	d := newDiscordWorld(t, unknownChannel)
	d.fake.AddChannel(discordID(quiet), "")
	d.configure(obj{"busy": "queue", "chatIds": []string{discordID(theGroup), discordID(quiet)}})
	d.start()
	d.exchange(utterance{text: "before"})
	d.exchange(utterance{chat: theGroup, topic: 1007, mention: true, text: "before"})
	d.exchange(utterance{chat: gone, mention: true, text: "before"})
	d.leave()

	d.fake.RemoveChannel(discordID(gone))
	d.say(utterance{text: "first"})
	d.say(utterance{text: "second"})
	d.say(utterance{chat: theGroup, topic: 1007, text: discordRoleMention + "in the thread"})
	for i := range 130 { // more than a page
		d.say(utterance{chat: quiet, text: fmt.Sprint("line ", i)})
	}
	d.say(utterance{chat: quiet, mention: true, text: "and so?"})
	d.say(utterance{from: anOwner, text: "in a chat that is not known"})
	var limited atomic.Bool
	d.fake.Intercept(func(c discordtest.Call) *discordtest.Fault {
		if strings.HasPrefix(c.Query, "after=") && strings.Contains(c.Path, discordChannel(aMember)) && !limited.Swap(true) {
			return &discordtest.Fault{Status: 429, RetryAfter: 0.1, Global: true}
		}
		return nil
	})
	d.start()
	d.say(utterance{text: "third"})
	d.see(aMember, "echo: third")
	equal(d.world, "the private chat", d.transcript(aMember), "echo: before|echo: first|echo: second|echo: third")
	equal(d.world, "the thread", d.see(theGroup, "echo: in the thread").topic, 1007)
	d.see(quiet, "echo: and so?")
	d.contains(d.read("sessions/discord__"+discordBot+"."+discordID(quiet)+".jsonl"), "line 80", "line 129")
	equal(d.world, "the chat that was not known", d.exchange(utterance{from: anOwner, text: "again"}).text, "echo: again")
	equal(d.world, "sessions", d.fake.Gateway().Identifies, 2)
	equal(d.world, "model calls", len(d.model.Requests()), 9)
}

func TestDiscordGoesOnWithoutOneChatsHistory(t *testing.T) {
	d := newDiscordWorld(t)
	d.configure(obj{"busy": "queue"})
	d.start()
	d.exchange(utterance{from: anOwner, text: "before"})
	d.exchange(utterance{text: "before"})
	d.leave()
	d.say(utterance{text: "missed"})
	d.say(utterance{from: anOwner, text: "missed too"})
	var mended atomic.Bool
	d.fake.Intercept(func(c discordtest.Call) *discordtest.Fault {
		if strings.HasPrefix(c.Query, "after=") && strings.Contains(c.Path, discordChannel(aMember)) && !mended.Load() {
			return &discordtest.Fault{Status: 500, Message: "Internal Server Error"}
		}
		return nil
	})
	d.start()
	d.see(anOwner, "echo: missed too")
	d.say(utterance{text: "meanwhile"})
	d.see(aMember, "echo: meanwhile")

	d.stop() // the gap outlasts a restart
	d.start()
	d.say(utterance{text: "again"})
	d.see(aMember, "echo: again")
	mended.Store(true)
	d.see(aMember, "echo: missed")
	d.say(utterance{text: "after"})
	d.see(aMember, "echo: after")
	equal(d.world, "answers", d.transcript(aMember), "echo: before|echo: meanwhile|echo: again|echo: missed|echo: after")
}

func TestDiscordCatchesUpOnADayAtMost(t *testing.T) {
	d := newDiscordWorld(t)
	d.start()
	d.fake.Say(discordtest.Incoming{User: discordID(aMember), Text: "last week", Age: 7 * 24 * time.Hour})
	d.see(aMember, "echo: last week")
	d.leave()
	d.fake.Say(discordtest.Incoming{User: discordID(aMember), Text: "stale", Age: 25 * time.Hour})
	d.fake.Say(discordtest.Incoming{User: discordID(aMember), Text: "this morning", Age: 8 * time.Hour})
	d.start()
	d.see(aMember, "this morning")
	d.lacks(d.lastBody(), "stale")
}

func TestDiscordNeverRetriesWhatIsRefused(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]struct {
		settings   discordtest.Settings
		why        string
		identifies int
	}{
		"the token, by the API":     {discordtest.Settings{TokenReset: true}, "token is refused", 0},
		"the token, by the gateway": {discordtest.Settings{CloseWith: 4004}, "token is refused", 1},
		"any intent":                {discordtest.Settings{CloseWith: 4014}, "intents or version are refused", 2},
		"sharding":                  {discordtest.Settings{CloseWith: 4011}, "4011", 1},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDiscordWorld(t, 401)
			d.fake.Set(refusal.settings)
			d.save()
			d.launch()
			d.awaitStatus(refusal.why)
			d.fake.Set(discordtest.Settings{}) // so any further try would show
			tries := map[string]bool{}
			d.eventually("the supervisor to run it again", func() bool {
				_, rest, _ := strings.Cut(d.run("status", "--json"), "lastErrorAt")
				at, _, _ := strings.Cut(rest, "}")
				tries[at] = true
				return len(tries) > 2
			})
			equal(d.world, "sessions asked for", d.fake.Gateway().Identifies, refusal.identifies)
			equal(d.world, "starts", len(d.fake.Calls("/applications/@me")), 1)
		})
	}
}

func TestDiscordSparesTheDaysLastSessions(t *testing.T) {
	d := newDiscordWorld(t)
	d.fake.Set(discordtest.Settings{Identifies: 950})
	d.save()
	d.launch()
	d.awaitStatus("nearly used up its connections")
	equal(d.world, "sessions asked for", d.fake.Gateway().Identifies, 0)
	d.fake.Set(discordtest.Settings{})
	d.awaitConnectors()
}
