package turns

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Each death of the process blames the messages that were running, by how clearly
// it points to each. The sum is the inbox's count of crashes. It is raised before
// a run, and lowered if a death would no longer be that run's doing.
const (
	sharedBlame = 1  // it could have been any of them
	trialBlame  = 5  // it was the one suspect, beside other work
	soleBlame   = 10 // it was all the work there was

	// Suspects start one at a time, so that the next death points to one of them.
	suspectBlame = 2 * sharedBlame
	guiltyBlame  = 3 * soleBlame
	// trialTime is how long a suspect that is only slow holds up the next.
	trialTime = 3 * time.Second
)

// ErrGuilty means that a message has brought the server down too often to be tried again.
var ErrGuilty = errors.New("the message is set aside")

// Restore queues a message that an earlier run accepted, with the blame that it has so far.
func (q *Queue) Restore(e *Entry, blame int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e.Resumed, e.blame = true, blame
	if blame >= guiltyBlame {
		q.accuseLocked(e)
	}
	q.enqueueLocked(e)
}

// RepairFirst has a conversation's log mended before anything else is done there.
func (q *Queue) RepairFirst(name string, repair func(ctx context.Context)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.conversationLocked(name).repair = repair
}

// Restored says that all is restored. That work goes on at [Queue.Resume], or
// when its conversation gets a new message.
func (q *Queue) Restored() {
	q.mu.Lock()
	defer q.mu.Unlock()
	var heads []*Entry
	for _, c := range q.conversations {
		if head := c.current(); head != nil {
			heads = append(heads, head)
		}
	}
	if len(heads) == 1 {
		heads[0].alone = true
	}
	// The prime suspect goes first, to be cleared or convicted by deaths in a row.
	suspects := slices.DeleteFunc(heads, func(e *Entry) bool { return !e.isSuspect() })
	if len(suspects) == 0 {
		return
	}
	longest := trialTime
	if q.dock.recess != nil {
		longest += recessTime
	}
	q.dock.seat <- struct{}{}
	q.dock.prime = slices.MaxFunc(suspects, func(a, b *Entry) int { return a.blame - b.blame })
	q.dock.prime.sit(longest)
}

func (e *Entry) isSuspect() bool { return e.blame >= suspectBlame && e.blame < guiltyBlame }

// Resume goes on with every conversation, beside new traffic.
func (q *Queue) Resume() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for name := range q.conversations {
		q.wakeLocked(name)
	}
}

func (q *Queue) repair(c *conversation) {
	q.mu.Lock()
	repair := c.repair
	c.repair = nil
	q.mu.Unlock()
	const nobody = "" // so that the repairs together are as one person's work
	if repair == nil || q.slots.Acquire(q.starting, nobody) != nil {
		return
	}
	defer q.slots.Release(nobody)
	repair(q.running)
}

// A dock seats one suspect at a time.
type dock struct {
	seat chan struct{}
	// prime has the seat from the start.
	prime *Entry
	// last is the suspect that sat there last. It is guarded by seat.
	last *Entry
	// solitary is a suspect beside which no turn has started. It is guarded by Queue.mu.
	solitary *Entry
	// recess is the latest, if there has been one. It is guarded by Queue.mu.
	recess *recess
}

// awaitTrial holds a suspect back until it can start by itself.
func (e *Entry) awaitTrial(ctx context.Context) error {
	dock := &e.queue.dock
	if !e.isSuspect() || e == dock.prime {
		return nil
	}
	select {
	case dock.seat <- struct{}{}:
	default:
		e.excuse(ctx)
		select {
		case dock.seat <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	if dock.last != nil {
		dock.last.lowerStake(sharedBlame)
	}
	e.sit(trialTime)
	return nil
}

// sit keeps the seat, which has been taken for the entry, until its turn ends or has been slow.
func (e *Entry) sit(longest time.Duration) {
	dock := &e.queue.dock
	dock.last = e
	free := sync.OnceFunc(func() { <-dock.seat })
	timer := time.AfterFunc(longest, free)
	e.leaveDock = func() {
		timer.Stop()
		free()
	}
}

// excuse lifts the suspicion from a message while it waits, since a death then speaks for it.
func (e *Entry) excuse(ctx context.Context) {
	err := e.queue.inbox.CountCrashes(ctx, e.Key, -e.blame)
	if err == nil {
		e.excused = e.blame
	}
}

// Stake records the blame that a message gets if the process dies in its turn.
// begun says whether the log has lines of it. A first run leaves no other mark,
// which spares every turn that does not crash a commit.
func (e *Entry) Stake(ctx context.Context, begun bool) error {
	if e.blame >= guiltyBlame {
		return ErrGuilty
	}
	e.queue.endSolitude()
	weight, firstRun := e.weight(), 0
	if e.blame == 0 && begun {
		firstRun = weight
	}
	if e.Resumed {
		if err := e.queue.inbox.CountCrashes(ctx, e.Key, e.excused+firstRun+weight); err != nil {
			return nil // at worst it gets one more try
		}
	}
	q := e.queue
	q.mu.Lock()
	e.staked = weight
	if weight == soleBlame && !e.alone {
		q.dock.solitary = e
	}
	q.mu.Unlock()
	if q.slots.Taken() > 1 { // one may have started during the commit
		q.endSolitude()
	}
	return nil
}

func (e *Entry) weight() int {
	suspect := e.isSuspect()
	switch {
	case e.alone, suspect && e.queue.slots.Taken() == 1:
		return soleBlame
	case suspect:
		return trialBlame
	}
	return sharedBlame
}

// endSolitude lowers the stake of a suspect that ran by itself, now that another turn does too.
func (q *Queue) endSolitude() {
	q.mu.Lock()
	solitary := q.dock.solitary
	q.dock.solitary = nil
	q.mu.Unlock()
	if solitary != nil {
		solitary.lowerStake(trialBlame)
	}
}

// lowerStake is for when a death would no longer be the message's doing, or not its alone.
func (e *Entry) lowerStake(to int) {
	q := e.queue
	q.mu.Lock()
	excess := max(e.staked-to, 0)
	e.staked -= excess
	open := q.open[e.Key] == e
	q.mu.Unlock()
	if excess > 0 && open {
		_ = q.inbox.CountCrashes(context.WithoutCancel(q.running), e.Key, -excess) // at worst it counts
	}
}
