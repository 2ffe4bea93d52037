// Package mcphttp is the HTTP side of both MCP servers: tokens, limits, and
// both protocol eras on one URL. It only answers requests, and asks [People] whose they are.
package mcphttp

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/fair"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/version"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/toolcenter"
)

const (
	firstStatelessVersion = "2026-07-28"
	sessionTimeout        = time.Hour
	maxSessions           = 2048
	// Bodies over smallBody are decoded only largeAtOnce at a time, since each then
	// costs many times its size. One that is still there after decodeTime is a slow call.
	smallBody   = 64 << 10
	largeAtOnce = 8
	decodeTime  = 2 * time.Second
)

// People turns tokens into callers.
type People interface {
	// Authenticate returns [people.ErrBadToken] for a token it does not know.
	Authenticate(ctx context.Context, secret string) (toolcenter.Caller, error)
	Anonymous(ctx context.Context) (toolcenter.Caller, error)
}

// NewServer returns a server that offers tools and nothing else.
func NewServer(name string) *mcp.Server {
	return mcp.NewServer(&mcp.Implementation{Name: name, Version: version.String()}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
		// What a caller sees depends on its token.
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) {
			c.TTLMs = 0
			c.CacheScope = "private"
		},
	})
}

func contain(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		defer func() {
			if p := recover(); p != nil {
				slog.Error("an MCP request panicked", "method", method, "panic", p, "stack", string(debug.Stack()))
				result = nil
				err = errors.New("internal error; the server's log has the details")
			}
		}()
		return next(ctx, method, req)
	}
}

// An Endpoint serves one MCP server at /mcp.
type Endpoint struct {
	Server   *mcp.Server
	Listener config.Listener
	People   People
	Limits   func() config.Limits
	// OneOfSeveral means that a session may have begun at another node. Its requests are then served without one.
	OneOfSeveral bool

	stateless, stateful http.Handler
	answering           atomic.Int32 // requests under way, event streams aside
	large               fair.Slots
}

// Handler returns the endpoint's handler, and a function that ends its sessions.
func (e *Endpoint) Handler() (_ http.Handler, closeSessions func()) {
	e.Server.AddReceivingMiddleware(contain)
	e.large.Resize(largeAtOnce)
	// This is the only way to give the SDK's handlers a value from the HTTP request.
	carry := auth.RequireBearerToken(func(ctx context.Context, _ string, _ *http.Request) (*auth.TokenInfo, error) {
		x := ctx.Value(exchangeKey{}).(*Exchange)
		return &auth.TokenInfo{UserID: fmt.Sprintf("%x", sha256.Sum256([]byte(x.holder()))), Extra: map[string]any{"exchange": x}}, nil
	}, &auth.RequireBearerTokenOptions{AllowMissingExpiration: true})
	handler := func(o mcp.StreamableHTTPOptions) http.Handler {
		// We check the host and the size ourselves.
		o.DisableLocalhostProtection = true
		o.MaxRequestBodyBytes = 1<<31 - 1
		return carry(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return e.Server }, &o))
	}
	e.stateless = handler(mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	e.stateful = handler(mcp.StreamableHTTPOptions{SessionTimeout: sessionTimeout})

	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", e.serve)
	mux.HandleFunc("/mcp/{$}", e.serve)
	if e.Listener.Resource.Issuer != "" {
		mux.HandleFunc(metadataPath, e.serveMetadata)
		mux.HandleFunc(metadataPath+"/", e.serveMetadata)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "MCP is served at /mcp.", http.StatusNotFound)
	})
	return listen.Guard(e.Listener, mux), func() {
		for session := range e.Server.Sessions() {
			_ = session.Close() // its client has been cut off already
		}
	}
}

func (e *Endpoint) serve(w http.ResponseWriter, r *http.Request) {
	x, ok := e.authenticate(w, r)
	if !ok {
		return
	}
	if r.ContentLength < 0 || r.ContentLength > smallBody {
		if err := e.large.Acquire(r.Context(), x.Caller.Person); err != nil {
			return // its client has gone
		}
		release := sync.OnceFunc(func() { e.large.Release(x.Caller.Person) })
		defer release()
		defer time.AfterFunc(decodeTime, release).Stop()
	}
	method, ok := e.readBody(w, r)
	if !ok {
		return
	}
	ctx, cancel := context.WithCancel(context.WithValue(r.Context(), exchangeKey{}, x))
	defer cancel()
	if r.Method == http.MethodGet || method == "subscriptions/listen" {
		defer context.AfterFunc(listen.Closing(r), func() {
			e.awaitAnswers()
			cancel()
		})()
	} else {
		e.answering.Add(1)
		defer e.answering.Add(-1)
	}
	defer x.stream.end()
	r = r.WithContext(ctx)
	r.Header.Set("Authorization", "Bearer checked")
	switch {
	case e.isOwnSession(r.Header.Get("Mcp-Session-Id")):
		e.stateful.ServeHTTP(&x.stream, r)
	case method == "initialize" && r.Header.Get("Mcp-Protocol-Version") < firstStatelessVersion:
		e.makeRoom()
		e.stateful.ServeHTTP(&x.stream, r)
	default:
		e.stateless.ServeHTTP(&x.stream, r)
	}
}

func (e *Endpoint) isOwnSession(id string) bool {
	if id == "" || !e.OneOfSeveral {
		return id != ""
	}
	for session := range e.Server.Sessions() {
		if session.ID() == id {
			return true
		}
	}
	return false
}

// awaitAnswers returns a moment after the last request is answered. A client
// that loses its event stream sooner gives up on its calls too.
func (e *Endpoint) awaitAnswers() {
	busy := e.answering.Load() > 0
	for busy {
		busy = e.answering.Load() > 0
		time.Sleep(250 * time.Millisecond)
	}
}

// makeRoom ends the oldest session if there are too many. Its client, if it is
// still there, starts a new one.
func (e *Endpoint) makeRoom() {
	sessions := slices.DeleteFunc(slices.Collect(e.Server.Sessions()), func(s *mcp.ServerSession) bool { return s.ID() == "" })
	if len(sessions) >= maxSessions {
		_ = sessions[0].Close()
	}
}

func (e *Endpoint) authenticate(w http.ResponseWriter, r *http.Request) (*Exchange, bool) {
	x := &Exchange{connection: r.Context(), stream: stream{ResponseWriter: w}}
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		x.Secret = strings.TrimSpace(secret)
	}
	var err error
	x.Caller, err = e.People.Authenticate(r.Context(), x.Secret)
	if errors.Is(err, people.ErrBadToken) && e.Listener.Auth == "none" {
		x.Caller, err = e.People.Anonymous(r.Context())
	}
	switch {
	case errors.As(err, new(people.BadAccessToken)):
		e.refuseAccessToken(w, r, err)
	case errors.Is(err, people.ErrBadToken):
		problem := "This server needs a token."
		if x.Secret != "" {
			problem = "This token is unknown or revoked, or has expired."
		}
		w.Header().Set("WWW-Authenticate", e.challenge(r))
		http.Error(w, problem+` Make one on the server with "parley token create NAME", and send it as "Authorization: Bearer TOKEN".`, http.StatusUnauthorized)
	case err != nil:
		slog.Error("a token could not be checked", "err", err)
		http.Error(w, "The token could not be checked; the server's log has the details.", http.StatusServiceUnavailable)
	}
	return x, err == nil
}

// readBody checks the body's limits, and returns its method if it has just one.
func (e *Endpoint) readBody(w http.ResponseWriter, r *http.Request) (method string, ok bool) {
	limits := e.Limits()
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limits.RequestBytes)))
	switch {
	case errors.As(err, new(*http.MaxBytesError)):
		http.Error(w, "The request is over the limit of "+text.Size(limits.RequestBytes)+" (limits.requestBytes).", http.StatusRequestEntityTooLarge)
	case err != nil:
		http.Error(w, "The request did not arrive whole.", http.StatusBadRequest)
	case text.JSONDepth(body) > limits.JSONDepth:
		http.Error(w, fmt.Sprintf("The request nests deeper than the limit of %d (limits.jsonDepth).", limits.JSONDepth), http.StatusBadRequest)
	default:
		var message struct{ Method string }
		_ = json.Unmarshal(body, &message) // the SDK reports what is malformed
		r.Body = io.NopCloser(bytes.NewReader(body))
		return message.Method, true
	}
	return "", false
}
