package mcpclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/base/version"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
)

// handshakeVersion is the newest revision that starts with "initialize". Some
// stdio and SSE servers crash or hang on anything else as a first message.
const handshakeVersion = "2025-11-25"

var errOurselves = errors.New("this is Parley's own MCP server, and using it would make a loop; remove the entry")

// A connection is one session with a server, and the process or container behind it.
type connection struct {
	*server
	// ctx ends the connection, and with it the calls under way.
	ctx    context.Context
	cancel context.CancelFunc
	closed chan struct{}

	// These are set before ready is closed.
	ready    chan struct{}
	err      error
	session  *mcp.ClientSession
	openedAt time.Time

	// Guarded by server.mu.
	users  int
	usedAt time.Time
	idle   *time.Timer

	cleanUps []func()
	changed  chan struct{}
	calls    sync.Map // by progress token, to *activeCall
}

// live opens the connection, keeps its catalog fresh, and cleans up when it ends.
func (c *connection) live() {
	c.changed = make(chan struct{}, 1)
	limit := seconds(c.settings.StartTimeoutSeconds)
	// Not a deadline, because an SSE stream dies with the context it was opened under.
	deadline := time.AfterFunc(limit, c.cancel)
	c.err = c.connect()
	if c.err == nil {
		c.err = c.readCatalog(c.ctx)
	}
	inTime := deadline.Stop()
	if !inTime && !errors.Is(c.err, errNoSlot) {
		c.err = fmt.Errorf("the server was not ready within %v (startTimeoutSeconds)", limit)
	}
	c.openedAt = time.Now()
	if c.err != nil {
		c.cancel()
		c.cleanUp() // first, so that its last words are in stderr
	}
	c.note(c.err)
	close(c.ready)
	c.manager.announce()

	var watching sync.WaitGroup
	defer watching.Wait()
	defer c.cleanUp()
	if session := c.session; c.err == nil {
		watching.Go(func() {
			_ = session.Wait() // however it ended, the next use reconnects
			c.cancel()
		})
	}
	for c.err == nil {
		select {
		case <-c.changed:
			ctx, cancel := context.WithTimeout(c.ctx, limit)
			if err := c.readCatalog(ctx); err != nil && c.ctx.Err() == nil {
				c.note(err)
			}
			cancel()
			outbound.Sleep(c.ctx, 200*time.Millisecond) // a server may announce each tool by itself
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *connection) cleanUp() { c.cleanUpSince(0) }

// cleanUpSince undoes all but the first steps, the latest first.
func (c *connection) cleanUpSince(kept int) {
	for _, undo := range slices.Backward(c.cleanUps[kept:]) {
		undo()
	}
	c.cleanUps = slices.Delete(c.cleanUps, kept, len(c.cleanUps))
}

func (c *connection) connect() (err error) {
	if c.person != "" && c.settings.URL == "" {
		if err := c.manager.slots.take(c); err != nil {
			return err
		}
	}
	switch s := c.settings; {
	case s.URL != "":
		err = c.dial(s.URL, s.Transport)
	case s.Transport != config.Stdio:
		err = c.dialContainer()
	default:
		// A server that knows only the stateless revision refuses the handshake.
		err = c.launch(handshakeVersion)
		if errors.As(err, new(*jsonrpc.Error)) && !errors.As(err, new(exited)) {
			c.cleanUp()
			err = c.launch("")
		}
	}
	if err != nil {
		return err
	}
	if info := c.session.InitializeResult().ServerInfo; info != nil && slices.Contains(c.manager.options.OwnNames, info.Name) {
		return errOurselves
	}
	return nil
}

// start begins a session on a transport, at the given revision or else the newest.
func (c *connection) start(transport mcp.Transport, revision string) (err error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "parley", Version: version.String()}, &mcp.ClientOptions{
		Capabilities:                &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{}}},
		ElicitationHandler:          c.elicit,
		ProgressNotificationHandler: c.progress,
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
			notice.Ring(c.changed)
		},
	})
	session, err := client.Connect(c.ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: revision})
	if err == nil {
		c.session = session
		c.cleanUps = append(c.cleanUps, func() { _ = session.Close() }) // it is ending either way
	}
	return err
}

// dial connects to a URL, finding its transport if none is given.
func (c *connection) dial(url, transport string) error {
	if config.PointsAtUs(url, c.manager.options.Config().Connectors) {
		return errOurselves
	}
	order := []string{transport}
	if path, _, _ := strings.Cut(url, "?"); transport == "" {
		order = []string{config.HTTP, config.SSE}
		if strings.HasSuffix(strings.TrimRight(path, "/"), "/sse") {
			slices.Reverse(order)
		}
	}
	var first error
	for _, kind := range order {
		client, web, err := c.httpClient(url, kind == config.HTTP)
		if err != nil {
			return err
		}
		if kind == config.HTTP {
			err = c.start(&mcp.StreamableClientTransport{Endpoint: url, HTTPClient: client, MaxEventSize: maxMessageBytes}, "")
		} else {
			err = c.start(&mcp.SSEClientTransport{Endpoint: url, HTTPClient: client, MaxEventSize: maxMessageBytes}, handshakeVersion)
		}
		if err == nil {
			return nil
		}
		if cause := web.cause(); cause != nil { // the other transport would fare no better
			return cause
		}
		if first == nil {
			first = fmt.Errorf("the URL does not answer as an MCP server: %s", strings.ReplaceAll(err.Error(), url, "the URL"))
		}
	}
	return first
}
