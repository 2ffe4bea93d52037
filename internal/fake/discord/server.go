// Package discordtest is a fake of Discord's API v10 and its gateway, written from Discord's documents.
// It has one server, in which every user is a member.
package discordtest

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// Guild is the server's id, and so that of its @everyone role.
	Guild = "900000000000000001"
	// BotRole is the role that the server made for the bot, and OtherRole one that people have.
	BotRole, OtherRole = "900000000000000002", "900000000000000003"
	// Username is the bot's name.
	Username = "parley"

	viewChannel = 1 << 10
)

type object = map[string]any

// A Call is one request.
type Call struct {
	// Route is the method and the path's pattern, such as "GET /channels/{channel_id}".
	Route, Path, Query string
	// Body is JSON: the payload_json of an upload.
	Body string
	// Refused is the fake's own refusal, if any.
	Refused *Fault

	request  *http.Request
	fileName string
	file     []byte
}

// A Fault is a refusal.
type Fault struct {
	Status, Code int
	Message      string
	// RetryAfter is in seconds.
	RetryAfter float64
	Global     bool
	// Unanswered carries the call out, and holds back its answer until the caller is gone.
	Unanswered bool
}

func invalid(format string, args ...any) *Fault {
	return &Fault{Status: 400, Code: 50035, Message: "Invalid Form Body: " + fmt.Sprintf(format, args...)}
}

func unknown(code int, what string) *Fault {
	return &Fault{Status: 404, Code: code, Message: "Unknown " + what}
}

type channel struct {
	id, parent, recipient string
	archived              bool
	hiddenFrom            []string
}

// A Server is one app and its bot. It is safe for concurrent use.
type Server struct {
	// URL is the API's, without a version. ID is the app's and the bot's.
	URL, ID, Token string
	http           *httptest.Server

	mu           sync.Mutex
	lastID       int64
	calls        []Call
	intercept    func(Call) *Fault
	settings     Settings
	channels     map[string]*channel
	messages     []*Message
	files        map[string][]byte
	commands     []string
	interactions map[string]*interaction // by token
	sessions     []*session
	sockets      []*socket
	greetings    []int
	violations   []string
}

// Settings are what the app's owner, or Discord, can change.
type Settings struct {
	// NoContent turns the Message Content intent off. StaleFlags has the app's flags still say that it is on.
	NoContent, StaleFlags bool
	TokenReset, NoGuild   bool
	InteractionsURL       string
	// Identifies is how many of the day's thousand were used elsewhere.
	Identifies int
	// CloseWith, if set, is the code with which every Identify is refused.
	CloseWith int
	// Heartbeat is the interval that Hello asks for.
	Heartbeat time.Duration
}

// New starts a fake for the bot with this id.
func New(id string) *Server {
	s := &Server{ID: id, Token: base64.RawStdEncoding.EncodeToString([]byte(id)) + ".Gabcde.CanaryToken",
		channels: map[string]*channel{}, files: map[string][]byte{}, interactions: map[string]*interaction{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /gateway/{$}", s.serveGateway)
	mux.HandleFunc("GET /resume/{$}", s.serveGateway)
	mux.HandleFunc("GET /attachments/{id}", s.serveFile)
	for route, handle := range s.routes() {
		mux.HandleFunc(strings.Replace(route, " ", " /api/v10", 1), s.serve(route, handle))
	}
	mux.HandleFunc("/", s.serve("no route", func(Call) (any, *Fault) { return nil, &Fault{Status: 404, Message: "404: Not Found"} }))
	s.http = httptest.NewUnstartedServer(mux)
	s.URL = "http://" + s.http.Listener.Addr().String() + "/api"
	s.http.Start()
	return s
}

// Close stops the fake.
func (s *Server) Close() {
	s.Drop(0)
	s.http.CloseClientConnections()
	s.http.Close()
}

// A handler runs under the lock. With neither a result nor a fault, the status is 204.
type handler func(Call) (any, *Fault)

func (s *Server) routes() map[string]handler {
	const messages, message = "/channels/{channel_id}/messages", "/channels/{channel_id}/messages/{message_id}"
	return map[string]handler{
		"GET /applications/@me":                       s.application,
		"PUT /applications/{application_id}/commands": s.setCommands,
		"GET /gateway/bot":                            s.gateway,
		"GET /users/@me/guilds":                       s.guilds,
		"POST /users/@me/channels":                    s.openDirect,
		"GET /guilds/{guild_id}": func(Call) (any, *Fault) {
			return object{"id": Guild, "name": "Team", "owner_id": "1", "roles": s.roles()}, nil
		},
		"GET /guilds/{guild_id}/roles": func(Call) (any, *Fault) { return s.roles(), nil },
		"GET /guilds/{guild_id}/members/{user_id}": func(c Call) (any, *Fault) {
			return s.member(c.request.PathValue("user_id")), nil
		},
		"GET /channels/{channel_id}":                        func(c Call) (any, *Fault) { return s.channelOf(c).wire(), nil },
		"POST /channels/{channel_id}/typing":                func(Call) (any, *Fault) { return nil, nil },
		"GET " + messages:                                   s.history,
		"POST " + messages:                                  s.create,
		"GET " + message:                                    s.onMessage(func(_ Call, m *Message) (any, *Fault) { return s.wire(m, !s.settings.NoContent), nil }),
		"PATCH " + message:                                  s.onMessage(s.edit),
		"DELETE " + message:                                 s.onMessage(s.remove),
		"PUT " + message + "/reactions/{emoji_name}/@me":    s.onMessage(react),
		"DELETE " + message + "/reactions/{emoji_name}/@me": s.onMessage(react),
		"POST /interactions/{interaction_id}/{interaction_token}/callback": s.callback,
		"POST /webhooks/{webhook_id}/{webhook_token}":                      s.followUp,
	}
}

func read(route string, r *http.Request) (Call, *Fault) {
	c := Call{Route: route, Path: strings.TrimPrefix(r.URL.Path, "/api/v10"), Query: r.URL.RawQuery, request: r}
	kind := r.Header.Get("Content-Type")
	if !strings.HasPrefix(kind, "multipart/form-data") {
		body, _ := io.ReadAll(r.Body)
		c.Body = string(body)
		if c.Body != "" && (kind != "application/json" || !json.Valid(body)) {
			return c, &Fault{Status: 400, Code: 50109, Message: "The request body contains invalid JSON."}
		}
		return c, nil
	}
	file, header, err := r.FormFile("files[0]")
	if err != nil {
		return c, invalid("files[0]: %v", err)
	}
	defer file.Close()
	c.Body, c.fileName = r.FormValue("payload_json"), header.Filename
	c.file, _ = io.ReadAll(file)
	if len(c.file) > 10<<20 {
		return c, &Fault{Status: 413, Code: 40005, Message: "Request entity too large"}
	}
	return c, nil
}

func (s *Server) serve(route string, handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		whole, err := io.ReadAll(r.Body)
		if err != nil { // a request that was cut off never arrived
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(whole))
		c, malformed := read(route, r)
		s.mu.Lock()
		intercept := s.intercept
		s.mu.Unlock()
		var planted *Fault
		if intercept != nil {
			planted = intercept(c)
		}
		var result any
		s.mu.Lock()
		c.Refused = cmp.Or(s.admit(c), malformed)
		if c.Refused == nil && (planted == nil || planted.Unanswered) {
			result, c.Refused = handle(c)
		}
		s.calls = append(s.calls, c)
		answer, _ := json.Marshal(result) // it has only plain values
		s.mu.Unlock()

		w.Header().Set("Content-Type", "application/json")
		switch fault := cmp.Or(c.Refused, planted); {
		case fault != nil && fault.Unanswered:
			<-r.Context().Done()
		case fault != nil:
			fault.write(w)
		case result == nil:
			w.WriteHeader(http.StatusNoContent)
		default:
			_, _ = w.Write(answer)
		}
	}
}

func (f *Fault) write(w http.ResponseWriter) {
	body := object{"code": f.Code, "message": f.Message}
	if f.Status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", fmt.Sprint(math.Ceil(f.RetryAfter)))
		body = object{"message": "You are being rate limited.", "retry_after": f.RetryAfter, "global": f.Global}
	}
	w.WriteHeader(f.Status)
	_ = json.NewEncoder(w).Encode(body)
}

func (s *Server) admit(c Call) *Fault {
	r := c.request
	switch guild := r.PathValue("guild_id"); {
	case !strings.HasPrefix(r.UserAgent(), "DiscordBot ("):
		return &Fault{Status: 403, Code: 40333, Message: "Cloudflare is blocking your request"}
	case r.Header.Get("Authorization") != "Bot "+s.Token || s.settings.TokenReset:
		return &Fault{Status: 401, Message: "401: Unauthorized"}
	case r.PathValue("channel_id") != "" && s.channelOf(c) == nil:
		return unknown(10003, "Channel")
	case guild != "" && guild != Guild:
		return unknown(10004, "Guild")
	}
	return nil
}

func (s *Server) serveFile(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, Call{Route: "download"})
	data, found := s.files[r.PathValue("id")]
	if r.Header.Get("Authorization") != "" {
		s.violations = append(s.violations, "the token was sent to the file host")
	}
	if !found || r.URL.Query().Get("hm") == "" {
		http.NotFound(w, r)
		return
	}
	_, _ = w.Write(data)
}

// snowflake returns the least id of that time.
func snowflake(t time.Time) int64 { return (t.UnixMilli() - 1420070400000) << 22 }

func (s *Server) newID() string {
	s.lastID = max(s.lastID, snowflake(time.Now())) + 1
	return strconv.FormatInt(s.lastID, 10)
}

func number(id string) int64 {
	n, _ := strconv.ParseInt(id, 10, 64)
	return n
}

// user names a person by the end of their id, such as User42.
func (s *Server) user(id string) object {
	if id == s.ID {
		return object{"id": id, "username": Username, "global_name": nil, "discriminator": "1234", "avatar": nil, "bot": true}
	}
	short := number(id) % 1000
	return object{"id": id, "username": fmt.Sprint("user_", short), "global_name": fmt.Sprint("User", short), "discriminator": "0", "avatar": nil}
}

func (s *Server) member(id string) object {
	return object{"user": s.user(id), "nick": nil, "roles": []string{OtherRole}, "joined_at": "2024-01-01T00:00:00.000000+00:00"}
}

func (s *Server) roles() []object {
	return []object{{"id": Guild, "name": "@everyone", "permissions": fmt.Sprint(viewChannel)}, {"id": OtherRole, "name": "staff", "permissions": "0"},
		{"id": BotRole, "name": Username, "permissions": "0", "managed": true, "tags": object{"bot_id": s.ID}}}
}

func (s *Server) application(Call) (any, *Fault) {
	const contentLimited = 1 << 19
	app := object{"id": s.ID, "name": "Parley", "bot": s.user(s.ID), "flags": contentLimited, "interactions_endpoint_url": nil}
	if s.settings.NoContent && !s.settings.StaleFlags {
		app["flags"] = 0
	}
	if s.settings.InteractionsURL != "" {
		app["interactions_endpoint_url"] = s.settings.InteractionsURL
	}
	return app, nil
}

func (s *Server) guilds(Call) (any, *Fault) {
	if s.settings.NoGuild {
		return []object{}, nil
	}
	return []object{{"id": Guild, "name": "Team"}}, nil
}

func (s *Server) channelOf(c Call) *channel { return s.channels[c.request.PathValue("channel_id")] }

func (c *channel) wire() object {
	switch {
	case c.recipient != "":
		return object{"id": c.id, "type": 1, "recipients": []object{{"id": c.recipient}}}
	case c.parent != "":
		return object{"id": c.id, "type": 11, "guild_id": Guild, "parent_id": c.parent, "thread_metadata": object{"archived": c.archived}}
	}
	overwrites := []object{}
	for _, user := range c.hiddenFrom {
		overwrites = append(overwrites, object{"id": user, "type": 1, "allow": "0", "deny": fmt.Sprint(viewChannel)})
	}
	const category = "900000000000000004" // a parent, though the channel is no thread
	return object{"id": c.id, "type": 0, "guild_id": Guild, "parent_id": category, "permission_overwrites": overwrites}
}

// Direct returns the id of a user's private channel, which is not their own.
func Direct(user string) string { return strconv.FormatInt(number(user)+1<<40, 10) }

func (s *Server) direct(user string) *channel {
	s.channels[Direct(user)] = &channel{id: Direct(user), recipient: user}
	return s.channels[Direct(user)]
}

func (s *Server) openDirect(c Call) (any, *Fault) {
	var body struct {
		User string `json:"recipient_id"`
	}
	if json.Unmarshal([]byte(c.Body), &body) != nil || number(body.User) == 0 || s.channels[body.User] != nil {
		return nil, &Fault{Status: 400, Code: 50033, Message: "Invalid Recipient(s)"}
	}
	return s.direct(body.User).wire(), nil
}

// AddChannel makes a channel, or with a parent a thread, unless it exists.
func (s *Server) AddChannel(id, parent string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channels[id] = cmp.Or(s.channels[id], &channel{id: id, parent: parent})
}

// RemoveChannel deletes a channel.
func (s *Server) RemoveChannel(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.channels, id)
}

// Hide takes from a user the right to view a channel.
func (s *Server) Hide(channel, user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channels[channel].hiddenFrom = append(s.channels[channel].hiddenFrom, user)
}

// Archive closes an idle thread. A new message opens it again.
func (s *Server) Archive(thread string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channels[thread].archived = true
}

// Set replaces the settings.
func (s *Server) Set(settings Settings) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.settings = settings
}

// Intercept has each call refused with the fault that pick returns, if any.
func (s *Server) Intercept(pick func(Call) *Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = pick
}

// Calls returns the calls whose route holds the text.
func (s *Server) Calls(route string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return !strings.Contains(c.Route, route) })
}

// Violations lists what the bot did against the protocol, other than in a refused call.
func (s *Server) Violations() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.violations)
}
