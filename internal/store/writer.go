package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/base/notice"
)

const (
	maxQueuedWrites = 4096
	maxBatch        = 512
	// deferFor is how long a write that nobody waits for may wait for company.
	deferFor = 50 * time.Millisecond
)

var errClosed = errors.New("the database is closed")

// A write is one caller's statements. It may be run twice: when a shared
// transaction fails, each of its writes is tried again alone.
type write struct {
	run      func(*tx)
	done     chan error // nil for a deferred write
	in       *sequence  // nil for one that stands alone
	foreseen *foresight // nil for most
	urgent   bool
}

// In a sequence, the writes after one that failed fail with it.
type sequence struct{ failure atomic.Pointer[error] }

func (wr write) end(outcome error) {
	if outcome != nil && wr.in != nil {
		wr.in.failure.Store(&outcome)
	}
	wr.foreseen.tell(false)
	wr.done <- outcome
}

type writer struct {
	engine  engine
	logger  *slog.Logger
	board   *notice.Board
	topics  map[string][]string // by statement: what is announced if it changes a row
	queue   chan write
	stopped chan struct{}
	// failing means that the last commit did. Only the loop uses it.
	failing bool
	// edition counts the commits that changed what is kept in a memo.
	edition atomic.Int64

	mu     sync.RWMutex // held to send on queue, and exclusively to close it
	closed bool
}

func startWriter(e engine, board *notice.Board, logger *slog.Logger) *writer {
	w := &writer{engine: e, board: board, logger: logger, topics: map[string][]string{},
		queue: make(chan write, maxQueuedWrites), stopped: make(chan struct{})}
	go w.loop()
	return w
}

// start queues a write and returns where its outcome will arrive. Writes
// commit in the order they were started. The context bounds only the wait for
// room in the queue: a queued write always has a known outcome.
func (w *writer) start(ctx context.Context, in *sequence, run func(*tx)) <-chan error {
	wr := write{run, make(chan error, 1), in, foresightIn(ctx), true}
	if err := w.enqueue(ctx, wr); err != nil {
		wr.end(err)
	}
	return wr.done
}

// do commits a write.
func (w *writer) do(ctx context.Context, run func(*tx)) error { return <-w.start(ctx, nil, run) }

// later commits a write soon, without an fsync of its own if it can be helped.
// A failure is logged.
func (w *writer) later(run func(*tx)) {
	if err := w.enqueue(context.Background(), write{run: run}); err != nil {
		w.logger.Error("a database write was dropped", "err", err)
	}
}

// soon is later for a write that others wait for, and so does not wait for company.
func (w *writer) soon(run func(*tx)) {
	_ = w.enqueue(context.Background(), write{run: run, urgent: true}) // a closed store's node has left
}

func (w *writer) enqueue(ctx context.Context, wr write) error {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if w.closed {
		return errClosed
	}
	select {
	case w.queue <- wr:
		return nil
	default:
	}
	select {
	case w.queue <- wr:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) close() {
	w.mu.Lock()
	if !w.closed {
		w.closed = true
		close(w.queue)
	}
	w.mu.Unlock()
	<-w.stopped
}

func (w *writer) loop() {
	defer close(w.stopped)
	for first := range w.queue {
		batch := w.gather(first)
		err := w.commit(batch)
		for i, wr := range batch {
			outcome := err
			if err != nil && len(batch) > 1 {
				outcome = w.commit(batch[i : i+1])
			}
			if wr.done != nil {
				wr.end(outcome)
			} else if outcome != nil {
				w.logger.Error("a database write failed", "err", outcome)
			}
		}
	}
}

// gather collects what is queued, waiting a little while nobody needs it.
func (w *writer) gather(first write) []write {
	batch := []write{first}
	awaited := first.urgent
	var patience <-chan time.Time
	if !awaited {
		patience = time.After(deferFor)
	}
	for len(batch) < maxBatch && (!awaited || len(w.queue) > 0) {
		select {
		case wr, open := <-w.queue:
			if !open {
				return batch
			}
			batch = append(batch, wr)
			awaited = awaited || wr.urgent
		case <-patience:
			return batch
		}
	}
	return batch
}

func (w *writer) commit(batch []write) error {
	t := new(tx)
	err := w.engine.transact(func(run executor) error {
		*t = tx{w: w, run: run}
		for _, wr := range batch {
			if wr.in != nil && wr.in.failure.Load() != nil {
				t.err = *wr.in.failure.Load()
			}
			wr.run(t)
		}
		t.mailChanges()
		return t.err
	})
	w.failing = err != nil
	if slices.ContainsFunc(t.topics, outdatesMemos) {
		w.edition.Add(1)
	}
	if err == nil {
		w.board.Post(t.topics...)
		t.deliverOwn()
	}
	return err
}

// A tx is the transaction in progress. After a statement fails the rest do
// nothing, so writes need no error checks of their own.
type tx struct {
	w      *writer
	run    executor
	err    error
	topics []string
	// letters are for the nodes, and go with the commit.
	letters []Letter
}

// exec runs a statement and returns the number of rows it changed.
func (t *tx) exec(query string, args ...any) (changed int64) {
	if t.err != nil || query == "" {
		return 0
	}
	changed, t.err = t.run.exec(query, args)
	if changed > 0 {
		t.announceChange(query)
	}
	return changed
}

func (t *tx) announceChange(query string) {
	topics, known := t.w.topics[query]
	if !known {
		topics = topicsOf(query)
		t.w.topics[query] = topics
	}
	for _, topic := range topics {
		t.announce(topic)
	}
}

func (t *tx) announce(topic string) {
	if !slices.Contains(t.topics, topic) {
		t.topics = append(t.topics, topic)
	}
}

// execEither is exec for a statement that differs. An engine with no wording does nothing.
func (t *tx) execEither(q dialects, args ...any) int64 { return t.exec(t.w.engine.pick(q), args...) }

// change commits one statement, and returns ErrNotFound if it touched no row.
func (s *Store) change(ctx context.Context, query string, args ...any) error {
	var rows int64
	err := s.writer.do(ctx, func(t *tx) { rows = t.exec(query, args...) })
	if err == nil && rows == 0 {
		return ErrNotFound
	}
	return err
}

// A Time is stored as Unix milliseconds, or as 0 if it is zero, and shown as a time.
type Time struct{ time.Time }

// Scan implements [sql.Scanner].
func (t *Time) Scan(value any) error {
	ms, ok := value.(int64)
	if !ok {
		return fmt.Errorf("a time column holds %T", value)
	}
	t.Time = time.Time{}
	if ms != 0 {
		t.Time = time.UnixMilli(ms)
	}
	return nil
}

func (t Time) stored() int64 { return max(t.UnixMilli(), 0) }

func now() int64 { return time.Now().UnixMilli() }
