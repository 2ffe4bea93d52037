package e2e

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	slacktest "github.com/parley/parley/internal/fake/slack"
)

const slackMention = "<@" + slacktest.BotUser + "> "

// slackID gives the cast's ids, and for any other number a thread's.
func slackID(n int64) string {
	switch {
	case n < 0:
		return fmt.Sprint("C", -n)
	case n == anOwner || n == aMember || n == aStranger:
		return fmt.Sprint("U", n)
	}
	return fmt.Sprintf("1700000000.%06d", n)
}

func slackChannel(chat int64) string {
	if chat < 0 {
		return slackID(chat)
	}
	return slacktest.Direct(slackID(chat))
}

// newSlack starts a fake whose app has the scopes of the manifest that is shipped.
func (w *world) newSlack(appID string) *slacktest.Server {
	var manifest struct {
		OAuth struct{ Scopes struct{ Bot []string } } `yaml:"oauth_config"`
	}
	data, err := os.ReadFile("../deploy/slack-manifest.yaml")
	w.must(err)
	w.must(yaml.Unmarshal(data, &manifest))
	fake := slacktest.New(appID, manifest.OAuth.Scopes.Bot)
	w.Cleanup(func() {
		w.kill()
		fake.Close()
	})
	return fake
}

func slackSection(fake *slacktest.Server) obj {
	return obj{"botToken": fake.BotToken, "appToken": fake.AppToken, "apiUrl": fake.URL, "pacing": false, "streaming": false,
		"owners": []string{slackID(anOwner)}, "allowFrom": []string{slackID(aMember)}, "chatIds": []string{slackID(theGroup)}}
}

// A slackWorkspace is the contract's cast, with Slack's habits: once a mention
// has opened a thread, the group goes on there, until the bot writes in the channel itself.
type slackWorkspace struct {
	*slacktest.Server
	thread string
}

func (s *slackWorkspace) say(u utterance) any {
	chat := cmp.Or(u.chat, u.from, aMember)
	in := slacktest.Incoming{User: slackID(cmp.Or(u.from, aMember)), Channel: slackChannel(chat), Fields: obj{},
		Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(u.text)}
	if all := s.Messages(slackID(theGroup)); len(all) > 0 && all[len(all)-1].Thread == "" && all[len(all)-1].TS > s.thread {
		s.thread = ""
	}
	switch to := u.replyTo.(type) {
	case string:
		in.Thread = to
	case slacktest.Message: // a reply in a thread quotes a message by sharing it
		in.Thread = to.Thread
		in.Fields["attachments"] = []obj{{"is_share": true, "author_name": slacktest.Username, "text": to.Text}}
	default:
		if u.topic != 0 {
			in.Thread = slackID(u.topic)
			s.Seed(in.Channel, in.Thread, slackID(anOwner), "") // with no words to quote
		} else if chat == theGroup && u.kind == "" {
			in.Thread = s.thread
		}
	}
	switch command, isCommand := strings.CutPrefix(in.Text, "/"); {
	case u.mention:
		in.Text = slackMention + in.Text
	case isCommand: // Slack would not send it
		in.Text = "!" + command
	case u.aside && in.Thread != "":
		in.Text += " <@U1>"
	}
	if u.byBot {
		in.Fields["bot_id"] = "B77"
	}
	if u.kind != "" {
		in.Files = []obj{s.Upload(cmp.Or(u.name, "audio_message.m4a"), u.data)}
	}
	if u.kind == "voice" {
		in.Files[0]["subtype"] = "slack_audio"
	}
	ts := s.Say(in)
	if chat == theGroup && in.Thread == "" && u.mention && !u.byBot && !strings.HasPrefix(u.text, "/") {
		s.thread = ts
	}
	return ts
}

// slackPress returns what only the presser is shown.
func (w *world) slackPress(fake *slacktest.Server, m slacktest.Message, user int64, button int) (shown string) {
	before := len(fake.Calls(""))
	fake.Press(slackID(user), m, button)
	w.eventually("the press to be answered", func() bool {
		for _, c := range fake.Calls("")[before:] {
			if c.Method == "chat.postEphemeral" && c.Params.Get("user") == slackID(user) {
				shown = html.UnescapeString(c.Params.Get("text"))
			}
			if shown != "" || c.Method == "chat.update" && c.Params.Get("ts") == m.TS {
				return true
			}
		}
		return false
	})
	return shown
}

func slackPlatform(w *world) platform {
	p, _ := slackWithFake(w)
	return p
}

func slackWithFake(w *world) (platform, *slacktest.Server) {
	fake := w.newSlack("A1")
	delete(w.connectors, "telegram")
	delete(w.connectors, "feishu")
	w.connectors["slack"] = slackSection(fake)
	p := platform{world: w, section: "slack", id: slackID, say: (&slackWorkspace{Server: fake}).say}
	p.album = func(photos ...[]byte) {
		in := slacktest.Incoming{User: slackID(aMember), Channel: slackChannel(aMember)}
		for _, photo := range photos {
			in.Files = append(in.Files, fake.Upload("image.png", photo))
		}
		fake.Say(in)
	}
	p.bubbles = func(chat int64) (all []bubble) {
		for _, m := range fake.Messages(slackChannel(chat)) {
			b := bubble{text: m.Text, markup: m.Text, file: m.File, handle: m,
				press: func(user int64, button int) string { return w.slackPress(fake, m, user, button) }}
			if m.File == nil {
				b.text = slackShows(m.Text)
			}
			_, _ = fmt.Sscanf(m.Thread, "1700000000.%d", &b.topic) // a thread that a mention opened is no topic of the contract's
			for _, button := range m.Buttons {
				b.buttons = append(b.buttons, button.Text.Text)
			}
			if m.OnlyFor == "" {
				all = append(all, b)
			}
		}
		return all
	}
	p.previewed = func() (shown string) { // outside a thread a preview starts as an ordinary message
		for _, c := range fake.Calls("") {
			shown += c.Params.Get("markdown_text") + c.Params.Get("text")
		}
		return shown
	}
	p.leave = func(user int64) { fake.Leave(slackChannel(theGroup), slackID(user)) }
	p.signalled = func() bool { return len(fake.Calls("reactions.add")) > 0 }
	p.refuseSends = func(pick func(string) string) {
		fake.Intercept(func(c slacktest.Call) *slacktest.Fault {
			if c.Method != "chat.postMessage" && c.Method != "chat.update" {
				return nil
			}
			return map[string]*slacktest.Fault{
				"rate":    {Error: "ratelimited", RetryAfter: 1},
				"flood":   {Error: "ratelimited", RetryAfter: 600},
				"markup":  {Error: "invalid_blocks"},
				"blocked": {Error: "is_archived"},
			}[pick(c.Params.Get("text")+c.Params.Get("blocks"))]
		})
	}
	p.downloads = func() int { return len(fake.Calls("download")) }
	p.queued = func(message any) bool {
		return slices.Contains(fake.Reactions(message.(string)), "hourglass_flowing_sand")
	}
	p.reactions = func() int { return len(fake.Reactions("")) }
	p.tidy = func() { w.checkSlack(fake) }
	return p, fake
}

// slackShows drops the backslashes with which Markdown escapes a mark.
func slackShows(markdown string) string {
	return strings.NewReplacer(`\_`, "_", `\[`, "[", `\]`, "]").Replace(markdown)
}

func (w *world) checkSlack(fake *slacktest.Server) {
	for _, c := range fake.Calls("") {
		// After a crash or a stream's end, the bot cannot know these beforehand.
		if !slices.Contains([]string{"", "already_reacted", "no_reaction", "message_not_in_streaming_state"}, c.Refused) {
			w.Errorf("Slack refused %s: %s", c.Method, c.Refused)
		}
	}
	for _, m := range fake.Messages("") {
		if m.Pinged {
			w.Errorf("a message notified someone: %q", m.Text)
		}
	}
}
