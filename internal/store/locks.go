package store

import (
	"context"
	"sync"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
)

// localLocks has a lock for each name that is held or waited for in this process.
type localLocks struct {
	mu     sync.Mutex
	byName map[string]*localLock
}

type localLock struct {
	held  chan struct{}
	users int
}

func (l *localLocks) lock(ctx context.Context, name string) (unlock func(), err error) {
	l.mu.Lock()
	if l.byName == nil {
		l.byName = map[string]*localLock{}
	}
	if l.byName[name] == nil {
		l.byName[name] = &localLock{held: make(chan struct{}, 1)}
	}
	named := l.byName[name]
	named.users++
	l.mu.Unlock()
	leave := func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		named.users--
		if named.users == 0 {
			delete(l.byName, name)
		}
	}
	select {
	case named.held <- struct{}{}:
	case <-ctx.Done():
		leave()
		return nil, ctx.Err()
	}
	return func() {
		<-named.held
		leave()
	}, nil
}

// Lock waits until nobody holds a name, on any node, and takes it. By then this
// node has heard of all that the last holder wrote. A node's locks end with its lease.
func (s *Store) Lock(ctx context.Context, name string) (unlock func(), err error) {
	unlockHere, err := s.locks.lock(ctx, name)
	if err != nil || !s.OnPostgres() {
		return unlockHere, err
	}
	if err := s.lockRow(ctx, name); err != nil {
		unlockHere()
		return nil, err
	}
	return func() { s.unlockRow(name, unlockHere) }, nil
}

func (s *Store) lockRow(ctx context.Context, name string) error {
	freed := s.board.For("locks", TopicNodes)
	defer freed.Close()
	for {
		var taken bool
		err := s.writer.do(ctx, func(t *tx) {
			taken = t.exec(`INSERT INTO locks VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET node = excluded.node WHERE locks.node = excluded.node`, name, s.Epoch()) > 0
		})
		if err == nil && taken {
			s.CatchUp(context.WithoutCancel(ctx))
		}
		if err != nil || taken {
			return err
		}
		select {
		case <-freed.Ready():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// unlockRow calls done once the row is gone, for which it keeps trying in the background if need be.
func (s *Store) unlockRow(name string, done func()) {
	lease := s.engine.(*postgresEngine).lease
	remove := func() error {
		return s.writer.do(lease.held, func(t *tx) { t.write(`DELETE FROM locks WHERE name = ? AND node = ?`, name, lease.epoch) })
	}
	if remove() == nil || lease.held.Err() != nil {
		done()
		return
	}
	lease.keeping.Go(func() {
		defer done()
		for outbound.Sleep(lease.held, time.Second) && remove() != nil {
		}
	})
}
