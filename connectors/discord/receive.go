package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/bwmarrin/discordgo"
	"github.com/gorilla/websocket"
	"golang.org/x/sync/errgroup"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	// maxBatch is the most events that share a commit, and the most messages in a page of history.
	maxBatch   = 100
	maxHelpers = 32
	// quickReconnects is how many connections in a row may end early before that counts as a fault.
	quickReconnects = 3
)

// The gateway's closing codes.
const (
	closeToken            = 4004
	closeBadSeq           = 4007
	closeTimedOut         = 4009
	closeFirstFatal       = 4010
	closeDisallowedIntent = 4014
)

// A receiver is one call of Receive.
type receiver struct {
	*Platform
	bot     *connectors.Bot
	health  func(error)
	app     application
	helpers errgroup.Group
	position
	arrears arrears
	// live is false while what arrives was written during an absence.
	live bool
}

// Receive implements [connectors.Platform] on the gateway. Once Discord has
// refused the token or an intent, it returns that error without calling again.
func (p *Platform) Receive(ctx context.Context, bot *connectors.Bot, health func(error)) (err error) {
	if p.fatal != nil {
		return p.fatal
	}
	defer p.client.CloseIdleConnections()
	r := &receiver{Platform: p, bot: bot, health: health}
	r.helpers.SetLimit(maxHelpers)
	defer func() { _ = r.helpers.Wait() }() // they log their own faults
	r.app, err = get[application](ctx, p, "/applications/@me")
	if err == nil {
		err = r.load(ctx)
	}
	if err == nil && !p.menuSet.Load() {
		r.help(ctx, "the slash commands could not be set", r.setMenu)
	}
	for quick := 0; err == nil; quick++ {
		began := time.Now()
		var again bool
		again, err = r.connect(ctx)
		if time.Since(began) > time.Minute {
			quick = 0
		}
		if again && quick < quickReconnects && outbound.Sleep(ctx, time.Duration(quick)*time.Second) {
			err = nil
		}
	}
	if failure, ok := errors.AsType[*connectors.SendError](err); ok && failure.RetryAfter > 0 {
		health(err)
		outbound.Sleep(ctx, failure.RetryAfter)
	}
	return err
}

// help runs a call beside the stream of events.
func (r *receiver) help(ctx context.Context, complaint string, do func(context.Context) error) {
	r.helpers.Go(func() error {
		if err := do(ctx); err != nil && ctx.Err() == nil {
			r.bot.Logger().Warn(complaint, "err", err)
		}
		return nil
	})
}

// connect holds one connection. again means that it ended in the ordinary course of things.
func (r *receiver) connect(ctx context.Context) (again bool, err error) {
	r.readsContent.Store(r.app.readsContent() && !r.contentRefused)
	intents := basicIntents
	if r.readsContent.Load() {
		intents |= discordgo.IntentMessageContent
	}
	if r.Session.ID == "" || r.Session.Intents != intents {
		r.Session = session{Intents: intents}
	}
	if r.Session.URL == "" {
		r.Session.URL, err = r.gatewayURL(ctx)
		if err != nil {
			return false, err
		}
	}
	s, err := r.dial(ctx, r.Session)
	if err != nil {
		r.Session.URL = "" // the session's own address may be gone, and the common one resumes too
		return r.Session.ID != "", err
	}
	defer s.close()
	r.live = false
	for err == nil {
		select {
		case first, open := <-s.events:
			if !open {
				return r.ended(s.err)
			}
			err = r.handle(ctx, gather(first, s.events))
		case <-r.arrears.due:
			r.arrears.due = nil
			err = r.catchUp(ctx)
		}
	}
	return false, fmt.Errorf("a message could not be taken in, and will be asked for again: %w", err)
}

// gather returns an event and those that are waiting behind it.
func gather(first frame, waiting <-chan frame) []frame {
	batch := []frame{first}
	for len(batch) < maxBatch && len(waiting) > 0 {
		batch = append(batch, <-waiting)
	}
	return batch
}

// ended acts on the reason for which a connection ended.
func (r *receiver) ended(cause error) (again bool, err error) {
	code := 0
	if closed, ok := errors.AsType[*websocket.CloseError](cause); ok {
		code = closed.Code
	}
	switch {
	case code == closeToken:
		r.tokenRefused.Store(true)
		r.fatal = errToken
	case code == closeDisallowedIntent && r.readsContent.Load():
		r.contentRefused = true
	case code >= closeFirstFatal && code <= closeDisallowedIntent:
		r.fatal = fmt.Errorf("the bot's intents or version are refused by Discord (%w), and are not tried again; check the Bot page at https://discord.com/developers/applications, then restart Parley", cause)
	case code == closeBadSeq, code == closeTimedOut, errors.Is(cause, errSessionOver):
		r.Session.ID = ""
	}
	return r.fatal == nil, cmp.Or(r.fatal, errors.New("the connection to Discord keeps dropping: "+outbound.Explain(cause)))
}

// An intake is an event on its way to the store.
type intake struct {
	// wait, if set, returns once it is on disk.
	wait func() error
	// channel and message, if set, are how far a known chat has then been read.
	channel, message string
	// matters means that the position is worth a write, so that the event does not come again.
	matters bool
}

// handle stores a batch of events, and only then moves the position past them.
func (r *receiver) handle(ctx context.Context, batch []frame) error {
	if batch[0].Event == "READY" {
		if err := r.begin(ctx, batch[0]); err != nil {
			return err
		}
	}
	if r.Behind && r.arrears.due == nil { // it goes first, or a new message would move a chat's position past the missed ones
		if err := r.catchUp(ctx); err != nil {
			return err
		}
	}
	err := r.take(ctx, batch)
	if err == nil && r.live {
		r.health(nil)
	}
	return err
}

// take starts to store each event in order, and commits them together.
func (r *receiver) take(ctx context.Context, batch []frame) (err error) {
	ordered := store.InOrder(ctx)
	var intakes []intake
	for _, f := range batch {
		var in intake
		in, err = r.dispatch(ordered, f)
		if err != nil {
			break
		}
		intakes = append(intakes, in)
	}
	changed := false
	var failed error
	for i, in := range intakes {
		if in.wait != nil {
			failed = cmp.Or(failed, in.wait())
		}
		if failed == nil {
			r.Session.Seq = max(r.Session.Seq, batch[i].Seq)
			changed = changed || in.matters
		}
		if failed == nil && !slices.Contains(r.arrears.channels, in.channel) {
			r.advance(in.channel, in.message)
		}
	}
	if changed {
		failed = cmp.Or(failed, r.save(ctx))
	}
	return cmp.Or(failed, err)
}

func (r *receiver) dispatch(ctx context.Context, f frame) (intake, error) {
	switch f.Event {
	case "READY", "RESUMED":
		r.live = true
	case "MESSAGE_CREATE", "MESSAGE_UPDATE":
		return r.onMessage(ctx, eventOf[message](r, f), f.Event == "MESSAGE_UPDATE")
	case "MESSAGE_DELETE", "MESSAGE_DELETE_BULK":
		return r.onDelete(ctx, eventOf[deletion](r, f))
	case "INTERACTION_CREATE":
		return r.onInteraction(ctx, eventOf[interaction](r, f)), nil
	case "GUILD_CREATE": // a bot that is added again has a new role
		r.ownRoles.Purge()
	}
	return intake{}, nil
}

// eventOf leaves at its zero value what does not fit our types, and uses the rest.
func eventOf[Event any](r *receiver, f frame) (event Event) {
	if err := json.Unmarshal(f.Data, &event); err != nil {
		r.bot.Logger().Warn("an event was only partly understood", "event", f.Event, "err", err)
	}
	return event
}
