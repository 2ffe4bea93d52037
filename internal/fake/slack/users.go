package slacktest

import (
	"maps"
	"slices"
	"strings"
)

// Incoming is what someone writes. Text is in Slack's own form, with <@U1> and &lt;.
type Incoming struct {
	User, Channel, Thread, Text string
	// Files come from Upload, and Fields are added to the event.
	Files  []map[string]any
	Fields map[string]any
}

func (m *Message) event() object {
	event := object{"type": "message", "channel": m.Channel, "channel_type": kindOf(m.Channel), "user": m.User, "text": m.Text, "ts": m.TS, "event_ts": m.TS}
	if m.Thread != "" {
		event["thread_ts"] = m.Thread
	}
	if m.files != nil {
		event["subtype"] = "file_share"
		event["files"] = m.files
	}
	return event
}

// Say sends a message and returns its ts. A mention of the bot in a channel comes as two events.
func (s *Server) Say(in Incoming) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &Message{Channel: in.Channel, TS: s.nextTS(), Thread: in.Thread, User: in.User, Text: in.Text, files: in.Files}
	s.messages = append(s.messages, m)
	event := m.event()
	if root := s.find(in.Channel, in.Thread); root != nil {
		event["parent_user_id"] = root.User
	}
	maps.Copy(event, in.Fields)
	s.emit(event)
	if strings.Contains(in.Text, "<@"+BotUser+">") && kindOf(in.Channel) != "im" {
		event["type"] = "app_mention"
		delete(event, "channel_type")
		s.emit(event)
	}
	return m.TS
}

// Seed adds a message from before the app was installed, unless it is there.
func (s *Server) Seed(channel, ts, user, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.find(channel, ts) == nil {
		s.messages = append(s.messages, &Message{Channel: channel, TS: ts, User: user, Text: text})
	}
}

// Upload returns a file for a message.
func (s *Server) Upload(name string, data []byte) map[string]any {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := s.addFile(&upload{name: name, data: data})
	return object{"id": id, "name": name, "size": len(data), "url_private": s.http.URL + "/files/" + id}
}

func (s *Server) change(m *Message, subtype string) object {
	ts := s.nextTS()
	return object{"type": "message", "subtype": subtype, "hidden": true, "channel": m.Channel, "channel_type": kindOf(m.Channel),
		"ts": ts, "event_ts": ts, "previous_message": m.event()}
}

// Edit changes a person's message. With the same text it is Slack's own change, as when a link gets its preview.
func (s *Server) Edit(channel, ts, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.find(channel, ts)
	event := s.change(m, "message_changed")
	byPerson := m.Text != text
	m.Text = text
	changed := m.event()
	if byPerson {
		changed["edited"] = object{"user": m.User, "ts": event["ts"]}
	}
	event["message"] = changed
	s.emit(event)
}

// Delete removes a message.
func (s *Server) Delete(channel, ts string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.find(channel, ts)
	event := s.change(m, "message_deleted")
	event["deleted_ts"] = ts
	s.messages = slices.DeleteFunc(s.messages, func(other *Message) bool { return other == m })
	s.emit(event)
}

// Leave takes a user out of a channel.
func (s *Server) Leave(channel, user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left[channel+user] = true
}

// Press clicks one of a message's buttons.
func (s *Server) Press(user string, m Message, button int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := m.Buttons[button]
	s.send("interactive", object{"type": "block_actions", "team": object{"id": Team}, "user": object{"id": user}, "channel": object{"id": m.Channel},
		"container": object{"type": "message", "channel_id": m.Channel, "message_ts": m.TS}, "message": m.event(),
		"actions": []object{{"type": "button", "block_id": "b", "action_id": b.ActionID, "value": b.Value, "action_ts": s.nextTS()}}})
}

// Command runs the app's slash command, which knows no thread.
func (s *Server) Command(user, channel, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.send("slash_commands", object{"command": "/parley", "text": text, "team_id": Team, "user_id": user, "channel_id": channel,
		"trigger_id": s.nextTS(), "api_app_id": s.AppID, "is_enterprise_install": "false"})
}
