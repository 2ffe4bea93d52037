package agent

import (
	"context"
	"sync"
	"time"

	"github.com/parley/parley/internal/outbound"
	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
)

// Each death of the process blames the messages that were running, a little if
// it could have been any of them, and much if it points to one. The sum is the
// inbox's count of crashes. It is raised before a run and lowered if the run ends well.
const (
	sharedBlame = 1
	soleBlame   = 10
	// Suspects start one at a time, so that the next death points to one of them.
	suspectBlame = 2 * sharedBlame
	guiltyBlame  = 3 * soleBlame
	// trialTime is how long a suspect that is only slow holds up the next.
	trialTime = 3 * time.Second
)

// A dock seats one suspect at a time.
type dock struct {
	seat chan struct{}
	// last is the suspect that sat there last. It is guarded by seat.
	last *Ticket
}

// awaitTrial holds a suspect back until it can start by itself. leave must be called.
func (a *Agent) awaitTrial(ctx context.Context, t *Ticket) (leave func(), err error) {
	if t.blame < suspectBlame || t.blame >= guiltyBlame {
		return func() {}, nil
	}
	outbound.Sleep(ctx, time.Duration(t.blame)*2*time.Millisecond) // the least suspect queue first
	select {
	case a.dock.seat <- struct{}{}:
	case <-ctx.Done():
		return func() {}, context.Cause(ctx)
	}
	if a.dock.last != nil {
		a.lowerStake(a.dock.last, sharedBlame)
	}
	a.dock.last = t
	free := sync.OnceFunc(func() { <-a.dock.seat })
	timer := time.AfterFunc(trialTime, free)
	return func() {
		timer.Stop()
		free()
	}, nil
}

// stake records the blame that a message gets if the process dies in its turn.
// begun says whether the log has lines of it. A first run leaves no other mark,
// which spares every turn that does not crash a commit.
func (a *Agent) stake(ctx context.Context, t *Ticket, begun bool) error {
	if t.blame >= guiltyBlame {
		return refusal(t.message.Caller, words.SetAside, text.Code(text.Clip(t.message.Text, 60)))
	}
	weight, firstRun := sharedBlame, 0
	if t.alone || t.blame >= suspectBlame {
		weight = soleBlame
	}
	if t.blame == 0 && begun {
		firstRun = weight
	}
	if t.resumed && a.options.Store.CountCrashes(ctx, t.message.Key, firstRun+weight) != nil {
		return nil // at worst it gets one more try
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	t.staked = weight
	return nil
}

// pardon takes a stake back, when a death would not be the message's doing.
func (a *Agent) pardon(t *Ticket) { a.lowerStake(t, 0) }

func (a *Agent) lowerStake(t *Ticket, to int) {
	a.mu.Lock()
	excess := max(t.staked-to, 0)
	t.staked -= excess
	open := a.tickets[t.message.Key] == t
	a.mu.Unlock()
	if excess > 0 && open {
		_ = a.options.Store.CountCrashes(context.WithoutCancel(a.ctx), t.message.Key, -excess) // at worst it counts
	}
}
