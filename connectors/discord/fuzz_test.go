package discord

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bwmarrin/discordgo"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
)

// offline keeps the bot that a hub gives it.
type offline struct {
	*Platform
	bot *connectors.Bot
}

func (o *offline) Receive(_ context.Context, bot *connectors.Bot, _ func(error)) error {
	o.bot = bot
	return nil
}

// read returns what the bot 9 makes of a message in a server where it has the role, if any.
func read(t *testing.T, event, role string) (message, connectors.Incoming) {
	o := &offline{Platform: New(Options{})}
	o.channels.Add("1", discordgo.Channel{ID: "1", GuildID: "2"})
	o.ownRoles.Add("2", role)
	spec := connectors.NewHub(connectors.HubOptions{}).Spec("discord:9", nil, config.Chat{}, o, new(agent.Agent))
	if err := spec.Run(t.Context(), nil); err != nil {
		t.Fatal(err)
	}
	r := &receiver{Platform: o.Platform, bot: o.bot, app: application{Bot: discordgo.User{ID: "9", Username: "parley"}}}

	var m message
	_ = json.Unmarshal([]byte(event), &m)
	m.Channel = "1"
	in, err := r.incoming(t.Context(), m)
	if err != nil {
		t.Fatal(err)
	}
	return m, in
}

// FuzzRead holds that the bot is addressed only for a reason, and that files and plain text arrive.
func FuzzRead(f *testing.F) {
	f.Add(`{"content":"<@9> ask <@!3>","mentions":[{"id":"9"},{"id":"3","username":"ann"}],"attachments":[{"id":"4"}],"flags":8192}`, "8")
	f.Add(`{"content":"<@&8> hi","mention_roles":["8"],"referenced_message":{"author":{"id":"9"},"attachments":[{"id":"5"}]}}`, "8")
	f.Add(`{"embeds":[{"type":"rich","fields":[{"name":"a"}]}],"poll":{"answers":[{"poll_media":{"text":"b"}},{}]},"sticker_items":[{}]}`, "")
	f.Add(`{"content":"<@&7>","message_snapshots":[{"message":{"content":"c","attachments":[{"id":"6"}]}}]}`, "")
	f.Fuzz(func(t *testing.T, event, role string) {
		m, in := read(t, event, role)
		byName := slices.ContainsFunc(m.Mentions, func(u discordgo.User) bool { return u.ID == "9" })
		byRole := role != "" && (slices.Contains(m.Roles, role) || strings.Contains(m.Content, "<@&"+role+">"))
		byReply := m.ReplyTo != nil && m.ReplyTo.Author.ID == "9"
		switch {
		case in.Addressed != (byName || byRole || byReply):
			t.Fatalf("Addressed is %v", in.Addressed)
		case len(in.Attachments)-in.QuotedFiles < len(m.Attachments):
			t.Fatalf("%d files became %d, of which %d are quoted", len(m.Attachments), len(in.Attachments), in.QuotedFiles)
		case !strings.Contains(m.Content, "<@") && !strings.HasPrefix(in.Text, m.Content):
			t.Fatalf("%q became %q", m.Content, in.Text)
		}
	})
}

// FuzzSplit holds that each part fits, in markup and as plain text, and that its markup has all of the text.
// The source's first x is widened by pad, so that a part can end anywhere in the rest.
func FuzzSplit(f *testing.F) {
	f.Add("# да\n- **a** _b_ ~~c~~ 2*3 <@1>\n\n> [λ](https://a.example/(b)) `` a`b `` https://c.example/d_e", uint16(0))
	f.Add("| а | б |\n|---|---|\n| 1 | `2` |", uint16(0))
	f.Add("````go\nx```注意😀\n````", uint16(maxText-20))
	escaped := regexp.MustCompile(`\\[[:punct:]]`)
	f.Fuzz(func(t *testing.T, source string, pad uint16) {
		source = strings.Replace(source, "x", strings.Repeat("x", 1+int(pad)%maxText), 1)
		var written string
		for _, part := range new(Platform).Split(source) {
			for _, s := range []string{part.Rich, escape(part.Plain)} {
				if text.UTF16Length(s) > maxText || !utf8.ValidString(s) || strings.TrimSpace(s) == "" {
					t.Fatalf("a part of %d bytes is unfit: %.300q", len(s), s)
				}
			}
			shown := escaped.ReplaceAllStringFunc(escape(part.Plain), func(pair string) string { return pair[1:] })
			if shown != part.Plain && !strings.Contains(part.Plain, "://") { // an address is not escaped
				t.Fatalf("the plain %q shows as %q", part.Plain, shown)
			}
			written += part.Rich
		}
		for _, b := range markdown.Parse(source).WithoutTables() {
			for _, s := range b.Spans {
				if s.Text == s.Link { // it is written as an address
					continue
				}
				for _, r := range strings.Join(strings.Fields(s.Text), "") {
					var found bool
					_, written, found = strings.Cut(written, string(r))
					if !found {
						t.Fatalf("the %q of %.300q is lost", r, s.Text)
					}
				}
			}
		}
	})
}
