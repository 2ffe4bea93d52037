package telegramtest

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// A Message is one of the bot's, as it now stands in its chat.
type Message struct {
	ID, Chat, Topic, ReplyTo int64
	// Text is what people see, and Markup what the bot sent.
	Text, Markup string
	Buttons      []Button
	// Kind is "photo" or "document" for a file.
	Kind, FileName string
	File           []byte
	Edits          int
}

// A Button is one of an inline keyboard's.
type Button struct {
	Text string `json:"text"`
	Data string `json:"callback_data"`
	URL  string `json:"url"`
}

// Messages returns the bot's messages in a chat, or in all for 0.
func (s *Server) Messages(chat int64) (messages []Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.messages {
		if m.Chat == chat || chat == 0 {
			messages = append(messages, *m)
		}
	}
	return messages
}

// Fields returns one of the bot's messages as Telegram shows it, such as in "reply_to_message".
func (s *Server) Fields(m Message) Fields {
	fields := Fields{"message_id": m.ID, "date": time.Now().Unix(), "from": s.me(), "chat": chatFields(m.Chat)}
	switch file := (Fields{"file_id": "sent", "file_unique_id": "unique-sent", "file_name": m.FileName, "file_size": len(m.File)}); m.Kind {
	case "photo":
		fields["photo"] = []Fields{As("photo", file)}
	case "document":
		fields["document"] = file
	default:
		fields["text"] = m.Text
	}
	if m.Edits > 0 {
		fields["edit_date"] = time.Now().Unix()
	}
	if m.Topic != 0 {
		fields["message_thread_id"], fields["is_topic_message"] = m.Topic, true
	}
	return fields
}

func (s *Server) write(method string, r *http.Request) (any, *Fault) {
	p := r.Form
	m := &Message{Chat: number(p.Get("chat_id")), Topic: number(p.Get("message_thread_id"))}
	c := s.chats[m.Chat]
	if c != nil && c.inbox {
		m.Topic = number(p.Get("direct_messages_topic_id"))
	}
	switch {
	case c == nil && m.Chat > 0:
		return nil, &Fault{Code: http.StatusForbidden, Description: "Forbidden: bot can't initiate conversation with a user"}
	case c == nil:
		return nil, badRequest("chat not found")
	case c.movedTo != 0:
		return nil, &Fault{Code: http.StatusBadRequest, Description: "Bad Request: group chat was upgraded to a supergroup chat", MovedTo: c.movedTo}
	case c.inbox && m.Topic == 0 && strings.HasPrefix(method, "send"):
		return nil, badRequest("channel direct messages topic must be specified")
	case m.Topic != 0 && (!c.topics[m.Topic] || m.Topic == 1 && m.Chat < 0 && !c.inbox):
		return nil, badRequest("message thread not found")
	case method == "sendChatAction":
		return true, nil
	case method == "sendMessageDraft" && (m.Chat < 0 || number(p.Get("draft_id")) == 0):
		return nil, badRequest("TEXTDRAFT_PEER_INVALID")
	case method != "sendMessageDraft" && s.limited && c.tooFast(m.Chat < 0):
		return nil, &Fault{Code: http.StatusTooManyRequests, Description: "Too Many Requests: retry after 3", RetryAfter: 3}
	}
	existing := -1
	if id := number(p.Get("message_id")); id != 0 {
		existing = slices.IndexFunc(s.messages, func(old *Message) bool { return old.Chat == m.Chat && old.ID == id })
	}
	if method == "deleteMessage" {
		if existing < 0 {
			return nil, badRequest("message to delete not found")
		}
		s.messages = slices.Delete(s.messages, existing, existing+1)
		return true, nil
	}
	if fault := m.read(method, r); fault != nil {
		return nil, fault
	}
	if method == "sendMessageDraft" {
		c.stoppable = stopUpdate(m, p)
		return true, nil
	}
	if method != "editMessageText" {
		c.stoppable = nil // a message takes the draft away
		s.nextID++
		m.ID, s.messages = s.nextID, append(s.messages, m)
		return s.Fields(*m), nil
	}
	if existing < 0 {
		return nil, badRequest("message to edit not found")
	}
	old := s.messages[existing]
	if old.Markup == m.Markup && slices.Equal(old.Buttons, m.Buttons) {
		return nil, badRequest("message is not modified: specified new message content and reply markup are exactly the same as a current content and reply markup of the message")
	}
	old.Text, old.Markup, old.Buttons, old.Edits = m.Text, m.Markup, m.Buttons, old.Edits+1
	return s.Fields(*old), nil
}

// stopUpdate returns what a press of a draft's stop button sends, or nil if it has none.
func stopUpdate(draft *Message, p url.Values) Fields {
	if p.Get("can_stop") != "true" {
		return nil
	}
	update := Fields{"chat": chatFields(draft.Chat), "draft_id": number(p.Get("draft_id"))}
	if draft.Topic != 0 {
		update["message_thread_id"] = draft.Topic
	}
	return update
}

// tooFast allows short bursts, as Telegram does.
func (c *chat) tooFast(group bool) bool {
	within := func(d time.Duration) int {
		return len(slices.DeleteFunc(slices.Clone(c.sentAt), func(at time.Time) bool { return time.Since(at) > d }))
	}
	if within(2*time.Second) >= 5 || group && within(time.Minute) >= 20 {
		return true
	}
	c.sentAt = append(c.sentAt, time.Now())
	return false
}

func (m *Message) read(method string, r *http.Request) *Fault {
	if fault := m.readOptions(r.Form); fault != nil {
		return fault
	}
	if kind := map[string]string{"sendPhoto": "photo", "sendDocument": "document"}[method]; kind != "" {
		f, header, err := r.FormFile(kind)
		if err != nil {
			return badRequest("there is no " + kind + " in the request")
		}
		defer f.Close()
		m.Kind, m.FileName = kind, header.Filename
		m.File, _ = io.ReadAll(f)
		if len(m.File) == 0 {
			return badRequest("file must be non-empty")
		}
		if kind == "photo" && (len(m.File) > 10<<20 || !strings.HasPrefix(http.DetectContentType(m.File), "image/")) {
			return badRequest("IMAGE_PROCESS_FAILED")
		}
		return nil
	}
	var err error
	m.Markup = r.Form.Get("text")
	m.Text, err = CheckText(m.Markup, r.Form.Get("parse_mode"))
	if err != nil {
		return badRequest(err.Error())
	}
	return nil
}

func (m *Message) readOptions(p url.Values) *Fault {
	var reply struct {
		ID int64 `json:"message_id"`
	}
	var markup struct {
		Rows [][]Button `json:"inline_keyboard"`
	}
	for key, into := range map[string]any{"reply_parameters": &reply, "reply_markup": &markup, "link_preview_options": &Fields{}} {
		if p.Has(key) && json.Unmarshal([]byte(p.Get(key)), into) != nil {
			return badRequest("can't parse " + key + " JSON object")
		}
	}
	m.ReplyTo, m.Buttons = reply.ID, slices.Concat(markup.Rows...)
	if slices.ContainsFunc(m.Buttons, func(b Button) bool { return b.Text == "" || b.URL == "" && (b.Data == "" || len(b.Data) > 64) }) {
		return badRequest("BUTTON_DATA_INVALID")
	}
	return nil
}

var (
	tagPattern = regexp.MustCompile(`^<(/?)([A-Za-z][A-Za-z-]*)((?:\s+[\w-]+(?:="[^"]*")?)*)\s*>`)
	reference  = regexp.MustCompile(`&(?:lt|gt|amp|quot|#\d+|#x[0-9A-Fa-f]+);`)
	knownTags  = strings.Fields("b strong i em u ins s strike del tg-spoiler a code pre blockquote tg-emoji tg-time")
)

// CheckText returns what people would see of a text, or Telegram's reason to
// refuse it. Formatting past 100 entities, which Telegram drops silently, is refused too.
func CheckText(markup, parseMode string) (string, error) {
	text, entities := markup, 0
	if parseMode == "HTML" {
		var err error
		text, entities, err = parseHTML(markup)
		if err != nil {
			return "", fmt.Errorf("can't parse entities: %w", err)
		}
	}
	for problem, found := range map[string]bool{
		"unsupported parse_mode":           parseMode != "" && parseMode != "HTML",
		"strings must be encoded in UTF-8": !utf8.ValidString(markup),
		"text is too long":                 len(markup) > 32768,
		"message is too long":              utf8.RuneCountInString(text) > 4096,
		"text must be non-empty":           strings.TrimSpace(text) == "",
		"ENTITIES_TOO_LONG":                entities > 100,
	} {
		if found {
			return "", refusal(problem)
		}
	}
	return strings.TrimSpace(text), nil
}

// A refusal is worded as Telegram words it.
type refusal string

func (r refusal) Error() string { return string(r) }

func parseHTML(markup string) (text string, entities int, err error) {
	var out strings.Builder
	var open []string
	for rest := markup; ; {
		plain, _, more := strings.Cut(rest, "<")
		out.WriteString(reference.ReplaceAllStringFunc(plain, html.UnescapeString))
		rest = rest[len(plain):]
		if !more {
			break
		}
		offset, tag := len(markup)-len(rest), tagPattern.FindStringSubmatch(rest)
		if tag == nil {
			return "", 0, refusal(fmt.Sprintf("Unclosed start tag at byte offset %d", offset))
		}
		switch name := strings.ToLower(tag[2]); {
		case tag[1] == "" && !slices.Contains(knownTags, name):
			return "", 0, refusal(fmt.Sprintf("Unsupported start tag %q at byte offset %d", name, offset))
		case tag[1] == "":
			open, entities = append(open, name), entities+1
		case len(open) == 0:
			return "", 0, refusal(fmt.Sprintf("Unexpected end tag at byte offset %d", offset))
		case open[len(open)-1] != name:
			return "", 0, refusal(fmt.Sprintf(`Unmatched end tag at byte offset %d, expected "</%s>", found "</%s>"`, offset, open[len(open)-1], name))
		default:
			open = open[:len(open)-1]
		}
		rest = rest[len(tag[0]):]
	}
	if len(open) > 0 {
		return "", 0, refusal(fmt.Sprintf("Can't find end tag corresponding to start tag %q", open[len(open)-1]))
	}
	return out.String(), entities, nil
}

var commandName = regexp.MustCompile(`^[a-z0-9_]{1,32}$`)

func checkCommands(raw string) *Fault {
	var commands []struct{ Command, Description string }
	if json.Unmarshal([]byte(raw), &commands) != nil {
		return badRequest("can't parse commands JSON object")
	}
	for _, c := range commands {
		if n := utf8.RuneCountInString(c.Description); !commandName.MatchString(c.Command) || n < 1 || n > 256 {
			return badRequest("BOT_COMMAND_INVALID")
		}
	}
	return nil
}
