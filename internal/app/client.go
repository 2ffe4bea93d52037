package app

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"time"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/store"
)

// Connect returns a client of the data directory. When no other process holds
// the directory, this one takes it, without connectors, until release.
func Connect(o Options) (client *control.Client, release func() error) {
	var (
		mu  sync.Mutex
		own *App
	)
	o.brief = true
	client = &control.Client{Dir: o.Dir, Start: func(ctx context.Context) (err error) {
		mu.Lock()
		defer mu.Unlock()
		if own != nil {
			return nil
		}
		// The holder may be about to listen, or about to leave.
		own, err = Open(ctx, o, 50*time.Millisecond)
		if errors.Is(err, errLocked) {
			return ctx.Err()
		}
		return err
	}}
	return client, func() error {
		mu.Lock()
		defer mu.Unlock()
		if own == nil {
			return nil
		}
		own.asking.Shut() // other commands may be using this process as their server
		return own.Close(context.Background())
	}
}

// AcceptDatabase makes a data directory go on with the database that it has now, or with an empty one.
func AcceptDatabase(ctx context.Context, o Options) error {
	if o.DatabaseURL() != "" {
		return errors.New("--accept-database is for SQLite; on PostgreSQL, Parley takes the database that PARLEY_DATABASE_URL names")
	}
	unlock, err := Lock(ctx, o.Dir, time.Second)
	if err != nil {
		return err
	}
	err = store.Adopt(ctx, filepath.Join(o.Dir, admin.DatabaseName), newLogger(o, new(secret.Redactor)))
	return errors.Join(err, unlock())
}
