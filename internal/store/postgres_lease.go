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
	// leaseTime is by the database's clock. The holder gives up leaseMargin sooner, by its own.
	leaseTime   = 10 * time.Second
	leaseMargin = time.Second
	renewEvery  = 2 * time.Second
)

// ErrLeaseLost means that another node may be at work by now.
var ErrLeaseLost = errors.New("this node's lease has ended")

// A lease is the right to be the one node that works on a database.
type lease struct {
	pool  pool
	epoch int64
	// held ends with the lease.
	held    context.Context
	end     context.CancelFunc
	lost    func()
	stopped chan struct{}
	// renewed is when the last renewal that worked was sent, and failure why a later one did not.
	renewed atomic.Pointer[time.Time]
	failure atomic.Pointer[error]
}

// claimLease also notes the node, and moves the fence, for which it waits out the last holder's open transaction.
const claimLease = `WITH
	noted AS (INSERT INTO nodes VALUES ($1, $2, now()) ON CONFLICT (name) DO UPDATE SET version = $2, seen = now()),
	taken AS (UPDATE lease SET holder = $1, epoch = epoch + 1, expires = now() + make_interval(secs => $4) WHERE expires < now() OR holder = $1 AND $3 RETURNING epoch),
	fenced AS (UPDATE fence SET epoch = taken.epoch, commits = 0 FROM taken)
	SELECT coalesce((SELECT epoch FROM taken), 0), holder FROM lease`

func takeLease(ctx context.Context, own pool, claim Claim) (*lease, error) {
	sent := time.Now()
	asking, cancel := context.WithTimeout(ctx, leaseTime/2)
	defer cancel()
	l := &lease{pool: own, lost: sync.OnceFunc(claim.Lost), stopped: make(chan struct{})}
	var holder string
	_, err := own.with(asking, func(c *conn) error {
		return c.scan(asking, claimLease, []any{claim.Node, claim.Version, claim.Reclaim, leaseTime.Seconds()}, &l.epoch, &holder)
	})
	if err != nil {
		return nil, busyIfAway(err)
	}
	if l.epoch == 0 {
		return nil, &Busy{Holder: holder}
	}
	l.renewed.Store(&sent)
	l.held, l.end = context.WithCancel(context.WithoutCancel(ctx))
	go l.keep()
	return l, nil
}

func (l *lease) keep() {
	defer close(l.stopped)
	for pause := renewEvery; outbound.Sleep(l.held, min(pause, l.left())) && l.check() == nil; {
		pause = renewEvery
		if err := l.renew(); err != nil {
			l.failure.Store(&err)
			pause = reconnectAfter
		}
	}
}

func (l *lease) renew() error {
	sent := time.Now()
	ctx, cancel := context.WithTimeout(l.held, min(l.left(), 2*renewEvery))
	defer cancel()
	changed, err := l.exec(ctx, `UPDATE lease SET expires = now() + make_interval(secs => $2) WHERE epoch = $1`, l.epoch, leaseTime.Seconds())
	if err != nil {
		return err
	}
	if changed == 0 {
		return l.lose()
	}
	l.renewed.Store(&sent)
	l.failure.Store(nil)
	return nil
}

func (l *lease) exec(ctx context.Context, query string, args ...any) (changed int64, err error) {
	_, err = l.pool.with(ctx, func(c *conn) error {
		changed, err = c.exec(ctx, query, args...)
		return err
	})
	return changed, err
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
	l.lost()
	l.end()
	return ErrLeaseLost
}

// release lets the next node take over without waiting.
func (l *lease) release() {
	l.end()
	<-l.stopped
	ctx, cancel := context.WithTimeout(context.Background(), renewEvery)
	defer cancel()
	_, _ = l.exec(ctx, `WITH gone AS (DELETE FROM nodes WHERE name = (SELECT holder FROM lease WHERE epoch = $1) OR seen < now() - interval '1 day')
		UPDATE lease SET expires = '-infinity' WHERE epoch = $1`, l.epoch) // else it runs out
}

// A Node is a Parley that names the database.
type Node struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// AtWork means that it holds the lease. The others stand by.
	AtWork bool `json:"atWork"`
}

// Nodes lists those that are alive. On SQLite there are none.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	if !s.OnPostgres() {
		return nil, nil
	}
	return all(ctx, s, func(n *Node) []any { return []any{&n.Name, &n.Version, &n.AtWork} },
		`SELECT name, version, name = holder FROM nodes, lease WHERE name = holder OR seen > now() - interval '5 seconds' ORDER BY name`)
}
