package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/parley/parley/internal/transport/outbound"
)

const (
	statementTimeout = 2 * time.Minute
	// reconnectAfter is the pause between tries at a database that is away.
	reconnectAfter = 100 * time.Millisecond
)

// postgresEngine is a PostgreSQL database whose lease this node holds. While the
// database is away its work waits, for as long as the lease lasts.
type postgresEngine struct {
	store *Store
	pool  *pgxpool.Pool
	lease *lease
	// commits numbers this epoch's transactions. Only the writer uses it.
	commits    int64
	translated sync.Map // query text to its wording here
}

// OnPostgres reports whether the engine is PostgreSQL.
func (s *Store) OnPostgres() bool {
	_, is := s.engine.(*postgresEngine)
	return is
}

// withConnection calls do until it has reached the database, or the lease or ctx ends.
func (e *postgresEngine) withConnection(ctx context.Context, do func(context.Context, *pgxpool.Conn) error) error {
	// Cancelling a statement would cost its connection, and most are short.
	bounded, cancel := context.WithTimeout(e.lease.held, statementTimeout)
	defer cancel()
	for {
		if err := errors.Join(ctx.Err(), e.lease.check()); err != nil {
			return err
		}
		conn, err := e.pool.Acquire(bounded)
		isLost := err != nil
		if err == nil {
			err = do(bounded, conn)
			isLost = err != nil && conn.Conn().IsClosed()
			conn.Release()
		}
		if !isLost || !outbound.Sleep(bounded, reconnectAfter) {
			return err
		}
	}
}

func (e *postgresEngine) query(ctx context.Context, query string, args []any, read func(rows) error) error {
	return e.withConnection(ctx, func(ctx context.Context, conn *pgxpool.Conn) error {
		found, err := conn.Query(ctx, e.translate(query), escapeAll(args)...)
		if err != nil {
			return err
		}
		err = read(unescapingRows{found})
		found.Close()
		return errors.Join(err, found.Err())
	})
}

// A frozen node's open transaction is ended by the server, or it would hold up the next node.
const beginFenced = `BEGIN; SET LOCAL idle_in_transaction_session_timeout = '8s'; UPDATE fence SET commits = %d WHERE epoch = %d`

// transact fails if another node has taken over. If the connection is lost
// during the commit, the fence tells whether that was made.
func (e *postgresEngine) transact(run func(executor) error) error {
	e.commits++
	inDoubt := false
	return e.withConnection(context.Background(), func(ctx context.Context, conn *pgxpool.Conn) error {
		if inDoubt {
			found, err := conn.Exec(ctx, `SELECT FROM (SELECT * FROM fence FOR UPDATE OFFSET 0) AS now WHERE epoch = $1 AND commits = $2`, e.lease.epoch, e.commits)
			if err != nil || found.RowsAffected() > 0 {
				return err
			}
		}
		begun := false
		err := run(func(query string, args []any) (int64, error) {
			if !begun { // not before, so that a flush of nothing costs nothing
				begun = true
				if err := e.begin(ctx, conn); err != nil {
					return 0, err
				}
			}
			done, err := conn.Exec(ctx, e.translate(query), escapeAll(args)...)
			if err != nil {
				return 0, fmt.Errorf("database: %w", err)
			}
			return done.RowsAffected(), nil
		})
		switch {
		case !begun:
		case err != nil:
			_, _ = conn.Exec(ctx, `ROLLBACK`) // else the pool drops the connection
		default:
			inDoubt = true
			_, err = conn.Exec(ctx, `COMMIT`)
		}
		return err
	})
}

func (e *postgresEngine) begin(ctx context.Context, conn *pgxpool.Conn) error {
	fenced, err := conn.Exec(ctx, fmt.Sprintf(beginFenced, e.commits, e.lease.epoch))
	if err == nil && fenced.RowsAffected() == 0 {
		return e.lease.lose()
	}
	return err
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
	e.store.writer.close()
	e.lease.release()
	return nil
}
