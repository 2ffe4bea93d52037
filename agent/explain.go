package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/parley/parley/agent/internal/generate"
	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/sessions"
)

// explain words why a turn has no answer.
func (t *turn) explain(err error) string {
	language := t.caller.Language
	var (
		refused    Refusal
		failure    *model.Error
		overBudget generate.OverBudget
		overCap    spending.OverCap
	)
	switch {
	case errors.Is(err, turns.ErrStopped):
		return words.Stopped.In(language)
	case errors.As(err, &refused):
		return string(refused)
	case errors.As(err, &failure):
		return t.explainFailure(failure)
	case errors.As(err, &overBudget):
		return words.OverBudget.In(language, overBudget.DailyTokens)
	case errors.As(err, &overCap):
		return overCap.Explain(t.caller)
	case errors.Is(err, spending.ErrUnpriced):
		return words.NoPrice.In(language, text.Code(t.models()[0].Name))
	case errors.Is(err, turns.ErrGuilty):
		return words.SetAside.In(language, text.Code(text.Clip(t.message.gist(), 60)))
	case errors.Is(err, errBug):
		return words.Bug.In(language)
	}
	t.logger.Error("a turn failed", "err", err)
	if errors.Is(err, sessions.ErrUnreadable) {
		return words.LogUnreadable.In(language)
	}
	return words.CannotSave.In(language, storageCause(err, language))
}

var denials = map[model.Cause]words.Phrase{model.WrongKey: words.ModelKey, model.NoCredit: words.ModelCredit, model.UnknownModel: words.ModelUnknown}

func (t *turn) explainFailure(failure *model.Error) string {
	language, detail := t.caller.Language, t.quote(failure)
	switch failure.Failure {
	case model.Overflow:
		return words.ModelOverflow.In(language)
	case model.Refused:
		return words.ModelRefused.In(language, detail)
	case model.Transient:
		return words.ModelDown.In(language, detail)
	case model.Denied:
	}
	// A provider's words can name the account or hold part of a key.
	if failure.Status != 0 || failure.Cause != "" {
		detail = fmt.Sprintf("HTTP %d", cmp.Or(failure.Status, http.StatusOK))
	}
	return cmp.Or(denials[failure.Cause], words.ModelDenied).In(language, detail)
}

func (t *turn) quote(failure *model.Error) string {
	return text.Code(t.agent.options.Redact(failure.Error()))
}

// spoilsPrompts reports whether a turn must be left out of later prompts, since it would fail them too.
func spoilsPrompts(err error) bool {
	failure, ok := errors.AsType[*model.Error](err)
	return errors.Is(err, turns.ErrGuilty) || ok && (failure.Failure == model.Overflow || failure.Failure == model.Refused)
}

// wasTurnedAway reports whether a budget refused a message before anything was done about it. A later
// turn, which may be someone else's, must not act on it. A task's result stays, since it has been paid for.
func (t *turn) wasTurnedAway(err error) bool {
	overBudget := errors.As(err, new(generate.OverBudget)) || errors.As(err, new(spending.OverCap))
	return overBudget && t.steps == 0 && !t.message.Report
}
