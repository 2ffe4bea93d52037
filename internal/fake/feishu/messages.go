package feishutest

import (
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"

	larkim "github.com/larksuite/oapi-sdk-go/v3/service/im/v1"
)

// A Message is one message as it now stands in its chat.
type Message struct {
	ID, Chat, Thread, ReplyTo string
	Type, Content             string
	// Text is a text message's text, or a card's Markdown.
	Text      string
	Buttons   []Button
	File      []byte
	Streaming bool

	sender, uuid, inside string
	root                 string
	// card is a card's JSON as it was sent, and tree as Feishu parsed it.
	card, tree string
	// refusal is the code that a reply to it gets, if not 0.
	refusal  int
	mentions []Fields
	recalled bool
}

type reaction struct{ message, emoji string }

// emojiTypes are some of those that Feishu lists.
var emojiTypes = []string{"Typing", "OneSecond", "OnIt", "Get", "OK", "THUMBSUP", "DONE"}

type chats struct {
	messages    []*Message
	members     map[string][]string
	files       map[string][]byte
	cards       map[string]*cardEntity
	reactions   map[string]reaction // by id
	topicGroups []string
}

// Messages returns the bot's messages in a chat, or in all for "".
func (s *Server) Messages(chat string) (messages []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if m.sender == s.AppID && !m.recalled && (m.Chat == chat || chat == "") {
			messages = append(messages, *m)
		}
	}
	return messages
}

// Reactions counts the bot's reactions that are still there.
func (s *Server) Reactions() (n int) {
	s.locked(func() { n = len(s.reactions) })
	return n
}

// HasReaction reports whether the bot has that reaction on a message.
func (s *Server) HasReaction(message, emoji string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Contains(slices.Collect(maps.Values(s.reactions)), reaction{message, emoji})
}

func (s *Server) find(id string) *Message {
	if i := slices.IndexFunc(s.messages, func(m *Message) bool { return m.ID == id }); i >= 0 {
		return s.messages[i]
	}
	return nil
}

func (s *Server) routeChats() {
	s.chats = chats{members: map[string][]string{}, files: map[string][]byte{}, cards: map[string]*cardEntity{}, reactions: map[string]reaction{}}
	s.asApp("POST im/v1/messages", func(r *request) (any, *Fault) { return s.send(r, nil) })
	s.onMessage("POST im/v1/messages/{id}/reply", s.send)
	s.onMessage("GET im/v1/messages/{id}", func(r *request, m *Message) (any, *Fault) {
		return Fields{"items": s.describe(r, func(other *Message) bool { return other == m || other.inside == m.ID })}, nil
	})
	s.asApp("GET im/v1/messages", func(r *request) (any, *Fault) {
		if fault := s.needs(AllGroupMessages); fault != nil {
			return nil, fault
		}
		return page(r, "items", s.describe(r, func(m *Message) bool { return m.Thread == r.FormValue("container_id") }), 50)
	})
	s.asApp("GET im/v1/chats/{id}", func(r *request) (any, *Fault) {
		chat := Fields{"chat_mode": "group", "group_message_type": "chat"}
		if slices.Contains(s.topicGroups, r.PathValue("id")) {
			chat = Fields{"chat_mode": "topic"}
		}
		return shaped(chat, larkim.GetChatRespData{}), s.needs("im:chat:read")
	})
	s.onMessage("DELETE im/v1/messages/{id}", func(_ *request, m *Message) (any, *Fault) {
		m.recalled = true
		return Fields{}, nil
	})
	s.onMessage("GET im/v1/messages/{id}/resources/{key}", func(r *request, m *Message) (any, *Fault) {
		key := r.PathValue("key")
		if !strings.Contains(m.Content, `"`+r.FormValue("type")+`_key":"`+key+`"`) || m.inside != "" || m.Type == "sticker" {
			return nil, refuse(234003, "File not in msg.")
		}
		return s.files[key], nil
	})
	s.onMessage("PATCH im/v1/messages/{id}", func(r *request, m *Message) (any, *Fault) {
		body, fault := decode[struct{ Content string }](r)
		if fault == nil && (m.Type != "interactive" || m.sender != s.AppID) {
			fault = refuse(230001, "This message is not a card of the app's.")
		}
		if fault != nil {
			return nil, fault
		}
		return Fields{}, m.showCard(body.Content)
	})
	s.asApp("GET im/v1/chats/{id}/members", func(r *request) (any, *Fault) {
		var members []Fields
		for _, id := range slices.Compact(slices.Sorted(slices.Values(s.members[r.PathValue("id")]))) {
			members = append(members, Fields{"member_id": id, "name": Name(id)})
		}
		if fault := s.needs("im:chat.members:read"); fault != nil {
			return nil, fault
		}
		return page(r, "items", members, 100)
	})
	s.asApp("POST im/v1/images", s.receiveUpload("image", "image_type", 10<<20))
	s.asApp("POST im/v1/files", s.receiveUpload("file", "file_name", 30<<20))
	s.routeReactions()
	s.routeCards()
}

// onMessage routes a call about a message that has not been recalled.
func (s *Server) onMessage(pattern string, h func(*request, *Message) (any, *Fault)) {
	s.asApp(pattern, func(r *request) (any, *Fault) {
		if m := s.find(r.PathValue("id")); m != nil && !m.recalled {
			return h(r, m)
		}
		return nil, refuse(230011, "The message was withdrawn.")
	})
}

func (s *Server) routeReactions() {
	s.onMessage("POST im/v1/messages/{id}/reactions", func(r *request, m *Message) (any, *Fault) {
		body, fault := decode[struct {
			Type struct {
				Emoji string `json:"emoji_type"`
			} `json:"reaction_type"`
		}](r)
		if fault != nil || !slices.Contains(emojiTypes, body.Type.Emoji) {
			return nil, refuse(231001, "reaction type is invalid.")
		}
		id := s.newID("re_")
		s.reactions[id] = reaction{m.ID, body.Type.Emoji}
		return Fields{"reaction_id": id}, nil
	})
	s.onMessage("GET im/v1/messages/{id}/reactions", func(r *request, m *Message) (any, *Fault) {
		var items []Fields
		for id, made := range s.reactions {
			if made == (reaction{m.ID, cmp.Or(r.FormValue("reaction_type"), made.emoji)}) {
				items = append(items, shaped(Fields{"reaction_id": id, "operator": Fields{"operator_id": s.AppID, "operator_type": "app"},
					"reaction_type": Fields{"emoji_type": made.emoji}}, larkim.MessageReaction{}))
			}
		}
		return page(r, "items", items, 50)
	})
	s.onMessage("DELETE im/v1/messages/{id}/reactions/{reaction}", func(r *request, _ *Message) (any, *Fault) {
		delete(s.reactions, r.PathValue("reaction"))
		return Fields{}, nil
	})
}

func (s *Server) describe(r *request, keep func(*Message) bool) (items []Fields) {
	for _, m := range s.messages {
		if keep(m) {
			sender := Fields{"id": m.sender}
			if r.FormValue("with_sender_name") == "true" {
				sender["sender_name"] = Name(m.sender)
			}
			item := Fields{"message_id": m.ID, "msg_type": m.Type, "deleted": m.recalled, "chat_id": m.Chat, "sender": sender,
				"body": Fields{"content": m.contentAs(r.FormValue("card_msg_content_type"))}, "mentions": m.mentions,
				"upper_message_id": m.inside, "thread_id": m.Thread, "root_id": m.root, "parent_id": m.ReplyTo}
			items = append(items, shaped(withoutEmpty(item), larkim.Message{}))
		}
	}
	return items
}

func formFile(r *request, field string) []byte {
	f, _, err := r.FormFile(field)
	if err != nil {
		return nil
	}
	defer f.Close()
	data, _ := io.ReadAll(f)
	return data
}

func (s *Server) receiveUpload(kind, required string, limit int) handler {
	return func(r *request) (any, *Fault) {
		data := formFile(r, kind)
		if len(data) == 0 || len(data) > limit || r.FormValue(required) == "" {
			return nil, refuse(234001, "Invalid request param.")
		}
		key := s.newID(kind + "_")
		s.files[key] = data
		return Fields{kind + "_key": key}, nil
	}
}

func (s *Server) send(r *request, parent *Message) (any, *Fault) {
	body, fault := decode[struct {
		To       string `json:"receive_id"`
		Type     string `json:"msg_type"`
		Content  string
		UUID     string
		InThread bool `json:"reply_in_thread"`
	}](r)
	if fault != nil {
		return nil, fault
	}
	m := &Message{Chat: body.To, Type: body.Type, Content: body.Content, sender: s.AppID, uuid: body.UUID}
	switch idType := r.URL.Query().Get("receive_id_type"); {
	case len(body.UUID) > 50:
		return nil, refuse(230001, "uuid is too long")
	case len(r.body) > 150<<10, m.Type == "interactive" && len(r.body) > maxCardBytes:
		return nil, refuse(230025, "The length of the message content reaches its limit.")
	case parent != nil && parent.refusal != 0:
		return nil, refuse(parent.refusal, "The message cannot be replied to.")
	case parent != nil:
		if body.InThread && parent.Thread == "" {
			parent.Thread = s.newID("omt_")
		}
		m.Chat, m.Thread, m.ReplyTo, m.root = parent.Chat, parent.Thread, parent.ID, cmp.Or(parent.root, parent.ID)
	case idType == "open_id" && strings.HasPrefix(body.To, "ou_"):
		m.Chat = PrivateChat(body.To)
	case idType != "chat_id":
		return nil, refuse(230001, "invalid receive_id_type")
	case s.members[m.Chat] == nil:
		return nil, refuse(230002, "Bot/User can NOT be out of the chat.")
	}
	if i := slices.IndexFunc(s.messages, func(old *Message) bool { return old.uuid == m.uuid }); i >= 0 && m.uuid != "" {
		return Fields{"message_id": s.messages[i].ID}, nil
	}
	if fault := s.readContent(m); fault != nil {
		return nil, fault
	}
	m.ID, s.messages = s.newID("om_"), append(s.messages, m)
	return Fields{"message_id": m.ID, "chat_id": m.Chat}, nil
}

func (s *Server) readContent(m *Message) *Fault {
	var content struct {
		Text, Type string
		Image      string `json:"image_key"`
		File       string `json:"file_key"`
		Data       struct {
			Card string `json:"card_id"`
		}
	}
	invalid := refuse(230001, "Your request contains an invalid request parameter.")
	switch {
	case json.Unmarshal([]byte(m.Content), &content) != nil:
	case m.Type == "text" && content.Text != "":
		m.Text = content.Text
		return nil
	case m.Type == "image" || m.Type == "file":
		m.File = s.files[cmp.Or(content.Image, content.File)]
		if m.File != nil {
			return nil
		}
	case m.Type == "interactive" && content.Type != "card":
		return m.showCard(m.Content)
	case m.Type == "interactive":
		if card := s.cards[content.Data.Card]; card != nil && card.message == nil {
			card.message = m
			return m.showCard(card.json)
		}
	}
	return invalid
}
