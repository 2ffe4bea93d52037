package discordtest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"
)

// A Button is one of a message's.
type Button struct {
	Type, Style int
	Label, URL  string
	CustomID    string `json:"custom_id"`
}

// A Message is the bot's or a person's.
type Message struct {
	ID, Channel, Author, Text, ReplyTo string
	Buttons                            []Button
	FileName                           string
	File                               []byte
	Reactions                          []string
	// Pinged means that it notified someone.
	Pinged bool

	nonce       string
	flags       int
	edited      time.Time
	attachments []object
	fields      object
}

// A draft is the body of a send, an edit or an answer to an interaction.
type draft struct {
	Content    *string
	Flags      int
	Nonce      string
	Enforce    bool `json:"enforce_nonce"`
	Components *[]struct {
		Type       int
		Components []Button
	}
	Allowed *struct {
		Parse, Users, Roles []string
		RepliedUser         bool `json:"replied_user"`
	} `json:"allowed_mentions"`
	Reference *struct {
		Message   string `json:"message_id"`
		MustExist *bool  `json:"fail_if_not_exists"`
	} `json:"message_reference"`
}

func length(s string) int { return len(utf16.Encode([]rune(s))) }

var (
	userMention = regexp.MustCompile(`<@!?(\d+)>`)
	roleMention = regexp.MustCompile(`<@&(\d+)>`)
	anyMention  = regexp.MustCompile(`<@[!&]?\d+>|@everyone|@here`)
)

// applyTo returns the message as the draft leaves it.
func (d draft) applyTo(m Message) (Message, *Fault) {
	if d.Content != nil {
		m.Text = strings.TrimSpace(*d.Content)
		if length(*d.Content) > 2000 {
			return m, invalid("content: Must be 2000 or fewer in length.")
		}
	}
	if d.Components != nil {
		m.Buttons = nil
		for i, row := range *d.Components {
			if i >= 5 || row.Type != 1 || len(row.Components) == 0 || len(row.Components) > 5 {
				return m, invalid("components: at most 5 action rows of 1 to 5 buttons")
			}
			m.Buttons = append(m.Buttons, row.Components...)
		}
	}
	for i, b := range m.Buttons {
		const link = 5
		repeated := b.CustomID != "" && slices.ContainsFunc(m.Buttons[:i], func(other Button) bool { return other.CustomID == b.CustomID })
		if b.Type != 2 || b.Style < 1 || b.Label == "" || length(b.Label) > 80 || length(b.CustomID) > 100 || len(b.URL) > 512 || repeated ||
			(b.Style == link) != (b.URL != "") || (b.Style == link) != (b.CustomID == "") {
			return m, invalid("components: %+v", b)
		}
	}
	if m.Text == "" && m.File == nil && m.Buttons == nil {
		return m, &Fault{Status: 400, Code: 50006, Message: "Cannot send an empty message"}
	}
	allowed := d.Allowed
	mayPing := allowed == nil || len(allowed.Parse)+len(allowed.Users)+len(allowed.Roles) > 0
	m.Pinged = m.Pinged || mayPing && anyMention.MatchString(m.Text) || m.ReplyTo != "" && (allowed == nil || allowed.RepliedUser)
	m.flags = d.Flags
	return m, nil
}

func parseDraft(c Call) (d draft, _ *Fault) {
	const settable = 1<<2 | 1<<12 | 1<<13 | 1<<15
	if err := json.Unmarshal([]byte(cmp.Or(c.Body, "{}")), &d); err != nil {
		return d, invalid("%v", err)
	}
	if len(d.Nonce) > 25 || d.Flags&^settable != 0 {
		return d, invalid("nonce %q or flags %d", d.Nonce, d.Flags)
	}
	return d, nil
}

func (s *Server) find(channel, id string) *Message {
	for _, m := range s.messages {
		if m.ID == id && m.Channel == channel {
			return m
		}
	}
	return nil
}

func (s *Server) onMessage(handle func(Call, *Message) (any, *Fault)) handler {
	return func(c Call) (any, *Fault) {
		m := s.find(s.channelOf(c).id, c.request.PathValue("message_id"))
		switch {
		case m == nil:
			return nil, unknown(10008, "Message")
		case s.channelOf(c).archived && c.request.Method != http.MethodGet:
			return nil, &Fault{Status: 400, Code: 50083, Message: "Thread is archived"}
		}
		return handle(c, m)
	}
}

func (s *Server) create(c Call) (any, *Fault) {
	d, fault := parseDraft(c)
	if fault != nil {
		return nil, fault
	}
	for _, earlier := range s.messages {
		if d.Enforce && d.Nonce != "" && earlier.nonce == d.Nonce {
			return s.wire(earlier, true), nil
		}
	}
	m := Message{ID: s.newID(), Channel: s.channelOf(c).id, Author: s.ID, nonce: d.Nonce, FileName: c.fileName, File: c.file}
	switch to := d.Reference; {
	case to == nil:
	case s.find(m.Channel, to.Message) != nil:
		m.ReplyTo = to.Message
	case to.MustExist == nil || *to.MustExist || number(to.Message) == 0:
		return nil, invalid("message_reference: Unknown message")
	}
	m, fault = d.applyTo(m)
	if fault != nil {
		return nil, fault
	}
	if m.File != nil {
		m.attachments = []object{s.attach(m.FileName, m.File)}
	}
	s.post(&m)
	return s.wire(&m, true), nil
}

func (s *Server) post(m *Message) {
	s.channels[m.Channel].archived = false
	s.messages = append(s.messages, m)
	s.emitMessage("MESSAGE_CREATE", m)
}

func (s *Server) edit(c Call, m *Message) (any, *Fault) {
	if m.Author != s.ID {
		return nil, &Fault{Status: 403, Code: 50005, Message: "Cannot edit a message authored by another user"}
	}
	d, malformed := parseDraft(c)
	next, fault := d.applyTo(*m)
	if malformed != nil || fault != nil {
		return nil, cmp.Or(malformed, fault)
	}
	*m = next
	m.edited = time.Now()
	s.emitMessage("MESSAGE_UPDATE", m)
	return s.wire(m, true), nil
}

func (s *Server) remove(_ Call, m *Message) (any, *Fault) {
	s.messages = slices.DeleteFunc(s.messages, func(other *Message) bool { return other == m })
	s.emitIn(m.Channel, "MESSAGE_DELETE", func(bool) object { return object{"id": m.ID, "channel_id": m.Channel} })
	return nil, nil
}

func react(c Call, m *Message) (any, *Fault) {
	emoji := c.request.PathValue("emoji_name")
	m.Reactions = slices.DeleteFunc(slices.Clone(m.Reactions), func(other string) bool { return other == emoji })
	if c.request.Method == http.MethodPut {
		m.Reactions = append(m.Reactions, emoji)
	}
	return nil, nil
}

// history returns the messages just after an id, the newest first.
func (s *Server) history(c Call) (any, *Fault) {
	query := c.request.URL.Query()
	limit, _ := strconv.Atoi(cmp.Or(query.Get("limit"), "50"))
	if limit < 1 || limit > 100 || number(query.Get("after")) <= 0 {
		return nil, invalid("limit or after in %s", c.Query)
	}
	page := []object{}
	for _, m := range s.messages {
		if m.Channel == s.channelOf(c).id && number(m.ID) > number(query.Get("after")) && len(page) < limit {
			page = append(page, s.wire(m, !s.settings.NoContent))
		}
	}
	slices.Reverse(page)
	return page, nil
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000000+00:00") }

// wire returns a message as the API does: with neither its server nor its author's membership.
func (s *Server) wire(m *Message, readsContent bool) object {
	mentions, roles := []object{}, []string{}
	shown := readsContent || m.Author == s.ID || s.channels[m.Channel].recipient != ""
	for _, match := range userMention.FindAllStringSubmatch(m.Text, -1) {
		mentions = append(mentions, s.user(match[1]))
		shown = shown || match[1] == s.ID
	}
	for _, match := range roleMention.FindAllStringSubmatch(m.Text, -1) {
		roles = append(roles, match[1])
	}
	out := object{"id": m.ID, "channel_id": m.Channel, "type": 0, "author": s.user(m.Author), "content": m.Text, "flags": m.flags,
		"timestamp": timestamp(time.UnixMilli(number(m.ID)>>22 + 1420070400000)), "edited_timestamp": nil,
		"mentions": mentions, "mention_roles": roles, "attachments": append([]object{}, m.attachments...), "embeds": []object{}}
	if !m.edited.IsZero() {
		out["edited_timestamp"] = timestamp(m.edited)
	}
	if m.ReplyTo != "" {
		out["type"], out["referenced_message"] = 19, nil
		out["message_reference"] = object{"message_id": m.ReplyTo, "channel_id": m.Channel}
	}
	if original := s.find(m.Channel, m.ReplyTo); original != nil {
		alone := *original
		alone.ReplyTo = ""
		out["referenced_message"] = s.wire(&alone, readsContent)
	}
	maps.Copy(out, m.fields)
	if !shown {
		out["content"], out["attachments"], out["embeds"] = "", []object{}, []object{}
		delete(out, "poll")
	}
	return out
}

func (s *Server) attach(name string, data []byte) object {
	id := s.newID()
	s.files[id] = data
	return object{"id": id, "filename": name, "size": len(data), "url": s.http.URL + "/attachments/" + id + "?ex=1&is=1&hm=signed"}
}

// Messages returns the bot's messages in a channel and its threads, or with "" all of them.
func (s *Server) Messages(channel string) (all []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		in := s.channels[m.Channel]
		if m.Author == s.ID && (channel == "" || m.Channel == channel || in != nil && in.parent == channel) {
			all = append(all, *m)
		}
	}
	return all
}

// Reactions returns the bot's on a message, or with "" on all.
func (s *Server) Reactions(message string) (all []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if message == "" || m.ID == message {
			all = append(all, m.Reactions...)
		}
	}
	return all
}
