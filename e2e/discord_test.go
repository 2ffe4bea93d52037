package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	discordtest "github.com/parley/parley/internal/fake/discord"
)

const (
	discordBot     = "1000000000000000777"
	discordMention = "<@" + discordBot + "> "
	discordSend    = "POST /channels/{channel_id}/messages"
	discordRead    = "GET /channels/{channel_id}/messages/{message_id}"
	discordEdit    = "PATCH /channels/{channel_id}/messages/{message_id}"
	// discordIDs is where the cast's ids lie, which a float could not tell apart.
	discordIDs = 1_100_000_000_000_000_000
)

// discordID gives a user's, a channel's or a thread's.
func discordID(n int64) string { return fmt.Sprint(discordIDs + n) }

func discordChannel(chat int64) string {
	if chat < 0 {
		return discordID(chat)
	}
	return discordtest.Direct(discordID(chat))
}

func (w *world) newDiscord(id string) *discordtest.Server {
	fake := discordtest.New(id)
	fake.AddChannel(discordID(theGroup), "")
	w.Cleanup(func() {
		w.kill()
		fake.Close()
	})
	return fake
}

func discordSection(fake *discordtest.Server) obj {
	return obj{"botToken": fake.Token, "apiUrl": fake.URL, "pacing": false, "streaming": false,
		"owners": []string{discordID(anOwner)}, "allowFrom": []int64{discordIDs + aMember}, "chatIds": []string{discordID(theGroup)}}
}

// A discordWorld is the contract's cast, with the fake for tests in Discord's own terms.
type discordWorld struct {
	platform
	fake *discordtest.Server
}

func (d discordWorld) utter(u utterance) any {
	chat := cmp.Or(u.chat, u.from, aMember)
	in := discordtest.Incoming{User: discordID(cmp.Or(u.from, aMember)), Channel: discordChannel(chat), Text: u.text, Fields: obj{}}
	if chat < 0 {
		d.fake.AddChannel(in.Channel, "")
	}
	if u.topic != 0 {
		d.fake.AddChannel(discordID(u.topic), in.Channel)
		in.Channel = discordID(u.topic)
	}
	switch to := u.replyTo.(type) {
	case string:
		in.ReplyTo = to
	case discordtest.Message:
		in.ReplyTo = to.ID
	}
	if u.mention {
		in.Text = discordMention + in.Text
	}
	if u.byBot {
		in.Fields["author"] = obj{"id": in.User, "username": "other", "bot": true}
	}
	if u.kind != "" {
		in.Files = []obj{d.fake.Upload(cmp.Or(u.name, "voice-message.ogg"), u.data)}
	}
	if u.kind == "voice" {
		in.Fields["flags"] = 1 << 13
	}
	return d.fake.Say(in)
}

// press returns what only the presser is shown.
func (d discordWorld) press(m discordtest.Message, user int64, button int) string {
	before := len(d.fake.Calls(discordEdit))
	token := d.fake.Press(discordID(user), m, button)
	d.eventually("the press to be answered", func() bool {
		return len(d.fake.Whispers(token)) > 0 ||
			slices.ContainsFunc(d.fake.Calls(discordEdit)[before:], func(c discordtest.Call) bool { return strings.HasSuffix(c.Path, m.ID) })
	})
	return discordShows(strings.Join(d.fake.Whispers(token), "|"))
}

var discordEscape = regexp.MustCompile(`\\([^\pL\pN\s])`)

// discordShows drops the backslashes with which Markdown escapes a mark.
func discordShows(markup string) string { return discordEscape.ReplaceAllString(markup, "$1") }

func (d discordWorld) shown(chat int64) (all []bubble) {
	for _, m := range d.fake.Messages(discordChannel(chat)) {
		b := bubble{text: discordShows(m.Text), markup: m.Text, file: m.File, handle: m,
			press: func(user int64, button int) string { return d.press(m, user, button) }}
		if m.Channel != discordChannel(chat) {
			thread, _ := strconv.ParseInt(m.Channel, 10, 64)
			b.topic = thread - discordIDs
		}
		for _, button := range m.Buttons {
			b.buttons = append(b.buttons, button.Label)
		}
		all = append(all, b)
	}
	return all
}

func discordPlatform(w *world) platform { return discordWithFake(w).platform }

func discordWithFake(w *world) discordWorld {
	fake := w.newDiscord(discordBot)
	delete(w.connectors, "telegram")
	delete(w.connectors, "feishu")
	w.connectors["discord"] = discordSection(fake)
	d := discordWorld{platform{world: w, section: "discord", id: discordID}, fake}
	d.say, d.bubbles = d.utter, d.shown
	d.album = func(photos ...[]byte) {
		in := discordtest.Incoming{User: discordID(aMember)}
		for _, photo := range photos {
			in.Files = append(in.Files, fake.Upload("image.png", photo))
		}
		fake.Say(in)
	}
	d.previewed = func() (shown string) { // a preview is an ordinary message
		for _, c := range fake.Calls("/messages") {
			shown += c.Body
		}
		return shown
	}
	d.signalled = func() bool { return len(fake.Calls("/typing")) > 0 }
	d.refuseSends = func(pick func(string) string) {
		fake.Intercept(func(c discordtest.Call) *discordtest.Fault {
			if c.Route != discordSend && c.Route != discordEdit {
				return nil
			}
			return map[string]*discordtest.Fault{
				"rate":    {Status: 429, RetryAfter: 0.25},
				"flood":   {Status: 429, RetryAfter: 600},
				"markup":  {Status: 400, Code: 200000, Message: "Message was blocked by automatic moderation"},
				"blocked": {Status: 403, Code: 50007, Message: "Cannot send messages to this user"},
			}[pick(c.Body)]
		})
	}
	d.downloads = func() int { return len(fake.Calls("download")) }
	d.queued = func(message any) bool { return slices.Contains(fake.Reactions(message.(string)), "⏳") }
	d.reactions = func() int { return len(fake.Reactions("")) }
	d.tidy = func() { w.checkDiscord(fake) }
	return d
}

// checkDiscord holds every test to an enforced nonce on each send, and no allowed mentions on each send and edit.
func (w *world) checkDiscord(fake *discordtest.Server, expectedCodes ...int) {
	for _, c := range fake.Calls("") {
		// The bot cannot know beforehand whether a thread was started from a message.
		noRoot := c.Refused != nil && c.Refused.Code == 10008 && c.Route == discordRead
		if c.Refused != nil && !noRoot && !slices.Contains(expectedCodes, cmp.Or(c.Refused.Code, c.Refused.Status)) {
			w.Errorf("Discord refused %s: %+v", c.Route, *c.Refused)
		}
		var body struct {
			Nonce    string
			Enforce  bool            `json:"enforce_nonce"`
			Mentions json.RawMessage `json:"allowed_mentions"`
		}
		_ = json.Unmarshal([]byte(c.Body), &body) // other calls have other bodies
		if c.Route == discordSend && (body.Nonce == "" || !body.Enforce) {
			w.Errorf("a send has no enforced nonce: %s", c.Body)
		}
		if (c.Route == discordSend || c.Route == discordEdit) && string(body.Mentions) != `{"parse":[],"replied_user":false}` {
			w.Errorf("a message allows mentions: %s", c.Body)
		}
	}
	for _, m := range fake.Messages("") {
		if m.Pinged {
			w.Errorf("a message notified someone: %q", m.Text)
		}
	}
	for _, violation := range fake.Violations() {
		w.Error(violation)
	}
}
