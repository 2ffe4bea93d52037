package turns

import (
	"context"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
)

// recessTime is how long the server must live without a message for that to be found guilty.
const recessTime = 3 * time.Second

// A recess comes before a verdict, and holds all restored work back. A server
// that dies even so has another cause, and that death clears the accused.
type recess struct {
	// accused and begun are guarded by Queue.mu. Nobody joins a recess that has begun.
	accused []*Entry
	begun   bool
	over    chan struct{}
}

func (q *Queue) accuseLocked(e *Entry) {
	if q.dock.recess == nil || q.dock.recess.begun {
		q.dock.recess = &recess{over: make(chan struct{})}
	}
	q.dock.recess.accused = append(q.dock.recess.accused, e)
}

// awaitRecess begins the recess, if one is due.
func (e *Entry) awaitRecess(ctx context.Context) error {
	if !e.Resumed {
		return nil
	}
	q := e.queue
	q.mu.Lock()
	r := q.dock.recess
	if r != nil && !r.begun {
		r.begun = true
		q.workers.Go(func() { q.hold(r) })
	}
	q.mu.Unlock()
	if r == nil {
		return nil
	}
	select {
	case <-r.over:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// hold lifts the blame of the accused for the length of a recess. It is back on
// disk before other work goes on, so that no later death clears them.
func (q *Queue) hold(r *recess) {
	defer close(r.over)
	ctx := context.WithoutCancel(q.running)
	var lifted []*Entry
	for _, e := range r.accused {
		err := q.inbox.CountCrashes(ctx, e.Key, -e.blame)
		if err == nil {
			lifted = append(lifted, e)
		}
	}
	outbound.Sleep(q.starting, recessTime)
	for _, e := range lifted {
		_ = q.inbox.CountCrashes(ctx, e.Key, e.blame) // at worst it is tried afresh
	}
}
