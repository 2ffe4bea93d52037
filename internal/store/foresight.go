package store

import (
	"context"
	"sync"
	"sync/atomic"
)

// A foresight tells that a message is new before its commit has reached the disk.
type foresight struct {
	known   chan struct{}
	once    sync.Once
	pending atomic.Bool
}

type foresightKey struct{}

// Foresee returns a context for one [Store.Accept]. committing waits until that
// has found the message to be new, or has ended, and reports whether it is still
// waiting for the disk. Work that can be thrown away may start then.
func Foresee(ctx context.Context) (_ context.Context, committing func() bool) {
	f := &foresight{known: make(chan struct{})}
	return context.WithValue(ctx, foresightKey{}, f), func() bool {
		<-f.known
		return f.pending.Load()
	}
}

func foresightIn(ctx context.Context) *foresight {
	f, _ := ctx.Value(foresightKey{}).(*foresight)
	return f
}

// tell takes a nil foresight too.
func (f *foresight) tell(pending bool) {
	if f != nil {
		f.pending.Store(pending)
		f.once.Do(func() { close(f.known) })
	}
}
