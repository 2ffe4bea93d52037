// Package web is the console: a chat for everyone who is let in, and the
// operator's pages for owners. Pages are rendered here, and load nothing from
// elsewhere. One event stream names what has changed, and a page then fetches itself again.
// It works through the parts in [Options], and changes config files only through [Admin].
package web

//go:generate go run github.com/a-h/templ/cmd/templ@v0.3.1118 generate

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/cluster"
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

// Operations are what the console does beyond [Admin]. An entry is JSON as a config file has it.
type Operations interface {
	// ConfigProblem says why a file is not in force, if it is not.
	ConfigProblem(file string) string
	CreateToken(ctx context.Context, name, role, expires string, newPerson bool) (secret string, err error)
	DeleteSession(ctx context.Context, name string) error
	// TryModel, TryBot and TryServer check an entry and save nothing.
	TryModel(ctx context.Context, name string, entry json.RawMessage) error
	TryBot(ctx context.Context, platform string, entry json.RawMessage) (platforms.Report, error)
	TryServer(ctx context.Context, name string, entry json.RawMessage) (mcpclient.Status, error)
}

// Options are a [Console]'s parts.
type Options struct {
	Admin      Admin
	Operations Operations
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
	// OwnerMetrics, if set, is what owners get in place of Metrics.
	OwnerMetrics http.Handler
	// Hooks, if set, gets POST /hooks/{name}, and checks its own secrets.
	Hooks http.Handler
	// Node, if set, keeps the pages of all nodes live. It must not have been started.
	Node *cluster.Node
	// Troubles, if set, lists what is not getting done.
	Troubles func(context.Context) []health.Trouble
	// Withdraw, if set, runs each change that may take away access.
	Withdraw func(ctx context.Context, change func() error) error
}

// A Console serves the pages. It outlives any one listener.
type Console struct {
	options Options
	live    liveChats
}

// New returns a console that is not yet listening.
func New(o Options) *Console {
	c := &Console{options: o, live: newLiveChats()}
	cluster.On(o.Node, announcements, func(_ int64, topic string) { o.Store.Notices().Post(topic) })
	cluster.On(o.Node, replies, func(_ int64, r reply) { c.keepReply(r) })
	return c
}

// Serve answers on l until ctx ends.
func (c *Console) Serve(ctx context.Context, l net.Listener, settings config.Web) error {
	var work sync.WaitGroup
	defer work.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	work.Go(func() { c.dropErasedReplies(ctx) })

	protection := http.NewCrossOriginProtection()
	if settings.PublicURL != "" {
		_ = protection.AddTrustedOrigin(settings.PublicURL) // one with a path is covered by the browser's own header
	}
	return listen.Serve(ctx, l, listen.Guard(settings.Listener, protection.Handler(c.harden(c.routes()))))
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /static/", http.FileServerFS(static))
	mux.Handle("GET "+config.FeishuCallbackPath, c.options.FeishuCallback)
	mux.HandleFunc("GET "+config.MCPCallbackPath, c.accountCallback)
	if c.options.Hooks != nil {
		mux.Handle("POST /hooks/{name}", c.options.Hooks)
	}
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", c.ready)
	mux.HandleFunc("GET /metrics", c.metrics)
	mux.HandleFunc("/login", c.login)
	mux.HandleFunc("GET "+signOnPath, c.beginSignOn)
	mux.HandleFunc("GET "+config.SignOnCallbackPath, c.finishSignOn)
	mux.HandleFunc("POST /logout", c.logout)
	mux.HandleFunc("POST /language", c.switchLanguage)

	admitted := func(pattern string, h handler) { mux.Handle(pattern, c.signedIn(false, h)) }
	admitted("GET /events", c.events)
	admitted("GET /chat", c.chatPage)
	admitted("GET /chat/thread", c.thread)
	admitted("POST /chat/send", c.send)
	admitted("POST /chat/command", c.command)
	admitted("GET /chat/file", c.file)
	admitted("GET /chat/new", c.newChat)
	admitted("GET /chats", c.chatsPage)
	admitted("POST /chats", c.changeChat)
	admitted("GET /join", c.joinPage)
	admitted("POST /join", c.changeJoin)
	admitted("GET /notes", c.notesPage)
	admitted("POST /notes", c.deleteNote)
	admitted("GET /schedules", c.schedulesPage)
	admitted("POST /schedules", c.changeSchedule)
	admitted("GET /accounts", c.accountsPage)
	admitted("POST /accounts", c.changeAccount)
	admitted("GET /usage", c.usagePage)

	owners := func(pattern string, h handler) { mux.Handle(pattern, c.signedIn(true, h)) }
	owners("GET /{$}", c.overview)
	owners("POST /connectors", c.changing(config.ConnectorsFile, c.switchConnector))
	owners("POST /model", c.changing(config.AgentFile, c.setModel))
	owners("GET /models", c.modelsPage)
	owners("POST /models", c.changing(config.AgentFile, c.changeModel))
	owners("GET /bots", c.botsPage)
	owners("POST /bots", c.changing(config.ConnectorsFile, c.changeBot))
	owners("GET /servers", c.serversPage)
	owners("POST /servers", c.changing(config.MCPFile, c.addServer))
	owners("GET /server", c.serverPage)
	owners("POST /server", c.changing(config.MCPFile, c.changeServer))
	owners("GET /assistants", c.assistantsPage)
	owners("POST /assistants", c.changing(config.AgentFile, c.saveAssistant))
	owners("GET /conversations", c.conversationsPage)
	owners("GET /conversation", c.conversationPage)
	owners("GET /conversation/export", c.export)
	owners("GET /people", c.peoplePage)
	owners("POST /people", c.changePeople)
	return mux
}

// withdraw runs a change that may take away access, and so must work on a full disk.
func (c *Console) withdraw(ctx context.Context, change func() error) error {
	if c.options.Withdraw == nil {
		return change()
	}
	return c.options.Withdraw(ctx, change)
}

func (c *Console) harden(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
			"form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, c.bodyLimit(r))
		next.ServeHTTP(w, r.WithContext(withLanguage(r)))
	})
}

func (c *Console) ready(w http.ResponseWriter, r *http.Request) {
	if s := c.options.Store; s.OnPostgres() && s.Verify(r.Context()) != nil {
		http.Error(w, "the database cannot be reached", http.StatusServiceUnavailable)
		return
	}
	isDown := func(s connectors.Status) bool { return s.State == connectors.Starting || s.State == connectors.Failing }
	if r.FormValue("only") != "database" && slices.ContainsFunc(c.options.Admin.Connectors(), isDown) {
		http.Error(w, "a connector is not running; `parley status` says which", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

func (c *Console) metrics(w http.ResponseWriter, r *http.Request) {
	caller, ok := c.identify(r)
	if !ok {
		w.Header().Set("WWW-Authenticate", `Bearer realm="parley"`)
		http.Error(w, `This needs a token. Make one with "parley token create NAME".`, http.StatusUnauthorized)
		return
	}
	if caller.Role == toolcenter.Owner && c.options.OwnerMetrics != nil {
		c.options.OwnerMetrics.ServeHTTP(w, r)
		return
	}
	c.options.Metrics.ServeHTTP(w, r)
}
