package telegramtest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"
	"unicode/utf16"
)

// An Incoming is a message that someone sends.
type Incoming struct {
	// Chat defaults to the private chat of From. Groups have negative ids.
	From, Chat, Topic int64
	Text              string
	// ToChannel makes Chat the direct messages of a channel.
	ToChannel bool
	// ID, if set, repeats an earlier message.
	ID int64
	// Fields are added to the message as they are. With "photo", "document" or
	// "voice", Text becomes the caption.
	Fields Fields
}

var entityPattern = regexp.MustCompile(`(?:^|\s)(/\w+(?:@\w+)?|@\w+)`)

func userFields(id int64) Fields {
	return Fields{"id": id, "is_bot": false, "first_name": fmt.Sprintf("User%d", id), "language_code": "en"}
}

func chatFields(id int64) Fields {
	if id < 0 {
		return Fields{"id": id, "type": "supergroup", "title": "Group"}
	}
	return Fields{"id": id, "type": "private", "first_name": fmt.Sprintf("User%d", id)}
}

func (s *Server) chatLocked(id int64) *chat {
	if s.chats[id] == nil {
		s.chats[id] = &chat{topics: map[int64]bool{}}
	}
	return s.chats[id]
}

func (s *Server) pushLocked(kind string, content Fields) {
	if len(s.allowed) > 0 && !slices.Contains(s.allowed, kind) {
		return
	}
	s.nextID++
	update := Fields{"update_id": s.nextID, kind: content}
	s.updates, s.delivered = append(s.updates, update), append(s.delivered, encode(update))
	s.wakeLocked()
}

// Say delivers messages in one batch, and returns the last as Telegram shows it.
func (s *Server) Say(messages ...Incoming) (last Fields) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range messages {
		s.nextID++
		in.Chat = cmp.Or(in.Chat, in.From)
		s.statuses[[2]int64{in.Chat, in.From}] = "member"
		last = Fields{"message_id": cmp.Or(in.ID, s.nextID), "date": time.Now().Unix(), "from": userFields(in.From), "chat": chatFields(in.Chat)}
		switch c := s.chatLocked(in.Chat); {
		case in.ToChannel:
			c.inbox, c.topics[in.From] = true, true
			last["chat"].(Fields)["is_direct_messages"] = true
			last["direct_messages_topic"] = Fields{"topic_id": in.From, "user": userFields(in.From)}
		case in.Topic != 0:
			c.topics[in.Topic], last["message_thread_id"], last["is_topic_message"] = true, in.Topic, true
		}
		s.reactions[placeOf(last)] = ""
		maps.Copy(last, content(in))
		s.pushLocked("message", last)
	}
	return last
}

// content returns the fields that hold what a message says. Telegram leaves out those that are empty.
func content(in Incoming) Fields {
	fields := Fields{}
	textKey, entitiesKey := "text", "entities"
	if in.Fields["photo"] != nil || in.Fields["document"] != nil || in.Fields["voice"] != nil {
		textKey, entitiesKey = "caption", "caption_entities"
	}
	if in.Text != "" {
		fields[textKey] = in.Text
	}
	var entities []Fields
	units := func(s string) int { return len(utf16.Encode([]rune(s))) }
	for _, at := range entityPattern.FindAllStringSubmatchIndex(in.Text, -1) {
		kind := map[byte]string{'/': "bot_command", '@': "mention"}[in.Text[at[2]]]
		entities = append(entities, Fields{"type": kind, "offset": units(in.Text[:at[2]]), "length": units(in.Text[at[2]:at[3]])})
		fields[entitiesKey] = entities
	}
	maps.Copy(fields, in.Fields)
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	if quoted, ok := fields["reply_to_message"].(Fields); ok { // it goes one level deep
		quoted = maps.Clone(quoted)
		delete(quoted, "reply_to_message")
		fields["reply_to_message"] = quoted
	}
	shapeMedia(fields)
	return fields
}

// Edit changes a message that Say returned to what in holds, and returns the new version.
func (s *Server) Edit(message Fields, in Incoming) Fields {
	s.mu.Lock()
	defer s.mu.Unlock()
	edited := content(in)
	for _, key := range []string{"message_id", "date", "from", "chat", "message_thread_id", "is_topic_message"} {
		if value, ok := message[key]; ok {
			edited[key] = value
		}
	}
	edited["edit_date"] = time.Now().Unix()
	s.pushLocked("edited_message", edited)
	return edited
}

// StopButton returns a function that presses the stop button of the draft now
// shown in a private chat, or nil if there is no such button.
func (s *Server) StopButton(user int64) (press func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	draft := s.chatLocked(user).stoppable
	if draft == nil {
		return nil
	}
	return func() { s.locked(func() { s.pushLocked("stopped_message_generation", draft) }) }
}

// Press presses a button of one of the bot's messages.
func (s *Server) Press(user int64, m Message, button int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := fmt.Sprintf("press%d", s.nextID)
	s.presses[id] = true
	s.pushLocked("callback_query", Fields{"id": id, "from": userFields(user), "chat_instance": fmt.Sprint(m.Chat), "message": s.Fields(m), "data": m.Buttons[button].Data})
}

// Upgrade turns a group into a supergroup with a new id.
func (s *Server) Upgrade(from, to, by int64) {
	s.locked(func() {
		s.chatLocked(from).movedTo = to
		for key, status := range maps.Clone(s.statuses) {
			if key[0] == from {
				s.statuses[[2]int64{to, key[1]}] = status
			}
		}
	})
	s.Say(Incoming{From: by, Chat: from, Fields: Fields{"migrate_to_chat_id": to}}, Incoming{From: by, Chat: to, Fields: Fields{"migrate_from_chat_id": from}})
}

// RestartIDs makes update ids start again from a low number, as after a quiet week.
func (s *Server) RestartIDs() { s.locked(func() { s.nextID = 1 }) }

// Open lets the bot write to a user's private chat, as pressing Start does.
func (s *Server) Open(user int64) { s.locked(func() { s.chatLocked(user) }) }
