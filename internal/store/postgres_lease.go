package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
)

const (
	// leaseTime is by the database's clock. The node gives up leaseMargin sooner, by its own.
	leaseTime   = 10 * time.Second
	leaseMargin = time.Second
	renewEvery  = 2 * time.Second
)

// ErrLeaseLost means that other nodes may have this one's work by now.
var ErrLeaseLost = errors.New("this node's lease has ended")

// A lease is a node's right to work on a database. Its bots, locks and conversations are held under its epoch.
type lease struct {
	pool  pool
	epoch int64
	// held ends with the lease.
	held    context.Context
	end     context.CancelFunc
	lost    func()
	keeping sync.WaitGroup
	// leaving means that the node is removing its own row, which is then no loss.
	leaving atomic.Bool
	// renewed is when the last renewal that worked was sent, and failure why a later one did not.
	renewed atomic.Pointer[time.Time]
	failure atomic.Pointer[error]
}

// endExpiredWrites is for a node that froze in the middle of a statement, which no timeout ends.
const endExpiredWrites = `SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE relation = 'fences'::regclass AND datname = current_database() AND usename = current_user
	AND application_name IN (SELECT 'parley ' || epoch FROM nodes WHERE expires < now())`

// join removes the nodes that are known to be dead, and adds this one.
func join(ctx context.Context, own pool, claim Claim) (_ *lease, mailRead int64, err error) {
	sent := time.Now()
	asking, cancel := context.WithTimeout(ctx, leaseTime/2)
	defer cancel()
	l := &lease{pool: own, lost: sync.OnceFunc(claim.Lost)}
	_, err = own.with(asking, func(c *conn) error {
		if err := c.script(asking, `BEGIN; `+stallLimit+`; `+writeLock); err != nil {
			return err
		}
		err := c.scan(asking, `WITH
			dead AS (DELETE FROM nodes WHERE expires < now() OR name = $1 AND $3),
			node AS (INSERT INTO nodes (name, version, expires, mail_read)
				SELECT $1, $2, clock_timestamp() + make_interval(secs => $4), coalesce(max(seq), 0) FROM mail RETURNING epoch, mail_read),
			fence AS (INSERT INTO fences SELECT epoch FROM node)
			SELECT epoch, mail_read FROM node`, []any{claim.Node, claim.Version, claim.Reclaim, leaseTime.Seconds()}, &l.epoch, &mailRead)
		if err != nil {
			return err
		}
		return c.script(asking, `COMMIT`)
	})
	if err != nil {
		return nil, 0, busyIfAway(err)
	}
	l.renewed.Store(&sent)
	l.held, l.end = context.WithCancel(context.WithoutCancel(ctx))
	return l, mailRead, nil
}

// keepLease renews the lease until it ends. That is all that an idle node asks of the database.
func (e *postgresEngine) keepLease() {
	l := e.lease
	var burying atomic.Bool
	for pause := renewEvery; outbound.Sleep(l.held, min(pause, l.left())) && l.check() == nil; {
		pause = renewEvery
		hasMail, othersExpired, err := l.renew(e.mail.read.Load())
		if err != nil {
			l.failure.Store(&err)
			pause = reconnectAfter
		}
		if hasMail {
			e.mail.wake()
		}
		if othersExpired && burying.CompareAndSwap(false, true) {
			l.keeping.Go(func() {
				defer burying.Store(false)
				e.buryExpired()
			})
		}
	}
}

const renewLease = `WITH
	renewed AS (UPDATE nodes SET expires = now() + make_interval(secs => $2), mail_read = $3 WHERE epoch = $1 RETURNING 1),
	trimmed AS (DELETE FROM mail WHERE seq IN (SELECT seq FROM mail WHERE seq <= (SELECT min(mail_read) FROM nodes) FOR UPDATE SKIP LOCKED))
	SELECT EXISTS (SELECT FROM renewed), EXISTS (SELECT FROM mail WHERE seq > $3), EXISTS (SELECT FROM nodes WHERE expires < now() AND epoch <> $1)`

func (l *lease) renew(mailRead int64) (hasMail, othersExpired bool, err error) {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(l.held, min(l.left(), 2*renewEvery))
	defer cancel()
	var renewed bool
	_, err = l.pool.with(ctx, func(c *conn) error {
		return c.scan(ctx, renewLease, []any{l.epoch, leaseTime.Seconds(), mailRead}, &renewed, &hasMail, &othersExpired)
	})
	if err != nil {
		return false, false, err
	}
	if !renewed {
		return false, false, l.lose()
	}
	l.renewed.Store(&sent)
	l.failure.Store(nil)
	return hasMail, othersExpired, nil
}

// buryExpired gives the work of the nodes whose lease has run out to the others.
func (e *postgresEngine) buryExpired() {
	ctx := e.lease.held
	_, _ = e.lease.pool.with(ctx, func(c *conn) error { return c.script(ctx, endExpiredWrites) }) // without the right to, the write below waits
	err := e.store.writer.do(ctx, func(t *tx) {
		if t.exec(`DELETE FROM nodes WHERE expires < now() AND epoch <> ?`, e.lease.epoch) > 0 {
			t.placeOrphans()
		}
	})
	if err != nil && ctx.Err() == nil && !e.lease.leaving.Load() {
		e.store.logger.Error("a lost node's work could not be taken over; trying again soon", "err", err)
	}
}

// leave hands over what this node holds. If that fails, its lease runs out.
func (e *postgresEngine) leave() {
	e.lease.leaving.Store(true)
	defer time.AfterFunc(2*renewEvery, e.lease.end).Stop()
	_ = e.store.writer.do(context.Background(), func(t *tx) {
		t.exec(`DELETE FROM nodes WHERE epoch = ?`, e.lease.epoch)
		t.placeOrphans()
	})
}

// left goes by the wall clock too, since the other stands still while a machine sleeps.
func (l *lease) left() time.Duration {
	renewed := *l.renewed.Load()
	return leaseTime - leaseMargin - max(time.Since(renewed), time.Since(renewed.Round(0)))
}

func (l *lease) check() error {
	if l.held.Err() != nil {
		return ErrLeaseLost
	}
	if l.left() <= 0 {
		return l.lose()
	}
	return nil
}

// lose calls lost before any work can fail, so that a node that ends there tells nobody of a failure.
func (l *lease) lose() error {
	if !l.leaving.Load() {
		l.lost()
	}
	l.end()
	return ErrLeaseLost
}

func (l *lease) stop() {
	l.end()
	l.keeping.Wait()
}
