// Package feishutest is a fake Feishu for one app: the REST API, and the long
// connection with its real frames. It is written from Feishu's documentation,
// and refuses what Feishu refuses.
package feishutest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The app's credentials, its bot and its tenant.
const (
	AppSecret = "feishuCanarySecret"
	BotID     = "ou_bot"
	Tenant    = "tenant1"
)

// Fields is a JSON object, as Feishu documents it.
type Fields = map[string]any

// A Call is a request that the app made. Path is below /open-apis/.
type Call struct {
	Method, Path string
	Body         []byte
	// User is the open_id that the call was made as, or "" for the app.
	User string
	// Refused is the code that the fake itself answered, if not 0.
	Refused int
}

// A Fault is a refusal. Hang never answers.
type Fault struct {
	Status, Code int
	Message      string
	ResetSeconds int
	Scopes       []string
	Hang         bool
	// Unanswered hangs too, but after the call has had its effect.
	Unanswered bool
}

// A Server is the fake. It is safe for concurrent use.
type Server struct {
	URL, AppID string

	http   *httptest.Server
	mux    *http.ServeMux
	routes []string
	done   chan struct{}

	mu        sync.Mutex
	serial    int
	clock     int64 // the last create_time, in milliseconds
	calls     []Call
	intercept func(Call) *Fault
	tokens    map[string]bool
	chats
	sockets
	workspace
	appScopes
}

// New starts a fake for the app with that id.
func New(appID string) *Server {
	s := &Server{AppID: appID, mux: http.NewServeMux(), done: make(chan struct{}), tokens: map[string]bool{}}
	s.mux.HandleFunc("GET /ws", s.accept)
	s.route("POST /callback/ws/endpoint", anyone, s.endpoint)
	s.route("POST /open-apis/auth/v3/tenant_access_token/internal", anyone, s.issueToken)
	s.asApp("GET bot/v3/info", func(*request) (any, *Fault) {
		return topLevel{"bot": Fields{"open_id": BotID, "app_name": "Parley"}}, nil
	})
	s.routeScopes()
	s.routeChats()
	s.routeWorkspace()
	s.http = httptest.NewUnstartedServer(s.mux)
	s.URL = "http://" + s.http.Listener.Addr().String()
	s.http.Start()
	return s
}

// Close stops the fake.
func (s *Server) Close() {
	close(s.done)
	s.DropSockets()
	s.http.CloseClientConnections()
	s.http.Close()
}

// DropConnections cuts the HTTP connections, but not the long ones.
func (s *Server) DropConnections() { s.http.CloseClientConnections() }

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *Server) newID(prefix string) string {
	s.serial++
	return fmt.Sprintf("%s%06d", prefix, s.serial)
}

// now never repeats, as two messages in one chat never share a time.
func (s *Server) now() string {
	s.clock = max(s.clock+1, time.Now().UnixMilli())
	return strconv.FormatInt(s.clock, 10)
}

// Intercept sets a function that sees each call first, and may answer for the fake.
func (s *Server) Intercept(f func(Call) *Fault) { s.locked(func() { s.intercept = f }) }

// RevokeTokens makes the app's tokens invalid before they expire.
func (s *Server) RevokeTokens() { s.locked(func() { clear(s.tokens) }) }

// Calls returns the calls whose path contains the given text.
func (s *Server) Calls(path string) (calls []Call) {
	s.locked(func() {
		calls = slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return !strings.Contains(c.Path, path) })
	})
	return calls
}

type request struct {
	*http.Request
	body []byte
	user string
}

// decode refuses a body that is not JSON of the documented fields.
func decode[T any](r *request) (body T, fault *Fault) {
	decoder := json.NewDecoder(bytes.NewReader(r.body))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&body); err != nil {
		fault = refuse(99992402, "field validation failed: "+err.Error())
	}
	return body, fault
}

func refuse(code int, message string) *Fault {
	return &Fault{Status: http.StatusBadRequest, Code: code, Message: message}
}

// A handler runs with the lock held. It returns the reply's data, a topLevel, or a file's bytes.
type handler func(*request) (any, *Fault)

// topLevel holds fields that stand beside "code".
type topLevel Fields

func anyone(*request) *Fault { return nil }

func bearer(r *request) string { return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ") }

func (s *Server) asApp(pattern string, h handler) {
	s.route(strings.Replace(pattern, " ", " /open-apis/", 1), func(r *request) *Fault {
		if !s.tokens[bearer(r)] {
			return refuse(99991663, "Invalid access token for authorization")
		}
		return nil
	}, h)
}

func (s *Server) route(pattern string, authorise func(*request) *Fault, h handler) {
	s.routes = append(s.routes, pattern)
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil { // a request that was cut off never arrived
			return
		}
		r := &request{Request: req, body: body}
		req.Body = io.NopCloser(bytes.NewReader(r.body))
		journal(r)
		s.mu.Lock()
		denied, intercept, index := authorise(r), s.intercept, len(s.calls)
		call := Call{Method: req.Method, Path: strings.TrimPrefix(req.URL.Path, "/open-apis/"), Body: r.body, User: r.user}
		s.calls = append(s.calls, call)
		s.mu.Unlock()

		var reply []byte
		var fault *Fault
		if intercept != nil {
			fault = intercept(call)
		}
		if fault != nil && fault.Unanswered {
			s.locked(func() { _, _ = answer(w, r, h) })
		}
		if fault == nil {
			s.locked(func() {
				fault = denied
				if fault == nil {
					reply, fault = answer(w, r, h)
				}
				if fault != nil {
					s.calls[index].Refused = fault.Code
				}
			})
		}
		s.respond(w, req, reply, fault)
	})
}

func answer(w http.ResponseWriter, r *request, h handler) ([]byte, *Fault) {
	result, fault := h(r)
	if file, ok := result.([]byte); ok && fault == nil {
		w.Header().Set("Content-Type", "application/octet-stream")
		return file, nil
	}
	fields, ok := result.(topLevel)
	if !ok {
		fields = topLevel{"data": result}
	}
	fields["code"], fields["msg"] = 0, "success"
	return []byte(toJSON(fields)), fault
}

func (s *Server) respond(w http.ResponseWriter, r *http.Request, reply []byte, fault *Fault) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json; charset=utf-8")
	}
	switch {
	case fault == nil:
	case fault.Hang, fault.Unanswered:
		select {
		case <-r.Context().Done():
		case <-s.done:
		}
	default:
		violations := []Fields{}
		for _, scope := range fault.Scopes {
			violations = append(violations, Fields{"type": "action_scope_required", "subject": scope})
		}
		w.Header().Set("x-ogw-ratelimit-reset", strconv.Itoa(fault.ResetSeconds))
		w.WriteHeader(max(fault.Status, http.StatusOK))
		reply = []byte(toJSON(Fields{"code": fault.Code, "msg": fault.Message, "error": Fields{"permission_violations": violations}}))
	}
	_, _ = w.Write(reply)
}

func toJSON(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func (s *Server) issueToken(r *request) (any, *Fault) {
	body, fault := decode[struct {
		ID     string `json:"app_id"`
		Secret string `json:"app_secret"`
	}](r)
	if fault != nil || body.ID != s.AppID || body.Secret != AppSecret {
		return nil, &Fault{Code: 10014, Message: "app secret invalid"}
	}
	token := s.newID("t-feishuCanaryToken")
	s.tokens[token] = true
	return topLevel{"tenant_access_token": token, "expire": 7200}, nil
}

// page cuts a list as Feishu's paging does, under the given key.
func page[T any](r *request, key string, items []T, maxSize int) (any, *Fault) {
	size, _ := strconv.Atoi(r.URL.Query().Get("page_size"))
	from, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Query().Get("page_token"), "page"))
	if size == 0 {
		size = min(20, maxSize)
	}
	if size > maxSize || from > len(items) {
		return nil, refuse(99992402, fmt.Sprintf("field validation failed: page_size must be at most %d, and page_token valid", maxSize))
	}
	to := min(from+size, len(items))
	data := Fields{key: append([]T{}, items[from:to]...), "has_more": to < len(items), "total": len(items)}
	if to < len(items) {
		data[map[bool]string{true: "next_page_token", false: "page_token"}[key == "files"]] = "page" + strconv.Itoa(to)
	}
	return data, nil
}
