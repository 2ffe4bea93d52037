package slack

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/slack-go/slack"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/markdown"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
)

// offline stands in for Slack, where everyone has one name, and keeps the bot that a hub gives it.
type offline struct {
	*Platform
	bot *connectors.Bot
}

func (o *offline) Receive(_ context.Context, bot *connectors.Bot, _ func(error)) error {
	o.bot = bot
	return nil
}

func (*offline) Do(*http.Request) (*http.Response, error) {
	const answer = `{"ok":true,"user":{"name":"Ann <&>"}}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(answer))}, nil
}

func offlineSession(tb testing.TB) *session {
	o := &offline{Platform: New(Options{})}
	o.api = slack.New("", slack.OptionHTTPClient(o))
	spec := connectors.NewHub(connectors.HubOptions{}).Spec("slack:A1", nil, config.Chat{}, o, new(agent.Agent))
	if err := spec.Run(tb.Context(), nil); err != nil {
		tb.Fatal(err)
	}
	return &session{Platform: o.Platform, bot: o.bot, me: &slack.AuthTestResponse{User: "parley", UserID: "UBOT"}}
}

// FuzzRead holds that only a mention addresses the bot, and that what someone typed arrives as they typed it.
func FuzzRead(f *testing.F) {
	f.Add(`{"user":"U1","ts":"1.2","thread_ts":"1.1","files":[{"id":"F1","subtype":"slack_audio"}]}`, "<@UBOT> ask <@U2|ann> in <#C1|all> &lt;now&gt;")
	f.Add(`{"attachments":[{"is_share":true,"text":"<!here>","files":[{"is_external":true}]}]}`, "<https://a.example|a> <mailto:b@c|b@c> &amp;lt;")
	f.Add(`{"ts":"1e99"}`, "<@UBOT|parley>")
	s := offlineSession(f)
	mention := regexp.MustCompile(`<@UBOT(\|[^<>]*)?>`)
	f.Fuzz(func(t *testing.T, event, said string) {
		var m message
		_ = json.Unmarshal([]byte(event), &m)
		m.Text = said
		in := s.read(t.Context(), "C1", m)
		switch {
		case in.Addressed != mention.MatchString(said):
			t.Fatalf("for %q, Addressed is %v", said, in.Addressed)
		case in.Addressed && in.Text == "" && in.Quote == "" && len(in.Attachments) == 0:
			t.Fatalf("%q asks nothing", said)
		case len(in.Attachments)-in.QuotedFiles != len(m.Files):
			t.Fatalf("%d files became %d, of which %d are quoted", len(m.Files), len(in.Attachments), in.QuotedFiles)
		case utf8.ValidString(said) && !utf8.ValidString(in.Text+in.Quote):
			t.Fatalf("%q is cut inside a character", in.Text+in.Quote)
		}
		m.Text = escape(said)
		typed := s.read(t.Context(), "C1", m)
		if typed.Text != strings.TrimSpace(said) || typed.Addressed || typed.Aside {
			t.Fatalf("the typed %q became %+v", said, typed)
		}
	})
}

// foreignLetters returns the letters that no markup adds.
func foreignLetters(s string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII && unicode.IsLetter(r) {
			return r
		}
		return -1
	}, s)
}

// FuzzSplit holds that each part fits and mentions nobody, and that no letter is lost.
// The source's first x is widened by pad, so that a part can end anywhere in the rest.
func FuzzSplit(f *testing.F) {
	f.Add("# да\n- **@here** <!channel> &lt;@U1>\n\n> [λ](https://a.example/?a&b) `&#42;`", uint16(0))
	f.Add("| а | `<@U1>` |\n|---|---|\n| 1\\. | [x](<@U1>) |", uint16(0))
	f.Add("```\nx&#60;<@U1>注意\n```", uint16(maxPart-20))
	mention := regexp.MustCompile(`(?i)<(@|!(channel|here|everyone))`)
	f.Fuzz(func(t *testing.T, source string, pad uint16) {
		source = strings.Replace(source, "x", strings.Repeat("x", 1+int(pad)%maxPart), 1)
		var shown string
		for _, part := range new(Platform).Split(source) {
			for _, s := range []string{part.Rich, part.Plain} {
				if text.UTF16Length(s) > maxPart || !utf8.ValidString(s) || strings.Contains(s, "\x00") || mention.MatchString(s) {
					t.Fatalf("a part of %d bytes is unfit: %.300q", len(s), s)
				}
			}
			if strings.TrimSpace(part.Plain) == "" {
				t.Fatal("a part is blank")
			}
			shown += part.Plain
		}
		doc := markdown.Parse(source)
		if doc.Tables() > 0 || strings.Contains(source, "](") { // headers and addresses are repeated
			return
		}
		if got, want := foreignLetters(shown), foreignLetters(doc.Plain()); got != want {
			t.Fatalf("got the letters %q, want %q", got, want)
		}
	})
}
