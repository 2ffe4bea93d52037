package agent

import (
	"flag"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/anthropic"
	"github.com/parley/parley/agent/model/openai"
	"github.com/parley/parley/agent/model/responses"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/modeltest"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

func oneOf(t *rapid.T, values ...string) string { return rapid.SampledFrom(values).Draw(t, "") }

var anyBlock = rapid.Custom(func(t *rapid.T) sessions.Block {
	id, said := oneOf(t, "a", "b", "", "functions.f:0", strings.Repeat("x", 41)), oneOf(t, "", " \n", "hi", strings.Repeat("长", 200))
	switch kind := oneOf(t, "text", "tool_use", "tool_use", "tool_result", "tool_result", "image", "document", "reasoning", "novel"); kind {
	case "tool_use":
		return sessions.Block{Type: kind, ID: id, Name: oneOf(t, "f", "", "查询 a.b", strings.Repeat("n", 70)), Input: []byte(oneOf(t, "", "{}", `{"a":1}`, "[]", "null"))}
	case "tool_result":
		return sessions.Block{Type: kind, ToolUseID: id, Content: sessions.Text(said)}
	case "image", "document":
		return sessions.Block{Type: kind, Path: oneOf(t, "", "a.png", "gone.png", "../a.png")}
	default:
		return sessions.Block{Type: kind, Text: said, Opaque: []byte(oneOf(t, "", `{"type":"thinking","signature":"stale"}`))}
	}
})

var anyEntry = rapid.Custom(func(t *rapid.T) sessions.Entry {
	return sessions.Entry{Type: oneOf(t, "user", "user", "assistant", "assistant", "system", "meta"), Subtype: oneOf(t, "", "", "", sessions.SubtypeRejected),
		Inbox: oneOf(t, "", "old", "now"), PrivateTo: oneOf(t, "", "", "other"), Context: oneOf(t, "", "", "<context></context>"),
		Message: sessions.Message{Content: rapid.SliceOfN(anyBlock, 0, 4).Draw(t, "content")}}
})

// turnsWithImage returns a maker of turns whose workspace has a.png, of about that size.
func turnsWithImage(t *testing.T, size int) func(history ...sessions.Entry) *turn {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	a := &Agent{options: Options{Tools: toolcenter.New(toolcenter.Options{}), Workspaces: workspace.Dir(t.TempDir())}}
	must(a.options.Workspaces.Write("c", "a.png", append([]byte("\x89PNG\r\n\x1a\n"), make([]byte, size)...)))
	settings := &Settings{Agent: config.Agent{Models: map[string]config.Model{"m": {ContextTokens: 100_000}}, Limits: config.Limits{ToolResultBytes: 256}}}
	logs, err := sessions.OpenDir(sessions.Options{Path: t.TempDir(), Logger: slog.Default()})
	must(err)
	return func(history ...sessions.Entry) *turn {
		log, err := logs.Open(newKey(), sessions.Header{})
		must(err)
		defer log.Close()
		must(log.Append(history...))
		return &turn{Agent: a, settings: settings, log: log, message: Message{Key: "now"}, assistant: config.Assistant{Models: []string{"m"}},
			caller: toolcenter.Caller{Person: "me", Conversation: "c"}}
	}
}

func TestTheNewestImageGetsTheRoom(t *testing.T) {
	image := sessions.Message{Content: sessions.Content{{Type: sessions.BlockImage, Path: "a.png"}}}
	turn := turnsWithImage(t, maxMediaBytes/2)(sessions.Entry{Type: sessions.User, Message: image}, sessions.Entry{Type: sessions.User, Message: image, Inbox: "now"})
	if got := turn.buildPrompt("m", whole).Messages[0].Content; got[0].Text != "[a.png is no longer shown here]" || got[1].Data == nil {
		t.Errorf("got %q and %q", got[0].Text, got[1].Text)
	}
}

func TestAnyHistoryMakesARequestThatEveryProviderTakes(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_ = flag.Set("rapid.seed", "1")
	}
	fake := modeltest.New()
	defer fake.Close()
	o := model.Options{BaseURL: fake.URL + "/v1", APIKey: modeltest.Key, Model: "fake"}
	providers := []model.Provider{openai.New(o), anthropic.New(o), responses.New(o)}
	turnAfter := turnsWithImage(t, 0)
	rapid.Check(t, func(t *rapid.T) {
		turn := turnAfter(rapid.SliceOfN(anyEntry, 0, 12).Draw(t, "history")...)
		for f := whole; f <= ownTurn; f++ {
			for _, p := range providers {
				if _, err := p.Generate(t.Context(), turn.buildPrompt("m", f).Request, func(string) {}); err != nil {
					t.Fatalf("%T at fidelity %d: %v", p, f, err)
				}
			}
		}
	})
}

func TestEstimateCountsChineseByTheCharacter(t *testing.T) {
	if english, chinese := estimate(strings.Repeat("word", 100)), estimate(strings.Repeat("你好", 100)); english != 100 || chinese != 200 {
		t.Errorf("got %d and %d", english, chinese)
	}
}

func TestAModelThatThinksWithNoOpeningTagIsHeldBack(t *testing.T) {
	var shown []string
	turn := &turn{Agent: &Agent{}, observe: func(e Event) { shown = append(shown, e.Text) }}
	for _, soFar := range []string{"hm</think>\none", "hm", "hm</think>", "hm</think>\ntwo"} {
		turn.showSoFar("m", soFar)
	}
	if turn.showSoFar("other", "three"); fmt.Sprint(shown) != "[one two three]" {
		t.Errorf("shown: %q", shown)
	}
}
