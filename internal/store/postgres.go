package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
)

const (
	statementTimeout = 2 * time.Minute
	// reconnectAfter is the pause between tries at a database that is away.
	reconnectAfter = 100 * time.Millisecond
)

// postgresEngine is a PostgreSQL database that this node has joined. While the
// database is away its work waits, for as long as its lease lasts.
type postgresEngine struct {
	store *Store
	pool  pool
	lease *lease
	mail  *mailbox
	// commits numbers this epoch's transactions. Only the writer uses it.
	commits int64
}

// OnPostgres reports whether the engine is PostgreSQL.
func (s *Store) OnPostgres() bool {
	_, is := s.engine.(*postgresEngine)
	return is
}

// withConnection calls do until it has reached the database, or the lease or ctx ends.
func (e *postgresEngine) withConnection(ctx context.Context, do func(context.Context, *conn) error) error {
	// Cancelling a statement would cost its connection, and most are short.
	bounded, cancel := context.WithTimeout(e.lease.held, statementTimeout)
	defer cancel()
	for {
		if err := errors.Join(ctx.Err(), e.lease.check()); err != nil {
			return err
		}
		isLost, err := e.pool.with(bounded, func(c *conn) error { return do(bounded, c) })
		if !isLost || !outbound.Sleep(bounded, reconnectAfter) {
			return err
		}
	}
}

func (e *postgresEngine) query(ctx context.Context, query string, args []any, read func(rows) error) error {
	return e.withConnection(ctx, func(ctx context.Context, c *conn) error {
		_, err := c.run(ctx, query, args, read)
		return err
	})
}

func (*postgresEngine) pick(q dialects) string { return q.postgres }

func (e *postgresEngine) checkLease() error { return e.lease.check() }

func (e *postgresEngine) verify(context.Context) *Fault {
	if err := e.lease.failure.Load(); err != nil {
		return awayFault(*err)
	}
	return nil
}

func awayFault(err error) *Fault {
	return &Fault{fmt.Sprintf("PostgreSQL cannot be reached, so no message is taken (%v)", err), "Check the database and PARLEY_DATABASE_URL."}
}

// The server's files are its own to keep.
func (*postgresEngine) mark(context.Context) error  { return nil }
func (*postgresEngine) scrub(context.Context) error { return nil }

func (*postgresEngine) snapshot(context.Context, string) error {
	return &Fault{"the state is in PostgreSQL", "Back it up with pg_dump, and copy the workspaces, PARLEY_SECRET_KEY and each node's config, skills and knowledge."}
}

func (e *postgresEngine) close() error {
	e.mail.close()
	e.leave()
	e.store.writer.close()
	e.lease.stop()
	return nil
}
