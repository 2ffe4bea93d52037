// Package web is the console: a chat for everyone who is let in, and the
// operator's pages for owners. Pages are rendered here, and load nothing from elsewhere.
package web

//go:generate go run github.com/a-h/templ/cmd/templ@v0.3.1118 generate

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/a-h/templ"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/mcpclient"
	"github.com/parley/parley/toolcenter/schedule"
	"github.com/parley/parley/toolcenter/skills"
	"github.com/parley/parley/toolcenter/workspace"
)

//go:embed static
var static embed.FS

// Admin changes the running app. A version is that of the file as it was shown.
type Admin interface {
	Config() *config.Config
	ConfigProblems() []string
	Connectors() []connectors.Status
	Document(file string) (*config.Document, error)
	Edit(file, version string, change func(*config.Document) error) error
	AddServers(name string, entries []byte, replace bool, version string) (problems []string, err error)
	RemoveServer(ctx context.Context, name, version string) error
	// SetModel checks a model and makes it the main one.
	SetModel(ctx context.Context, provider, baseURL, key, name, version string) error
	SettlePairing(ctx context.Context, code, role string) error
}

// Options are a [Console]'s parts.
type Options struct {
	Admin      Admin
	Agent      *agent.Agent
	People     *people.People
	Store      *store.Store
	History    *history.Index
	Servers    *mcpclient.Manager
	Schedules  *schedule.Scheduler
	Skills     *skills.Library
	Workspaces workspace.Dir
	Redact     func(string) string
	Logger     *slog.Logger
	// Metrics needs a token, and FeishuCallback no sign-in.
	Metrics, FeishuCallback http.Handler
	// Hooks, if set, gets POST /hooks/{name}, and checks its own secrets.
	Hooks http.Handler
	// Troubles, if set, lists what is not getting done.
	Troubles func(context.Context) []health.Trouble
	// Withdraw, if set, runs each change that may take away access.
	Withdraw func(ctx context.Context, change func() error) error
}

// A Console holds who is signed in. It outlives any one listener.
type Console struct {
	options Options

	mu      sync.Mutex
	links   map[string]visit
	visits  map[string]visit
	turning map[string]*liveChat // by conversation
}

// New returns a console that is not yet listening.
func New(o Options) *Console {
	return &Console{options: o, links: map[string]visit{}, visits: map[string]visit{}, turning: map[string]*liveChat{}}
}

// A request is a signed-in person's.
type request struct {
	*http.Request
	w      http.ResponseWriter
	caller toolcenter.Caller
}

func (r request) owner() bool { return r.caller.Role == toolcenter.Owner }

// A handler returns the page to show, if it has not answered by itself.
type handler func(request) (templ.Component, error)

// Serve answers on l until ctx ends.
func (c *Console) Serve(ctx context.Context, l net.Listener, settings config.Web) error {
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(static))
	mux.Handle("GET "+config.FeishuCallbackPath, c.options.FeishuCallback)
	if c.options.Hooks != nil {
		mux.Handle("POST /hooks/{name}", c.options.Hooks)
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", c.ready)
	mux.HandleFunc("GET /metrics", c.metrics)
	mux.HandleFunc("/login", c.login)
	mux.HandleFunc("POST /logout", c.logout)
	for pattern, h := range map[string]handler{
		"GET /chat": c.chatPage, "GET /events": c.events, "POST /chat/send": c.send, "POST /chat/command": c.command, "GET /chat/file": c.file,
	} {
		mux.Handle(pattern, c.signedIn(false, h))
	}
	for pattern, h := range map[string]handler{
		"GET /{$}": c.overview, "POST /connectors": c.switchConnector, "POST /model": c.setModel,
		"GET /servers": c.serversPage, "POST /servers": c.addServer, "GET /server": c.serverPage, "POST /server": c.changeServer,
		"GET /assistants": c.assistantsPage, "POST /assistants": c.saveAssistant,
		"GET /conversations": c.conversationsPage, "GET /conversation": c.conversationPage, "GET /conversation/export": c.export,
		"GET /people": c.peoplePage, "POST /people": c.withdrawing(c.changePeople),
	} {
		mux.Handle(pattern, c.signedIn(true, h))
	}
	protection := http.NewCrossOriginProtection()
	if settings.PublicURL != "" {
		_ = protection.AddTrustedOrigin(settings.PublicURL) // one with a path is covered by the browser's own header
	}
	return listen.Serve(ctx, l, listen.Guard(settings.Listener, protection.Handler(c.harden(mux))))
}

func (c *Console) withdrawing(h handler) handler {
	if c.options.Withdraw == nil {
		return h
	}
	return func(r request) (page templ.Component, err error) {
		err = c.options.Withdraw(r.Context(), func() (err error) {
			page, err = h(r)
			return err
		})
		return page, err
	}
}

func (c *Console) harden(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
			"form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		limits := c.options.Agent.Limits()
		if r.URL.Path == "/chat/send" {
			limits.RequestBytes += limits.AttachmentBytes
		}
		r.Body = http.MaxBytesReader(w, r.Body, int64(limits.RequestBytes))
		next.ServeHTTP(w, r)
	})
}

func (c *Console) ready(w http.ResponseWriter, _ *http.Request) {
	if slices.ContainsFunc(c.options.Admin.Connectors(), func(s connectors.Status) bool { return s.State != connectors.Running }) {
		http.Error(w, "a connector is not running; `parley status` says which", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (c *Console) metrics(w http.ResponseWriter, r *http.Request) {
	if _, ok := c.identify(r); !ok {
		w.Header().Set("WWW-Authenticate", `Bearer realm="parley"`)
		http.Error(w, `This needs a token. Make one with "parley token create NAME".`, http.StatusUnauthorized)
		return
	}
	c.options.Metrics.ServeHTTP(w, r)
}

func (c *Console) signedIn(ownersOnly bool, h handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		caller, ok := c.identify(req)
		r := request{req, w, caller}
		switch {
		case !ok:
			c.render(r, http.StatusUnauthorized, loginPage(""))
		case ownersOnly && !r.owner() && req.URL.Path == "/":
			http.Redirect(w, req, "/chat", http.StatusSeeOther)
		case ownersOnly && !r.owner():
			c.render(r, http.StatusForbidden, problemPage(r, "This page is for owners."))
		default:
			var page templ.Component
			err := req.ParseForm()
			if err == nil {
				page, err = h(r)
			}
			if err != nil {
				c.fail(r, err)
			} else if page != nil {
				c.render(r, http.StatusOK, page)
			}
		}
	})
}

// fail answers a script with the bare words, which it shows beside what was typed.
func (c *Console) fail(r request, err error) {
	status, problem := http.StatusBadRequest, c.options.Redact(err.Error())
	if errors.Is(err, config.ErrChanged) {
		status = http.StatusConflict
	} else if errors.As(err, new(*http.MaxBytesError)) {
		status, problem = http.StatusRequestEntityTooLarge, "That is over the size limit (limits.requestBytes, and limits.attachmentBytes for files)."
	}
	if r.Method == http.MethodPost && !strings.Contains(r.Header.Get("Accept"), "text/html") {
		http.Error(r.w, problem, status)
		return
	}
	c.render(r, status, problemPage(r, problem))
}

func (c *Console) render(r request, status int, page templ.Component) {
	r.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	r.w.WriteHeader(status)
	if err := page.Render(r.Context(), r.w); err != nil && r.Context().Err() == nil {
		c.options.Logger.Warn("a page could not be sent", "err", err)
	}
}

// done ends a form's handler by leading to a page.
func (r request) done(path string, err error) (templ.Component, error) {
	if err == nil {
		http.Redirect(r.w, r.Request, path, http.StatusSeeOther)
	}
	return nil, err
}

// field returns a form's value without the spaces that pasting adds.
func (r request) field(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(r.FormValue(name), "\r\n", "\n"))
}
