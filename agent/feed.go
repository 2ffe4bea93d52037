package agent

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/parley/parley/internal/base/notice"
)

const (
	maxBuffered = 1024
	// feedPace spares a fast stream from sending the whole text for each token.
	feedPace = 25 * time.Millisecond
)

// A Feed carries a turn's events to a reader that may be slow. Text and
// progress that the reader has not reached are replaced by the newer.
type Feed struct {
	mu      sync.Mutex
	pending []Event
	wake    chan struct{}
}

// NewFeed returns an empty feed.
func NewFeed() *Feed { return &Feed{wake: make(chan struct{}, 1)} }

// Observe is the function to give to [Agent.Submit].
func (f *Feed) Observe(e Event) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := len(f.pending)
	if n > 0 && f.pending[n-1].Kind == e.Kind && (e.Kind == EventText || e.Kind == EventToolProgress) {
		f.pending = f.pending[:n-1]
	} else if n == maxBuffered {
		f.pending = slices.Delete(f.pending, 0, 1)
	}
	f.pending = append(f.pending, e)
	notice.Ring(f.wake)
}

func (f *Feed) take() []Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	events := f.pending
	f.pending = nil
	return events
}

// Events yields the events of the ticket's turn. The last is EventDone, unless ctx ends first.
func (f *Feed) Events(ctx context.Context, t *Ticket) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for done := false; !done; {
			select {
			case <-f.wake:
				select {
				case <-time.After(feedPace):
				case <-t.Done():
				}
			case <-t.Done():
				done = true
			case <-ctx.Done():
				return
			}
			for _, e := range f.take() {
				if e.Kind != EventDone && !yield(e) {
					return
				}
			}
		}
		answer := t.Answer()
		yield(Event{Kind: EventDone, Text: answer.Text, Failed: answer.Status == Failed || answer.Status == Interrupted})
	}
}
