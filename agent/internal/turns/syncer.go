package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/parley/parley/internal/outbound"
)

const (
	syncEvery   = 2 * time.Second
	pruneEvery  = time.Hour
	maxUnsynced = 8192
)

// A syncer syncs the logs of finished turns in the background, and then
// retires the inbox rows that held their lines meanwhile. It sleeps when there
// is nothing to do.
type syncer struct {
	options Options
	queue   chan unsyncedTurn
	stop    context.CancelFunc
	stopped chan struct{}
}

type unsyncedTurn struct{ key, conversation string }

func startSyncer(o Options) *syncer {
	ctx, stop := context.WithCancel(context.Background())
	s := &syncer{options: o, queue: make(chan unsyncedTurn, maxUnsynced), stop: stop, stopped: make(chan struct{})}
	go s.loop(ctx)
	return s
}

// add waits if the backlog is full. A turn it gives up on is checked at the next start.
func (s *syncer) add(ctx context.Context, m Message) {
	select {
	case s.queue <- unsyncedTurn{m.Key, m.Caller.Conversation}:
	case <-ctx.Done():
	}
}

func (s *syncer) close() {
	s.stop()
	<-s.stopped
}

func (s *syncer) loop(ctx context.Context) {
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
			err = s.options.Store.Prune(context.Background(), pruned)
		}
		if err != nil {
			s.options.Logger.Error("finished turns could not be retired; their lines stay in the database", "err", err)
		}
	}
}

// retire returns the turns to try again. Those whose own log cannot be synced
// keep their rows until the next start, and hold up no others.
func (s *syncer) retire(turns []unsyncedTurn) (again []unsyncedTurn, err error) {
	logs := map[string]bool{}
	for _, t := range turns {
		logs[t.conversation] = true
	}
	if s.options.Logs.Sync(slices.Collect(maps.Keys(logs))...) != nil {
		if err := s.options.Logs.Sync(); err != nil { // the folder itself
			return turns, err
		}
		for name := range logs {
			if err := s.options.Logs.Sync(name); err != nil {
				s.options.Logger.Error("a session log could not be synced, so its newest lines also stay in the database", "session", name, "err", err)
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
		if err := s.options.Store.Retire(context.Background(), some); err != nil {
			return turns, err
		}
	}
	return nil, nil
}
