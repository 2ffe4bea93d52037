package generate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/transport/outbound"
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

// A candidate is a model that may be asked for this message.
type candidate struct {
	*prompt.Model
	readyAt time.Time
	failure *model.Error // its latest
}

// candidates puts the models that failed lately last.
func (g *Generator) candidates(models []prompt.Model) []*candidate {
	var ready, cool []*candidate
	for i := range models {
		m := &models[i]
		if g.service.cooling.active(m.Name) {
			cool = append(cool, &candidate{Model: m})
		} else {
			ready = append(ready, &candidate{Model: m})
		}
	}
	return append(ready, cool...)
}

// withFallback asks one model after another until one answers. A model that
// might recover is tried again when the others have had their chance.
func (g *Generator) withFallback(ctx context.Context, scene *Scene, ask Ask) (*Draft, error) {
	clear(g.failures)
	all := g.candidates(scene.Models)
	for queue := slices.Clone(all); len(queue) > 0; {
		next := queue[0]
		queue = queue[1:]
		if err := scene.Pause(ctx, time.Until(next.readyAt)); err != nil {
			return nil, err
		}
		draft, err := g.ask(ctx, scene, next.Model, ask)
		failure, failed := errors.AsType[*model.Error](err)
		if !failed {
			return draft, err
		}
		scene.Show("")
		next.failure = failure
		g.failures[next.Name]++
		if failure.Failure == model.Transient || failure.Failure == model.Denied {
			g.service.cooling.start(next.Name, failure.RetryAfter)
		}
		if n := g.failures[next.Name]; failure.Failure == model.Transient && !ask.Once && n < maxAttempts && failure.RetryAfter <= maxRetryWait {
			next.readyAt = time.Now().Add(cmp.Or(failure.RetryAfter, outbound.Backoff(n, 500*time.Millisecond, 8*time.Second)))
			queue = append(queue, next)
			slices.SortStableFunc(queue, func(a, b *candidate) int { return a.readyAt.Compare(b.readyAt) })
		}
	}
	// An outage of one model must not get the message rejected for another's refusal.
	reported := all[0].failure
	for _, c := range all {
		if c.failure.Failure == model.Transient {
			reported = c.failure
		}
	}
	return nil, reported
}
