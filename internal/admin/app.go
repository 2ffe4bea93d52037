// Package admin wires Parley together.
package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/web"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/admin/metrics"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
	feishutools "github.com/parley/parley/toolcenter/feishu"
	"github.com/parley/parley/toolcenter/mcpclient"
	"github.com/parley/parley/toolcenter/memory"
	"github.com/parley/parley/toolcenter/schedule"
	"github.com/parley/parley/toolcenter/skills"
	"github.com/parley/parley/toolcenter/workspace"
)

// Options say where and how an [App] runs.
type Options struct {
	Dir      string
	Env      config.Env
	Log      io.Writer
	LogLevel slog.Level
	LogJSON  bool
	// brief means that the app serves one command, which may need the reserve even to open the database.
	brief bool
}

const databaseName = "parley.db"

// DataDir picks the data directory, given the value of --data.
func DataDir(flag string, env config.Env) (string, error) {
	dir := flag
	if dir == "" {
		dir, _ = env("PARLEY_DATA")
	}
	if stat, err := os.Stat(filepath.Join("data", "config")); dir == "" && err == nil && stat.IsDir() {
		dir = "data"
	}
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("there is no home folder; name a data directory with --data or PARLEY_DATA")
		}
		dir = filepath.Join(home, ".parley")
	}
	return filepath.Abs(dir)
}

// An App holds a data directory and answers on its control socket. It has
// connectors only once [App.Serve] is called.
type App struct {
	options  Options
	logger   *slog.Logger
	redactor secret.Redactor
	config   atomic.Pointer[config.Config]
	serving  atomic.Bool
	asking   control.Gate

	store      *store.Store
	reserve    durable.Reserve
	people     *people.People
	history    *history.Index
	workspaces workspace.Dir
	tools      *toolcenter.Center
	agent      *agent.Agent
	hub        *connectors.Hub
	supervisor *connectors.Supervisor
	mcp        *mcpserver.Server
	children   child.Family
	engine     *container.Engine
	sandbox    atomic.Pointer[sandbox.Sandbox]
	servers    *mcpclient.Manager
	box        secret.Box
	// containerMade wakes the sweep.
	containerMade chan struct{}
	feishu        *feishutools.Service
	feishuOnce    sync.Once
	feishuClients sync.Map // for the tools, by credentials
	memory        memory.Memory
	scheduler     *schedule.Scheduler
	skills        *skills.Library
	console       *web.Console
	metrics       *metrics.Metrics
	calls         callCounts

	// editing orders our own changes to the config files.
	editing sync.Mutex
	// reloading guards what follows, and orders the applying of config.
	reloading sync.Mutex
	files     map[string]*configFile
	providers map[string]builtProvider

	// ctx ends the background work that Close does not wait to finish.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	// closers undo the opening, last first.
	closers []func() error
}

// errLocked means that another process holds the data directory.
var errLocked = errors.New("is in use by another Parley")

// Lock takes a data directory for this process, waiting a while for it.
func Lock(ctx context.Context, dir string, patience time.Duration) (unlock func() error, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the data directory cannot be created: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "parley.lock"))
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if locked, err := lock.TryLockContext(waiting, 20*time.Millisecond); !locked && waiting.Err() != nil {
		return nil, fmt.Errorf("the data directory %s %w; stop that one, or choose another with --data", dir, errLocked)
	} else if err != nil {
		return nil, fmt.Errorf("the data directory cannot be locked: %w", err)
	}
	return lock.Unlock, nil
}

// Open takes the data directory and starts everything but the connectors.
func Open(ctx context.Context, o Options, patience time.Duration) (_ *App, err error) {
	unlock, err := Lock(ctx, o.Dir, patience)
	if err != nil {
		return nil, err
	}
	a := &App{options: o, closers: []func() error{unlock}, workspaces: workspace.Dir(filepath.Join(o.Dir, "workspaces"))}
	a.ctx, a.cancel = context.WithCancel(context.WithoutCancel(ctx))
	a.calls.counts = map[string]int{}
	a.redactor.Pin("environment", os.Getenv("CLAUDE_CODE_OAUTH_TOKEN")) // the one secret of our environment that a child is given
	a.logger = newLogger(o, &a.redactor)
	defer func() {
		if err != nil {
			err = errors.Join(err, a.Close(ctx))
		}
	}()
	if err := a.loadConfig(); err != nil {
		return nil, err
	}
	if err := a.openState(ctx); err != nil {
		return nil, err
	}
	if err := a.startPipeline(ctx); err != nil {
		return nil, err
	}
	l, cleanUp, err := control.Listen(o.Dir)
	if err != nil {
		return nil, fmt.Errorf("the control socket cannot be opened: %w", err)
	}
	a.closers = append(a.closers, func() error { cleanUp(); return nil })
	a.run("the control socket", func(ctx context.Context) error { return listen.ServeOperator(ctx, l, a.controlHandler()) })
	a.run("the config watcher", func(ctx context.Context) error { return config.Watch(ctx, a.watchedPaths, a.reload) })
	return a, nil
}

func newLogger(o Options, redactor *secret.Redactor) *slog.Logger {
	w, options := redactor.Writer(o.Log), &slog.HandlerOptions{Level: o.LogLevel}
	logger := slog.New(slog.NewTextHandler(w, options))
	if o.LogJSON {
		logger = slog.New(slog.NewJSONHandler(w, options))
	}
	slog.SetDefault(logger) // so that no library's line escapes the redactor
	return logger
}

func (a *App) path(name ...string) string {
	return filepath.Join(append([]string{a.options.Dir}, name...)...)
}

// run starts background work that ends with the app.
func (a *App) run(what string, work func(ctx context.Context) error) {
	a.background.Go(func() {
		if err := work(a.ctx); err != nil {
			a.logger.Error(what+" stopped", "err", err)
		}
	})
}

func (a *App) openState(ctx context.Context) (err error) {
	a.box.Key, _ = a.options.Env("PARLEY_SECRET_KEY")
	a.box.Path = a.path("secret.key")
	a.reserve.Path = a.path("reserve")
	if free, unknown := durable.Free(a.path()); a.options.brief && unknown == nil && free < durable.ReserveBytes {
		refill := a.reserve.Spend()
		a.closers = append(a.closers, func() error { refill(); return nil })
	}
	if a.store, err = store.Open(ctx, a.path(databaseName), a.logger); err != nil {
		return a.blameDisk(err)
	}
	_ = a.reserve.Fill() // the doctor reports a disk that has no room for it
	a.closers = append(a.closers, a.store.Close)
	if a.people, err = people.Open(ctx, a.store); err != nil {
		return err
	}
	if a.history, err = history.Open(ctx, a.path("sessions"), string(a.workspaces), a.store, a.people.Linked, a.logger); err != nil {
		return err
	}
	a.closers = append(a.closers, a.history.Close)
	return nil
}

func (a *App) startPipeline(ctx context.Context) (err error) {
	a.openChildren()
	a.supervisor = connectors.NewSupervisor(connectors.SupervisorOptions{Logger: a.logger})
	a.hub = connectors.NewHub(connectors.HubOptions{Store: a.store, Leftovers: a.store, People: a.people, Workspaces: a.workspaces, Logger: a.logger,
		Delayed: a.sendDelayed, Undelivered: func(key string, err error) { a.scheduler.Undelivered(key, err) }})
	a.tools = toolcenter.New(toolcenter.Options{Logger: a.logger, Redact: a.redactor.Redact, Audit: a.audit, Resolve: a.people.Resolve,
		Ask: func(ctx context.Context, q toolcenter.Question) (toolcenter.Answer, error) {
			return a.agent.Ask(ctx, q)
		}})
	a.tools.Set("workspace", a.workspaces.Tools()...)
	a.mcp = mcpserver.New(mcpserver.Options{Name: a.serverName(""), Tools: a.tools, People: a.people,
		Prepare: func(ctx context.Context, c toolcenter.Caller) { a.servers.Prepare(ctx, c) },
		Limits:  func() config.Limits { return a.config.Load().Agent.Limits }})
	if err := a.openServers(ctx); err != nil {
		return err
	}
	a.feishu = feishutools.New(feishutools.Options{Host: host{a}, Store: a.store, Box: &a.box, Redactor: &a.redactor, Workspaces: a.workspaces, Logger: a.logger})
	a.closers = append(a.closers, func() error { a.feishu.Close(); return nil })
	if err := a.openAssistant(); err != nil {
		return err
	}
	a.agent, err = agent.New(ctx, agent.Options{
		Store: a.store, People: a.people, Chats: a.hub, Logs: a.history.Logs, Tools: a.tools, Workspaces: a.workspaces,
		Logger: a.logger, Redact: a.redactor.Redact,
		Prepare: a.servers.Prepare, Zone: host{a}.Zone,
		Commands: a.commands(), Recall: a.recall, Instructions: a.skills.Instructions, Finished: a.turnFinished,
		Called: a.modelCalled,
		Spent:  func(model string, u sessions.Usage) { a.metrics.Tokens(model, u) },
	}, a.agentSettings())
	if err != nil {
		return err
	}
	a.metrics = metrics.New(metrics.Sources{Load: a.agent.Load, Connectors: a.supervisor.Statuses, Troubles: a.troubles,
		FreeBytes: func() (uint64, error) { return durable.Free(a.path()) },
		Models:    func() []string { return slices.Collect(maps.Keys(a.config.Load().Agent.Models)) }})
	a.openConsole()
	a.apply(config.Files...)
	return nil
}

// serverName is what our MCP servers call themselves. The id lets us know
// them again behind a proxy.
func (a *App) serverName(suffix string) string {
	return "parley" + suffix + "-" + a.children.Installation[:8]
}

func (a *App) audit(r toolcenter.Record) {
	c := r.Caller
	a.metrics.Call(r.Tool, r.Outcome)
	a.store.AddAudit(store.AuditRecord{At: store.Time{Time: r.At}, Person: c.Person, Identity: c.Identity, Channel: c.Channel,
		Conversation: c.Conversation, Tool: r.Tool, Input: r.Input, Decision: string(r.Decision), Approver: r.Approver,
		Outcome: r.Outcome, Millis: r.Duration.Milliseconds()})
}

// Serve starts the connectors, and goes on with what an earlier run left unfinished.
func (a *App) Serve() {
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.store.Mark(a.ctx)
	a.serving.Store(true)
	a.applyConnectors()
	a.servers.Serve()
	a.run("the container sweep", a.sweep)
	a.run("tending the data directory", a.tend)
	a.agent.Resume()
	a.run("the scheduler", a.scheduler.Run)
	a.run("waiting for consents", a.feishu.Resume)
	a.background.Go(func() { a.feishu.KeepAlive(a.ctx, a.scheduledCallers) })
	a.checkSandbox()
	a.background.Go(a.children.Reap)
	a.background.Go(a.releaseStartUpMemory)
}

// releaseStartUpMemory collects once, since an idle server allocates too
// little to trigger the collector.
func (a *App) releaseStartUpMemory() {
	select {
	case <-time.After(time.Second):
		debug.FreeOSMemory()
	case <-a.ctx.Done():
	}
}

// Close stops taking messages, lets running turns finish for as long as the
// drain limit and ctx allow, and releases the data directory.
func (a *App) Close(ctx context.Context) (err error) {
	if a.agent != nil {
		a.reloading.Lock()
		a.serving.Store(false)
		a.reloading.Unlock()
		draining, cancel := context.WithTimeout(ctx, time.Duration(a.agent.Limits().DrainSeconds)*time.Second)
		defer cancel()
		defer context.AfterFunc(draining, a.mcp.Stop)()
		a.hub.Drain()
		a.supervisor.Apply(a.neededToDrain()...)
		a.agent.Shutdown(draining)
		a.supervisor.Apply()
		a.hub.Close(ctx)
		a.supervisor.Wait()
	}
	a.cancel()
	a.background.Wait()
	for _, closer := range slices.Backward(a.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
