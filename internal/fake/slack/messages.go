package slacktest

import (
	"encoding/json"
	"fmt"
	"html"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A Message is one in a channel. Text is what shows: its Markdown if it has any, and else its words.
type Message struct {
	Channel, TS, Thread, User string
	Text                      string
	Buttons                   []Button
	File                      []byte
	Reactions                 []string
	Streaming                 bool
	// Pinged means that some version of it would have notified someone.
	Pinged bool
	// OnlyFor is the user who alone sees it.
	OnlyFor string

	files []object
}

// A Button is one of a message's.
type Button struct {
	Text       struct{ Text string }
	ActionID   string `json:"action_id"`
	Value, URL string
}

// Messages returns the bot's messages in a channel and its threads, or in all for "".
func (s *Server) Messages(channel string) (all []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if m.User == BotUser && (channel == "" || m.Channel == channel) {
			all = append(all, *m)
		}
	}
	return all
}

// Reactions returns the bot's on the message with that ts, or on all for "".
func (s *Server) Reactions(ts string) (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if ts == "" || m.TS == ts {
			all = append(all, m.Reactions...)
		}
	}
	return all
}

// EndStreams does to each open stream what five minutes do.
func (s *Server) EndStreams() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		m.Streaming = false
	}
}

func (s *Server) nextTS() string {
	s.clock = max(s.clock+1, time.Now().UnixMicro())
	return fmt.Sprintf("%d.%06d", s.clock/1e6, s.clock%1e6)
}

// add posts a message of the bot's, which comes back to it as an event.
func (s *Server) add(m *Message) object {
	m.User = BotUser
	m.TS = s.nextTS()
	s.messages = append(s.messages, m)
	if m.OnlyFor == "" {
		event := m.event()
		event["bot_id"] = "B1"
		s.emit(event)
	}
	return object{"channel": m.Channel, "ts": m.TS}
}

func (s *Server) find(channel, ts string) *Message {
	for _, m := range slices.Backward(s.messages) {
		if m.Channel == channel && m.TS == ts {
			return m
		}
	}
	return nil
}

// element is a block, or something inside one.
type element struct {
	Type     string
	Text     json.RawMessage
	Elements []json.RawMessage
}

var (
	codedMention = regexp.MustCompile(`<(@[UW]|!(channel|here|everyone|subteam))`)
	bareMention  = regexp.MustCompile(`(^|\s)@(channel|here|everyone)`)
)

func pings(markdown string) bool {
	return codedMention.MatchString(html.UnescapeString(markdown)) || bareMention.MatchString(markdown)
}

// fill gives a message the content of a call.
func (m *Message) fill(p url.Values) (refusal string) {
	var blocks []element
	switch {
	case p.Has("markdown_text") && (p.Has("text") || p.Has("blocks")):
		return "markdown_text_conflict"
	case p.Has("markdown_text"):
		quoted, _ := json.Marshal(p.Get("markdown_text"))
		blocks = []element{{Type: "markdown", Text: quoted}}
	case p.Has("blocks") && json.Unmarshal([]byte(p.Get("blocks")), &blocks) != nil:
		return "invalid_blocks_format"
	case len(blocks) > 50:
		return "invalid_blocks"
	case len(blocks) == 0 && p.Get("text") == "":
		return "no_text"
	case len(blocks) == 0:
		m.Text = html.UnescapeString(p.Get("text"))
	}
	m.Pinged = m.Pinged || codedMention.MatchString(p.Get("text"))
	if len(blocks) > 0 { // an edit with none keeps those that are there
		m.Text = ""
		m.Buttons = nil
	}
	for _, b := range blocks {
		if !m.addElement(b) {
			return "invalid_blocks"
		}
	}
	return ""
}

func (m *Message) addElement(e element) (valid bool) {
	var words string
	_ = json.Unmarshal(e.Text, &words) // not all have any
	switch e.Type {
	case "markdown", "text":
		m.Text += words
		m.Pinged = m.Pinged || e.Type == "markdown" && pings(words)
		return words != "" && (e.Type == "text" || utf8.RuneCountInString(m.Text) <= 12_000)
	case "rich_text", "rich_text_section":
		return len(e.Elements) > 0 && !slices.ContainsFunc(e.Elements, func(raw json.RawMessage) bool {
			var inner element
			return json.Unmarshal(raw, &inner) != nil || !m.addElement(inner)
		})
	case "actions":
		return len(e.Elements) > 0 && len(e.Elements) <= 25 && !slices.ContainsFunc(e.Elements, func(raw json.RawMessage) bool { return !m.addButton(raw) })
	}
	return false
}

func (m *Message) addButton(raw json.RawMessage) (valid bool) {
	var b Button
	err := json.Unmarshal(raw, &b)
	repeated := slices.ContainsFunc(m.Buttons, func(other Button) bool { return other.ActionID == b.ActionID })
	m.Buttons = append(m.Buttons, b)
	return err == nil && !repeated && b.Text.Text != "" && utf8.RuneCountInString(b.Text.Text) <= 75 && len(b.Value) <= 2000 && len(b.URL) <= 3000
}

func (s *Server) create(m *Message, p url.Values) (object, string) {
	m.Channel = p.Get("channel")
	if s.find(m.Channel, p.Get("thread_ts")) != nil { // with no such root it lands in the channel
		m.Thread = p.Get("thread_ts")
	}
	if refusal := m.fill(p); refusal != "" {
		return nil, refusal
	}
	return s.add(m), ""
}

func (s *Server) post(p url.Values) (object, string) { return s.create(&Message{}, p) }

func (s *Server) postEphemeral(p url.Values) (object, string) {
	if p.Get("user") == "" {
		return nil, "user_not_in_channel"
	}
	return s.create(&Message{OnlyFor: p.Get("user")}, p)
}

// own returns the bot's message that a call is about.
func (s *Server) own(p url.Values) (_ *Message, refusal string) {
	switch m := s.find(p.Get("channel"), p.Get("ts")); {
	case m == nil:
		return nil, "message_not_found"
	case m.User != BotUser:
		return nil, "cant_update_message"
	default:
		return m, ""
	}
}

func (s *Server) update(p url.Values) (object, string) {
	m, refusal := s.own(p)
	switch {
	case m == nil:
		return nil, refusal
	case m.Streaming:
		return nil, "streaming_state_conflict"
	case len(p.Get("text")) > 4000:
		return nil, "msg_too_long"
	}
	changed := *m
	if refusal := changed.fill(p); refusal != "" {
		return nil, refusal
	}
	*m = changed
	return object{"channel": m.Channel, "ts": m.TS}, ""
}

func (s *Server) remove(p url.Values) (object, string) {
	m, refusal := s.own(p)
	s.messages = slices.DeleteFunc(s.messages, func(other *Message) bool { return other == m })
	return nil, refusal
}

func (s *Server) startStream(p url.Values) (object, string) {
	switch {
	case s.find(p.Get("channel"), p.Get("thread_ts")) == nil:
		return nil, "invalid_thread_ts"
	case kindOf(p.Get("channel")) == "im":
	case p.Get("recipient_team_id") != Team:
		return nil, "missing_recipient_team_id"
	case !strings.HasPrefix(p.Get("recipient_user_id"), "U"):
		return nil, "missing_recipient_user_id"
	}
	return s.create(&Message{Streaming: true}, p)
}

func (s *Server) appendStream(p url.Values) (object, string) {
	m, refusal := s.own(p)
	switch {
	case m == nil:
		return nil, refusal
	case !m.Streaming:
		return nil, "message_not_in_streaming_state"
	case utf8.RuneCountInString(m.Text+p.Get("markdown_text")) > 12_000:
		return nil, "msg_too_long"
	}
	m.Text += p.Get("markdown_text")
	m.Pinged = m.Pinged || pings(m.Text)
	return object{"channel": m.Channel, "ts": m.TS}, ""
}

func (s *Server) stopStream(p url.Values) (object, string) {
	result, refusal := s.appendStream(p)
	if refusal == "" {
		s.find(p.Get("channel"), p.Get("ts")).Streaming = false
	}
	return result, refusal
}

func (s *Server) addReaction(p url.Values) (object, string) {
	m := s.find(p.Get("channel"), p.Get("timestamp"))
	switch {
	case m == nil:
		return nil, "message_not_found"
	case slices.Contains(m.Reactions, p.Get("name")):
		return nil, "already_reacted"
	}
	m.Reactions = append(m.Reactions, p.Get("name"))
	return nil, ""
}

func (s *Server) removeReaction(p url.Values) (object, string) {
	m := s.find(p.Get("channel"), p.Get("timestamp"))
	switch {
	case m == nil:
		return nil, "message_not_found"
	case !slices.Contains(m.Reactions, p.Get("name")):
		return nil, "no_reaction"
	}
	m.Reactions = slices.DeleteFunc(slices.Clone(m.Reactions), func(name string) bool { return name == p.Get("name") })
	return nil, ""
}

func (s *Server) replies(p url.Values) (object, string) {
	var thread []object
	for _, m := range s.messages {
		if m.Channel == p.Get("channel") && (m.TS == p.Get("ts") || m.Thread == p.Get("ts")) {
			thread = append(thread, m.event())
		}
	}
	if thread == nil {
		return nil, "thread_not_found"
	}
	return object{"messages": thread}, ""
}
