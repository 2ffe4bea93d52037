package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	opDispatch       = 0
	opHeartbeat      = 1
	opIdentify       = 2
	opResume         = 6
	opReconnect      = 7
	opInvalidSession = 9
	opHello          = 10
	opHeartbeatAck   = 11

	basicIntents = discordgo.IntentGuilds | discordgo.IntentGuildMessages | discordgo.IntentDirectMessages

	// queuedEvents bounds what is read ahead of the store.
	queuedEvents = 1024
	// spareIdentifies of a day's thousand are left unused, since Discord resets the token when they run out.
	spareIdentifies = 100
)

var (
	errReconnect   = errors.New("the gateway asked for a new connection")
	errSessionOver = errors.New("the gateway ended the session")
)

// A frame is a message of the gateway. Its data stays raw, so no event is lost for its shape.
type frame struct {
	Op    int             `json:"op"`
	Data  json.RawMessage `json:"d"`
	Seq   int64           `json:"s,omitempty"`
	Event string          `json:"t,omitempty"`
}

// A session is what it takes to resume. Seq is the last event that is dealt with and on disk.
type session struct {
	ID      string           `json:"id"`
	URL     string           `json:"url"`
	Seq     int64            `json:"seq"`
	Intents discordgo.Intent `json:"intents"`
}

// A socket is one connection to the gateway.
type socket struct {
	conn *websocket.Conn
	// events is closed when the connection ends, and err then says why.
	events chan frame
	err    error

	writing  sync.Mutex
	received atomic.Int64 // the last sequence number
	unacked  atomic.Bool
	work     sync.WaitGroup
	stop     context.CancelFunc
}

// gatewayURL returns where to start a new session, if the day's allowance has room for one.
func (p *Platform) gatewayURL(ctx context.Context) (string, error) {
	found, err := get[discordgo.GatewayBotResponse](ctx, p, "/gateway/bot")
	if err == nil && found.SessionStartLimit.Remaining <= spareIdentifies {
		err = fmt.Errorf("the bot has nearly used up its connections for the day, past which Discord resets its token, so it waits until %s; stop any other program that uses the token",
			time.Now().Add(time.Duration(found.SessionStartLimit.ResetAfter)*time.Millisecond).Round(time.Minute).Format("15:04 MST"))
	}
	return found.URL, err
}

// dial resumes the session, or starts one if it has no id. The caller must close the socket.
func (p *Platform) dial(ctx context.Context, from session) (*socket, error) {
	dialer := websocket.Dialer{Proxy: outbound.Transport(p.config.Proxy).Proxy, HandshakeTimeout: callTimeout}
	conn, resp, err := dialer.DialContext(ctx, strings.TrimRight(from.URL, "/")+"/?v=10&encoding=json", nil)
	if err != nil {
		return nil, unreachable(err)
	}
	resp.Body.Close()
	conn.SetReadLimit(maxResponseBytes)
	ctx, stop := context.WithCancel(ctx)
	s := &socket{conn: conn, events: make(chan frame, queuedEvents), stop: stop}
	s.received.Store(from.Seq)
	s.work.Go(func() {
		<-ctx.Done()
		conn.Close() // with no closing frame, which would rule out resuming
	})
	s.work.Go(func() {
		defer close(s.events)
		s.err = s.read(ctx, greeting(p.config.BotToken, from))
	})
	return s, nil
}

func (s *socket) close() {
	s.stop()
	s.work.Wait()
}

func greeting(token string, from session) frame {
	type resume struct {
		Token   string `json:"token"`
		Session string `json:"session_id"`
		Seq     int64  `json:"seq"`
	}
	type identify struct {
		Token      string           `json:"token"`
		Intents    discordgo.Intent `json:"intents"`
		Properties json.RawMessage  `json:"properties"`
	}
	if from.ID != "" {
		return frame{Op: opResume, Data: []byte(text.JSON(resume{token, from.ID, from.Seq}))}
	}
	const properties = `{"os":"` + runtime.GOOS + `","browser":"parley","device":"parley"}`
	return frame{Op: opIdentify, Data: []byte(text.JSON(identify{token, from.Intents, []byte(properties)}))}
}

// write ends the connection if it fails, which the reader reports.
func (s *socket) write(f frame) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(callTimeout))
	if err := s.conn.WriteJSON(f); err != nil {
		_ = s.conn.SetReadDeadline(time.Now().Add(time.Second)) // a closing code may still be unread
	}
}

func (s *socket) read(ctx context.Context, greeting frame) error {
	_ = s.conn.SetReadDeadline(time.Now().Add(callTimeout))
	for greeted := false; ; {
		_, data, err := s.conn.ReadMessage()
		if err != nil {
			return err
		}
		f := frame{Op: -1}
		_ = json.Unmarshal(data, &f) // what is no frame has no opcode
		switch {
		case f.Op == opHello && !greeted:
			greeted = true
			var hello struct {
				Interval float64 `json:"heartbeat_interval"`
			}
			_ = json.Unmarshal(f.Data, &hello)
			_ = s.conn.SetReadDeadline(time.Time{})
			s.write(greeting)
			s.work.Go(func() { s.keepAlive(ctx, time.Duration(cmp.Or(hello.Interval, 40_000))*time.Millisecond) })
		case f.Op == opHeartbeat:
			s.beat()
		case f.Op == opHeartbeatAck:
			s.unacked.Store(false)
		case f.Op == opReconnect, f.Op == opInvalidSession && string(f.Data) == "true":
			return errReconnect
		case f.Op == opInvalidSession:
			return errSessionOver
		case f.Op == opDispatch:
			s.received.Store(f.Seq)
			select {
			case s.events <- f:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func (s *socket) beat() {
	f := frame{Op: opHeartbeat}
	if seq := s.received.Load(); seq > 0 {
		f.Data = []byte(text.JSON(seq))
	}
	s.write(f)
}

// keepAlive sends heartbeats, and ends a connection that does not answer one before the next.
func (s *socket) keepAlive(ctx context.Context, interval time.Duration) {
	for wait := rand.N(max(interval, 1)); outbound.Sleep(ctx, wait); wait = interval {
		if s.unacked.Load() {
			s.conn.Close()
			return
		}
		s.unacked.Store(true)
		s.beat()
	}
}
