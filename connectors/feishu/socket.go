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

// connect keeps a long connection open, until Feishu refuses one or ctx ends.
func (p *Platform) connect(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	var events errgroup.Group
	events.SetLimit(maxOpenEvents)
	defer func() { _ = events.Wait() }() // each tells Feishu of its own failure
	for range outbound.Tries(ctx, 500*time.Millisecond, 5*time.Second) {
		s := &socket{platform: p, bot: bot, events: &events}
		err := s.hold(ctx, func() { health(nil) })
		if ctx.Err() != nil {
			break
		}
		if errors.As(err, new(socketRefusal)) {
			return diagnose(err)
		}
		health(diagnose(err))
	}
	return ctx.Err()
}

// A socket is one long connection.
type socket struct {
	platform *Platform
	bot      *connectors.Bot
	// events are being handled, and may outlast the connection.
	events  *errgroup.Group
	conn    *websocket.Conn
	writing sync.Mutex
	pings   *time.Ticker
	// pingEvery is the interval of pings. Only the reader uses it.
	pingEvery time.Duration
}

// hold opens the connection, and returns why it has ended.
func (s *socket) hold(ctx context.Context, opened func()) error {
	e, err := s.platform.askEndpoint(ctx)
	if err != nil {
		return err
	}
	var pinging sync.WaitGroup
	defer pinging.Wait()
	open, hangUp := context.WithCancel(ctx)
	defer hangUp()
	s.conn, err = s.platform.dial(open, e)
	if err != nil {
		return err
	}
	s.conn.SetReadLimit(maxEventBytes)
	s.pingEvery = e.ClientConfig.pingEvery()
	s.pings = time.NewTicker(s.pingEvery)
	pinging.Go(func() { s.ping(open, e.service()) })
	opened()
	return s.listen(ctx)
}

// listen takes frames until the connection ends, or is silent for two pings.
func (s *socket) listen(ctx context.Context) error {
	partial := newPieces()
	for {
		_ = s.conn.SetReadDeadline(time.Now().Add(2*s.pingEvery + pongGrace)) // the read fails too if this does
		_, data, err := s.conn.ReadMessage()
		if err != nil {
			return err
		}
		f, err := decodeFrame(data)
		switch kind := f.header("type"); {
		case err != nil:
			s.bot.Logger().Warn("a frame of the long connection could not be read", "err", err)
		case f.method == controlFrame && kind == "pong":
			s.takeConfig(f.payload)
		case f.method == dataFrame && kind == "event":
			event, whole := partial.join(f)
			if whole {
				s.start(ctx, f, event)
			}
		}
	}
}

func (s *socket) takeConfig(pong []byte) {
	var config clientConfig
	if json.Unmarshal(pong, &config) == nil && config.PingInterval > 0 {
		s.pingEvery = config.pingEvery()
		s.pings.Reset(s.pingEvery)
	}
}

func (s *socket) ping(ctx context.Context, service uint64) {
	for {
		s.send(frame{method: controlFrame, service: service, headers: []header{{"type", "ping"}}})
		select {
		case <-s.pings.C:
		case <-ctx.Done():
			return
		}
	}
}

// start returns once the event has its place among the others, so that they keep their order.
func (s *socket) start(ctx context.Context, f frame, event []byte) {
	inLine := make(chan struct{})
	s.events.Go(func() error {
		s.answer(ctx, f, event, sync.OnceFunc(func() { close(inLine) }))
		return nil
	})
	<-inLine
}

// An acknowledgement goes back in its event's frame. Feishu sends the event again unless the code is 200.
type acknowledgement struct {
	Code    int       `json:"code"`
	Headers *struct{} `json:"headers"`
	Data    []byte    `json:"data"`
}

// answer handles the event that a frame completes.
func (s *socket) answer(ctx context.Context, f frame, event []byte, inLine func()) {
	defer inLine()
	defer func() {
		if p := recover(); p != nil {
			s.bot.Logger().Error("handling an event panicked", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	started := time.Now()
	reply, err := s.handle(ctx, event, inLine)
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

func (s *socket) handle(ctx context.Context, event []byte, inLine func()) (reply string, err error) {
	var e struct {
		Header struct {
			Type string `json:"event_type"`
		}
	}
	if err := json.Unmarshal(event, &e); err != nil {
		s.bot.Logger().Warn("an event could not be read, so Feishu will send it again", "err", err)
		return "", err
	}
	return s.platform.handle(ctx, s.bot, e.Header.Type, event, inLine)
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
