package mcpclient

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/parley/parley/internal/transport/outbound"
)

const maxProcessesOfOne = 8

var errNoSlot = errors.New("too many people's servers are busy (limits.personalProcesses); try again shortly")

// slots bound the processes and containers that run for single people.
type slots struct {
	mu      sync.Mutex
	holders []*connection
}

// take waits for room for a connection's process, and ends the longest idle one to make it.
func (s *slots) take(c *connection) error {
	for !s.tryTake(c) {
		if !outbound.Sleep(c.ctx, 50*time.Millisecond) {
			return errNoSlot
		}
	}
	return nil
}

func (s *slots) tryTake(c *connection) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	rivals := slices.DeleteFunc(slices.Clone(s.holders), func(other *connection) bool { return other.person != c.person })
	if len(rivals) < maxProcessesOfOne {
		if len(s.holders) < c.manager.options.Config().Agent.Limits.PersonalProcesses {
			s.holders = append(s.holders, c)
			return true
		}
		rivals = s.holders
	}
	var oldest *connection
	var oldestSince time.Time
	for _, other := range rivals {
		if other.ctx.Err() != nil {
			return false // it is leaving
		}
		if since, idle := other.idleSince(); idle && (oldest == nil || since.Before(oldestSince)) {
			oldest, oldestSince = other, since
		}
	}
	if oldest != nil {
		oldest.endIfIdle()
	}
	return false
}

func (s *slots) release(c *connection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holders = slices.DeleteFunc(s.holders, func(other *connection) bool { return other == c })
}

func (c *connection) idleSince() (since time.Time, idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.usedAt, c.users == 0
}

func (c *connection) endIfIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.users == 0 {
		c.cancel()
	}
}
