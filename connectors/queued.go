package connectors

import (
	"context"
	"errors"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	// queuedAfter is how long a message waits before it is marked as queued.
	queuedAfter = 3 * time.Second
	// maxQueuedSigns bounds the marks on show, each of which has a goroutine.
	maxQueuedSigns = 256
	// quietTries is how often a mark's removal looks for a gap between a chat's other calls.
	quietTries = 25
)

// A queueMarker is a [Platform] that can show, without a message, that p.ReplyTo waits for its turn.
type queueMarker interface {
	MarkQueued(ctx context.Context, p Post) (undo func(context.Context) error, err error)
	// UnmarkQueued takes away a mark whose undo is lost.
	UnmarkQueued(ctx context.Context, p Post) error
}

// A queuedSign follows one waiting message.
type queuedSign struct {
	hub    *Hub
	bot    string
	ticket *agent.Ticket
	where  leftover
}

// noteRunning records that a message's own turn has begun, until ended is called.
func (h *Hub) noteRunning(key string) (ended func()) {
	h.running.Store(key, true)
	if timer, isDue := h.dueSigns.LoadAndDelete(key); isDue { // which would keep the message in memory
		timer.(*time.Timer).Stop()
	}
	return func() { h.running.Delete(key) }
}

// signIfQueued marks an accepted message if it is still waiting in a few seconds.
func (b *Bot) signIfQueued(m agent.Message, ticket *agent.Ticket) {
	marker, can := b.platform.(queueMarker)
	if !can || m.PlatformID == "" || m.Edits != "" {
		return
	}
	s := queuedSign{b.hub, b.name, ticket, leftover{Chat: m.Caller.Chat, Topic: m.Caller.Topic, Group: m.Caller.Group, ReplyTo: m.PlatformID, Queued: m.Key}}
	if !s.waiting() {
		return
	}
	b.hub.dueSigns.Store(m.Key, time.AfterFunc(queuedAfter, func() {
		b.hub.dueSigns.Delete(s.where.Queued)
		s.start(func() { s.show(marker) })
	}))
}

// adoptQueuedSign takes over the mark that an earlier run put on a message, if that still waits.
func (h *Hub) adoptQueuedSign(bot *Bot, l leftover, forget func()) bool {
	ticket, err := bot.agent.Follow(h.ctx, l.Queued)
	if err != nil || ticket == nil {
		return false
	}
	s := queuedSign{h, bot.name, ticket, l}
	return s.start(func() {
		if s.awaitTurn() && h.clear(s.bot, l) {
			forget()
		}
	})
}

// start runs do in the background, if the message waits and there is room for another sign.
func (s queuedSign) start(do func()) bool {
	if !s.waiting() {
		return false
	}
	select {
	case s.hub.queuedSigns <- struct{}{}:
	default:
		return false
	}
	return s.hub.spawn(func() {
		defer func() { <-s.hub.queuedSigns }()
		do()
	})
}

func (s queuedSign) done() bool {
	select {
	case <-s.ticket.Done():
		return true
	default:
		return false
	}
}

func (s queuedSign) waiting() bool {
	_, running := s.hub.running.Load(s.where.Queued)
	return !running && !s.done()
}

// awaitTurn reports false if the message is left waiting for the next run.
func (s queuedSign) awaitTurn() bool {
	for s.waiting() {
		if !outbound.Sleep(s.hub.idling, viewTick) && s.waiting() {
			return false
		}
	}
	return !s.done() || s.ticket.Answer().Status != agent.Interrupted
}

func (s queuedSign) show(marker queueMarker) {
	forget := s.hub.remember(s.bot, s.where)
	var undo func(context.Context) error
	mark := func(ctx context.Context) (err error) {
		undo, err = marker.MarkQueued(ctx, s.where.post())
		return err
	}
	err := s.callQuietly(mark, func(int) bool { return s.waiting() })
	if errors.Is(err, errDropped) || IsFinal(err) { // as where reactions are turned off
		forget()
		return
	}
	// After any other fault the mark may be there all the same.
	if !s.awaitTurn() {
		return
	}
	removed := undo != nil && s.callQuietly(undo, func(tries int) bool { return tries < quietTries }) == nil
	if removed || s.hub.clear(s.bot, s.where) {
		forget()
	}
}

// callQuietly makes a call in a gap between the chat's others, so that it takes no answer's place.
func (s queuedSign) callQuietly(call func(context.Context) error, goOn func(tries int) bool) error {
	bot, err := s.hub.bot(s.bot)
	if err != nil {
		return errDropped
	}
	l := s.hub.openLane(s.bot, s.where.Chat)
	defer s.hub.closeLane(l)
	for tries := 0; goOn(tries); tries++ {
		err := s.hub.pass(s.hub.ctx, l, bot, s.where.post(), unmetered, call)
		if !errors.Is(err, errDropped) || !outbound.Sleep(s.hub.idling, viewTick) {
			return err
		}
	}
	return errDropped
}
