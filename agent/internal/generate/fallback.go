package agent

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/outbound"
)

const (
	maxAttempts  = 4 // for each model, in one step
	maxRetryWait = 2 * time.Minute
	// coolDown is how long a model that failed goes to the end of every list.
	coolDown = 30 * time.Second
)

// cooling remembers which models failed lately.
type cooling struct {
	mu    sync.Mutex
	until map[string]time.Time
}

func (c *cooling) start(name string, atLeast time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.until == nil {
		c.until = map[string]time.Time{}
	}
	c.until[name] = time.Now().Add(max(coolDown, atLeast))
}

func (c *cooling) active(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Now().Before(c.until[name])
}

// models lists the turn's models in order of preference.
func (t *turn) models() []string {
	return t.settings.modelsFor(t.assistant.Models, t.log.State().Model)
}

func (s *Settings) modelsFor(listed []string, chosen string) []string {
	if _, ok := s.Models[chosen]; !ok {
		return listed
	}
	return append([]string{chosen}, slices.DeleteFunc(slices.Clone(listed), func(name string) bool { return name == chosen })...)
}

// withFallback runs try with one model after another until it works. A model
// that might recover is tried again when the others have had their chance.
func (t *turn) withFallback(ctx context.Context, try func(name string) error) error {
	type candidate struct {
		name    string
		readyAt time.Time
	}
	var ready, cool []candidate
	for _, name := range t.models() {
		if t.cooling.active(name) {
			cool = append(cool, candidate{name: name})
		} else {
			ready = append(ready, candidate{name: name})
		}
	}
	clear(t.failures)
	order, latest := append(ready, cool...), map[string]*model.Error{}
	for queue := slices.Clone(order); len(queue) > 0; {
		next := queue[0]
		queue = queue[1:]
		if err := t.pauseUntil(ctx, next.readyAt); err != nil {
			return err
		}
		err := try(next.name)
		var failure *model.Error
		if !errors.As(err, &failure) {
			return err
		}
		t.emit(Event{Kind: EventText, Text: t.textWith("")})
		latest[next.name] = failure
		if failure.Failure == model.Transient || failure.Failure == model.Denied {
			t.cooling.start(next.name, failure.RetryAfter)
		}
		t.failures[next.name]++
		if n := t.failures[next.name]; failure.Failure == model.Transient && t.outages == 0 && n < maxAttempts && failure.RetryAfter <= maxRetryWait {
			next.readyAt = time.Now().Add(cmp.Or(failure.RetryAfter, outbound.Backoff(n, 500*time.Millisecond, 8*time.Second)))
			queue = append(queue, next)
			slices.SortStableFunc(queue, func(a, b candidate) int { return a.readyAt.Compare(b.readyAt) })
		}
	}
	// An outage of one model must not get the message rejected for another's refusal.
	var reported *model.Error
	for _, c := range order {
		if reported == nil || latest[c.name].Failure == model.Transient {
			reported = latest[c.name]
		}
	}
	return reported
}

// pauseUntil lends the turn's slot to others while it waits.
func (t *turn) pauseUntil(ctx context.Context, at time.Time) error {
	if wait := time.Until(at); wait > 0 {
		t.yieldSlot()
		outbound.Sleep(ctx, wait)
	}
	return cmp.Or(context.Cause(ctx), t.takeSlot(ctx))
}
