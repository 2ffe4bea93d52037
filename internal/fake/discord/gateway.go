package discordtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// The opcodes that a client sends.
const (
	opHeartbeat = 1
	opIdentify  = 2
	opResume    = 6
)

const (
	intentGuilds         = 1 << 0
	intentGuildMessages  = 1 << 9
	intentDirectMessages = 1 << 12
	intentContent        = 1 << 15
	// otherPrivileged are the intents for members and presences, which the app does not have.
	otherPrivileged = 1<<1 | 1<<8
)

// A session keeps its events, so that they can be replayed. Event i has the sequence number i+1.
type session struct {
	id      string
	intents int
	events  []object
	socket  *socket
}

type socket struct {
	conn    *websocket.Conn
	session *session
	beats   int
	// dead means that nothing gets through any more, though the connection stays open.
	dead bool
}

func (s *socket) write(frame object) {
	if s == nil || s.dead {
		return
	}
	_ = s.conn.SetWriteDeadline(time.Now().Add(10 * time.Second))
	_ = s.conn.WriteJSON(frame) // what is lost can be replayed
}

// close sends no closing frame if code is 0.
func (s *socket) close(code int) {
	if code != 0 {
		_ = s.conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(code, ""), time.Now().Add(time.Second))
	}
	_ = s.conn.Close()
}

func (s *session) dispatch(name string, data object) {
	event := object{"op": 0, "t": name, "s": len(s.events) + 1, "d": data}
	s.events = append(s.events, event)
	s.socket.write(event)
}

// emitIn sends an event to the sessions whose intents ask for a channel's.
func (s *Server) emitIn(channel, name string, data func(readsContent bool) object) {
	private := s.channels[channel].recipient != ""
	for _, session := range s.sessions {
		event := data(session.intents&intentContent != 0)
		switch {
		case private && session.intents&intentDirectMessages != 0:
			session.dispatch(name, event)
		case !private && session.intents&intentGuildMessages != 0:
			event["guild_id"] = Guild
			session.dispatch(name, event)
		}
	}
}

func (s *Server) emitMessage(name string, m *Message) {
	s.emitIn(m.Channel, name, func(readsContent bool) object { return s.wire(m, readsContent) })
}

func (s *Server) socketURL(path string) string {
	return "ws" + strings.TrimPrefix(s.http.URL, "http") + path
}

func (s *Server) count(op int) (n int) {
	for _, greeting := range s.greetings {
		if greeting == op {
			n++
		}
	}
	return n
}

func (s *Server) gateway(Call) (any, *Fault) {
	return object{"url": s.socketURL("/gateway"), "shards": 1, "session_start_limit": object{
		"total": 1000, "remaining": 1000 - s.settings.Identifies - s.count(opIdentify), "reset_after": 14_400_000, "max_concurrency": 1}}, nil
}

func (s *Server) serveGateway(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	opened := &socket{conn: conn}
	if r.URL.Query().Get("v") != "10" || r.URL.Query().Get("encoding") != "json" {
		opened.close(4012)
		return
	}
	s.mu.Lock()
	s.sockets = append(s.sockets, opened)
	opened.write(object{"op": 10, "s": nil, "t": nil, "d": object{"heartbeat_interval": cmp.Or(s.settings.Heartbeat.Milliseconds(), 41250)}})
	s.mu.Unlock()

	code := 0
	for code == 0 && err == nil {
		var data []byte
		_, data, err = conn.ReadMessage()
		if err == nil {
			code = s.onFrame(opened, data)
		}
	}
	opened.close(code)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets = slices.DeleteFunc(s.sockets, func(other *socket) bool { return other == opened })
	if websocket.IsCloseError(err, websocket.CloseNormalClosure, websocket.CloseGoingAway) {
		s.sessions = slices.DeleteFunc(s.sessions, func(other *session) bool { return other == opened.session })
	}
	if code >= 4001 && code <= 4005 && code != 4004 {
		s.violations = append(s.violations, fmt.Sprint("the gateway closed with ", code))
	}
}

type greeting struct {
	Token      string
	Intents    *int
	Properties *struct{ OS, Browser, Device string }
	Session    string `json:"session_id"`
	Seq        int
}

// onFrame returns the code with which to close, or 0.
func (s *Server) onFrame(from *socket, data []byte) (code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var frame struct {
		Op int
		D  json.RawMessage
	}
	var given greeting
	switch err := json.Unmarshal(data, &frame); {
	case err != nil || len(data) > 4096 || frame.D == nil:
		return 4002
	case frame.Op == opHeartbeat:
		from.beats++
		from.write(object{"op": 11})
		return 0
	case frame.Op != opIdentify && frame.Op != opResume:
		return 4001
	case json.Unmarshal(frame.D, &given) != nil:
		return 4002
	case from.session != nil:
		return 4005
	}
	s.greetings = append(s.greetings, frame.Op)
	switch {
	case given.Token != s.Token || s.settings.TokenReset:
		return 4004
	case frame.Op == opResume:
		return s.resume(from, given)
	}
	return s.identify(from, given)
}

func (s *Server) identify(from *socket, given greeting) (code int) {
	switch {
	case s.settings.CloseWith != 0:
		return s.settings.CloseWith
	case given.Intents == nil || given.Properties == nil:
		return 4002
	case *given.Intents&otherPrivileged != 0, *given.Intents&intentContent != 0 && s.settings.NoContent:
		return 4014
	}
	from.session = &session{id: s.newID(), intents: *given.Intents, socket: from}
	s.sessions = append(s.sessions, from.session)
	from.session.dispatch("READY", object{"v": 10, "user": s.user(s.ID), "guilds": []object{{"id": Guild, "unavailable": true}},
		"session_id": from.session.id, "resume_gateway_url": s.socketURL("/resume"), "application": object{"id": s.ID}})
	if *given.Intents&intentGuilds != 0 {
		from.session.dispatch("GUILD_CREATE", object{"id": Guild, "roles": s.roles()})
	}
	return 0
}

func (s *Server) resume(from *socket, given greeting) (code int) {
	i := slices.IndexFunc(s.sessions, func(other *session) bool { return other.id == given.Session })
	if i < 0 {
		from.write(object{"op": 9, "d": false})
		return 0
	}
	session := s.sessions[i]
	if given.Seq < 1 || given.Seq > len(session.events) {
		return 4007
	}
	from.session, session.socket = session, from
	for _, event := range session.events[given.Seq:] {
		if event["t"] != "RESUMED" {
			from.write(event)
		}
	}
	session.dispatch("RESUMED", object{})
	return 0
}

// Drop closes the connections, with a code unless that is 0.
func (s *Server) Drop(code int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.sockets {
		socket.close(code)
	}
}

// Reconnect asks the bot to connect anew, as Discord does every few hours.
func (s *Server) Reconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.sockets {
		socket.write(object{"op": 7, "d": nil})
		socket.dead = true
	}
}

// Stall lets nothing more through the open connections, not even the answers to heartbeats.
func (s *Server) Stall() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.sockets {
		socket.dead = true
	}
}

// Expire forgets the sessions that have no connection, as Discord does after a few minutes.
func (s *Server) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = slices.DeleteFunc(s.sessions, func(session *session) bool { return !slices.Contains(s.sockets, session.socket) })
}

// Gateway is what the gateway has seen. Sockets and Heartbeats are of the open connections.
type Gateway struct{ Sockets, Heartbeats, Identifies, Resumes int }

// Gateway returns the counts.
func (s *Server) Gateway() Gateway {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := Gateway{Sockets: len(s.sockets), Identifies: s.count(opIdentify), Resumes: s.count(opResume)}
	for _, socket := range s.sockets {
		seen.Heartbeats += socket.beats
	}
	return seen
}
