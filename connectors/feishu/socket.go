package feishu

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"runtime/debug"
	"strconv"
	"sync"
	"time"

	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/outbound"
)

// This file holds the long connection. The SDK's client handles frames in no order, leaks a
// goroutine, and lets Feishu set minutes between two tries, so only the tests use it.

const (
	// maxOpenEvents bounds those that are being stored. Further ones wait in the socket.
	maxOpenEvents = 1024
	pongGrace     = 5 * time.Second
)

var errDropped = errors.New("the long connection dropped")

// connect keeps a long connection open, until Feishu refuses one or ctx ends.
func (p *Platform) connect(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	var events errgroup.Group
	events.SetLimit(maxOpenEvents)
	defer func() { _ = events.Wait() }() // each tells Feishu of its own failure
	for range outbound.Tries(ctx, 500*time.Millisecond, 5*time.Second) {
		s, err := p.open(ctx)
		if ctx.Err() == nil && errors.As(err, new(socketRefusal)) {
			return diagnose(err)
		}
		problem := diagnose(err)
		if err == nil {
			health(nil)
			s.listen(ctx, bot, &events)
			problem = errDropped
		}
		if ctx.Err() == nil {
			health(problem)
		}
	}
	return ctx.Err()
}

// A socket is one long connection.
type socket struct {
	platform *Platform
	endpoint endpoint
	conn     *websocket.Conn
	writing  sync.Mutex
}

func (p *Platform) open(ctx context.Context) (*socket, error) {
	e, err := p.askEndpoint(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := p.dial(ctx, e)
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxEventBytes)
	return &socket{platform: p, endpoint: e, conn: conn}, nil
}

// listen starts the handling of each event, in order, until the connection ends or is silent for two pings.
func (s *socket) listen(ctx context.Context, bot *connectors.Bot, events *errgroup.Group) {
	var pinging sync.WaitGroup
	defer pinging.Wait()
	open, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(open, func() { _ = s.conn.Close() }) // it may have dropped already
	pinging.Go(func() { s.ping(open) })

	partial := newPieces()
	for {
		_ = s.conn.SetReadDeadline(time.Now().Add(2*s.endpoint.pingEvery() + pongGrace)) // the read fails too if this does
		_, data, err := s.conn.ReadMessage()
		if err != nil {
			return
		}
		f, err := decodeFrame(data)
		if err != nil {
			bot.Logger().Warn("a frame of the long connection could not be read", "err", err)
		}
		if f.method != dataFrame || f.header("type") != "event" {
			continue
		}
		event, whole := partial.join(f)
		if !whole {
			continue
		}
		inLine := make(chan struct{})
		events.Go(func() error {
			s.answer(ctx, bot, f, event, sync.OnceFunc(func() { close(inLine) }))
			return nil
		})
		<-inLine
	}
}

func (s *socket) ping(ctx context.Context) {
	for {
		s.send(frame{method: controlFrame, service: s.endpoint.service(), headers: []header{{"type", "ping"}}})
		if !outbound.Sleep(ctx, s.endpoint.pingEvery()) {
			return
		}
	}
}

// An acknowledgement goes back in its event's frame. Feishu sends the event again unless the code is 200.
type acknowledgement struct {
	Code    int       `json:"code"`
	Headers *struct{} `json:"headers"`
	Data    []byte    `json:"data"`
}

// answer handles the event that a frame completes.
func (s *socket) answer(ctx context.Context, bot *connectors.Bot, f frame, event []byte, inLine func()) {
	defer inLine()
	defer func() {
		if p := recover(); p != nil {
			bot.Logger().Error("handling an event panicked", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	started := time.Now()
	var e envelope
	_ = json.Unmarshal(event, &e) // one that cannot be read is of no type that we take
	reply, err := s.platform.handle(ctx, bot, e.Header.Type, event, inLine)
	inLine()
	ack := acknowledgement{Code: http.StatusOK}
	if err != nil {
		ack.Code = http.StatusInternalServerError
	} else if reply != "" {
		ack.Data = []byte(reply)
	}
	f.headers = append(f.headers, header{"biz_rt", strconv.FormatInt(time.Since(started).Milliseconds(), 10)})
	f.payload = []byte(text.JSON(ack))
	s.send(f)
}

// send ends a connection that cannot be written to.
func (s *socket) send(f frame) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.conn.SetWriteDeadline(time.Now().Add(connectTimeout)) // it only notes the time
	if s.conn.WriteMessage(websocket.BinaryMessage, f.encode()) != nil {
		_ = s.conn.Close()
	}
}
