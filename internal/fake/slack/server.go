// Package slacktest is a fake of Slack's Web API and Socket Mode, for one app in one workspace.
// It refuses what Slack's reference says that it refuses.
package slacktest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// The workspace and the bot's user in it.
const (
	Team     = "T1"
	BotUser  = "UBOT"
	Username = "parley"
)

type object = map[string]any

// A Call is one request to the Web API. A file's download has the method "download".
type Call struct {
	Method string
	Params url.Values
	// Refused is the error that the fake gave of its own accord.
	Refused string
}

// A Fault is an error that a test plants. With RetryAfter it is a 429.
type Fault struct {
	Error      string
	RetryAfter int
}

// A Server is the fake. It is safe for concurrent use.
type Server struct {
	URL, AppID, BotToken, AppToken string
	http                           *httptest.Server

	mu        sync.Mutex
	scopes    []string
	intercept func(Call) *Fault
	calls     []Call
	clock     int64
	messages  []*Message
	files     map[string]*upload
	left      map[string]bool // by channel and user
	envelopes []*Envelope
	sockets   []*socket
}

type upload struct {
	name   string
	length int
	data   []byte
}

// New starts a fake whose app has these scopes.
func New(appID string, scopes []string) *Server {
	s := &Server{AppID: appID, BotToken: "xoxb-1-" + appID + "-CanaryToken", AppToken: "xapp-1-" + appID + "-2-CanaryToken",
		scopes: scopes, files: map[string]*upload{}, left: map[string]bool{}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/{method}", s.serveAPI)
	mux.HandleFunc("GET /link", s.serveSocket)
	mux.HandleFunc("POST /upload/{id}", s.serveUpload)
	mux.HandleFunc("GET /files/{id}", s.serveDownload)
	mux.HandleFunc("GET /signin", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>Sign in") })
	s.http = httptest.NewUnstartedServer(mux)
	s.URL = "http://" + s.http.Listener.Addr().String() + "/api"
	s.http.Start()
	return s
}

// Close ends the server and its sockets.
func (s *Server) Close() {
	s.mu.Lock()
	for _, socket := range s.sockets {
		_ = socket.conn.Close()
	}
	s.mu.Unlock()
	s.http.Close()
}

// Intercept lets a test fail calls. It must not call the Server.
func (s *Server) Intercept(f func(Call) *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = f
}

// Revoke takes a scope from the app.
func (s *Server) Revoke(scope string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.scopes = slices.DeleteFunc(slices.Clone(s.scopes), func(granted string) bool { return granted == scope })
}

// Calls returns the calls of a method, or all for "".
func (s *Server) Calls(method string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return method != "" && c.Method != method })
}

type method struct {
	// scope is needed for the call. A leading colon stands after the kind of its channel.
	scope string
	serve func(*Server, url.Values) (result object, refusal string)
}

var methods = map[string]method{
	"auth.test": {"", func(*Server, url.Values) (object, string) {
		return object{"user": Username, "user_id": BotUser, "team_id": Team, "bot_id": "B1"}, ""
	}},
	"apps.connections.open": {"", func(s *Server, _ url.Values) (object, string) {
		return object{"url": "ws" + strings.TrimPrefix(s.http.URL, "http") + "/link?ticket=CanaryToken"}, ""
	}},
	"users.info":                   {"users:read", (*Server).userInfo},
	"conversations.open":           {"im:write", (*Server).openDirect},
	"conversations.members":        {":read", (*Server).members},
	"conversations.replies":        {":history", (*Server).replies},
	"chat.postMessage":             {"chat:write", (*Server).post},
	"chat.postEphemeral":           {"chat:write", (*Server).postEphemeral},
	"chat.update":                  {"chat:write", (*Server).update},
	"chat.delete":                  {"chat:write", (*Server).remove},
	"chat.startStream":             {"chat:write", (*Server).startStream},
	"chat.appendStream":            {"chat:write", (*Server).appendStream},
	"chat.stopStream":              {"chat:write", (*Server).stopStream},
	"reactions.add":                {"reactions:write", (*Server).addReaction},
	"reactions.remove":             {"reactions:write", (*Server).removeReaction},
	"files.info":                   {"files:read", (*Server).fileInfo},
	"files.getUploadURLExternal":   {"files:write", (*Server).startUpload},
	"files.completeUploadExternal": {"files:write", (*Server).completeUpload},
}

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	if r.ParseForm() != nil { // the client died while it wrote
		return
	}
	c := Call{Method: r.PathValue("method"), Params: r.PostForm}
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), c.Params.Get("token"))
	c.Params.Del("token")
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-OAuth-Scopes", strings.Join(s.scopes, ","))
	var fault *Fault
	if s.intercept != nil {
		fault = s.intercept(c)
	}
	result := object{}
	if fault == nil {
		result, c.Refused = s.answer(c, token)
		fault = &Fault{Error: c.Refused}
	}
	s.calls = append(s.calls, c)
	if fault.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(fault.RetryAfter))
		w.WriteHeader(http.StatusTooManyRequests)
	}
	if result == nil {
		result = object{}
	}
	result["ok"] = fault.Error == ""
	if fault.Error != "" {
		result["error"] = fault.Error
	}
	_ = json.NewEncoder(w).Encode(result)
}

func (s *Server) answer(c Call, token string) (object, string) {
	m, known := methods[c.Method]
	channel := cmp.Or(c.Params.Get("channel"), c.Params.Get("channel_id"))
	if strings.HasPrefix(m.scope, ":") {
		m.scope = map[string]string{"im": "im", "channel": "channels", "group": "groups"}[kindOf(channel)] + m.scope
	}
	switch {
	case !known:
		return nil, "unknown_method"
	case token != s.BotToken && token != s.AppToken:
		return nil, "invalid_auth"
	case (token == s.AppToken) != (c.Method == "apps.connections.open"):
		return nil, "not_allowed_token_type"
	case kindOf(channel) == "" && (channel != "" || strings.HasPrefix(c.Method, "chat.")):
		return nil, "channel_not_found"
	case m.scope != "" && !slices.Contains(s.scopes, m.scope):
		return object{"needed": m.scope}, "missing_scope"
	}
	return m.serve(s, c.Params)
}

func kindOf(channel string) string {
	return map[string]string{"D": "im", "C": "channel", "G": "group"}[channel[:min(1, len(channel))]]
}

// Direct returns the channel of a user's direct messages with the bot.
func Direct(user string) string { return "D0" + user[1:] }

func (*Server) userInfo(p url.Values) (object, string) {
	id := p.Get("user")
	if !strings.HasPrefix(id, "U") {
		return nil, "user_not_found"
	}
	return object{"user": object{"id": id, "name": strings.ToLower(id), "real_name": "User" + id[1:], "locale": "en-US", "profile": object{"display_name": ""}}}, ""
}

func (*Server) openDirect(p url.Values) (object, string) {
	if !strings.HasPrefix(p.Get("users"), "U") {
		return nil, "user_not_found"
	}
	return object{"channel": object{"id": Direct(p.Get("users"))}}, ""
}

// members gives those who have written in the channel and not left, one to a page.
func (s *Server) members(p url.Values) (object, string) {
	all := []string{BotUser}
	for _, m := range s.messages {
		if m.Channel == p.Get("channel") && !slices.Contains(all, m.User) && !s.left[m.Channel+m.User] {
			all = append(all, m.User)
		}
	}
	at, _ := strconv.Atoi(p.Get("cursor"))
	next := ""
	if at+1 < len(all) {
		next = strconv.Itoa(at + 1)
	}
	return object{"members": all[min(at, len(all)):min(at+1, len(all))], "response_metadata": object{"next_cursor": next}}, ""
}

func (s *Server) fileInfo(p url.Values) (object, string) {
	if s.files[p.Get("file")] == nil {
		return nil, "file_not_found"
	}
	return object{"file": object{"id": p.Get("file"), "url_private": s.http.URL + "/files/" + p.Get("file")}}, ""
}

func (s *Server) addFile(f *upload) string {
	id := fmt.Sprint("F", len(s.files)+1)
	s.files[id] = f
	return id
}

func (s *Server) startUpload(p url.Values) (object, string) {
	length, _ := strconv.Atoi(p.Get("length"))
	if length <= 0 || p.Get("filename") == "" {
		return nil, "invalid_arguments"
	}
	id := s.addFile(&upload{name: p.Get("filename"), length: length})
	return object{"file_id": id, "upload_url": s.http.URL + "/upload/" + id}, ""
}

func (s *Server) serveUpload(w http.ResponseWriter, r *http.Request) {
	var data []byte
	part, _, err := r.FormFile("file")
	if err == nil {
		data, err = io.ReadAll(part)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.files[r.PathValue("id")]
	if err != nil || f == nil || len(data) != f.length {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	f.data = data
}

func (s *Server) completeUpload(p url.Values) (object, string) {
	var files []struct{ ID string }
	if json.Unmarshal([]byte(p.Get("files")), &files) != nil || len(files) != 1 {
		return nil, "invalid_arguments"
	}
	f := s.files[files[0].ID]
	if f == nil || f.data == nil {
		return nil, "file_not_found"
	}
	s.add(&Message{Channel: p.Get("channel_id"), Thread: p.Get("thread_ts"), File: f.data})
	return object{"files": []object{{"id": files[0].ID, "title": f.name}}}, ""
}

func (s *Server) serveDownload(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, Call{Method: "download"})
	f := s.files[r.PathValue("id")]
	if f == nil || r.Header.Get("Authorization") != "Bearer "+s.BotToken || !slices.Contains(s.scopes, "files:read") {
		http.Redirect(w, r, "/signin?redir="+url.QueryEscape(r.URL.Path), http.StatusFound)
		return
	}
	_, _ = w.Write(f.data)
}
