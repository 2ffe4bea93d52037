// Package bridge offers one of Parley's MCP ports to a client that speaks only stdio.
// It touches only that client and, through outbound, the port.
package bridge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/version"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	// askWait is well inside the minute after which most clients give up.
	askWait     = 45
	connectTime = 15 * time.Second
)

// Find calls found with a port and a token, and returns when they no longer hold or ctx ends.
type Find func(ctx context.Context, found func(url, token string)) error

type bridge struct {
	ctx    context.Context
	find   Find
	server *mcp.Server
	work   sync.WaitGroup

	mu   sync.Mutex
	link *link
}

// A link is one connection to the port.
type link struct {
	*mcp.ClientSession
	ctx context.Context
	end context.CancelCauseFunc
}

// Run serves a client until it leaves. It fails at once if the port cannot be
// reached; later it connects again whenever the server has been away.
func Run(ctx context.Context, client mcp.Transport, find Find) error {
	ctx, stop := context.WithCancel(ctx)
	b := &bridge{ctx: ctx, find: find, server: mcp.NewServer(&mcp.Implementation{Name: "parley", Version: version.String()}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}, Resources: &mcp.ResourceCapabilities{}}})}
	defer b.work.Wait()
	defer stop()
	if _, err := b.connected(); err != nil {
		return err
	}
	b.server.AddReceivingMiddleware(b.forward)
	return b.server.Run(ctx, client)
}

func (b *bridge) connected() (*link, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.link != nil && b.link.ctx.Err() == nil {
		return b.link, nil
	}
	l := &link{}
	l.ctx, l.end = context.WithCancelCause(b.ctx)
	ways := make(chan *mcp.StreamableClientTransport, 1)
	b.work.Go(func() {
		l.end(b.find(l.ctx, func(url, token string) {
			auth := &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: token}), Base: outbound.Transport("")}
			ways <- &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: auth}, MaxRetries: -1}
		}))
	})
	select {
	case way := <-ways:
		if err := b.open(l, way); err != nil {
			l.end(err)
			return nil, err
		}
	case <-l.ctx.Done():
		return nil, context.Cause(l.ctx)
	}
	b.link = l
	return l, nil
}

func (b *bridge) open(l *link, way *mcp.StreamableClientTransport) (err error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "parley-stdio", Version: version.String()}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { b.announce() },
		ProgressNotificationHandler: func(ctx context.Context, req *mcp.ProgressNotificationClientRequest) {
			for session := range b.server.Sessions() {
				_ = session.NotifyProgress(ctx, req.Params) // the call itself finds that the client has gone
			}
		}})
	patience := time.AfterFunc(connectTime, func() { l.end(context.DeadlineExceeded) })
	defer patience.Stop()
	l.ClientSession, err = client.Connect(l.ctx, way, nil)
	if err != nil {
		return fmt.Errorf("%s cannot be used; check that Parley runs, and any PARLEY_TOKEN: %w", way.Endpoint, err)
	}
	b.work.Go(func() {
		<-l.ctx.Done()
		_ = l.Close() // it has ended either way
	})
	b.work.Go(func() { l.end(l.Wait()) })
	return nil
}

// announce has the SDK tell the client that the list has changed. No list ever has this tool.
func (b *bridge) announce() {
	b.server.AddTool(&mcp.Tool{Name: "changed", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
}

func (b *bridge) forward(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if !slices.Contains([]string{"tools/list", "tools/call", "resources/read"}, method) {
			return next(ctx, method, req)
		}
		l, err := b.connected()
		if err != nil {
			return nil, err
		}
		result, err := l.ask(ctx, req)
		if err != nil {
			return nil, err // and not a typed nil
		}
		return result, nil
	}
}

func (l *link) ask(ctx context.Context, req mcp.Request) (mcp.Result, error) {
	switch req := req.(type) {
	case *mcp.CallToolRequest:
		return l.call(ctx, req.Params)
	case *mcp.ReadResourceRequest:
		return l.ReadResource(ctx, &mcp.ReadResourceParams{URI: req.Params.URI})
	case *mcp.ListToolsRequest:
		return l.ListTools(ctx, &mcp.ListToolsParams{Cursor: cmp.Or(req.Params, &mcp.ListToolsParams{}).Cursor})
	}
	return nil, errors.ErrUnsupported
}

// call gives an ask a wait that the client outlasts, unless it has one.
func (l *link) call(ctx context.Context, given *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
	arguments := map[string]json.RawMessage{}
	if len(given.Arguments) > 0 {
		if err := json.Unmarshal(given.Arguments, &arguments); err != nil {
			return nil, errors.New("the arguments must be an object")
		}
	}
	if given.Name == "askWithSession" && arguments != nil && arguments["waitSeconds"] == nil {
		arguments["waitSeconds"] = json.RawMessage(strconv.Itoa(askWait))
	}
	params := &mcp.CallToolParams{Name: given.Name, Arguments: arguments}
	if token := given.GetProgressToken(); token != nil {
		params.SetProgressToken(token)
	}
	return l.CallTool(ctx, params)
}
