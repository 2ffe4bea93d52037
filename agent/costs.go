package agent

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
)

// transcriptionName is the model under which voice messages are charged.
const transcriptionName = "transcription"

// transcribe turns a recording into text, at the speaker's cost.
func (t *turn) transcribe(ctx context.Context, name string, audio []byte) (string, error) {
	options, c := t.agent.options, t.caller
	var price *config.Price
	if service := t.settings.Transcription; service != nil {
		price = service.Price
	}
	err := options.Meter.Check(ctx, c, func() bool { return price != nil })
	if errors.Is(err, spending.ErrUnpriced) {
		return "", refusal(c, words.NoPrice, text.Code(transcriptionName))
	}
	if err != nil {
		return "", Refusal(t.explain(err))
	}
	ctx, metered := money.Metered(ctx)
	heard, err := t.settings.Transcribe(ctx, name, audio)
	if metered.Use != (money.Use{}) {
		spend := spending.Priced(price, metered.Use)
		options.Store.AddUsage(store.UsageKey{Person: c.Person, Identity: c.Identity, Conversation: c.Conversation, Model: transcriptionName}, spend)
		options.Meter.Charged(ctx, transcriptionName, spend)
	}
	return heard, err
}

// costWarning words the caps that the speaker has yet to hear are near. A task leaves that to its parent.
func (t *turn) costWarning(ctx context.Context) string {
	if t.message.Task != nil || t.generator.Spent == 0 {
		return ""
	}
	near, err := t.agent.options.Meter.Warnings(ctx, t.caller)
	if err != nil {
		t.logger.Error("the cost caps could not be read", "err", err)
	}
	var lines []string
	for _, c := range near {
		lines = append(lines, c.Warning(t.caller.Language))
	}
	return strings.Join(lines, "\n")
}

// remarkOnCost ends the answer with the warning, for a speaker who has no chat to send it to.
func (t *turn) remarkOnCost(ctx context.Context) error {
	if t.caller.Bot != "" {
		return nil
	}
	warning := t.costWarning(ctx)
	if warning == "" {
		return nil
	}
	t.voice.say(warning)
	return t.journal.Append(noticeEntry(warning))
}

// postCostWarning sends the warning to the speaker's private chat. If a bot
// cannot open one, the group gets it without figures. A turn that a cap ended has said as much.
func (t *turn) postCostWarning(ended error) {
	c := t.caller
	if c.Bot == "" || !c.Group && errors.As(ended, new(spending.OverCap)) {
		return
	}
	ctx, cancel := context.WithTimeout(t.agent.queue.Running(), 15*time.Second)
	defer cancel()
	warning := t.costWarning(ctx)
	if warning == "" {
		return
	}
	reply := Reply{Key: newKey(), Text: warning, Language: c.Language}
	if c.Group {
		if t.agent.line.Tell(ctx, people.PrivateChat(c.Bot, c.User), reply) == nil {
			return
		}
		reply = t.message.reply("/cost", config.Hint(c.Bot, words.CapNearInGroup).In(c.Language))
	}
	if err := t.agent.Post(context.WithoutCancel(ctx), c, reply); err != nil {
		t.logger.Error("a cost warning could not be sent", "err", err)
	}
}
