package slacktest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/gorilla/websocket"
)

// An Envelope is something sent to the app. Only an event is sent again, at the next connection, if it is not acknowledged.
type Envelope struct {
	ID      string          `json:"envelope_id"`
	Type    string          `json:"type"`
	Payload json.RawMessage `json:"payload"`
	Retries int             `json:"retry_attempt"`
	Acked   bool            `json:"-"`
}

type socket struct{ conn *websocket.Conn }

func (s *socket) write(frame any) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(10 * time.Second))
	_ = s.conn.WriteJSON(frame) // what is lost stays unacknowledged
}

func (s *Server) serveSocket(w http.ResponseWriter, r *http.Request) {
	upgrader := websocket.Upgrader{CheckOrigin: func(*http.Request) bool { return r.URL.Query().Has("ticket") }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	opened := &socket{conn}
	s.mu.Lock()
	s.sockets = append(s.sockets, opened)
	opened.write(object{"type": "hello", "num_connections": len(s.sockets), "connection_info": object{"app_id": s.AppID}})
	s.retryLocked()
	s.mu.Unlock()

	closed := make(chan struct{})
	var pinging sync.WaitGroup
	pinging.Go(func() { opened.ping(closed) })
	s.readAcks(conn)
	close(closed)
	_ = conn.Close()
	pinging.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets = slices.DeleteFunc(s.sockets, func(other *socket) bool { return other == opened })
}

func (s *socket) ping(closed <-chan struct{}) {
	for {
		_ = s.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(time.Second))
		select {
		case <-closed:
			return
		case <-time.After(5 * time.Second):
		}
	}
}

func (s *Server) readAcks(conn *websocket.Conn) {
	for {
		var ack Envelope
		if conn.ReadJSON(&ack) != nil {
			return
		}
		s.mu.Lock()
		for _, e := range s.envelopes {
			e.Acked = e.Acked || e.ID == ack.ID
		}
		s.mu.Unlock()
	}
}

// Retry sends the unacknowledged events again, as Slack does after a minute.
func (s *Server) Retry() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retryLocked()
}

func (s *Server) retryLocked() {
	for _, e := range s.envelopes {
		if !e.Acked && e.Type == "events_api" {
			e.Retries++
			s.deliver(e)
		}
	}
}

// Repeat sends every event again, as if no acknowledgement had arrived.
func (s *Server) Repeat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.envelopes {
		e.Acked = e.Acked && e.Type != "events_api"
	}
	s.retryLocked()
}

// Disconnect asks the app to connect anew, as Slack does every few hours.
func (s *Server) Disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range s.sockets {
		socket.write(object{"type": "disconnect", "reason": "refresh_requested"})
	}
}

// Sockets counts the open connections.
func (s *Server) Sockets() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sockets)
}

// Envelopes returns all that was sent to the app, or waits for it.
func (s *Server) Envelopes() (all []Envelope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.envelopes {
		all = append(all, *e)
	}
	return all
}

func (s *Server) deliver(e *Envelope) {
	if len(s.sockets) > 0 {
		s.sockets[len(s.sockets)-1].write(e)
	}
}

func (s *Server) send(kind string, payload object) {
	data, _ := json.Marshal(payload) // it has only plain values
	e := &Envelope{ID: fmt.Sprint("envelope-", len(s.envelopes)), Type: kind, Payload: data}
	s.envelopes = append(s.envelopes, e)
	s.deliver(e)
}

func (s *Server) emit(event object) {
	s.send("events_api", object{"type": "event_callback", "team_id": Team, "api_app_id": s.AppID,
		"event_id": fmt.Sprint("Ev", len(s.envelopes)), "event_time": time.Now().Unix(), "event": event})
}
