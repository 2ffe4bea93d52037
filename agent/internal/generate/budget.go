package generate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// A Ledger keeps what was spent.
type Ledger interface {
	AddUsage(k store.UsageKey, spend store.Spend)
	Usage(ctx context.Context, q store.UsageQuery) ([]store.UsageSum, error)
}

// OverBudget is the error of a call that was not made.
type OverBudget struct{ DailyTokens int }

func (e OverBudget) Error() string {
	return fmt.Sprintf("the daily budget of %d tokens is used up", e.DailyTokens)
}

// An Allowance is a budget and the usage that counts against it.
type Allowance struct {
	config.Budget
	key store.UsageKey
}

// Allowances returns the caller's own, then its token's if it has one.
func Allowances(budgets config.Budgets, c toolcenter.Caller) []Allowance {
	own := Allowance{budgets.Roles[string(c.Role)], store.UsageKey{Person: c.Person}}
	for _, name := range slices.Concat([]string{c.Identity}, strings.Fields(c.Aliases), []string{c.Person}) {
		if budget, ok := budgets.People[name]; ok {
			own.Budget = budget
		}
	}
	if name, isToken := strings.CutPrefix(c.Identity, "token:"); isToken {
		return []Allowance{own, {budgets.Tokens[name], store.UsageKey{Identity: c.Identity}}}
	}
	return []Allowance{own}
}

func (s *Service) checkBudget(ctx context.Context, c toolcenter.Caller) error {
	for _, a := range Allowances(s.options.Budgets(), c) {
		if a.DailyTokens == 0 {
			continue
		}
		today, err := s.options.Ledger.Usage(ctx, store.UsageQuery{UsageKey: a.key, Days: 1, By: "day"})
		if err != nil {
			return err
		}
		if len(today) > 0 && today[0].Input+today[0].Output >= a.DailyTokens {
			return OverBudget{a.DailyTokens}
		}
	}
	return nil
}

func (g *Generator) charge(c toolcenter.Caller, modelName string, u sessions.Usage) {
	spend := store.Spend{Input: u.Input, Output: u.Output, Cached: u.Cached}
	if g.Spent == 0 {
		spend.Turns = 1
	}
	g.Spent += u.Input + u.Output - u.Cached
	options := g.service.options
	options.Ledger.AddUsage(store.UsageKey{Person: c.Person, Identity: c.Identity, Conversation: c.Conversation, Model: modelName}, spend)
	if options.Spent != nil {
		options.Spent(modelName, u)
	}
}
