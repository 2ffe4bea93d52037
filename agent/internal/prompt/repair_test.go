package prompt

import (
	"flag"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/anthropic"
	"github.com/parley/parley/agent/model/openai"
	"github.com/parley/parley/agent/model/responses"
	modeltest "github.com/parley/parley/internal/fake/model"
	"github.com/parley/parley/sessions"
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

// inputFor makes the input of a turn "now", whose workspace has a.png of about that size.
func inputFor(imageBytes int, history ...sessions.Entry) Input {
	image := append([]byte("\x89PNG\r\n\x1a\n"), make([]byte, imageBytes)...)
	return Input{Window: history, Turn: "now", Person: "me", Model: Model{Name: "m"}, Frame: &Frame{System: "s"}, ResultBytes: 256,
		ReadFile: func(path string, _ int) []byte { return map[string][]byte{"a.png": image}[path] }}
}

func TestTheNewestImageGetsTheRoom(t *testing.T) {
	image := sessions.Message{Content: sessions.Content{{Type: sessions.BlockImage, Path: "a.png"}}}
	in := inputFor(maxMediaBytes/2, sessions.Entry{Type: sessions.User, Message: image}, sessions.Entry{Type: sessions.User, Message: image, Inbox: "now"})
	if got := Build(in).Messages[0].Content; got[0].Text != "[a.png is no longer shown here]" || got[1].Data == nil {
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
	rapid.Check(t, func(t *rapid.T) {
		in := inputFor(0, rapid.SliceOfN(anyEntry, 0, 12).Draw(t, "history")...)
		for in.Fidelity = Whole; in.Fidelity <= OwnTurn; in.Fidelity++ {
			for _, p := range providers {
				if _, err := p.Generate(t.Context(), Build(in).Request, func(string) {}); err != nil {
					t.Fatalf("%T at fidelity %d: %v", p, in.Fidelity, err)
				}
			}
		}
	})
}

func TestEstimateCountsChineseByTheCharacter(t *testing.T) {
	if english, chinese := Estimate(strings.Repeat("word", 100)), Estimate(strings.Repeat("你好", 100)); english != 100 || chinese != 200 {
		t.Errorf("got %d and %d", english, chinese)
	}
}
