package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/parley/parley/agent/internal/generate"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/sessions"
)

// subtypeOutage marks when a turn began to wait for its models, and told its sender.
const subtypeOutage = "outage"

// generate gets the model's next message. While no model answers it keeps trying,
// for limits.outageSeconds at most; a caller who waits on the line is told at once instead.
func (t *turn) generate(ctx context.Context, ask generate.Ask) (*generate.Draft, error) {
	if err := t.refreshRole(ctx); err != nil {
		return nil, err
	}
	for round := 1; ; round++ {
		draft, err := t.generator.Next(ctx, t.scene(), ask)
		failure, failed := errors.AsType[*model.Error](err)
		if !failed || failure.Failure != model.Transient || t.caller.Bot == "" && !t.caller.Scheduled {
			return draft, err
		}
		if err := t.sitOut(ctx, failure, round); err != nil {
			return draft, err
		}
		ask.Once = true
	}
}

// sitOut waits for the next round without a slot, and takes up what the operator
// has mended meanwhile. It returns the failure if the time is up.
func (t *turn) sitOut(ctx context.Context, failure *model.Error, round int) error {
	patience := time.Duration(t.settings.Limits.OutageSeconds) * time.Second
	wait := max(failure.RetryAfter, outbound.Backoff(round, 2*time.Second, 30*time.Second))
	since, told := t.outageBegan()
	if time.Since(since)+wait > patience {
		return failure
	}
	notice := t.aboutTask(config.Hint(t.caller.Bot, words.Outage).In(t.caller.Language, t.quote(failure), text.Duration(patience)))
	if !told {
		if err := t.announceOutage(ctx, notice); err != nil {
			return err
		}
	}
	t.voice.emit(Event{Kind: EventNotice, Text: notice})
	t.entry.StepAside()
	waiting, stop := t.agent.queue.UntilShutdown(ctx)
	defer stop()
	if err := t.pause(waiting, wait); err != nil {
		return err
	}
	t.settings = t.agent.settings.Load()
	return t.chooseAssistant(ctx)
}

// outageBegan reads the log, so that a restart neither tells the sender again nor extends the wait.
func (t *turn) outageBegan() (at time.Time, told bool) {
	for _, e := range slices.Backward(t.journal.own()) {
		if e.Type == sessions.Assistant { // any earlier outage ended
			break
		}
		if e.Subtype == subtypeOutage {
			return e.Timestamp, true
		}
	}
	return time.Now(), false
}

func (t *turn) announceOutage(ctx context.Context, notice string) error {
	err := t.journal.Append(sessions.Entry{Type: sessions.Meta, Subtype: subtypeOutage})
	if err != nil || t.caller.Bot == "" {
		return err
	}
	return t.agent.Post(ctx, t.caller, t.message.reply(fmt.Sprint("/outage/", t.steps), notice))
}

// aboutTask names the job that a remark is about, since nobody has just asked for it.
func (t *turn) aboutTask(remark string) string {
	if t.message.Result != "" {
		return words.TaskFinished.In(t.caller.Language, text.Code(t.message.ReportOf)) + " " + remark
	}
	if t.message.ReportOf != "" {
		return words.TaskUnreported.In(t.caller.Language, text.Code(t.message.ReportOf)) + " " + remark
	}
	if t.caller.Outside != "" {
		return words.AboutOutside.In(t.caller.Language, text.Code(t.caller.Outside)) + " " + remark
	}
	if !t.caller.Scheduled {
		return remark
	}
	return words.ScheduledTask.In(t.caller.Language, text.Code(text.Line(t.message.Text, 200))) + " " + remark
}
