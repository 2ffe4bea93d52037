package agent

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// An allowance is a budget and the usage that counts against it.
type allowance struct {
	config.Budget
	key store.UsageKey
}

// allowances returns the caller's own, then its token's if it has one.
func allowances(budgets config.Budgets, c toolcenter.Caller) []allowance {
	own := allowance{budgets.Roles[string(c.Role)], store.UsageKey{Person: c.Person}}
	for _, name := range slices.Concat([]string{c.Identity}, strings.Fields(c.Aliases), []string{c.Person}) {
		if budget, ok := budgets.People[name]; ok {
			own.Budget = budget
		}
	}
	if name, isToken := strings.CutPrefix(c.Identity, "token:"); isToken {
		return []allowance{own, {budgets.Tokens[name], store.UsageKey{Identity: c.Identity}}}
	}
	return []allowance{own}
}

func (t *turn) checkBudget(ctx context.Context) error {
	for _, a := range allowances(t.Agent.settings.Load().Budgets, t.caller) {
		if a.DailyTokens == 0 {
			continue
		}
		today, err := t.options.Store.Usage(ctx, store.UsageQuery{UsageKey: a.key, Days: 1, By: "day"})
		if err != nil {
			return err
		}
		if len(today) > 0 && today[0].Input+today[0].Output >= a.DailyTokens {
			return refusal(t.caller, words.OverBudget, a.DailyTokens)
		}
	}
	return nil
}

func (t *turn) charge(modelName string, u sessions.Usage) {
	spend := store.Spend{Input: u.Input, Output: u.Output, Cached: u.Cached}
	if t.spent == 0 {
		spend.Turns = 1
	}
	t.spent += u.Input + u.Output - u.Cached
	c := t.caller
	t.options.Store.AddUsage(store.UsageKey{Person: c.Person, Identity: c.Identity, Conversation: c.Conversation, Model: modelName}, spend)
	if t.options.Spent != nil {
		t.options.Spent(modelName, u)
	}
}

// rates holds the message limiters of those who wrote lately. It is guarded by Agent.mu.
type rates struct {
	limiters map[allowance]*rate.Limiter
	swept    time.Time
}

func (r *rates) admit(budgets config.Budgets, c toolcenter.Caller) error {
	for _, a := range allowances(budgets, c) {
		if a.MessagesPerMinute == 0 || c.Scheduled {
			continue
		}
		if time.Since(r.swept) > time.Minute {
			r.swept = time.Now()
			maps.DeleteFunc(r.limiters, func(_ allowance, l *rate.Limiter) bool { return l.Tokens() >= float64(l.Burst()) })
		}
		if r.limiters[a] == nil {
			r.limiters[a] = rate.NewLimiter(rate.Limit(a.MessagesPerMinute)/60, a.MessagesPerMinute)
		}
		if !r.limiters[a].Allow() {
			return refusal(c, words.TooFast, a.MessagesPerMinute)
		}
	}
	return nil
}
