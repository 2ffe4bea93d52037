package agent

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// crowd is how many people's full queues one conversation holds.
const crowd = 100

// An entrant is a message that asks to be taken, with all that the decision needs, so that making it takes no lock.
type entrant struct {
	Message
	label    turns.Label
	settings *Settings
	// stops and answers mean that it is a stop, or the answer to an open question.
	stops, answers bool
}

func (a *Agent) entrant(m Message, label turns.Label, answers bool) entrant {
	command, _, _ := a.commandIn(m)
	switch command.Name {
	case "approve", "deny", "answer":
		answers = slices.ContainsFunc(a.desk.List(), func(q *turns.Question) bool { return q.AnswerableBy(m.Caller) })
	}
	return entrant{m, label, a.settings.Load(), command.Name == "stop", answers}
}

// admit says why a message cannot be taken, or else which rates it counts against. The
// limits are each person's own, so that nobody's flood costs another their place.
func (m entrant) admit(s turns.Standing) ([]store.Rate, error) {
	limits := m.settings.Limits
	atOnce := m.label.AtOnce
	switch {
	case m.Report: // its task was admitted
		return nil, nil
	case m.Task != nil && !m.Steers && s.Tasks >= maxTasks:
		return nil, errTooManyTasks
	case len(m.Text) > limits.MessageBytes:
		return nil, refusal(m.Caller, words.TooLong, text.Size(limits.MessageBytes))
	case m.Assistant != "" && !slices.Contains(m.settings.assistantsOf(m.Caller), m.Assistant):
		return nil, refusal(m.Caller, words.NoAssistant, text.Code(m.Assistant), choices(m.settings.assistantsOf(m.Caller)))
	case atOnce && s.AtOnce >= limits.WaitingMessages && !m.Backlog:
		return nil, refusal(m.Caller, words.QueueFull, limits.WaitingMessages)
	case atOnce && m.endsAWait(s):
		return nil, nil
	case s.Bytes > 0 && s.Bytes+m.label.Bytes > limits.WaitingBytes:
		return nil, refusal(m.Caller, words.TooMuchWaiting, text.Size(limits.WaitingBytes))
	case !atOnce && s.Waiting >= crowd*limits.WaitingMessages:
		return nil, refusal(m.Caller, words.QueueFull, s.Waiting)
	case m.Backlog: // its sender could not be told to slow down
		return nil, nil
	case !atOnce && s.OwnWaiting >= limits.WaitingMessages:
		return nil, refusal(m.Caller, words.QueueFull, limits.WaitingMessages)
	case s.JoinsBatch, m.Caller.Scheduled:
		return nil, nil
	}
	return m.rates(), nil
}

// endsAWait reports whether a message stops a turn or answers a question.
// Someone at their limit must still be able to do that.
func (m entrant) endsAWait(s turns.Standing) bool {
	return m.answers || m.stops && s.Stoppable && mayStop(m.Caller, s.StoppableOf)
}

func (m entrant) rates() (rates []store.Rate) {
	kind := "messages/"
	if m.label.AtOnce { // counted apart, so that someone at their limit can still ask why
		kind = "commands/"
	}
	for _, a := range spending.Allowances(m.settings.Budgets, m.Caller) {
		if a.MessagesPerMinute > 0 {
			rates = append(rates, store.Rate{Name: kind + a.Key.Person + a.Key.Identity, PerMinute: a.MessagesPerMinute})
		}
	}
	return rates
}

// rates holds the message limiters of those who wrote lately. The queue's lock guards it.
type rates struct {
	limiters map[store.Rate]*rate.Limiter
	swept    time.Time
}

func (r *rates) draw(c toolcenter.Caller, limits []store.Rate) error {
	for _, limit := range limits {
		if !r.limiter(limit).Allow() {
			return refusal(c, words.TooFast, limit.PerMinute)
		}
	}
	return nil
}

func (r *rates) limiter(limit store.Rate) *rate.Limiter {
	if r.limiters == nil {
		r.limiters = map[store.Rate]*rate.Limiter{}
	}
	if time.Since(r.swept) > time.Minute {
		r.swept = time.Now()
		maps.DeleteFunc(r.limiters, func(_ store.Rate, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
	}
	if r.limiters[limit] == nil {
		r.limiters[limit] = rate.NewLimiter(rate.Limit(limit.PerMinute)/60, limit.PerMinute)
	}
	return r.limiters[limit]
}
