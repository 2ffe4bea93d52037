package app

import (
	"context"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

func (a *App) meter() *spending.Meter {
	return &spending.Meter{Store: a.store, Logger: a.logger, Owners: a.ownersChats,
		Budgets: func() config.Budgets { return a.config.Load().Agent.Budgets },
		Counted: func(model string, spend store.Spend) { a.metrics.Cost(model, spend.Cost.Dollars(), spend.Unpriced) },
		Post: func(ctx context.Context, to toolcenter.Caller, text string) error {
			return a.agent.Post(ctx, to, agent.Reply{Text: text})
		}}
}

// ownersChats are each in their bot's language.
func (a *App) ownersChats(ctx context.Context) ([]toolcenter.Caller, error) {
	owners, err := a.people.Owners(ctx)
	for i, owner := range owners {
		owners[i].Language = a.config.Load().Connectors.Rules[owner.Bot].Language
	}
	return owners, err
}
