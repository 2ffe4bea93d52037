package discord

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/transport/outbound"
)

// maxAbsence bounds how far back it catches up. The inbox knows a repeat for longer.
const maxAbsence = 24 * time.Hour

// arrears are the chats whose history Discord keeps failing to give. The bot goes on without
// it, and leaves their position where it is until a later try has filled the gap.
type arrears struct {
	channels []string
	rounds   int
	// due is nil unless a try is planned.
	due <-chan time.Time
}

// catchUp takes in what the known chats got since their last messages, the liveliest first.
func (r *receiver) catchUp(ctx context.Context) error {
	wasLive := r.live
	r.live = false
	defer func() { r.live = wasLive }()
	channels := r.arrears.channels
	if channels == nil {
		channels = r.quietestFirst()
	}
	r.arrears.channels = nil
	for _, channel := range slices.Backward(channels) {
		outcome := r.catchUpIn(ctx, channel)
		if err := r.settle(channel, outcome); err != nil {
			return err
		}
	}
	r.Behind = r.arrears.channels != nil
	if r.Behind {
		r.arrears.rounds++
		r.arrears.due = time.After(outbound.Backoff(r.arrears.rounds, 2*time.Second, 5*time.Minute))
	} else {
		r.historyFailed = nil
	}
	return r.save(ctx)
}

// settle acts on how a chat's catching up ended. Its first failure is returned, since a
// retry of the whole keeps the chat's messages in order.
func (r *receiver) settle(channel string, err error) error {
	failure, isDiscords := errors.AsType[*connectors.SendError](err)
	switch {
	case !isDiscords || failure.RetryAfter > 0:
		return err
	case connectors.IsFinal(err):
		r.bot.Logger().Warn("what was missed in a chat cannot be fetched", "channel", channel, "err", err)
		delete(r.Last, channel)
	case !slices.Contains(r.historyFailed, channel):
		r.historyFailed = append(r.historyFailed, channel)
		return err
	default:
		r.bot.Logger().Warn("what was missed in a chat will be fetched later", "channel", channel, "err", err)
		r.arrears.channels = append(r.arrears.channels, channel)
	}
	return nil
}

func (r *receiver) catchUpIn(ctx context.Context, channel string) error {
	after := slices.MaxFunc([]string{r.Last[channel], idAt(time.Now().Add(-maxAbsence))}, compareIDs)
	for {
		if r.config.Pacing {
			outbound.Sleep(ctx, r.Limits().Overall)
		}
		page, err := get[[]json.RawMessage](ctx, r.Platform, fmt.Sprintf("/channels/%s/messages?after=%s&limit=%d", channel, after, maxBatch))
		if err != nil {
			return err
		}
		var batch []frame
		for _, raw := range slices.Backward(page) { // it has the newest first
			batch = append(batch, frame{Event: "MESSAGE_CREATE", Data: raw})
		}
		err = r.take(ctx, batch)
		if err != nil || len(page) < maxBatch || compareIDs(r.Last[channel], after) <= 0 {
			return err
		}
		after = r.Last[channel]
	}
}
