package generate

import (
	"context"
	"fmt"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/spending"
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

// A Barred is the error of a call that [Scene.Permit] or a cost cap ruled out.
type Barred struct{ error }

func (b Barred) Unwrap() error { return b.error }

// check says why a call must not be made. Each turn checks before every call and
// charges after it, so turns side by side pass a cap by one call each at most.
func (s *Service) check(ctx context.Context, scene *Scene, m *prompt.Model) error {
	if scene.Permit != nil {
		if err := scene.Permit(m.Name); err != nil {
			return Barred{err}
		}
	}
	if err := s.options.Meter.Check(ctx, scene.Caller, m.Settings.Priced); err != nil {
		return Barred{err}
	}
	return s.checkTokens(ctx, scene.Caller)
}

func (s *Service) checkTokens(ctx context.Context, c toolcenter.Caller) error {
	for _, a := range spending.Allowances(s.options.Budgets(), c) {
		if a.DailyTokens == 0 {
			continue
		}
		today, err := s.options.Ledger.Usage(ctx, store.UsageQuery{UsageKey: a.Key, Days: 1, By: "day"})
		if err != nil {
			return err
		}
		if len(today) > 0 && today[0].Input+today[0].Output >= a.DailyTokens {
			return OverBudget{a.DailyTokens}
		}
	}
	return nil
}

func (g *Generator) charge(ctx context.Context, c toolcenter.Caller, m *prompt.Model, u sessions.Usage, bill model.Bill) {
	spend := store.Spend{Input: u.Input, Output: u.Output, Cached: u.Cached}
	spend.Cost, spend.Unpriced = g.price(m, u, bill)
	if g.Spent == 0 {
		spend.Turns = 1
	}
	g.Spent += u.Input + u.Output - u.Cached
	options := g.service.options
	options.Ledger.AddUsage(store.UsageKey{Person: c.Person, Identity: c.Identity, Conversation: c.Conversation, Model: m.Name}, spend)
	if options.Spent != nil {
		options.Spent(m.Name, u)
	}
	options.Meter.Charged(ctx, m.Name, spend)
}

// price returns a call's cost, or else its tokens as unpriced. A figure that covers
// earlier calls too comes less what they were charged.
func (g *Generator) price(m *prompt.Model, u sessions.Usage, bill model.Bill) (cost money.Amount, unpriced int) {
	var earlier store.Spend
	if bill.Continued {
		earlier = g.unsettled[m.Name]
	}
	if bill.Stated {
		delete(g.unsettled, m.Name)
		return money.FromDollars(bill.Dollars) - earlier.Cost, -earlier.Unpriced
	}
	rates, known := m.Settings.Rates()
	if !known && bill.Model != "" {
		rates, known = money.Listed(bill.Model)
	}
	if known {
		cost = rates.Cost(money.Use{Input: u.Input, CacheRead: u.Cached, CacheWrite: bill.CacheWrites, Output: u.Output})
	} else {
		unpriced = u.Input + u.Output
	}
	g.unsettled[m.Name] = store.Spend{Cost: earlier.Cost + cost, Unpriced: earlier.Unpriced + unpriced}
	return cost, unpriced
}
