// Package fair shares a number of slots between people. It touches nothing else.
package fair

import (
	"context"
	"slices"
	"sync"
)

const (
	// One slot in reservedPart is kept for those who hold fewer than modestShare.
	reservedPart = 8
	modestShare  = 2
)

// Slots is a semaphore that one person cannot exhaust: a free slot goes to the
// waiting person who holds the fewest, and the last ones only to those who hold
// next to none. The zero value has no slots. It is safe for concurrent use.
type Slots struct {
	mu          sync.Mutex
	size, taken int
	held        map[string]int // by person
	waiting     []*waiter
}

type waiter struct {
	person  string
	granted chan struct{}
}

// Acquire waits for a slot. Each person's requests are granted in order.
func (s *Slots) Acquire(ctx context.Context, person string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	w := &waiter{person, make(chan struct{})}
	s.change(func() { s.waiting = append(s.waiting, w) })
	select {
	case <-w.granted:
		return nil
	case <-ctx.Done():
	}
	s.change(func() {
		if i := slices.Index(s.waiting, w); i >= 0 {
			s.waiting = slices.Delete(s.waiting, i, i+1)
		} else {
			s.releaseLocked(person)
		}
	})
	return context.Cause(ctx)
}

// Release gives back a slot that the person acquired.
func (s *Slots) Release(person string) { s.change(func() { s.releaseLocked(person) }) }

// Resize sets the number of slots. Those that are taken stay so.
func (s *Slots) Resize(size int) { s.change(func() { s.size = size }) }

// Taken counts the slots in use.
func (s *Slots) Taken() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.taken
}

func (s *Slots) releaseLocked(person string) {
	s.taken--
	s.held[person]--
	if s.held[person] == 0 {
		delete(s.held, person)
	}
}

// change runs do, and then grants what can be granted.
func (s *Slots) change(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
	for len(s.waiting) > 0 && s.taken < s.size {
		i := s.neediestLocked()
		w := s.waiting[i]
		reserved := (s.size + reservedPart - 1) / reservedPart
		if s.size-s.taken <= reserved && s.held[w.person] >= modestShare {
			return
		}
		if s.held == nil {
			s.held = map[string]int{}
		}
		s.taken++
		s.held[w.person]++
		s.waiting = slices.Delete(s.waiting, i, i+1)
		close(w.granted)
	}
}

// neediestLocked finds the first waiter among those whose person holds the fewest.
func (s *Slots) neediestLocked() (best int) {
	for i, w := range s.waiting {
		if s.held[w.person] == 0 {
			return i
		}
		if s.held[w.person] < s.held[s.waiting[best].person] {
			best = i
		}
	}
	return best
}
