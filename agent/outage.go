package agent

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/outbound"
	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/sessions"
)

// subtypeOutage marks when a turn began to wait for its models, and told its sender.
const subtypeOutage = "outage"

// throughOutages is withFallback again and again while no model answers, for
// limits.outageSeconds at most. A caller who waits on the line is told at once instead.
func (t *turn) throughOutages(ctx context.Context, try func(name string) error) error {
	for t.outages = 0; ; t.outages++ {
		err := t.withFallback(ctx, try)
		failure, failed := errors.AsType[*model.Error](err)
		if !failed || failure.Failure != model.Transient || t.caller.Bot == "" && !t.caller.Scheduled {
			return err
		}
		patience := time.Duration(t.settings.Limits.OutageSeconds) * time.Second
		wait := max(failure.RetryAfter, outbound.Backoff(t.outages+1, 2*time.Second, 30*time.Second))
		since, told := t.outageBegan()
		if time.Since(since)+wait > patience {
			return err
		}
		notice := t.aboutTask(words.Outage.In(t.caller.Language, text.Code(t.options.Redact(failure.Error())), text.Duration(patience)))
		if !told {
			if err := t.announceOutage(ctx, notice); err != nil {
				return err
			}
		}
		t.emit(Event{Kind: EventNotice, Text: notice})
		if err := t.sitOut(ctx, wait); err != nil {
			return err
		}
	}
}

// outageBegan reads the log, so that a restart neither tells the sender again nor extends the wait.
func (t *turn) outageBegan() (at time.Time, told bool) {
	own := t.own()
	if i := slices.IndexFunc(own, func(e sessions.Entry) bool { return e.Subtype == subtypeOutage }); i >= 0 {
		return own[i].Timestamp, true
	}
	return time.Now(), false
}

func (t *turn) announceOutage(ctx context.Context, notice string) error {
	err := t.append(sessions.Entry{Type: sessions.Meta, Subtype: subtypeOutage})
	if err != nil || t.caller.Bot == "" {
		return err
	}
	return t.Post(ctx, t.caller, t.message.reply("/outage", notice))
}

// sitOut waits without a slot, and takes up what the operator has mended meanwhile.
func (t *turn) sitOut(ctx context.Context, wait time.Duration) error {
	t.stepAside()
	waiting, stop := t.untilShutdown(ctx)
	defer stop()
	if !outbound.Sleep(waiting, wait) {
		return context.Cause(waiting)
	}
	if err := t.takeSlot(waiting); err != nil {
		return err
	}
	t.mu.Lock()
	t.settings = t.Agent.settings.Load()
	t.mu.Unlock()
	return t.settleWhoAnswers(ctx)
}

// aboutTask names the job that a remark is about, since nobody has just asked for it.
func (t *turn) aboutTask(remark string) string {
	if !t.caller.Scheduled {
		return remark
	}
	return words.ScheduledTask.In(t.caller.Language, text.Code(text.Line(t.message.Text, 200))) + " " + remark
}
