// Package telegramtest is a fake Bot API server for one bot. It is written
// from Telegram's specification, and refuses what Telegram refuses.
package telegramtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Username is the bot's.
const Username = "parley_test_bot"

// Fields is a JSON object, as the Bot API documents it.
type Fields = map[string]any

// A Call is a request that the bot made.
type Call struct {
	Method string
	Params url.Values
	// Uploads names the parameters that were files.
	Uploads []string
	// Result is what the fake itself answered, unless that was updates or a download.
	Result json.RawMessage `json:",omitempty"`
	// Refused is the description of the error that the fake itself answered, if any.
	Refused string
}

// A Fault is an injected answer. Hang never answers, and Reset drops the connection.
type Fault struct {
	Code        int
	Description string
	RetryAfter  int
	MovedTo     int64
	Hang, Reset bool
}

// A Server is the fake. It is safe for concurrent use.
type Server struct {
	URL, Token string

	http  *httptest.Server
	botID int64
	done  chan struct{}

	mu        sync.Mutex
	changed   chan struct{}     // closed when an update or a newer poll arrives
	updates   []Fields          // unconfirmed
	delivered []json.RawMessage // all updates
	allowed   []string          // the kinds of update last asked for
	impatient bool
	dir       string // see SelfHost
	local     bool
	nextID    int64
	poll      int // counts polls; only the newest may wait
	calls     []Call
	messages  []*Message
	chats     map[int64]*chat
	statuses  map[[2]int64]string // by chat and user
	reactions map[[2]int64]string // by chat and message, for each that someone sent
	files     map[string][]byte
	presses   map[string]bool // not yet answered
	intercept func(Call) *Fault
	webhook   string
	limited   bool
	// readsGroups is what getMe says. The fake delivers whatever a test sends.
	readsGroups bool
}

type chat struct {
	topics  map[int64]bool
	sentAt  []time.Time
	movedTo int64
	// inbox marks a channel's direct messages, in which each person has a topic.
	inbox bool
	// stoppable is the draft on show, if it has a stop button.
	stoppable Fields
}

// New starts a fake for the bot with that id.
func New(botID int64) *Server {
	s := &Server{botID: botID, Token: fmt.Sprintf("%d:AAtelegramCanaryToken_%[1]d", botID), done: make(chan struct{}), changed: make(chan struct{}),
		nextID: 1000, chats: map[int64]*chat{}, statuses: map[[2]int64]string{}, files: map[string][]byte{}, presses: map[string]bool{},
		reactions: map[[2]int64]string{}}
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.URL = "http://" + s.http.Listener.Addr().String()
	s.http.Start()
	return s
}

// Close stops the fake.
func (s *Server) Close() {
	close(s.done)
	s.http.CloseClientConnections()
	s.http.Close()
	if err := s.saveTraffic(); err != nil {
		panic(err)
	}
}

// DropConnections cuts the HTTP connections, those in use too.
func (s *Server) DropConnections() { s.http.CloseClientConnections() }

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Intercept sets a function that sees each call first, and may answer for the fake.
func (s *Server) Intercept(f func(Call) *Fault) { s.locked(func() { s.intercept = f }) }

// SetWebhook makes polling fail, as a leftover webhook does. "" removes it.
func (s *Server) SetWebhook(url string) { s.locked(func() { s.webhook = url }) }

// DisablePrivacy does what BotFather's /setprivacy does.
func (s *Server) DisablePrivacy() { s.locked(func() { s.readsGroups = true }) }

// EnforceRates answers 429 past about one message a second in a chat, and 20 a minute in a group.
func (s *Server) EnforceRates() { s.locked(func() { s.limited = true }) }

// IgnoreTimeout answers each poll at once, as some relays do.
func (s *Server) IgnoreTimeout() { s.locked(func() { s.impatient = true }) }

// Calls returns the calls of one method, or all calls for "".
func (s *Server) Calls(method string) (calls []Call) {
	s.locked(func() {
		calls = slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return method != "" && c.Method != method })
	})
	return calls
}

// Unconfirmed counts the updates that the bot has not confirmed.
func (s *Server) Unconfirmed() (n int) {
	s.locked(func() { n = len(s.updates) })
	return n
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	path, isFile := strings.CutPrefix(r.URL.Path, "/file")
	method, authorised := strings.CutPrefix(path, "/bot"+s.Token+"/")
	body, err := io.ReadAll(r.Body)
	if err != nil { // a request that was cut off never arrived
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	_ = r.ParseMultipartForm(64 << 20)
	if isFile {
		r.Form, method = url.Values{"file_path": {method}}, "download"
	}
	call := Call{Method: method, Params: r.Form}
	if r.MultipartForm != nil {
		call.Uploads = slices.Sorted(maps.Keys(r.MultipartForm.File))
	}
	s.mu.Lock()
	intercept, index := s.intercept, len(s.calls)
	s.calls = append(s.calls, call)
	s.mu.Unlock()

	var result any
	var fault *Fault
	if !authorised {
		fault = &Fault{Code: http.StatusUnauthorized, Description: "Unauthorized"}
	} else if intercept != nil {
		fault = intercept(call)
	}
	if fault == nil {
		result, fault = s.run(method, r)
		if fault != nil {
			s.locked(func() { s.calls[index].Refused = fault.Description })
		} else if method != "getUpdates" && !isFile {
			s.locked(func() { s.calls[index].Result = encode(result) })
		}
	}
	switch data, isDownload := result.([]byte); {
	case fault == nil && isDownload:
		_, _ = w.Write(data)
	case fault == nil:
		_ = json.NewEncoder(w).Encode(Fields{"ok": true, "result": result})
	case fault.Hang:
		select {
		case <-r.Context().Done():
		case <-s.done:
		}
	case fault.Reset:
		panic(http.ErrAbortHandler)
	default:
		w.WriteHeader(fault.Code)
		_ = json.NewEncoder(w).Encode(Fields{"ok": false, "error_code": fault.Code, "description": fault.Description,
			"parameters": Fields{"retry_after": fault.RetryAfter, "migrate_to_chat_id": fault.MovedTo}})
	}
}

func badRequest(description string) *Fault {
	return &Fault{Code: http.StatusBadRequest, Description: "Bad Request: " + description}
}

func number(s string) int64 {
	n, _ := strconv.ParseInt(s, 10, 64)
	return n
}

func (s *Server) me() Fields {
	return Fields{"id": s.botID, "is_bot": true, "first_name": "Parley", "username": Username}
}

func (s *Server) getMe() Fields {
	me := s.me()
	me["can_join_groups"] = true
	for _, ability := range strings.Fields(`can_read_all_group_messages supports_inline_queries can_connect_to_business has_main_web_app
		has_topics_enabled allows_users_to_create_topics can_manage_bots supports_join_request_queries`) {
		me[ability] = false
	}
	me["can_read_all_group_messages"] = s.readsGroups
	return me
}

func (s *Server) run(method string, r *http.Request) (any, *Fault) {
	if method == "getUpdates" {
		return s.getUpdates(r)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch p := r.Form; method {
	case "getMe":
		return s.getMe(), nil
	case "getWebhookInfo":
		return Fields{"url": s.webhook, "has_custom_certificate": false, "pending_update_count": len(s.updates)}, nil
	case "setMyCommands":
		return true, checkCommands(p.Get("commands"))
	case "getChatMember":
		return s.getChatMember(p)
	case "setMessageReaction":
		return s.setMessageReaction(p)
	case "getFile":
		return s.getFile(p.Get("file_id"))
	case "download":
		return s.download(p.Get("file_path"))
	case "answerCallbackQuery":
		if !s.presses[p.Get("callback_query_id")] {
			return nil, badRequest("query is too old and response timeout expired or query ID is invalid")
		} else if len([]rune(p.Get("text"))) > 200 {
			return nil, badRequest("MESSAGE_TOO_LONG")
		}
		delete(s.presses, p.Get("callback_query_id"))
		return true, nil
	case "sendMessage", "sendPhoto", "sendDocument", "sendMessageDraft", "sendChatAction", "editMessageText", "deleteMessage":
		return s.write(method, r)
	}
	return nil, &Fault{Code: http.StatusNotFound, Description: "Not Found: method not found"}
}

func (s *Server) wakeLocked() {
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Server) getUpdates(r *http.Request) (any, *Fault) {
	timeout := time.After(time.Duration(min(number(r.Form.Get("timeout")), 50)) * time.Second)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.webhook != "" {
		return nil, &Fault{Code: http.StatusConflict,
			Description: "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"}
	}
	s.updates = slices.DeleteFunc(s.updates, func(u Fields) bool { return u["update_id"].(int64) < number(r.Form.Get("offset")) })
	if r.Form.Has("allowed_updates") {
		_ = json.Unmarshal([]byte(r.Form.Get("allowed_updates")), &s.allowed) // Telegram ignores a list that it cannot read
	}
	s.poll++
	s.wakeLocked()
	for mine, waiting := s.poll, !s.impatient; waiting && len(s.updates) == 0; {
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-timeout:
			waiting = false
		case <-r.Context().Done():
			waiting = false
		}
		s.mu.Lock()
		if s.poll != mine {
			return nil, &Fault{Code: http.StatusConflict,
				Description: "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"}
		}
	}
	return append([]Fields{}, s.updates[:min(len(s.updates), int(cmp.Or(number(r.Form.Get("limit")), 100)), 100)]...), nil
}
