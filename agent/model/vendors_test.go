package model_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/anthropic"
	"github.com/parley/parley/agent/model/openai"
	"github.com/parley/parley/sessions"
)

// A journal records the path and body of each request.
type journal struct {
	mu            sync.Mutex
	paths, bodies []string
}

func (j *journal) serve(t *testing.T, answer func(path, body string) (status int, reply string)) model.Options {
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		j.mu.Lock()
		defer j.mu.Unlock()
		j.paths, j.bodies = append(j.paths, r.URL.Path), append(j.bodies, string(body))
		status, reply := answer(r.URL.Path, string(body))
		w.WriteHeader(status)
		fmt.Fprint(w, reply)
	})
}

func (j *journal) last() string { return j.bodies[len(j.bodies)-1] }

func TestWhatAVendorWantsBackGoesBack(t *testing.T) {
	const reasoned = `{"status":"completed","output":[{"type":"reasoning","id":"rs","summary":[],"encrypted_content":"e"},` +
		`{"type":"message","id":"msg","phase":"commentary","content":[{"text":"hi"}]}]}`
	for _, c := range []struct {
		protocol, vendor, reply string
		dropFirst               bool
		want                    string
	}{
		{"chat", "ollama", events(delta(`"reasoning":"hm"`), hi, done), false, `{"role":"assistant","content":"hi","reasoning":"hm"}`},
		{"chat", "groq", events(delta(`"reasoning":"hm"`), hi, done), false, `{"role":"assistant","content":"hi"}`},
		{"chat", "mistral", events(delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]`), hi, done), false,
			`"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]},{"type":"text","text":"hi"}]`},
		{"responses", "", reasoned, false, `"encrypted_content":"e"},{"type":"message","id":"msg","role":"assistant","phase":"commentary"`},
		{"responses", "", reasoned, true, `{"type":"message","role":"assistant","phase":"commentary"`},
	} {
		var j journal
		o := j.serve(t, func(string, string) (int, string) { return http.StatusOK, c.reply })
		o.Vendor = c.vendor
		p := protocols[c.protocol](o)
		resp, err := generate(t.Context(), p)
		if err != nil {
			t.Fatal(err)
		}
		if c.dropFirst {
			resp.Content = resp.Content[1:]
		}
		_, err = generate(t.Context(), p, sessions.Message{Role: sessions.Assistant, Content: resp.Content}, hello)
		if err != nil || !strings.Contains(j.last(), c.want) {
			t.Errorf("%s %s: sent %s: %v", c.protocol, c.vendor, j.last(), err)
		}
	}
}

func TestToolsFindTheirWayToAModelThatReasons(t *testing.T) {
	const (
		pointer = "Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead."
		plain   = "Function tools with reasoning_effort are not supported."
		noNone  = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
	)
	for _, c := range []struct {
		name, refusal, refusalOfNone string
		hasResponses                 bool
		want, lastPaths              string
	}{
		{"the refusal points there", pointer, noNone, true, "hi", "/responses"},
		{"none is refused", plain, noNone, true, "hi", "/responses"},
		{"a gateway without Responses", pointer, "", false, "hi", "/chat/completions"},
		{"neither way", pointer, noNone, false, "denied no tools", "/chat/completions /responses"},
	} {
		var j journal
		p := openai.New(j.serve(t, func(path, body string) (int, string) {
			switch {
			case path == "/responses" && c.hasResponses:
				return http.StatusOK, events(responsesHi, completed)
			case path == "/responses":
				return http.StatusNotFound, "404 page not found"
			case !strings.Contains(body, `"none"`):
				return http.StatusBadRequest, c.refusal
			case c.refusalOfNone != "":
				return http.StatusBadRequest, c.refusalOfNone
			}
			return http.StatusOK, events(hi, done)
		}))
		req := model.Request{Messages: []sessions.Message{hello}, Tools: []model.Tool{{Name: "f"}}}
		for range 2 {
			j.paths = nil
			if got := outcome(p.Generate(t.Context(), req, func(string) {})); got != c.want {
				t.Errorf("%s: got %s", c.name, got)
			}
		}
		if got := strings.Join(j.paths, " "); got != c.lastPaths || !strings.Contains(j.last(), `"name":"f"`) {
			t.Errorf("%s: the second call went to %s with %s", c.name, got, j.last())
		}
	}
}

func TestOnlyClaudeIsAskedToBeCachedAtOpenRouter(t *testing.T) {
	for name, want := range map[string]bool{"anthropic/claude-sonnet-5": true, "openai/gpt-6-sol": false} {
		var j journal
		o := j.serve(t, func(string, string) (int, string) { return http.StatusOK, events(hi, done) })
		o.Vendor, o.Model = "openrouter", name
		_, err := openai.New(o).Generate(t.Context(), model.Request{Messages: []sessions.Message{hello}, Turn: t.Context()}, func(string) {})
		if err != nil || strings.Contains(j.last(), `"cache_control":{"type":"ephemeral"}`) != want {
			t.Errorf("%s: sent %s: %v", name, j.last(), err)
		}
	}
}

func TestAnOldClaudeGetsTheOutputLimitThatItTakes(t *testing.T) {
	var j journal
	p := anthropic.New(j.serve(t, func(_, body string) (int, string) {
		if strings.Contains(body, `"max_tokens":32000`) {
			return http.StatusBadRequest, "max_tokens: 32000 > 8192, which is the most for this model"
		}
		return http.StatusOK, events(messagesHi, messagesStop)
	}))
	for range 2 {
		if got := outcome(generate(t.Context(), p)); got != "hi" {
			t.Fatal(got)
		}
	}
	if len(j.paths) != 3 || !strings.Contains(j.last(), `"max_tokens":8192`) {
		t.Errorf("sent %q", j.bodies)
	}
}

func TestTranscriptionFindsAModelThatTheServiceHas(t *testing.T) {
	for _, c := range []struct{ named, known, want string }{
		{"", "gpt-transcribe", "heard"}, {"", "whisper-1", "heard"}, {"mine", "mine", "heard"},
		{"mine", "whisper-1", "the transcription service answered 404 Not Found"},
	} {
		var j journal
		o := j.serve(t, func(_, body string) (int, string) {
			if !strings.Contains(body, "\r\n"+c.known+"\r\n") {
				return http.StatusNotFound, ""
			}
			return http.StatusOK, `{"text":"heard"}`
		})
		o.Model = c.named
		heard, err := openai.Transcribe(t.Context(), o, "a.ogg", []byte("OggS"))
		if got := cmp.Or(heard, fmt.Sprint(err)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
