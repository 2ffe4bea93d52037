package model_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/anthropic"
	"github.com/parley/parley/agent/model/openai"
	"github.com/parley/parley/agent/model/responses"
	"github.com/parley/parley/sessions"
)

var (
	protocols = map[string]func(model.Options) model.Provider{"chat": openai.New, "messages": anthropic.New, "responses": responses.New}
	hello     = sessions.Message{Role: sessions.User, Content: sessions.Text("hello")}
	failures  = map[model.Failure]string{model.Transient: "transient", model.Overflow: "overflow", model.Refused: "refused", model.Denied: "denied"}
)

func serve(t testing.TB, handler http.HandlerFunc) model.Options {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return model.Options{BaseURL: server.URL, Model: "m"}
}

func generate(ctx context.Context, p model.Provider, messages ...sessions.Message) (model.Response, error) {
	return p.Generate(ctx, model.Request{Messages: append([]sessions.Message{hello}, messages...)}, func(string) {})
}

// outcome writes a reply's blocks, or its kind of failure, on one line.
func outcome(resp model.Response, err error) string {
	if failure := new(model.Error); errors.As(err, &failure) {
		return strings.TrimSpace(failures[failure.Failure] + " " + string(failure.Cause))
	} else if err != nil {
		return "unclassified: " + err.Error()
	}
	var parts []string
	for _, b := range resp.Content {
		parts = append(parts, strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s %s", b.Text, b.ID, b.Name, b.Input, b.Opaque)), " "))
	}
	if resp.Cut {
		parts = append(parts, "cut")
	}
	if resp.Filtered {
		parts = append(parts, "filtered")
	}
	if resp.Usage != (sessions.Usage{}) {
		parts = append(parts, fmt.Sprint(resp.Usage))
	}
	return strings.Join(parts, " | ")
}

func events(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }
func delta(fields string) string   { return `{"choices":[{"delta":{` + fields + `}}]}` }
func finish(reason string) string {
	return `{"choices":[{"delta":{},"finish_reason":"` + reason + `"}]}`
}

func piece(head, name, arguments string) string {
	return delta(fmt.Sprintf(`"tool_calls":[{%s"function":{"name":%q,"arguments":%q}}]`, head, name, arguments))
}

const (
	hi           = `{"choices":[{"delta":{"content":"hi"}}]}`
	done         = "[DONE]"
	messagesHi   = `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"hi"}}`
	messagesStop = `{"type":"message_stop"}`
	responsesHi  = `{"type":"response.output_text.delta","delta":"hi"}`
	completed    = `{"type":"response.completed","response":{"status":"completed","error":null}}`
)

var streams = []struct{ protocol, name, body, want string }{
	{"chat", "CRLF, BOM, comments and no space", "\ufeff: wait\r\n\r\ndata:" + hi + "\r\n\r\ndata:[DONE]\r\n\r\n", "hi"},
	{"chat", "no blank lines", "data: " + hi + "\ndata: " + hi + "\ndata: [DONE]", "hihi"},
	{"chat", "an event on two lines", "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"hi\"}}]}\n\n" + events(done), "hi"},
	{"chat", "a finish reason but no DONE", events(hi, finish("stop")), "hi"},
	{"chat", "no end", events(hi), "transient"},
	{"chat", "an HTML page", "<html>Welcome</html>", "transient"},
	{"chat", "no stream", `{"choices":[{"message":{"content":"hi"}}],"usage":{"prompt_tokens":3,"completion_tokens":1}}`, "hi | {3 1 0}"},
	{"chat", "the whole message again", events(hi, `{"choices":[{"message":{"content":"hi"}}]}`, done), "hi"},
	{"chat", "usage after the end", events(hi, finish("length"), `{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":2,"prompt_cache_hit_tokens":4}}`, done), "hi | cut | {9 2 4}"},
	{"chat", "an error inside", events(hi, `{"error":{"code":502,"message":"upstream"}}`), "transient"},
	{"chat", "an overflow inside", events(`{"error":{"code":"context_length_exceeded"}}`), "overflow"},
	{"chat", "reasoning in other fields", events(delta(`"reasoning":"hm","content":null`), delta(`"content":[{"type":"thinking","thinking":[]},{"type":"text","text":"hi"}]`), done), "hi"},
	{"chat", "thinking only in the total", events(hi, `{"usage":{"prompt_tokens":9,"completion_tokens":2,"total_tokens":50}}`, done), "hi | {9 41 0}"},
	{"chat", "filtered part way", events(hi, piece(`"id":"a",`, "f", `{}`), finish("sensitive")), "hi | filtered"},
	{"chat", "filtered, with a detail", events(finish("content_filter: PROHIBITED_CONTENT")), "refused"},
	{"chat", "out of resources part way", events(hi, finish("insufficient_system_resource"), done), "transient"},
	{"chat", "a network error part way", events(hi, finish("network_error"), done), "transient"},
	{"chat", "the context fills part way", events(hi, finish("model_length"), done), "hi | cut"},
	{"chat", "Ollama's reasoning", events(`{"system_fingerprint":"fp_ollama","choices":[{"delta":{"reasoning":"hm"}}]}`, hi, done), `{"reasoning":"hm"} | hi`},
	{"chat", "Mistral's thinking", events(delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]`), hi, done), `{"thinking_chunk":"hm"} | hi`},
	{"chat", "empty reasoning is kept", events(delta(`"reasoning_content":""`), hi, done), `{"reasoning_content":""} | hi`},
	{"chat", "reasoning details in pieces", events(delta(`"reasoning_details":[{"type":"t","index":0,"text":"a"}]`), delta(`"reasoning_details":[{"type":"t","index":0,"text":"b","signature":"s"}]`), done),
		`{"reasoning_details":[{"index":0,"signature":"s","text":"ab","type":"t"}]}`},
	{"chat", "interleaved calls", events(piece(`"index":0,"id":"a",`, "f", `{"x"`), piece(`"index":1,"id":"b",`, "g", `{`), piece(`"index":0,`, "", `:1}`), piece(`"index":1,`, "", `}`), done), `a f {"x":1} | b g {}`},
	{"chat", "no index", events(piece(`"id":"a",`, "f", `{}`), piece(`"id":"b",`, "f", `{"x":1}`), finish("stop")), `a f {} | b f {"x":1}`},
	{"chat", "no index and no id", events(piece(``, "f", `{"x":1}`), piece(``, "f", `{"x":2}`), done), `f {"x":1} | f {"x":2}`},
	{"chat", "one index for all", events(piece(`"index":0,"id":"a",`, "f", `{}`), piece(`"index":0,"id":"b",`, "g", `{`), piece(`"index":0,`, "", `}`), done), `a f {} | b g {}`},
	{"chat", "one id for all", events(piece(`"id":"a",`, "f", `{"x":1}`), piece(`"id":"a",`, "g", `{"x":2}`), done), `a f {"x":1} | a g {"x":2}`},
	{"chat", "a new id on each piece", events(piece(`"index":0,"id":"a",`, "f", `{"x"`), piece(`"index":0,"id":"b",`, "", `:1}`), done), `a f {"x":1}`},
	{"chat", "the name on each piece", events(piece(`"index":0,"id":"a",`, "f", `{"x"`), piece(`"index":0,"id":"a",`, "f", `:1}`), done), `a f {"x":1}`},
	{"chat", "the name in pieces", events(piece(`"index":0,"id":"a",`, "read_", ``), piece(`"index":0,`, "file", `{}`), done), `a read_file {}`},
	{"chat", "cumulative arguments", events(piece(`"index":0,"id":"a",`, "f", `{"x"`), piece(`"index":0,`, "", `{"x":1}`), piece(`"index":0,`, "", `{"x":1}`), done), `a f {"x":1}`},
	{"chat", "a nested value that looks like a repeat", events(piece(`"index":0,"id":"a",`, "f", `{"x":`), piece(`"index":0,`, "", `{"x":1}}`), done), `a f {"x":{"x":1}}`},
	{"chat", "a placeholder first", events(piece(`"index":0,"id":"a",`, "f", `{}`), piece(`"index":0,`, "", `{"x"`), piece(`"index":0,`, "", `:1}`), done), `a f {"x":1}`},
	{"chat", "arguments as an object", events(delta(`"tool_calls":[{"id":"a","function":{"name":"f","arguments":{"x":1}}}]`), done), `a f {"x":1}`},
	{"chat", "an unknown signature", events(piece(`"id":"a","seal":{"v":"s"},`, "f", `{}`), done), `a f {} {"seal":{"v":"s"}}`},

	{"messages", "a delta with no start", events(`{"type":"ping"}`, messagesHi, messagesStop, done), "hi"},
	{"messages", "no end", events(messagesHi), "transient"},
	{"messages", "overloaded", events(messagesHi, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`), "transient"},
	{"messages", "cumulative usage", events(`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_read_input_tokens":10,"cache_creation_input_tokens":100,"output_tokens":1}}}`,
		messagesHi, `{"type":"message_delta","delta":{"stop_reason":"max_tokens"},"usage":{"output_tokens":5}}`), "hi | cut | {111 5 10}"},
	{"messages", "no stream", `{"type":"message","content":[{"type":"tool_use","id":"a","name":"f","input":{"x":1}}]}`, `a f {"x":1}`},
	{"messages", "empty and redacted thinking", events(`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":""}}`,
		`{"type":"content_block_delta","index":0,"delta":{"signature":"s"}}`, `{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"d"}}`, messagesStop),
		`{"type":"thinking","thinking":"","signature":"s"} | {"type":"redacted_thinking","data":"d"}`},
	{"messages", "a refusal", events(`{"type":"message_delta","delta":{"stop_reason":"refusal"}}`), "refused"},
	{"messages", "a refusal part way", events(messagesHi, `{"type":"message_delta","delta":{"stop_reason":"refusal"}}`), "hi | filtered"},
	{"messages", "a full context", events(`{"type":"message_delta","delta":{"stop_reason":"model_context_window_exceeded"}}`), "overflow"},

	{"responses", "text only in deltas", events(responsesHi, completed), "hi"},
	{"responses", "DONE after the end", events(responsesHi, completed, done), "hi"},
	{"responses", "no end", events(responsesHi, done), "transient"},
	{"responses", "items only as events", events(`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}}`, completed), "a f {}"},
	{"responses", "no stream", `{"status":"incomplete","output":[{"type":"message","content":[{"type":"output_text","text":"hi"}]}]}`, "hi | cut"},
	{"responses", "filtered part way", events(responsesHi, `{"type":"response.incomplete","response":{"status":"incomplete","incomplete_details":{"reason":"content_filter"}}}`), "hi | filtered"},
	{"responses", "a phase", `{"status":"completed","output":[{"type":"message","id":"m","phase":"commentary","content":[{"text":"hi"}]}]}`, `hi {"phase":"commentary"}`},
	{"responses", "no credit", events(`{"type":"error","error":{"code":"insufficient_quota"}}`), "denied no credit"},
	{"responses", "a failure", events(`{"type":"response.failed","response":{"status":"failed","error":{"code":"context_length_exceeded"}}}`), "overflow"},
}

func TestStreams(t *testing.T) {
	for _, c := range streams {
		t.Run(c.protocol+"/"+c.name, func(t *testing.T) {
			o := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, c.body) })
			if got := outcome(generate(t.Context(), protocols[c.protocol](o))); got != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

// FuzzStreams holds that any stream gives a classified error or a message that can be stored.
func FuzzStreams(f *testing.F) {
	for _, c := range streams {
		f.Add(c.body)
	}
	var body atomic.Value
	o := serve(f, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body.Load()) })
	f.Fuzz(func(t *testing.T, stream string) {
		body.Store(stream)
		for name, build := range protocols {
			resp, err := generate(t.Context(), build(o))
			if err != nil && !errors.As(err, new(*model.Error)) {
				t.Fatalf("%s: %v is not classified", name, err)
			}
			for _, b := range resp.Content {
				if b.Opaque != nil && !json.Valid(b.Opaque) {
					t.Fatalf("%s: %q cannot be stored", name, b.Opaque)
				}
			}
		}
	})
}

func TestFailuresAreClassified(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{400, `{"error":{"message":"prompt is too long: 9 tokens > 8 maximum"}}`, "overflow"},
		{400, `[{"error":{"message":"The input token count (9) exceeds the maximum"}}]`, "overflow"},
		{413, ``, "overflow"},
		{400, `{"error":"bad"}`, "refused"},
		{400, `{"error":{"code":"1261","message":"太长"}}`, "overflow"},
		{400, `{"error":{"message":"Provider returned error","metadata":{"raw":"{\"message\":\"Input is too long for requested model.\"}"}}}`, "overflow"},
		{400, `{"error":{"message":"Your credit balance is too low"}}`, "denied no credit"},
		{400, `{"error":{"message":"You have reached your specified API usage limits."}}`, "denied no credit"},
		{429, `{"error":"The team has reached its monthly spending limit."}`, "denied no credit"},
		{429, `{"error":{"code":"1113","message":"请充值"}}`, "denied no credit"},
		{429, `{"error":{"code":"insufficient_quota"}}`, "denied no credit"},
		{402, ``, "denied no credit"},
		{429, `{"error":{"code":"insufficient_quota","message":"See https://docs.example/error-code#token-limit"}}`, "transient"},
		{429, `[{"error":{"message":"You exceeded your current quota, please check your plan and billing details."}}]`, "transient"},
		{401, ``, "denied wrong key"},
		{400, `{"error":"Incorrect API key provided."}`, "denied wrong key"},
		{400, `[{"error":{"message":"No.","details":[{"reason":"API_KEY_INVALID"}]}}]`, "denied wrong key"},
		{400, `{"type":"invalid_model","message":"The context length of x is unknown"}`, "denied unknown model"},
		{400, `{"error":"Model not found: x"}`, "denied unknown model"},
		{404, `{"error":{"message":"model \"x\" not found, try pulling it first"}}`, "denied unknown model"},
		{400, `{"error":{"message":"a/b is not a valid model ID"}}`, "denied unknown model"},
		{400, `{"error":{"message":"x does not support tools"}}`, "denied no tools"},
		{500, `{"error":{"message":"tools param requires --jinja flag"}}`, "denied no tools"},
		{400, `{"error":{"message":"x does not support images"}}`, "refused"},
		{403, `{"error":{"message":"x requires moderation, and your input was flagged"}}`, "refused"},
		{422, `{"detail":[{"msg":"Field required","input":"why is my prompt too long? invalid API key"}]}`, "refused"},
		{400, `{"error":{"code":"tool_use_failed","message":"Failed.","failed_generation":"the model x does not exist"}}`, "refused"},
		{404, `<html>`, "denied"},
		{429, `{"error":{"message":"too many tokens a minute; reduce the length"}}`, "transient"},
		{529, ``, "transient"},
	} {
		o := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			http.Error(w, c.body, c.status)
		})
		resp, err := generate(t.Context(), openai.New(o))
		if failure := new(model.Error); outcome(resp, err) != c.want || !errors.As(err, &failure) || failure.RetryAfter != 7*time.Second {
			t.Errorf("%d %s: got %#v, want %s", c.status, c.body, err, c.want)
		}
	}
}

func TestChatQuirksAreLearntFromRefusals(t *testing.T) {
	history := []sessions.Message{
		{Role: sessions.Assistant, Content: sessions.Content{{Type: sessions.BlockToolUse, ID: "a", Name: "f", Input: []byte("{}")}}},
		{Role: sessions.User, Content: sessions.Content{{Type: sessions.BlockToolResult, ToolUseID: "a", Content: sessions.Text("ok")}}},
	}
	for needed, refusal := range map[string]string{
		`"reasoning_content":""`:           "The reasoning_content in the thinking mode must be passed back to the API.",
		"skip_thought_signature_validator": "Function call is missing a thought_signature in functionCall parts.",
		`"reasoning_effort":"none"`:        "Function tools with reasoning_effort are not supported in /v1/chat/completions.",
		`"max_completion_tokens":9`:        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
	} {
		var refused atomic.Int32
		o := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), needed) {
				refused.Add(1)
				http.Error(w, refusal, http.StatusBadRequest)
				return
			}
			fmt.Fprint(w, events(hi, done))
		})
		o.MaxOutputTokens = 9
		p, req := openai.New(o), model.Request{Messages: append([]sessions.Message{hello}, history...), Tools: []model.Tool{{Name: "f"}}}
		for range 2 {
			if got := outcome(p.Generate(t.Context(), req, func(string) {})); got != "hi" || refused.Load() != 1 {
				t.Errorf("%s: got %s after %d refusals", needed, got, refused.Load())
			}
		}
	}
}

func TestSignaturesGoBackUnchanged(t *testing.T) {
	const signature = `"extra_content":{"google":{"thought_signature":"c2ln"}}`
	var sent atomic.Value
	o := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent.Store(string(body))
		fmt.Fprint(w, events(piece(`"id":"a",`+signature+",", "f", "{}"), done))
	})
	o.Vendor = "gemini"
	resp, err := generate(t.Context(), openai.New(o))
	if err == nil {
		_, err = generate(t.Context(), openai.New(o), sessions.Message{Role: sessions.Assistant, Content: resp.Content}, hello)
	}
	if err != nil || !strings.Contains(sent.Load().(string), signature) {
		t.Errorf("sent %s: %v", sent.Load(), err)
	}
}

// llama-server, for one, closes a connection that it had offered to keep.
func TestAStaleConnectionIsNoFailure(t *testing.T) {
	var requests atomic.Int32
	provider := openai.New(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
		fmt.Fprint(w, `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}]}`)
	}))
	for range 2 {
		if resp, err := generate(t.Context(), provider); err != nil || resp.Content.Text() != "hi" {
			t.Fatalf("got %s", outcome(resp, err))
		}
	}
}

func TestAFullPoolOfStaleConnectionsCostsTwoRequests(t *testing.T) {
	const pooled = 8
	var requests atomic.Int32
	var together, callers sync.WaitGroup
	together.Add(pooled)
	provider := openai.New(serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); requests.Add(1) > pooled {
			panic(http.ErrAbortHandler)
		}
		together.Done()
		together.Wait()
		fmt.Fprint(w, `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}]}`)
	}))
	for range pooled {
		callers.Go(func() { _, _ = generate(t.Context(), provider) })
	}
	callers.Wait()
	if _, err := generate(t.Context(), provider); err == nil || requests.Load() != pooled+2 {
		t.Errorf("got %v after %d requests, want a failure after 2", err, requests.Load()-pooled)
	}
}
