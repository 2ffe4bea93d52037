package feishutest

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// VerificationToken is in every event's header.
const VerificationToken = "feishuVerificationCanary"

// An Incoming is a message that someone sends.
type Incoming struct {
	// From is an open_id. Chat defaults to PrivateChat(From); any other is a group.
	From, Chat string
	// In Text, "@ou_x" becomes a mention of that open_id. Type and Content are
	// set instead for other kinds of message.
	Text    string
	Type    string
	Content Fields
	// Tree is a card as Feishu parses it, and Content the card as it was sent.
	Tree Fields
	// Parent is the message replied to.
	Parent, Thread string
	// NoThreadID leaves thread_id out of the event, as happens in topic groups.
	NoThreadID bool
	// RefusesReplies is the code that replies to it get, such as 230111 for one that self-destructs.
	RefusesReplies int
	// ID, if set, repeats an earlier message. Inside puts it in a forward.
	ID, Inside string
	Tenant     string
	FromBot    bool
}

// PrivateChat returns the id of a user's chat with the bot.
func PrivateChat(openID string) string { return "oc_p2p_" + openID }

// Name returns the name that Feishu shows for an open_id.
func Name(openID string) string { return "Name-" + strings.TrimPrefix(openID, "ou_") }

// Write stores a message, and returns its id and its event, which is not sent.
func (s *Server) Write(in Incoming) (id string, event Fields) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &Message{ID: cmp.Or(in.ID, s.newID("om_")), Chat: cmp.Or(in.Chat, PrivateChat(in.From)), Thread: in.Thread, ReplyTo: in.Parent,
		Type: cmp.Or(in.Type, "text"), sender: in.From, inside: in.Inside, refusal: in.RefusesReplies, root: in.Parent}
	if parent := s.find(in.Parent); parent != nil {
		m.root = cmp.Or(parent.root, parent.ID)
		parent.Thread = cmp.Or(parent.Thread, in.Thread) // a thread is opened on it
	}
	var mentions []Fields
	words := strings.Split(in.Text, " ")
	for i, word := range words {
		if who, ok := strings.CutPrefix(word, "@"); ok && strings.HasPrefix(who, "ou_") {
			words[i] = fmt.Sprintf("@_user_%d", len(mentions)+1)
			mentions = append(mentions, Fields{"key": words[i], "id": Fields{"open_id": who}, "name": Name(who)})
			m.mentions = append(m.mentions, Fields{"key": words[i], "id": who, "name": Name(who)})
		}
	}
	m.Content = toJSON(Fields{"text": strings.Join(words, " ")})
	if in.Type != "" {
		m.Content = toJSON(in.Content)
	}
	if m.Type == "interactive" {
		m.card = m.Content
	}
	if in.Tree != nil {
		m.tree = toJSON(in.Tree)
	}
	s.messages, s.members[m.Chat] = append(s.messages, m), append(s.members[m.Chat], in.From)
	message := Fields{"message_id": m.ID, "chat_id": m.Chat, "chat_type": "group", "message_type": m.Type, "content": m.contentAs(""),
		"create_time": s.now(), "mentions": mentions, "parent_id": in.Parent, "root_id": m.root, "thread_id": in.Thread}
	if in.NoThreadID {
		delete(message, "thread_id")
	}
	if m.Chat == PrivateChat(in.From) {
		message["chat_type"] = "p2p"
	}
	sender := Fields{"sender_id": Fields{"open_id": in.From}, "sender_type": "user", "tenant_key": cmp.Or(in.Tenant, Tenant)}
	if in.FromBot {
		sender["sender_type"] = "bot"
	}
	return m.ID, s.envelopeLocked("im.message.receive_v1", Fields{"sender": sender, "message": withoutEmpty(message)})
}

// MakeTopicGroup makes a group one in which every message is in a topic.
func (s *Server) MakeTopicGroup(chat string) {
	s.locked(func() { s.topicGroups = append(s.topicGroups, chat) })
}

// Say is Write and then Push.
func (s *Server) Say(in Incoming) (id string) {
	id, event := s.Write(in)
	s.Push(event)
	return id
}

// Upload stores an image or file for a message to carry, and returns its key.
func (s *Server) Upload(data []byte) (key string) {
	s.locked(func() {
		key = s.newID("file_")
		s.files[key] = data
	})
	return key
}

// Leave takes a user out of a group. Whoever writes there is in it.
func (s *Server) Leave(chat, user string) {
	s.locked(func() {
		s.members[chat] = slices.DeleteFunc(s.members[chat], func(id string) bool { return id == user })
	})
}

// Recall withdraws a message, and returns the event of that, which is not sent.
func (s *Server) Recall(id string) (event Fields) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.find(id)
	m.recalled = true
	return s.envelopeLocked("im.message.recalled_v1", Fields{"message_id": id, "chat_id": m.Chat, "recall_time": s.now(), "recall_type": "message_owner"})
}

// ClickEvent returns the event of a press on a button of one of the bot's cards, which is not sent.
func (s *Server) ClickEvent(user string, m Message, button int) Fields {
	s.mu.Lock()
	defer s.mu.Unlock()
	event := s.envelopeLocked("card.action.trigger", Fields{"operator": Fields{"open_id": user, "tenant_key": Tenant}, "host": "im_message",
		"action": Fields{"tag": "button", "value": m.Buttons[button].Value}, "context": Fields{"open_message_id": m.ID, "open_chat_id": m.Chat}})
	event["header"].(Fields)["create_time"] = s.now() + "000" // a callback's is in microseconds
	return event
}

// Click presses a button, applies the app's response, and returns its toast.
func (s *Server) Click(user string, m Message, button int) (toast string, err error) {
	event := s.ClickEvent(user, m, button)
	var response struct {
		Toast struct{ Content string }
		Card  struct{ Data json.RawMessage }
	}
	select {
	case data := <-s.Push(event):
		err = json.Unmarshal(data, &response)
	case <-time.After(3 * time.Second):
		return "", fmt.Errorf("the click on %s was not answered in 3 s", m.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && response.Card.Data != nil {
		if fault := s.find(m.ID).showCard(string(response.Card.Data)); fault != nil {
			err = fmt.Errorf("the response's card is refused: %s", fault.Message)
		}
	}
	return response.Toast.Content, err
}

// Webhook makes the request by which Feishu posts an event, encrypted and
// signed if there is a key.
func Webhook(url string, event Fields, encryptKey string, at time.Time) (*http.Request, error) {
	return StampedWebhook(url, event, encryptKey, strconv.FormatInt(at.Unix(), 10))
}

// StampedWebhook is Webhook with the timestamp as text, since its format is not documented.
func StampedWebhook(url string, event Fields, encryptKey, timestamp string) (*http.Request, error) {
	body := toJSON(event)
	if encryptKey != "" {
		key := sha256.Sum256([]byte(encryptKey))
		block, err := aes.NewCipher(key[:])
		if err != nil {
			return nil, err
		}
		pad := aes.BlockSize - len(body)%aes.BlockSize
		sealed := append([]byte(rand.Text()[:aes.BlockSize]+body), bytes.Repeat([]byte{byte(pad)}, pad)...)
		cipher.NewCBCEncrypter(block, sealed[:aes.BlockSize]).CryptBlocks(sealed[aes.BlockSize:], sealed[aes.BlockSize:])
		body = toJSON(Fields{"encrypt": base64.StdEncoding.EncodeToString(sealed)})
	}
	req, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	if err == nil && encryptKey != "" && event["type"] != "url_verification" {
		nonce := rand.Text()
		req.Header.Set("X-Lark-Request-Timestamp", timestamp)
		req.Header.Set("X-Lark-Request-Nonce", nonce)
		req.Header.Set("X-Lark-Signature", fmt.Sprintf("%x", sha256.Sum256([]byte(timestamp+nonce+encryptKey+body))))
	}
	return req, err
}
