package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// writeLock and stallLimit are those of begin_write, for a transaction that has no node yet.
	writeLock  = `SELECT pg_advisory_xact_lock(hashtext('parley ' || current_schema()))`
	stallLimit = `SET LOCAL idle_in_transaction_session_timeout = '3s'`
)

// The codes with which begin_write fails.
const (
	leaseEnded = "PL001"
	madeBefore = "PL002"
)

func hasCode(err error, code string) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == code
}

// A postgresTx holds statements back until one's result is needed, since other nodes wait out each
// round trip. It begins with its first, so that a flush of nothing costs nothing.
type postgresTx struct {
	engine *postgresEngine
	ctx    context.Context
	conn   *conn
	begun  bool
	held   pgconn.Batch
	count  int // of held
}

// transact fails if this node's lease has ended. If the connection is lost
// during the commit, the fence tells whether that was made.
func (e *postgresEngine) transact(run func(executor) error) error {
	e.commits++
	inDoubt := false
	return e.withConnection(context.Background(), func(ctx context.Context, c *conn) error {
		if inDoubt {
			if made, err := e.wasCommitted(ctx, c); made || err != nil {
				return err
			}
		}
		t := &postgresTx{engine: e, ctx: ctx, conn: c}
		if err := run(t); err != nil || !t.begun {
			return err
		}
		inDoubt = true
		t.holdWord(`COMMIT`)
		_, err := t.send(nil)
		if hasCode(err, madeBefore) { // by a try that was still on its way when the fence was read
			return nil
		}
		return err
	})
}

func (e *postgresEngine) wasCommitted(ctx context.Context, c *conn) (bool, error) {
	var commits int64
	err := c.scan(ctx, `SELECT commits FROM fences WHERE node = $1 FOR UPDATE`, []any{e.lease.epoch}, &commits) // which waits for a commit under way
	if errors.Is(err, ErrNotFound) {
		return false, e.lease.lose()
	}
	return commits == e.commits, err
}

func (t *postgresTx) holdWord(statement string) {
	t.held.ExecParams(statement, nil, nil, nil, nil)
	t.count++
}

func (t *postgresTx) hold(query string, args []any) error {
	if !t.begun {
		t.begun = true
		t.holdWord(`BEGIN`)
		if err := t.hold(`SELECT begin_write($1, $2)`, []any{t.engine.lease.epoch, t.engine.commits}); err != nil {
			return err
		}
	}
	statement, err := t.conn.prepare(t.ctx, query)
	if err != nil {
		return fmt.Errorf("database: %w", err)
	}
	values, formats, err := encodeArgs(args)
	if err != nil {
		return err
	}
	t.held.ExecPrepared(statement.Name, values, formats, nil)
	t.count++
	return nil
}

// send runs what is held. The count is of the last statement, whose rows go to read if that is set.
func (t *postgresTx) send(read func(rows) error) (changed int64, err error) {
	results := t.conn.ExecBatch(t.ctx, &t.held)
	var unread error
	for left := t.count; results.NextResult(); left-- {
		if left == 1 && read != nil {
			unread = read(resultRows{results.ResultReader()})
		}
		tag, _ := results.ResultReader().Close() // its failure is that of results too
		changed = tag.RowsAffected()
	}
	err = results.Close()
	t.held, t.count = pgconn.Batch{}, 0
	if hasCode(err, leaseEnded) {
		return 0, t.engine.lease.lose()
	}
	if err != nil {
		return 0, fmt.Errorf("database: %w", err)
	}
	return changed, unread
}

func (t *postgresTx) exec(query string, args []any) (changed int64, err error) {
	if err := t.hold(query, args); err != nil {
		return 0, err
	}
	return t.send(nil)
}

// write is exec for a statement that is taken to change a row, so that it needs no round trip of its own.
func (t *tx) write(query string, args ...any) {
	open, shared := t.run.(*postgresTx)
	if !shared {
		t.exec(query, args...)
	} else if t.err == nil {
		t.err = open.hold(query, args)
		t.announceChange(query)
	}
}

// scan is exec for a query of one row with no bytes, in a write that only PostgreSQL has.
func (t *tx) scan(query string, args []any, fields ...any) {
	t.write(query, args...)
	if t.err == nil {
		_, t.err = t.run.(*postgresTx).send(firstRow(fields))
	}
}
