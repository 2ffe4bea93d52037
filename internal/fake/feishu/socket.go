package feishutest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	larkws "github.com/larksuite/oapi-sdk-go/v3/ws"
)

// resendAfter stands in for Feishu's 15 s, 5 min, 1 h and 6 h.
const resendAfter = 500 * time.Millisecond

const service = 7

type sockets struct {
	open []*socket
	// unacknowledged events, oldest first
	events      []*event
	pingSeconds int
	pieceBytes  int
	// frames counts those sent, each of which gets its number as its ids.
	frames uint64
}

type socket struct {
	*websocket.Conn
	mute bool
}

type event struct {
	id      string
	payload []byte
	sentOn  *socket
	// frames are those of its latest sending.
	frames []larkws.Frame
	reply  chan []byte
}

// SetPingSeconds sets the interval that new connections and pongs tell.
func (s *Server) SetPingSeconds(n int) { s.locked(func() { s.pingSeconds = n }) }

// SetPieceBytes has longer events sent in several frames, the last piece first.
func (s *Server) SetPieceBytes(n int) { s.locked(func() { s.pieceBytes = n }) }

// Sockets counts the open connections that still answer.
func (s *Server) Sockets() (n int) {
	s.locked(func() { n = len(slices.DeleteFunc(slices.Clone(s.open), func(c *socket) bool { return c.mute })) })
	return n
}

// Unacknowledged counts the events that Feishu would send again.
func (s *Server) Unacknowledged() (n int) {
	s.locked(func() { n = len(s.events) })
	return n
}

// DropSockets closes the connections.
func (s *Server) DropSockets() {
	s.locked(func() {
		for _, c := range s.open {
			_ = c.Close()
		}
	})
}

// MuteSockets makes the connections go silent without closing, as after a sleep.
func (s *Server) MuteSockets() {
	s.locked(func() {
		for _, c := range s.open {
			c.mute = true
		}
	})
}

func (s *Server) endpoint(r *request) (any, *Fault) {
	if body, fault := decode[larkws.BootstrapRequest](r); fault != nil || body.AppID != s.AppID || body.AppSecret != AppSecret {
		return nil, &Fault{Code: 1000040343, Message: "internal error"}
	}
	return Fields{"URL": "ws" + strings.TrimPrefix(s.URL, "http") + fmt.Sprint("/ws?device_id=1&service_id=", service), "ClientConfig": s.clientConfig()}, nil
}

func (s *Server) clientConfig() Fields {
	return Fields{"PingInterval": cmp.Or(s.pingSeconds, 120), "ReconnectInterval": 120, "ReconnectNonce": 30, "ReconnectCount": -1}
}

func (s *Server) accept(w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil)
	if err != nil {
		return
	}
	c := &socket{Conn: conn}
	s.locked(func() {
		s.open = append(s.open, c)
		s.flushLocked()
	})
	for {
		var frame larkws.Frame
		kind, data, err := c.ReadMessage()
		if err != nil || kind != websocket.BinaryMessage || frame.Unmarshal(data) != nil {
			break
		}
		s.locked(func() { s.receiveLocked(c, frame) })
	}
	_ = c.Close()
	s.locked(func() {
		s.open = slices.DeleteFunc(s.open, func(other *socket) bool { return other == c })
		for _, e := range s.events {
			if e.sentOn == c {
				e.sentOn = nil
			}
		}
		s.flushLocked()
	})
}

func (s *Server) sendLocked(c *socket, method larkws.FrameType, payload []byte, headers ...string) larkws.Frame {
	s.frames++
	frame := larkws.Frame{SeqID: s.frames, LogID: s.frames << 40, LogIDNew: fmt.Sprint("log", s.frames), Service: service, Method: int32(method), Payload: payload}
	for pair := range slices.Chunk(headers, 2) {
		frame.Headers = append(frame.Headers, larkws.Header{Key: pair[0], Value: pair[1]})
	}
	if data, err := frame.Marshal(); err == nil {
		_ = c.WriteMessage(websocket.BinaryMessage, data) // the reader notices a dead socket
	}
	return frame
}

// answeredBy reports whether an acknowledgement is one of the event's own frames, with the time that it took added.
func (e *event) answeredBy(ack larkws.Frame) bool {
	return slices.ContainsFunc(e.frames, func(sent larkws.Frame) bool {
		sent.Headers = append(slices.Clip(sent.Headers), larkws.Header{Key: "biz_rt", Value: larkws.Headers(ack.Headers).GetString("biz_rt")})
		sent.Payload = ack.Payload
		return reflect.DeepEqual(sent, ack)
	})
}

func (s *Server) receiveLocked(c *socket, frame larkws.Frame) {
	i := slices.IndexFunc(s.events, func(e *event) bool { return e.answeredBy(frame) })
	var ack larkws.Response
	switch {
	case c.mute:
	case frame.Method == 0 && frame.Service == service && larkws.Headers(frame.Headers).GetString("type") == "ping":
		s.sendLocked(c, larkws.FrameTypeControl, []byte(toJSON(s.clientConfig())), "type", "pong")
	case i < 0:
	case json.Unmarshal(frame.Payload, &ack) == nil && ack.StatusCode == http.StatusOK:
		s.events[i].reply <- ack.Data
		s.events = slices.Delete(s.events, i, i+1)
	default:
		refused := s.events[i]
		time.AfterFunc(resendAfter, func() {
			s.locked(func() {
				refused.sentOn = nil
				s.flushLocked()
			})
		})
	}
}

func (s *Server) flushLocked() {
	i := slices.IndexFunc(s.open, func(c *socket) bool { return !c.mute })
	for _, e := range s.events {
		if e.sentOn != nil || i < 0 {
			continue
		}
		e.sentOn, e.frames = s.open[i], nil
		pieces := slices.Collect(slices.Chunk(e.payload, cmp.Or(s.pieceBytes, len(e.payload))))
		for seq, piece := range slices.Backward(pieces) {
			sent := s.sendLocked(e.sentOn, larkws.FrameTypeData, piece,
				"type", "event", "message_id", e.id, "trace_id", e.id, "sum", fmt.Sprint(len(pieces)), "seq", fmt.Sprint(seq))
			e.frames = append(e.frames, sent)
		}
	}
}

func (s *Server) envelopeLocked(eventType string, content Fields) Fields {
	envelope := Fields{"schema": "2.0", "event": content, "header": Fields{"event_id": s.newID("ev"), "event_type": eventType,
		"create_time": s.now(), "app_id": s.AppID, "tenant_key": Tenant, "token": VerificationToken}}
	if err := CheckEvent(envelope); err != nil {
		panic(fmt.Sprintf("the fake's %s is not the SDK's: %v", eventType, err))
	}
	return envelope
}

// Push sends an event over the long connection until it is acknowledged. The
// channel then gets the acknowledgement's data.
func (s *Server) Push(envelope Fields) <-chan []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := &event{id: s.newID("frame"), payload: []byte(toJSON(envelope)), reply: make(chan []byte, 1)}
	s.events = append(s.events, e)
	s.flushLocked()
	return e.reply
}
