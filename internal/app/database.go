package app

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/version"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/internal/transport/outbound"
)

// awaitEvery is how often a node that starts tries a database that is away.
const awaitEvery = time.Second

// DatabaseURL names the PostgreSQL database, or is empty for SQLite.
func (o Options) DatabaseURL() string {
	url, _ := o.Env("PARLEY_DATABASE_URL")
	return strings.TrimSpace(url)
}

func (o Options) nodeName() string {
	host, _ := os.Hostname() // the folder alone is a name too
	return host + ":" + o.Dir
}

// workspaces returns the folder of the conversations' files.
func (o Options) workspaces() (string, error) {
	if shared, _ := o.Env("PARLEY_WORKSPACES"); shared != "" {
		return filepath.Abs(shared)
	}
	return filepath.Join(o.Dir, "workspaces"), nil
}

// openStore opens SQLite, or joins the nodes on PostgreSQL. A server waits for a database that is away.
func (a *App) openStore(ctx context.Context) (*store.Store, error) {
	if a.options.DatabaseURL() == "" {
		s, err := store.Open(ctx, a.path(admin.DatabaseName), a.logger)
		if err != nil {
			return nil, admin.BlameDisk(a.options.Dir, err)
		}
		return s, nil
	}
	database, err := store.NewPostgres(a.options.DatabaseURL())
	if err != nil {
		return nil, err
	}
	a.redactor.Pin("database", database.Password())
	a.closers = append(a.closers, database.Close)
	claim := store.Claim{Node: a.options.nodeName(), Version: version.String(), Reclaim: !a.options.Evicted, MayCreate: a.checkNothingToMigrate, Lost: a.leaseLost}
	s, err := database.Open(ctx, claim, a.logger)
	busy, isBusy := errors.AsType[*store.Busy](err)
	if !isBusy || a.options.brief {
		return s, err
	}
	claim.Reclaim = false // by the next try, a node of this name may be another machine's
	s, err = a.awaitDatabase(ctx, busy, func() (*store.Store, error) { return database.Open(ctx, claim, a.logger) })
	if err != nil {
		return nil, err
	}
	if err := a.openConfig(); err != nil { // nothing has watched the files meanwhile
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (a *App) checkNothingToMigrate() error {
	if _, err := os.Stat(a.path(admin.DatabaseName)); err == nil {
		return fmt.Errorf("the database is empty, and %s has state of its own; run `parley migrate` to copy it, or use another data directory", a.options.Dir)
	}
	return nil
}

func (a *App) leaseLost() {
	a.logger.Error("this node's lease has ended, so it stops as a crash would; its work goes on at the other nodes")
	if family := a.ownChildren.Load(); family != nil {
		family.End()
	}
	a.options.Evict()
}

// awaitDatabase tries until it gets the store. Meanwhile commands are told why they cannot run, and probes that the node lives.
func (a *App) awaitDatabase(ctx context.Context, busy *store.Busy, try func() (*store.Store, error)) (*store.Store, error) {
	var why atomic.Pointer[store.Busy]
	why.Store(busy)
	a.logger.Info("waiting for the database", "why", busy)

	serving, stop := context.WithCancel(ctx)
	var servers sync.WaitGroup
	defer servers.Wait()
	defer stop()
	socket, cleanUp, err := control.Listen(a.options.Dir)
	if err != nil {
		return nil, fmt.Errorf("the control socket cannot be opened: %w", err)
	}
	defer cleanUp()
	serve := func(l net.Listener, h http.Handler) {
		servers.Go(func() { _ = listen.Serve(serving, l, h) }) // the work that follows reports a listener's faults
	}
	serve(socket, control.Refusing(func() string { return a.redactor.Redact(why.Load().Error()) }))
	if web := a.config.Load().Connectors.Web; web.On() {
		if l, err := listen.Bind(web.Addr()); err == nil {
			serve(l, http.HandlerFunc(answerMeanwhile))
		}
	}

	for outbound.Sleep(ctx, awaitEvery) {
		s, err := try()
		busy, isBusy := errors.AsType[*store.Busy](err)
		if !isBusy {
			return s, err
		}
		why.Store(busy)
	}
	return nil, ctx.Err()
}

func answerMeanwhile(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close")
	if r.URL.Path == "/healthz" {
		fmt.Fprintln(w, "ok")
		return
	}
	http.Error(w, "the database cannot be reached", http.StatusServiceUnavailable)
}

// Migrate copies a data directory's state into the database that the environment names.
func Migrate(ctx context.Context, o Options) ([]store.Copied, error) {
	if o.DatabaseURL() == "" {
		return nil, errors.New("set PARLEY_DATABASE_URL to the empty PostgreSQL database that the state is to go into")
	}
	workspaces, err := o.workspaces()
	if err != nil {
		return nil, err
	}
	database, err := store.NewPostgres(o.DatabaseURL())
	if err != nil {
		return nil, err
	}
	defer database.Close()
	unlock, err := Lock(ctx, o.Dir, time.Second)
	if err != nil {
		return nil, err
	}
	key, _ := o.Env("PARLEY_SECRET_KEY")
	copied, err := admin.Migration{Dir: o.Dir, To: database, Workspaces: workspaces, SecretKey: key, Logger: newLogger(o, new(secret.Redactor))}.Run(ctx)
	return copied, errors.Join(err, unlock())
}
