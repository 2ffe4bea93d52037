package discordtest

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// An Incoming is a message that someone writes.
type Incoming struct {
	// Channel defaults to the user's private one. A reply does not ping.
	User, Channel, Text, ReplyTo string
	// Files come from Upload.
	Files []map[string]any
	// Age, if set, is how long ago it was written.
	Age time.Duration
	// Fields are added to the message, or replace its own.
	Fields map[string]any
}

// Upload returns an attachment.
func (s *Server) Upload(name string, data []byte) map[string]any {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attach(name, data)
}

func (s *Server) channelFor(user, id string) *channel {
	if id == "" || id == Direct(user) {
		return s.direct(user)
	}
	return s.channels[id]
}

// Say writes a message, and returns its id.
func (s *Server) Say(in Incoming) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &Message{ID: s.newID(), Channel: s.channelFor(in.User, in.Channel).id, Author: in.User, Text: in.Text, ReplyTo: in.ReplyTo,
		attachments: in.Files, fields: in.Fields}
	m.ID = strconv.FormatInt(number(m.ID)-in.Age.Milliseconds()<<22, 10)
	s.post(m)
	return m.ID
}

// Edit changes a message's text. With "" it is updated but not edited, as by a link's preview.
func (s *Server) Edit(channel, id, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.find(channel, id)
	if text != "" {
		m.Text, m.edited = text, time.Now()
	}
	s.emitMessage("MESSAGE_UPDATE", m)
}

// Delete removes a message.
func (s *Server) Delete(channel, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.remove(Call{}, s.find(channel, id))
}

// An interaction is a press or a slash command. The three seconds for its answer
// are not timed, since tests must pass on a loaded machine: it lapses when its socket is not there.
type interaction struct {
	id               string
	press            bool
	answered, lapsed bool
	whispers         []string
}

func (s *Server) interact(user, channel string, event object) (token string) {
	i := &interaction{id: s.newID(), press: event["message"] != nil, lapsed: len(s.sockets) == 0}
	token = "interaction-CanaryToken-" + i.id
	s.interactions[token] = i
	in := s.channelFor(user, channel)
	event["id"], event["application_id"], event["token"], event["version"], event["locale"] = i.id, s.ID, token, 1, "en-US"
	event["channel"], event["channel_id"] = in.wire(), in.id
	if in.recipient == "" {
		event["guild_id"], event["member"] = Guild, s.member(user)
	} else {
		event["user"] = s.user(user)
	}
	for _, session := range s.sessions {
		session.dispatch("INTERACTION_CREATE", event)
	}
	return token
}

// Press clicks a button of a message as it then was, and returns the interaction's token.
func (s *Server) Press(user string, m Message, button int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.interact(user, m.Channel, object{"type": 3, "message": s.wire(&m, true), "data": object{"component_type": 2, "custom_id": m.Buttons[button].CustomID}})
}

// Slash runs a command, and returns the interaction's token, or "" if the app has no such command.
func (s *Server) Slash(user, channel, name, text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.commands, name) {
		return ""
	}
	data := object{"id": s.newID(), "type": 1, "name": name}
	if text != "" {
		data["options"] = []object{{"type": 3, "name": "text", "value": text}}
	}
	return s.interact(user, channel, object{"type": 2, "data": data})
}

// Whispers returns what only an interaction's user was shown.
func (s *Server) Whispers(token string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.interactions[token].whispers)
}

func (s *Server) whisper(i *interaction, d draft) *Fault {
	const ephemeral = 1 << 6
	m, fault := d.applyTo(Message{})
	if fault != nil {
		return fault
	}
	if d.Flags&ephemeral == 0 || m.Pinged {
		s.violations = append(s.violations, "an answer to an interaction reached others: "+m.Text)
	}
	i.whispers = append(i.whispers, m.Text)
	return nil
}

func (s *Server) callback(c Call) (_ any, fault *Fault) {
	const withMessage, deferredUpdate = 4, 6
	var body struct {
		Type int
		Data draft
	}
	err := json.Unmarshal([]byte(c.Body), &body)
	i := s.interactions[c.request.PathValue("interaction_token")]
	switch {
	case i == nil || i.id != c.request.PathValue("interaction_id") || i.lapsed:
		return nil, unknown(10062, "interaction")
	case i.answered:
		return nil, &Fault{Status: 400, Code: 40060, Message: "Interaction has already been acknowledged."}
	case err == nil && body.Type == withMessage:
		fault = s.whisper(i, body.Data)
	case err != nil || body.Type != deferredUpdate || !i.press:
		fault = invalid("type %d: %v", body.Type, err)
	}
	i.answered = fault == nil
	return nil, fault
}

func (s *Server) followUp(c Call) (any, *Fault) {
	i := s.interactions[c.request.PathValue("webhook_token")]
	if i == nil || !i.answered || c.request.PathValue("webhook_id") != s.ID {
		return nil, unknown(10015, "Webhook")
	}
	var d draft
	if err := json.Unmarshal([]byte(c.Body), &d); err != nil {
		return nil, invalid("%v", err)
	}
	return object{"id": s.newID()}, s.whisper(i, d)
}

type command struct {
	Name, Description string
	Localized         map[string]string `json:"description_localizations"`
	Options           []command
}

var commandName = regexp.MustCompile(`^[-_\p{Ll}\p{Lo}\p{N}]{1,32}$`)

func checkCommands(all []command) *Fault {
	for i, c := range all {
		repeated := slices.ContainsFunc(all[:i], func(other command) bool { return other.Name == c.Name })
		if i >= 100 || repeated || !commandName.MatchString(c.Name) || c.Description == "" || length(c.Description) > 100 {
			return invalid("command %+v", c)
		}
		for _, description := range c.Localized {
			if description == "" || length(description) > 100 {
				return invalid("description_localizations of %s", c.Name)
			}
		}
		if fault := checkCommands(c.Options); fault != nil {
			return fault
		}
	}
	return nil
}

func (s *Server) setCommands(c Call) (any, *Fault) {
	var all []command
	if err := json.Unmarshal([]byte(c.Body), &all); err != nil || c.request.PathValue("application_id") != s.ID {
		return nil, invalid("commands: %v", err)
	}
	if fault := checkCommands(all); fault != nil {
		return nil, fault
	}
	s.commands = nil
	for _, c := range all {
		s.commands = append(s.commands, c.Name)
	}
	return json.RawMessage(c.Body), nil
}
