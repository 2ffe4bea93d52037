// Package notice tells whoever listens that something has changed. A notice is
// only a topic, and those that a listener has not reached are merged. It does no I/O.
package notice

import (
	"maps"
	"slices"
	"sync"
)

// A Board passes notices on. The zero value is ready, and it is safe for concurrent use.
type Board struct {
	mu        sync.RWMutex
	listeners []*Listener
}

// A Listener collects the topics that it wants.
type Listener struct {
	board *Board
	wants func(topic string) bool
	ready chan struct{}

	mu      sync.Mutex
	pending map[string]bool
}

// Post announces topics. It does not block.
func (b *Board) Post(topics ...string) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, l := range b.listeners {
		for _, topic := range topics {
			if l.wants(topic) {
				l.add(topic)
			}
		}
	}
}

// Listen returns a listener, which must be closed. wants must not block.
func (b *Board) Listen(wants func(topic string) bool) *Listener {
	l := &Listener{board: b, wants: wants, ready: make(chan struct{}, 1), pending: map[string]bool{}}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.listeners = append(b.listeners, l)
	return l
}

// For is [Board.Listen] for topics that are known beforehand.
func (b *Board) For(topics ...string) *Listener {
	return b.Listen(func(topic string) bool { return slices.Contains(topics, topic) })
}

func (l *Listener) add(topic string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending[topic] = true
	Ring(l.ready)
}

// Ready signals that there may be topics to take.
func (l *Listener) Ready() <-chan struct{} { return l.ready }

// Take returns the topics posted since it was last called.
func (l *Listener) Take() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	topics := slices.Sorted(maps.Keys(l.pending))
	clear(l.pending)
	return topics
}

// Close ends the listening.
func (l *Listener) Close() {
	l.board.mu.Lock()
	defer l.board.mu.Unlock()
	l.board.listeners = slices.DeleteFunc(l.board.listeners, func(other *Listener) bool { return other == l })
}

// Ring signals on a channel that has room for one, unless a signal is waiting there already.
func Ring(bell chan<- struct{}) {
	select {
	case bell <- struct{}{}:
	default:
	}
}
