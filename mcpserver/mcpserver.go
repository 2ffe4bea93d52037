// Package mcpserver exports the ToolCenter over MCP: each token sees and calls what its person may, through
// the same path as any turn. It serves the listener that it is given, and stores nothing.
package mcpserver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/fair"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/internal/transport/mcphttp"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

const (
	// channel is the channel of direct calls.
	channel  = "mcp"
	pageSize = 500
	// dispatch is the one tool the SDK knows of. Lists and calls are rewritten
	// around it, since they differ from caller to caller.
	dispatch = "dispatch"
	// maxRunningCalls bounds the direct calls under way; the rest wait.
	maxRunningCalls = 256
)

// Options are a [Server]'s parts.
type Options struct {
	// Name is what the server calls itself.
	Name   string
	Tools  *toolcenter.Center
	People mcphttp.People
	Limits func() config.Limits
	// Prepare, if set, runs before a caller's tools are listed or called.
	Prepare func(context.Context, toolcenter.Caller)
	// OneOfSeveral means that other nodes answer at the same address.
	OneOfSeveral bool
}

// A Server is the main MCP server. It outlives any one listener.
type Server struct {
	options Options
	loans   sync.Map // by token
	slots   fair.Slots
	calls   context.Context
	stop    context.CancelFunc
}

// New returns a server that is not yet listening.
func New(o Options) *Server {
	s := &Server{options: o}
	s.slots.Resize(maxRunningCalls)
	s.calls, s.stop = context.WithCancel(context.Background())
	return s
}

// Stop ends the calls that are still running.
func (s *Server) Stop() { s.stop() }

// A loan is what a turn's token stands for.
type loan struct {
	tools []*toolcenter.Tool
	call  func(context.Context, toolcenter.Call) toolcenter.Result
}

// Lend returns a token that lasts until ctx ends. It lists the given tools,
// and its calls go to call, which hands them to the turn that lent it.
func (s *Server) Lend(ctx context.Context, tools []*toolcenter.Tool, call func(context.Context, toolcenter.Call) toolcenter.Result) string {
	token := "parley_turn_" + strings.ToLower(rand.Text())
	s.loans.Store(token, &loan{tools, call})
	context.AfterFunc(ctx, func() { s.loans.Delete(token) })
	return token
}

// people adds the turns' tokens to the stored ones.
type people struct {
	mcphttp.People
	loans *sync.Map
}

func (p people) Authenticate(ctx context.Context, secret string) (toolcenter.Caller, error) {
	if _, ok := p.loans.Load(secret); ok {
		return toolcenter.Caller{}, nil // a caller with no role, should the loan end meanwhile
	}
	return p.People.Authenticate(ctx, secret)
}

// Serve answers on l until ctx ends.
func (s *Server) Serve(ctx context.Context, l net.Listener, settings config.Listener) error {
	server := mcphttp.NewServer(s.options.Name)
	server.AddReceivingMiddleware(s.rewrite)
	announce := func() {
		server.AddTool(&mcp.Tool{Name: dispatch, InputSchema: json.RawMessage(`{"type":"object"}`)}, s.call)
	}
	changed := s.options.Tools.Changed()
	announce()

	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watching.Go(func() {
		for {
			select {
			case <-changed:
				changed = s.options.Tools.Changed()
				announce() // which makes the SDK tell clients that the list changed
			case <-ctx.Done():
				return
			}
		}
	})
	endpoint := &mcphttp.Endpoint{Server: server, Listener: settings, People: people{s.options.People, &s.loans}, Limits: s.options.Limits,
		OneOfSeveral: s.options.OneOfSeveral}
	handler, closeSessions := endpoint.Handler()
	defer closeSessions()
	return listen.Serve(ctx, l, handler)
}

// loanFor returns the tools of a request's token, and the way to call them.
func (s *Server) loanFor(ctx context.Context, req mcp.Request) (l *loan, caller toolcenter.Caller) {
	x := mcphttp.From(req)
	if lent, ok := s.loans.Load(x.Secret); ok {
		return lent.(*loan), caller
	}
	caller = x.Caller
	caller.Channel = channel
	caller.Direct = true
	caller.Conversation = Workspace(caller.Identity)
	if s.options.Prepare != nil {
		s.options.Prepare(ctx, caller)
	}
	return nil, caller
}

// Workspace names the one workspace that a token has on this server.
func Workspace(identity string) string { return sessions.EscapedName(channel, "", identity) }

type nameKey struct{}

func (s *Server) rewrite(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch req := req.(type) {
		case *mcp.CallToolRequest:
			ctx = context.WithValue(ctx, nameKey{}, req.Params.Name)
			req.Params.Name = dispatch
		case *mcp.ListToolsRequest:
			var after string
			if req.Params != nil {
				after = req.Params.Cursor
				req.Params.Cursor = ""
			}
			result, err := next(ctx, method, req)
			if page, ok := result.(*mcp.ListToolsResult); ok && err == nil {
				page.Tools, page.NextCursor = s.list(ctx, req, after)
			}
			return result, err
		}
		return next(ctx, method, req)
	}
}

func (s *Server) list(ctx context.Context, req mcp.Request, after string) (page []*mcp.Tool, next string) {
	lent, caller := s.loanFor(ctx, req)
	tools := s.options.Tools.List(caller)
	if lent != nil {
		tools = lent.tools
	}
	tools = tools[1+slices.IndexFunc(tools, func(t *toolcenter.Tool) bool { return t.Name == after }):]
	if len(tools) > pageSize {
		tools = tools[:pageSize]
		next = tools[pageSize-1].Name
	}
	page = []*mcp.Tool{}
	for _, t := range tools {
		listed := &mcp.Tool{Name: t.Name, Description: t.Description, InputSchema: t.Schema}
		// A direct call counts as confirmed, so clients must know when to ask first.
		risk := t.RiskFor(nil)
		if confirm := risk == toolcenter.Destructive || risk == toolcenter.Unconfined; confirm || t.ReadOnly {
			listed.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: !confirm, DestructiveHint: &confirm}
		}
		page = append(page, listed)
	}
	return page, next
}

func (s *Server) call(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	lent, caller := s.loanFor(ctx, req)
	call := toolcenter.Call{Name: ctx.Value(nameKey{}).(string), Input: req.Params.Arguments, Caller: caller}
	run := s.options.Tools.Call
	if lent != nil {
		run = lent.call
	} else if _, ok := s.options.Tools.Find(caller, call.Name); !ok {
		run(ctx, call) // for the audit record
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", call.Name)}
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.calls, cancel)()
	ctx, report, stop := mcphttp.Attend(ctx, req, "running")
	defer stop()
	call.Progress = report
	if lent == nil { // a turn has its own slot
		if err := s.slots.Acquire(ctx, caller.Person); err != nil {
			return nil, err
		}
		defer s.slots.Release(caller.Person)
	}
	return export(run(ctx, call)), nil
}

func export(r toolcenter.Result) *mcp.CallToolResult {
	out := &mcp.CallToolResult{IsError: r.IsError}
	if r.Text != "" || len(r.Media) == 0 {
		out.Content = append(out.Content, &mcp.TextContent{Text: r.Text})
	}
	if r.Structured != nil {
		out.StructuredContent = r.Structured
	}
	for _, m := range r.Media {
		switch {
		case strings.HasPrefix(m.Type, "image/"):
			out.Content = append(out.Content, &mcp.ImageContent{MIMEType: m.Type, Data: m.Data})
		case strings.HasPrefix(m.Type, "audio/"):
			out.Content = append(out.Content, &mcp.AudioContent{MIMEType: m.Type, Data: m.Data})
		default:
			out.Content = append(out.Content, &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: m.URI, MIMEType: m.Type, Blob: m.Data}})
		}
	}
	return out
}
