// Package mcpask lets other agents converse with the assistant over MCP. It exports the conversation, and
// never the tools. It serves the listener that it is given, and touches only what its [Options] hold.
package mcpask

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/parley/parley/internal/store"

	"github.com/google/uuid"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/internal/transport/mcphttp"
)

const (
	// channel is the channel of Ask sessions.
	channel = "mcp-ask"

	defaultDescription = "Ask Parley, an AI assistant with its own tools and memory, and get its answer. " +
		"Use the same sessionId to continue a conversation. If the status is running, call again with the requestId; after a timeout, repeat the call."
	// running is the status of a turn that waitSeconds did not see out.
	running = "running"
)

// Options are a [Server]'s parts.
type Options struct {
	// Name is what the server calls itself.
	Name    string
	Agent   *agent.Agent
	History *history.Index
	People  mcphttp.People
	Logger  *slog.Logger
	// Files, if set, lets files go in and come back.
	Files Files
	// Store, if set, lets a turn outlast a client's timeout, and records what owners read.
	Store *store.Store
}

// A Server is the MCP Ask server.
type Server struct{ options Options }

// New returns a server that is not yet listening.
func New(o Options) *Server { return &Server{o} }

// Serve answers on l until ctx ends. Asks under way are then still answered.
func (s *Server) Serve(ctx context.Context, l net.Listener, settings config.MCPAsk) error {
	server := mcphttp.NewServer(s.options.Name)
	readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true}
	mcp.AddTool(server, &mcp.Tool{Name: "askWithSession", Description: cmp.Or(settings.Description, defaultDescription)}, s.ask)
	mcp.AddTool(server, &mcp.Tool{Name: "listSessions", Annotations: readOnly,
		Description: "List your sessions, the most recently opened first."}, s.listSessions)
	mcp.AddTool(server, &mcp.Tool{Name: "getSessionHistory", Annotations: readOnly,
		Description: "Read a session's messages: the newest page, oldest first."}, s.sessionHistory)
	server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "file", URITemplate: fileScheme + "{sessionId}/{path}",
		Description: "A file that the assistant sent in one of your sessions."}, s.readFile)
	endpoint := &mcphttp.Endpoint{Server: server, Listener: settings.Listener, People: s.options.People, Limits: s.options.Agent.Limits,
		OneOfSeveral: s.options.Store != nil && s.options.Store.OnPostgres()}
	handler, closeSessions := endpoint.Handler()
	defer closeSessions()
	return listen.Serve(ctx, l, handler)
}

type askInput struct {
	Message     string   `json:"message" jsonschema:"What to ask or say."`
	SessionID   string   `json:"sessionId,omitempty" jsonschema:"Any id of your choice. Leave it out to start a new session."`
	RequestID   string   `json:"requestId,omitempty" jsonschema:"Makes the call safe to repeat: the same id joins the turn or returns its answer."`
	WaitSeconds *float64 `json:"waitSeconds,omitempty" jsonschema:"Return status running after this long. Call again with the requestId for the answer."`
	Assistant   string   `json:"assistant,omitempty" jsonschema:"The assistant that answers this message."`

	Attachments []attachment `json:"attachments,omitempty" jsonschema:"Files that go with the message."`
}

type askOutput struct {
	Text      string `json:"text"`
	SessionID string `json:"sessionId"`
	Status    string `json:"status" jsonschema:"done, stopped, failed, interrupted, or running: then call again with the requestId"`
	RequestID string `json:"requestId,omitempty"`

	Files []sentFile `json:"files,omitempty" jsonschema:"The files that the assistant sent."`
}

func (s *Server) ask(ctx context.Context, req *mcp.CallToolRequest, in askInput) (*mcp.CallToolResult, askOutput, error) {
	if limit := s.options.Agent.Limits().SessionIDBytes; max(len(in.SessionID), len(in.RequestID)) > limit {
		return nil, askOutput{}, fmt.Errorf("sessionId and requestId may have %d bytes at most (limits.sessionIdBytes)", limit)
	}
	began, knowsID := time.Now(), in.RequestID != ""
	var patience <-chan time.Time
	if in.WaitSeconds != nil {
		patience = time.After(time.Duration(min(max(*in.WaitSeconds, 0), 24*60*60) * float64(time.Second)))
	}
	left := s.leftBehind(req, in)
	if !knowsID {
		in.RequestID = cmp.Or(left.take(ctx), uuid.NewString())
	}
	ctx, report, stop := mcphttp.Attend(ctx, req, "queued")
	defer stop()
	writing := false
	ticket, err := s.start(ctx, req, in, func(e agent.Event) {
		switch {
		case e.Kind == agent.EventText && !writing:
			report("writing")
		case e.Kind == agent.EventToolStarted:
			report("using " + e.Tool)
		case e.Kind == agent.EventToolProgress, e.Kind == agent.EventNotice:
			report(e.Text)
		}
		writing = e.Kind == agent.EventText
	})
	if err != nil {
		return nil, askOutput{}, err
	}
	out := askOutput{SessionID: ticket.SessionID(), Status: running}
	polls := knowsID || in.WaitSeconds != nil
	if polls {
		out.RequestID = in.RequestID
	}
	select {
	case <-ticket.Done():
	case <-patience:
	case <-ctx.Done():
		if !polls && time.Since(began) < shortestTimeout { // it was cancelled
			ticket.Stop()
		} else if !knowsID {
			left.keep(ctx, in.RequestID)
		}
		return nil, out, ctx.Err()
	}
	var content []mcp.Content
	select {
	case <-ticket.Done():
		out.Text = ticket.Answer().Text
		out.Status = string(ticket.Answer().Status)
		content = s.withFiles(ctx, req, &out, ticket.Files())
	default:
	}
	return &mcp.CallToolResult{Content: content, IsError: out.Status == string(agent.Failed) || out.Status == string(agent.Interrupted)}, out, nil
}

// start submits the message, or finds the turn that its requestId began.
func (s *Server) start(ctx context.Context, req *mcp.CallToolRequest, in askInput, observe func(agent.Event)) (*agent.Ticket, error) {
	m := agent.Message{Caller: mcphttp.From(req).Caller, SessionID: cmp.Or(in.SessionID, uuid.NewString()),
		Text: in.Message, Assistant: in.Assistant, KeepAnswer: true}
	m.Caller.Channel = channel
	m.Caller.TakesFiles = s.options.Files != nil
	m.Key = channel + "/" + m.Caller.Person + "/" + in.RequestID
	if ticket, err := s.follow(ctx, m.Key, in); ticket != nil || err != nil {
		return ticket, err
	}
	if strings.TrimSpace(in.Message) == "" && len(in.Attachments) == 0 {
		return nil, errors.New("the message is empty")
	}
	name, release, err := s.options.History.Claim(ctx, channel, m.Caller.Person, m.SessionID, isOwner(req))
	if err != nil {
		s.options.Logger.Error("an ask could not be stored", "err", err)
		return nil, errors.New(agent.Explain(err, ""))
	}
	defer release()
	m.Caller.Conversation = name
	m.Attachments, err = s.attach(name, in.Attachments)
	if err != nil {
		return nil, err
	}
	ticket := s.options.Agent.Submit(ctx, m, observe)
	err = ticket.Accepted()
	switch {
	case err == nil:
		return ticket, nil
	case errors.Is(err, agent.ErrRepeat):
		ticket, err = s.follow(ctx, m.Key, in)
		if ticket == nil && err == nil {
			err = errors.New("this requestId was used before, and its answer has been deleted; use a new one")
		}
		return ticket, err
	case !errors.As(err, new(agent.Refusal)):
		s.options.Logger.Error("an ask could not be stored", "err", err)
	}
	return nil, errors.New(agent.Explain(err, ""))
}

func (s *Server) follow(ctx context.Context, key string, in askInput) (*agent.Ticket, error) {
	ticket, err := s.options.Agent.Follow(ctx, key)
	if err != nil {
		return nil, s.unavailable(err)
	}
	if ticket != nil && in.SessionID != "" && ticket.SessionID() != in.SessionID {
		return nil, fmt.Errorf("this requestId belongs to a message in the session %q; use a new one for each message", ticket.SessionID())
	}
	return ticket, nil
}

func (s *Server) unavailable(err error) error {
	s.options.Logger.Error("sessions could not be read", "err", err)
	return errors.New("the sessions could not be read; the server's log has the details")
}
