// Package modeltest is a fake model service that speaks Chat Completions,
// Responses and Anthropic's Messages, and refuses what those services refuse.
package modeltest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Key is the API key that the fake wants.
const Key = "sk-modelCanaryKey"

// A Request is a prompt, in whichever protocol it came.
type Request struct {
	Protocol, Model, System string
	Messages                []Message
	Tools                   []Tool
	// NoCalls means that the request rules tool calls out.
	NoCalls bool
	Body    []byte
	// Refused is why the fake itself answered 400, if it did.
	Refused string
}

// A Message has the role "user", "assistant" or "tool".
type Message struct {
	Role, Text string
	Calls      []Call
	CallID     string
	Reasoning  string
	// Media counts images and documents.
	Media int
}

// A Tool is a tool's definition.
type Tool struct {
	Name   string
	Schema json.RawMessage
}

// A Call is a tool call. The fake makes up an ID if it has none.
type Call struct{ ID, Name, Arguments string }

var contextBlock = regexp.MustCompile(`(?s)^.*</context>\n?`)

// Last returns the newest message.
func (r Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// Said returns the newest thing that a person said, without its context block.
func (r Request) Said() string {
	for _, m := range slices.Backward(r.Messages) {
		if m.Role == "user" && strings.Contains(m.Text, "</context>") {
			return contextBlock.ReplaceAllString(m.Text, "")
		}
	}
	return r.Last().Text
}

// Results returns the tool results since a person last spoke.
func (r Request) Results() (results []string) {
	for _, m := range r.Messages {
		if m.Role == "tool" {
			results = append(results, m.Text)
		} else if strings.Contains(m.Text, "</context>") {
			results = nil
		}
	}
	return results
}

// Has reports whether the request offers a tool.
func (r Request) Has(tool string) bool {
	return slices.ContainsFunc(r.Tools, func(t Tool) bool { return t.Name == tool })
}

// A Reply is what the fake answers.
type Reply struct {
	Text, Reasoning string
	Calls           []Call
	// Cut ends the reply at the output limit.
	Cut bool
	// Filtered ends it as a content filter does.
	Filtered bool
	// Thought counts tokens that only the total of the usage has, as with Gemini and xAI.
	Thought int
	// Status, if set, makes it an error with that Message.
	Status     int
	Message    string
	RetryAfter string
	// Hold, if set, is awaited after the first half of the text.
	Hold <-chan struct{}
	// Delay comes before the reply, and Pace between its pieces.
	Delay, Pace time.Duration
	// BreakOff drops the connection after the text.
	BreakOff bool
	// InputTokens is the usage to report, in place of a quarter of the request's bytes.
	InputTokens int
	// MoreUsage holds a vendor's further fields of the usage, such as a cost.
	MoreUsage object
}

func (r Reply) usage(common object) object {
	maps.Copy(common, r.MoreUsage)
	return common
}

var toolLine = regexp.MustCompile(`(?m)^([A-Za-z][\w-]*) (\{.*\})$`)

// Echo is the default script. Lines of the form "tool {json}" become calls,
// whose results it repeats after "got: ". Anything else comes back after "echo: ".
func Echo(r Request) Reply {
	if results := r.Results(); len(results) > 0 {
		return Reply{Text: "got: " + strings.Join(results, " | ")}
	}
	var reply Reply
	for _, m := range toolLine.FindAllStringSubmatch(r.Said(), -1) {
		reply.Calls = append(reply.Calls, Call{Name: m[1], Arguments: m[2]})
	}
	if len(reply.Calls) == 0 || r.NoCalls {
		return Reply{Text: "echo: " + r.Said()}
	}
	return reply
}

// A Server is the fake. It is safe for concurrent use.
type Server struct {
	// URL is the base for Anthropic's protocol; the others want URL + "/v1".
	URL string

	http *httptest.Server
	// issued holds the call ids that scripts chose. A service takes its own back, whatever their form.
	issued sync.Map

	mu       sync.Mutex
	script   func(Request) Reply
	requests []Request
	forget   bool
	serial   int
	embedder Embedder
	embedded map[string][]string // by model
}

// New starts a fake that runs [Echo].
func New() *Server {
	s := &Server{script: Echo, embedded: map[string][]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", s.handler("openai", readChat, writeChat))
	mux.HandleFunc("POST /v1/responses", s.handler("openai-responses", readResponses, writeResponses))
	mux.HandleFunc("POST /v1/messages", s.handler("anthropic", readMessages, writeMessages))
	mux.HandleFunc("POST /v1/audio/transcriptions", transcribe)
	mux.HandleFunc("POST /v1/embeddings", s.embeddings)
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, r *http.Request) {
		if authorised(w, r) {
			fmt.Fprint(w, `{"data":[{"id":"fake-small"},{"id":"fake-large"}]}`)
		}
	})
	s.http = httptest.NewUnstartedServer(mux)
	s.URL = "http://" + s.http.Listener.Addr().String()
	s.http.Start()
	return s
}

// Close stops the fake.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

// DropConnections cuts the HTTP connections, those in use too.
func (s *Server) DropConnections() { s.http.CloseClientConnections() }

// Script sets the function that answers.
func (s *Server) Script(script func(Request) Reply) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = script
}

// Forget stops the recording of requests, for long runs.
func (s *Server) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget = true
}

// Requests returns what the fake was sent.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

type object = map[string]any

func fail(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{"type": "error", "error": object{"type": "error", "message": message}})
}

func authorised(w http.ResponseWriter, r *http.Request) bool {
	key := cmp.Or(r.Header.Get("X-Api-Key"), strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	if key != Key {
		fail(w, http.StatusUnauthorized, "Incorrect API key provided: "+key)
	}
	return key == Key
}

// transcribe takes a recording's bytes for its words.
func transcribe(w http.ResponseWriter, r *http.Request) {
	f, header, err := r.FormFile("file")
	if !authorised(w, r) {
		return
	}
	if err != nil || r.FormValue("model") == "" || !strings.Contains(header.Filename, ".") {
		fail(w, http.StatusBadRequest, "a file with an extension, and a model, are required")
		return
	}
	defer f.Close()
	heard, _ := io.ReadAll(f)
	_ = json.NewEncoder(w).Encode(object{"text": string(heard)})
}

func (s *Server) handler(protocol string, read func(*http.Request, *Request) error, write func(*stream)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := Request{Protocol: protocol}
		var err error
		req.Body, err = io.ReadAll(r.Body)
		if err != nil || !authorised(w, r) { // one that was cut off never arrived
			return
		}
		err = read(r, &req)
		if errors.Is(err, errOnlyResponses) {
			fail(w, http.StatusBadRequest, err.Error())
			return
		}
		if err == nil {
			err = s.check(req)
		}
		if err != nil {
			req.Refused = err.Error()
		}
		s.mu.Lock()
		s.serial++
		if !s.forget || err != nil {
			s.requests = append(s.requests, req)
		}
		script, serial := s.script, s.serial
		s.mu.Unlock()
		reply := Reply{Status: http.StatusBadRequest, Message: req.Refused}
		if err == nil {
			reply = script(req)
		}
		out := &stream{w: w, r: r, Reply: reply, input: cmp.Or(reply.InputTokens, len(req.Body)/4)}
		out.Calls = slices.Clone(out.Calls)
		for i := range out.Calls {
			if id := out.Calls[i].ID; id != "" {
				s.issued.Store(id, true)
			}
			out.Calls[i].ID = cmp.Or(out.Calls[i].ID, fmt.Sprintf("call_%d_%d", serial, i))
		}
		out.wait(reply.Delay)
		if reply.Status != 0 {
			w.Header().Set("Retry-After", reply.RetryAfter)
			fail(w, reply.Status, reply.Message)
			return
		}
		w.Header().Set("Content-Type", "text/event-stream")
		write(out)
	}
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// check applies the rules that all three services have.
func (s *Server) check(r Request) error {
	if r.Model == "" || len(r.Messages) == 0 || len(r.Tools) > 128 {
		return errors.New("a model and messages are required, and 128 tools at most")
	}
	names := map[string]bool{}
	for _, t := range r.Tools {
		var schema object
		_ = json.Unmarshal(t.Schema, &schema)
		if !validName.MatchString(t.Name) || names[t.Name] {
			return fmt.Errorf("invalid or repeated tool name %q", t.Name)
		}
		names[t.Name] = true
		if schema["type"] != "object" || schema["properties"] == nil || schema["oneOf"] != nil || schema["anyOf"] != nil || schema["allOf"] != nil || lacksItems(schema) {
			return fmt.Errorf("invalid schema for %s: the root must be an object with properties, and arrays need items", t.Name)
		}
	}
	open, seen := map[string]bool{}, map[string]bool{}
	for _, m := range r.Messages {
		if m.Role == "tool" && !open[m.CallID] || m.Role != "tool" && len(open) > 0 {
			return fmt.Errorf("tool calls and results do not pair up at %q; open: %v", m.CallID, slices.Collect(maps.Keys(open)))
		}
		delete(open, m.CallID)
		if m.Role != "tool" && m.Text == "" && len(m.Calls)+m.Media == 0 {
			return errors.New("a message is empty")
		}
		for _, c := range m.Calls {
			_, issued := s.issued.Load(c.ID)
			validID := issued || validName.MatchString(c.ID) && len(c.ID) <= 40
			if !validName.MatchString(c.Name) || !validID || seen[c.ID] || !json.Valid([]byte(c.Arguments)) {
				return fmt.Errorf("invalid tool call %+v", c)
			}
			open[c.ID], seen[c.ID] = true, true
		}
	}
	if len(open) > 0 || r.Last().Role == "assistant" {
		return errors.New("the conversation must end with a user message or with the result of each call")
	}
	return nil
}

func lacksItems(value any) bool {
	switch v := value.(type) {
	case object:
		return v["type"] == "array" && v["items"] == nil || slices.ContainsFunc(slices.Collect(maps.Values(v)), lacksItems)
	case []any:
		return slices.ContainsFunc(v, lacksItems)
	}
	return false
}

type stream struct {
	Reply
	w     http.ResponseWriter
	r     *http.Request
	input int
}

const outputTokens = 7

func (s *stream) wait(d time.Duration) {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-s.r.Context().Done():
		}
	}
}

func (s *stream) send(event object) {
	if name, ok := event["type"]; ok {
		fmt.Fprintf(s.w, "event: %s\n", name)
	}
	data, _ := json.Marshal(event)
	fmt.Fprintf(s.w, "data: %s\n\n", data)
}

// halves cuts a text in two, as a stream would.
func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

// text sends the reply's text in pieces, with the pauses that the script asked for.
func (s *stream) text(send func(piece string)) {
	pieces := halves(s.Text)
	if s.Pace > 0 {
		pieces = strings.SplitAfter(s.Text, " ")
	}
	for i, piece := range pieces {
		if piece != "" {
			send(piece)
		}
		if s.Pace > 0 || s.Hold != nil || s.BreakOff {
			_ = http.NewResponseController(s.w).Flush()
		}
		s.wait(s.Pace)
		if i == 0 && s.Hold != nil {
			select {
			case <-s.Hold:
			case <-s.r.Context().Done():
			}
		}
	}
	if s.BreakOff {
		panic(http.ErrAbortHandler)
	}
}
