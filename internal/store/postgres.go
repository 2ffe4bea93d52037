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

const (
	// writeLock lets one transaction run at a time, so that PostgreSQL has one writer as SQLite does.
	writeLock = `SELECT pg_advisory_xact_lock(hashtext('parley ' || current_schema()))`
	// stallLimit ends the transaction of a node that freezes, which would hold up the rest.
	stallLimit = `SET LOCAL idle_in_transaction_session_timeout = '3s'`
	beginAlone = `BEGIN; SET LOCAL application_name = 'parley %d'; ` + stallLimit + `; ` + writeLock
)

// A postgresTx begins at its first statement, so that a flush of nothing costs nothing.
type postgresTx struct {
	engine *postgresEngine
	ctx    context.Context
	conn   *conn
	begun  bool
	// hasPeers means that there were other nodes as it began.
	hasPeers bool
}

// transact fails if this node's lease has ended. If the connection is lost
// during the commit, the fence tells whether that was made.
func (e *postgresEngine) transact(run func(executor) error) error {
	e.commits++
	inDoubt := false
	return e.withConnection(context.Background(), func(ctx context.Context, c *conn) error {
		if inDoubt {
			var commits int64
			err := c.scan(ctx, `SELECT commits FROM fences WHERE node = $1 FOR UPDATE`, []any{e.lease.epoch}, &commits) // which waits for a commit under way
			if errors.Is(err, ErrNotFound) {
				return e.lease.lose()
			}
			if err != nil || commits == e.commits {
				return err
			}
		}
		t := &postgresTx{engine: e, ctx: ctx, conn: c}
		if err := run(t); err != nil || !t.begun {
			return err
		}
		inDoubt = true
		return c.script(ctx, `COMMIT`)
	})
}

func (t *postgresTx) begin() error {
	if t.begun {
		return nil
	}
	t.begun = true
	lease := t.engine.lease
	const fenced = beginAlone + `; UPDATE fences SET commits = %[2]d WHERE node = %[1]d RETURNING EXISTS (SELECT FROM fences WHERE node <> %[1]d)`
	results, err := t.conn.Exec(t.ctx, fmt.Sprintf(fenced, lease.epoch, t.engine.commits)).ReadAll()
	if err != nil {
		return err
	}
	fence := results[len(results)-1].Rows
	if len(fence) == 0 {
		return lease.lose()
	}
	t.hasPeers = string(fence[0][0]) == "t"
	return nil
}

func (t *postgresTx) exec(query string, args []any) (changed int64, err error) {
	err = t.begin()
	if err == nil {
		changed, err = t.conn.exec(t.ctx, query, args...)
	}
	if err != nil {
		return 0, fmt.Errorf("database: %w", err)
	}
	return changed, nil
}

// scan is exec for a query of one row, in a write that only PostgreSQL has.
func (t *tx) scan(query string, args []any, fields ...any) {
	open := t.run.(*postgresTx)
	if t.err == nil {
		t.err = open.begin()
	}
	if t.err == nil {
		t.err = open.conn.scan(open.ctx, query, args, fields...)
	}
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
