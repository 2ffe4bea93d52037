// Package app wires Parley together: it builds the parts, hands them the config,
// and starts and stops them. What they do lives elsewhere.
package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/connectors/web"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/admin/metrics"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/embedding"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/hooks"
	"github.com/parley/parley/internal/host"
	"github.com/parley/parley/internal/knowledge"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/mcpclient"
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
	// Evict ends the process, whose lease on a PostgreSQL database has ended. Evicted means that it began that way.
	Evict   func()
	Evicted bool
	// brief means that the app serves one command, which may need the reserve even to open the database.
	brief bool
}

// An App holds a data directory and answers on its control socket. It has
// connectors only once [App.Serve] is called.
type App struct {
	options  Options
	logger   *slog.Logger
	redactor secret.Redactor
	config   *config.Live
	serving  atomic.Bool
	asking   control.Gate

	// What is stored.
	store      *store.Store
	node       *cluster.Node // nil on SQLite
	box        secret.Box
	disk       admin.Disk
	people     *people.People
	history    *history.Index
	workspaces workspace.Dir

	// What a turn can use.
	tools    *toolcenter.Center
	host     *host.Host
	children child.Family
	// ownChildren is children, for a goroutine that may run before they are set.
	ownChildren atomic.Pointer[child.Family]
	engine      *container.Engine
	sweeper     *admin.Sweeper
	sandbox     atomic.Pointer[sandbox.Sandbox]
	servers     *mcpclient.Manager
	scheduler   *schedule.Scheduler
	skills      *skills.Library
	meaning     *embedding.Service
	knowledge   *knowledge.Library
	// providers changes only while config is applied.
	providers map[string]builtProvider
	agent     *agent.Agent

	// The ways in.
	hub        *connectors.Hub
	supervisor *connectors.Supervisor
	platforms  *platforms.Set
	mcp        *mcpserver.Server
	poster     *hooks.Poster
	console    *web.Console
	admin      admin.Operations
	metrics    *metrics.Metrics

	// ctx ends the background work that Close does not wait to finish.
	ctx        context.Context
	cancel     context.CancelFunc
	background sync.WaitGroup
	// closers undo the opening, last first.
	closers []func() error
}

// Open takes the data directory and starts everything but the connectors.
func Open(ctx context.Context, o Options, patience time.Duration) (_ *App, err error) {
	workspaces, err := o.workspaces()
	if err != nil {
		return nil, err
	}
	unlock, err := Lock(ctx, o.Dir, patience)
	if err != nil {
		return nil, err
	}
	a := &App{options: o, closers: []func() error{unlock}, workspaces: workspace.Dir(workspaces)}
	a.ctx, a.cancel = context.WithCancel(context.WithoutCancel(ctx))
	a.redactor.Pin("environment", os.Getenv("CLAUDE_CODE_OAUTH_TOKEN")) // the one secret of our environment that a child is given
	a.logger = newLogger(o, &a.redactor)
	defer func() {
		if err != nil {
			err = errors.Join(err, a.Close(ctx))
		}
	}()
	if err := a.openConfig(); err != nil {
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
	a.run("the control socket", func(ctx context.Context) error { return listen.ServeOperator(ctx, l, a.admin.Handler(&a.asking)) })
	a.run("the config watcher", func(ctx context.Context) error { return config.Watch(ctx, a.watchedPaths, a.config.Reload) })
	return a, nil
}

func newLogger(o Options, redactor *secret.Redactor) *slog.Logger {
	w := redactor.Writer(o.Log)
	options := &slog.HandlerOptions{Level: o.LogLevel}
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

func (a *App) openConfig() (err error) {
	a.config, err = config.Open(config.LiveOptions{Dir: a.path("config"), Env: a.options.Env, Redactor: &a.redactor, Logger: a.logger,
		Reloading: func() { a.skills.Reload() }, Apply: a.apply, Reloaded: func() { a.store.Notices().Post("config") }})
	return err
}

func (a *App) openState(ctx context.Context) (err error) {
	a.box.Key, _ = a.options.Env("PARLEY_SECRET_KEY")
	a.box.Path = a.path("secret.key")
	reserve := &durable.Reserve{Path: a.path("reserve")}
	if free, unknown := durable.Free(a.path()); a.options.brief && unknown == nil && free < durable.ReserveBytes {
		refill := reserve.Spend()
		a.closers = append(a.closers, func() error { refill(); return nil })
	}
	a.store, err = a.openStore(ctx)
	if err != nil {
		return err
	}
	_ = reserve.Fill() // the doctor reports a disk that has no room for it
	a.closers = append(a.closers, a.store.Close)
	a.disk = admin.Disk{Dir: a.options.Dir, Workspaces: string(a.workspaces), Store: a.store, Reserve: reserve, Logger: a.logger}
	a.node, err = cluster.New(ctx, a.store, a.logger)
	if err != nil {
		return err
	}
	a.people, err = people.Open(ctx, a.store)
	if err != nil {
		return err
	}
	a.people.ShareWith(a.node)
	a.history, err = history.Open(ctx, a.path("sessions"), string(a.workspaces), a.store, a.people.Linked, a.logger)
	if err != nil {
		return err
	}
	a.closers = append(a.closers, a.history.Close)
	return nil
}

// Serve starts the connectors, and goes on with what an earlier run left unfinished.
func (a *App) Serve() { a.config.Hold(a.serve) }

func (a *App) serve() {
	a.store.Mark(a.ctx)
	a.serving.Store(true)
	a.applyConnectors()
	a.servers.Serve()
	a.run("the container sweep", func(ctx context.Context) error { return a.sweeper.Run(ctx, a.servers.Keeps) })
	a.run("tending the data directory", a.disk.Tend)
	a.agent.Resume()
	a.shareWork()
	a.runForAll("retention", a.admin.Retention.Run)
	admin.RecordConfig(a.ctx, a.store, a.config, config.Files...)
	a.run("the scheduler", a.scheduler.Run)
	a.run("the handbook's watcher", a.knowledge.Watch)
	a.runForAll("embedding", a.meaning.Run)
	a.background.Go(func() { a.platforms.Serve(a.ctx) })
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
		a.config.Hold(func() { a.serving.Store(false) })
		draining, cancel := context.WithTimeout(ctx, time.Duration(a.agent.Limits().DrainSeconds)*time.Second)
		defer cancel()
		defer context.AfterFunc(draining, a.mcp.Stop)()
		a.stopReceiving(ctx)
		a.agent.Shutdown(draining)
		a.node.Close()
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
