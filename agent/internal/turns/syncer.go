package turns

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/sessions"
)

const (
	syncEvery   = 2 * time.Second
	pruneEvery  = time.Hour
	maxUnsynced = 8192
)

// Retirer is what a [Syncer] needs of the database.
type Retirer interface {
	Retire(ctx context.Context, keys []string) error
	Prune(ctx context.Context, at time.Time) error
}

// A Syncer syncs the logs of finished turns in the background, and then
// retires the inbox rows that held their lines meanwhile. It sleeps when there
// is nothing to do.
type Syncer struct {
	logs    *sessions.Dir
	inbox   Retirer
	logger  *slog.Logger
	queue   chan unsyncedTurn
	stop    context.CancelFunc
	stopped chan struct{}
}

type unsyncedTurn struct{ key, conversation string }

// StartSyncer returns a syncer that runs until [Syncer.Close].
func StartSyncer(logs *sessions.Dir, inbox Retirer, logger *slog.Logger) *Syncer {
	ctx, stop := context.WithCancel(context.Background())
	s := &Syncer{logs: logs, inbox: inbox, logger: logger, queue: make(chan unsyncedTurn, maxUnsynced), stop: stop, stopped: make(chan struct{})}
	go s.loop(ctx)
	return s
}

// Add waits if the backlog is full. A turn that it gives up on is checked at the next start.
func (s *Syncer) Add(ctx context.Context, key, conversation string) {
	select {
	case s.queue <- unsyncedTurn{key, conversation}:
	case <-ctx.Done():
	}
}

// Close syncs what is waiting, and stops.
func (s *Syncer) Close() {
	s.stop()
	<-s.stopped
}

func (s *Syncer) loop(ctx context.Context) {
	defer close(s.stopped)
	var pruned time.Time
	var turns []unsyncedTurn
	for ctx.Err() == nil {
		if len(turns) == 0 {
			select {
			case first := <-s.queue:
				turns = append(turns, first)
			case <-ctx.Done():
			}
		}
		outbound.Sleep(ctx, syncEvery)
		for len(s.queue) > 0 && len(turns) < maxUnsynced {
			turns = append(turns, <-s.queue)
		}
		if len(turns) == 0 {
			continue
		}
		var err error
		turns, err = s.retire(turns)
		if err == nil && time.Since(pruned) > pruneEvery {
			pruned = time.Now()
			err = s.inbox.Prune(context.Background(), pruned)
		}
		if err != nil {
			s.logger.Error("finished turns could not be retired; their lines stay in the database", "err", err)
		}
	}
}

// retire returns the turns to try again. Those whose own log cannot be synced
// keep their rows until the next start, and hold up no others.
func (s *Syncer) retire(turns []unsyncedTurn) (again []unsyncedTurn, err error) {
	logs := map[string]bool{}
	for _, t := range turns {
		logs[t.conversation] = true
	}
	if s.logs.Sync(slices.Collect(maps.Keys(logs))...) != nil {
		if err := s.logs.Sync(); err != nil { // the folder itself
			return turns, err
		}
		for name := range logs {
			if err := s.logs.Sync(name); err != nil {
				s.logger.Error("a session log could not be synced, so its newest lines also stay in the database", "session", name, "err", err)
				logs[name] = false
			}
		}
	}
	var keys []string
	for _, t := range turns {
		if logs[t.conversation] {
			keys = append(keys, t.key)
		}
	}
	// In small steps, so that new messages do not wait behind one long commit.
	for some := range slices.Chunk(keys, 256) {
		if err := s.inbox.Retire(context.Background(), some); err != nil {
			return turns, err
		}
	}
	return nil, nil
}
