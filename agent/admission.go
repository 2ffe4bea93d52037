package agent

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/toolcenter"
)

// crowd is how many people's full queues one conversation holds.
const crowd = 100

// admit says why a message cannot be taken. The limits are each person's own,
// so that nobody's flood costs another their place.
func (t *Ticket) admit(s turns.Standing) error {
	settings := t.agent.settings.Load()
	m := t.message
	limits := settings.Limits
	atOnce := t.entry.AtOnce
	switch {
	case m.Report: // its task was admitted
		return nil
	case m.Task != nil && s.Tasks >= maxTasks:
		return errTooManyTasks
	case len(m.Text) > limits.MessageBytes:
		return refusal(m.Caller, words.TooLong, text.Size(limits.MessageBytes))
	case m.Assistant != "" && !slices.Contains(settings.assistantsOf(m.Caller), m.Assistant):
		return refusal(m.Caller, words.NoAssistant, text.Code(m.Assistant), choices(settings.assistantsOf(m.Caller)))
	case atOnce && s.AtOnce >= limits.WaitingMessages && !m.Backlog:
		return refusal(m.Caller, words.QueueFull, limits.WaitingMessages)
	case atOnce && t.endsAWait(s):
		return nil
	case s.Bytes > 0 && s.Bytes+t.entry.Bytes > limits.WaitingBytes:
		return refusal(m.Caller, words.TooMuchWaiting, text.Size(limits.WaitingBytes))
	case !atOnce && s.Waiting >= crowd*limits.WaitingMessages:
		return refusal(m.Caller, words.QueueFull, s.Waiting)
	case m.Backlog: // its sender could not be told to slow down
		return nil
	case !atOnce && s.OwnWaiting >= limits.WaitingMessages:
		return refusal(m.Caller, words.QueueFull, limits.WaitingMessages)
	case s.JoinsBatch:
		return nil
	}
	if atOnce { // counted apart, so that someone at their limit can still ask why
		return t.agent.commandRates.admit(settings.Budgets, m.Caller)
	}
	return t.agent.messageRates.admit(settings.Budgets, m.Caller)
}

// endsAWait reports whether a message stops a turn or answers a question.
// Someone at their limit must still be able to do that.
func (t *Ticket) endsAWait(s turns.Standing) bool {
	c := t.message.Caller
	command, _, _ := t.agent.commandIn(t.message)
	switch command.Name {
	case "stop":
		return s.Stoppable != nil && mayStop(c, s.Stoppable)
	case "approve", "deny", "answer":
		return slices.ContainsFunc(t.agent.desk.List(), func(q *turns.Question) bool { return q.AnswerableBy(c) })
	}
	return t.answers != nil
}

// rates holds the message limiters of those who wrote lately. The queue's lock guards it.
type rates struct {
	limiters map[spending.Allowance]*rate.Limiter
	swept    time.Time
}

func (r *rates) admit(budgets config.Budgets, c toolcenter.Caller) error {
	for _, a := range spending.Allowances(budgets, c) {
		if a.MessagesPerMinute > 0 && !c.Scheduled && !r.limiter(a).Allow() {
			return refusal(c, words.TooFast, a.MessagesPerMinute)
		}
	}
	return nil
}

func (r *rates) limiter(a spending.Allowance) *rate.Limiter {
	if r.limiters == nil {
		r.limiters = map[spending.Allowance]*rate.Limiter{}
	}
	if time.Since(r.swept) > time.Minute {
		r.swept = time.Now()
		maps.DeleteFunc(r.limiters, func(_ spending.Allowance, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
	}
	if r.limiters[a] == nil {
		r.limiters[a] = rate.NewLimiter(rate.Limit(a.MessagesPerMinute)/60, a.MessagesPerMinute)
	}
	return r.limiters[a]
}
