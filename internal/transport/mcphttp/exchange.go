package mcphttp

import (
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/toolcenter"
)

// heartbeat is well inside the silence that clients and proxies put up with.
const heartbeat = 2 * time.Second

// An Exchange is the HTTP request that carried an MCP request.
type Exchange struct {
	Caller toolcenter.Caller
	Secret string

	connection context.Context
	stream     stream
}

type exchangeKey struct{}

// From returns the exchange of a request that came through an [Endpoint].
func From(req mcp.Request) *Exchange { return req.GetExtra().TokenInfo.Extra["exchange"].(*Exchange) }

// Attend keeps a slow call's client waiting: with progress notifications if it
// asked for them, and else with comments in the stream, from the first moment.
// The returned context also ends if the client hangs up. report changes the
// progress message and does not block; stop must be called before the result is returned.
func Attend(ctx context.Context, req *mcp.CallToolRequest, first string) (_ context.Context, report func(string), stop func()) {
	x := From(req)
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(x.connection, cancel)
	messages := make(chan string, 16)
	count := 0.0
	beat := func(message string) {
		count++
		if token := req.Params.GetProgressToken(); token == nil {
			x.stream.comment()
		} else {
			// If the client has gone, the context says so.
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: count, Message: message})
		}
	}
	beat(first)
	var beating sync.WaitGroup
	beating.Go(func() {
		ticker := time.NewTicker(heartbeat)
		defer ticker.Stop()
		message := first
		for {
			select {
			case message = <-messages:
			case <-ticker.C:
			case <-ctx.Done():
				return
			}
			beat(message)
		}
	})
	report = func(message string) {
		select {
		case messages <- message:
		default:
		}
	}
	return ctx, report, func() {
		detach()
		cancel()
		beating.Wait()
	}
}

// A stream lets us write between the SDK's events, each of which is one Write.
type stream struct {
	http.ResponseWriter
	mu             sync.Mutex
	started, ended bool
}

func (s *stream) WriteHeader(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.started && !s.ended {
		s.started = true
		s.ResponseWriter.WriteHeader(status)
	}
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return 0, io.ErrClosedPipe
	}
	s.started = true
	return s.ResponseWriter.Write(p)
}

func (s *stream) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ended {
		_ = http.NewResponseController(s.ResponseWriter).Flush() // the next write reports a lost client
	}
}

func (s *stream) comment() {
	_, _ = s.Write([]byte(": keep-alive\n\n"))
	s.Flush()
}

func (s *stream) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
}
