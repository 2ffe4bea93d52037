package connectors

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/time/rate"

	"github.com/parley/parley/internal/transport/outbound"
)

const (
	callTimeout = 30 * time.Second
	// uploadBytesPerSecond is the slowest link on which a file still gets through.
	uploadBytesPerSecond = 64 << 10
	laneBurst            = 3
	// busyCalls is the number of a bot's calls in flight past which only answers join them.
	busyCalls = 16
)

type laneKey struct{ bot, chat string }

// A lane is the one gate through which every call for a chat passes.
type lane struct {
	laneKey
	gate chan struct{} // holds a token while a call is made
	// Guarded by gate.
	limiter     *rate.Limiter
	closedUntil time.Time

	// Guarded by Hub.mu.
	users             int
	keepUntil         time.Time
	delivering, woken bool
	lastNotice        string
	noticedAt         time.Time
}

// openLane returns a chat's lane, which is kept at least until closeLane.
func (h *Hub) openLane(bot, chat string) *lane {
	h.mu.Lock()
	defer h.mu.Unlock()
	key := laneKey{bot, chat}
	if h.lanes[key] == nil {
		if len(h.lanes) >= h.sweepAt {
			now := time.Now()
			maps.DeleteFunc(h.lanes, func(_ laneKey, l *lane) bool { return l.users == 0 && now.After(l.keepUntil) })
			h.sweepAt = 2*len(h.lanes) + 64
		}
		h.lanes[key] = &lane{laneKey: key, gate: make(chan struct{}, 1)}
	}
	h.lanes[key].users++
	return h.lanes[key]
}

func (h *Hub) closeLane(l *lane) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l.users--
	h.keepLocked(l, time.Minute)
}

func (h *Hub) keepLocked(l *lane, d time.Duration) {
	if until := time.Now().Add(d); until.After(l.keepUntil) {
		l.keepUntil = until
	}
}

// A priority says how a call treats a busy gate.
type priority int

const (
	essential priority = iota // waits its turn
	droppable                 // is dropped unless it would leave room for an answer
	unmetered                 // is dropped only while the chat is closed or in use, or the bot is busy
)

var errDropped = errors.New("dropped to stay within the platform's limits")

// pass makes a call when the chat's limits allow it. ctx bounds the wait; the
// call itself is cut short only by its deadline or by the hub's end, since a
// send that is abandoned may still arrive.
func (h *Hub) pass(ctx context.Context, l *lane, bot *Bot, p Post, prio priority, call func(context.Context) error) error {
	if prio != essential && bot.calls.Load() >= busyCalls {
		return errDropped
	}
	select {
	case l.gate <- struct{}{}:
	default:
		if prio != essential {
			return errDropped
		}
		select {
		case l.gate <- struct{}{}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	defer func() { <-l.gate }()

	if err := l.await(ctx, h.idling, bot, p.Group, prio); err != nil {
		return err
	}
	if maySend := h.options.MaySend; maySend != nil {
		if err := maySend(bot.name); err != nil {
			return &SendError{Err: err}
		}
	}
	timeout := callTimeout + time.Duration(len(p.File)/uploadBytesPerSecond)*time.Second
	if prio != essential {
		timeout = 5 * time.Second // the answer waits behind it
	}
	callCtx, cancel := context.WithTimeout(h.ctx, timeout)
	defer cancel()
	bot.calls.Add(1)
	err := call(callCtx)
	bot.calls.Add(-1)
	var failure *SendError
	if errors.As(err, &failure) && failure.RetryAfter > 0 {
		l.closedUntil = time.Now().Add(failure.RetryAfter)
		h.mu.Lock()
		h.keepLocked(l, failure.RetryAfter)
		h.mu.Unlock()
	}
	return err
}

func (l *lane) await(ctx, idling context.Context, bot *Bot, group bool, prio priority) error {
	if wait := time.Until(l.closedUntil); wait > 0 {
		if prio != essential {
			return errDropped
		}
		waiting, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(idling, cancel)()
		if !outbound.Sleep(waiting, wait) {
			return waiting.Err()
		}
	}
	if !bot.config.Pacing || prio == unmetered {
		return nil
	}
	if l.limiter == nil {
		limits := bot.platform.Limits()
		l.limiter = rate.NewLimiter(rate.Every(limits.Private), laneBurst)
		if group {
			l.limiter.SetLimit(rate.Every(limits.Group))
		}
	}
	if prio == droppable && (l.limiter.Tokens() < 2 || bot.overall.Tokens() < 2) {
		return errDropped
	}
	if err := l.limiter.Wait(ctx); err != nil {
		return err
	}
	return bot.overall.Wait(ctx)
}

// pause waits before another try, and reports whether ctx outlasted the wait.
func pause(ctx context.Context, failures int, atLeast time.Duration) bool {
	return outbound.Sleep(ctx, max(atLeast, outbound.Backoff(failures, 250*time.Millisecond, 30*time.Second)))
}
