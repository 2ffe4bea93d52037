// Package spending keeps what is paid for, by people, tokens and the whole server, within its caps. It
// touches only the store, and warns through the functions of a [Meter].
package spending

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// ErrUnpriced is the error of a call that was not made, since no cap could count it.
var ErrUnpriced = errors.New(`it has no known price, and a cost cap is in force; give it a "price" in agent.json`)

// A Meter checks cost caps and warns of them. It is safe for concurrent use. A nil one has no caps.
type Meter struct {
	Store *store.Store
	// Budgets returns those now in force.
	Budgets func() config.Budgets
	// Owners returns the owners' private chats, and Post queues a message for one.
	Owners func(ctx context.Context) ([]toolcenter.Caller, error)
	Post   func(ctx context.Context, to toolcenter.Caller, text string) error
	// Counted hears of every charge.
	Counted func(model string, spend store.Spend)
	Logger  *slog.Logger
}

// Priced returns what a use comes to at a price, which is nil if it is not known.
func Priced(price *config.Price, u money.Use) store.Spend {
	spend := store.Spend{Input: u.Input, Output: u.Output}
	rates, known := price.Rates()
	if known {
		spend.Cost = rates.Cost(u)
	} else {
		spend.Unpriced = u.Input + u.Output
	}
	return spend
}

// read fills in what was spent, with every charge made so far.
func (m *Meter) read(ctx context.Context, caps []Cap) (_ []Cap, err error) {
	if len(caps) == 0 {
		return nil, nil
	}
	if err := m.Store.Flush(ctx); err != nil {
		return nil, err
	}
	for i, c := range caps {
		caps[i].spent, err = m.Store.Cost(ctx, c.payer, c.period)
		if err != nil {
			return nil, err
		}
	}
	return caps, nil
}

// Check comes before each paid call. It returns [OverCap] or [ErrUnpriced] if the
// call must not be made. The zero caller is the server's own work.
func (m *Meter) Check(ctx context.Context, c toolcenter.Caller, priced func() bool) error {
	if m == nil {
		return nil
	}
	caps, err := m.read(ctx, allCaps(m.Budgets(), c))
	for _, limit := range caps {
		if limit.spent >= limit.limit {
			return OverCap{limit}
		}
	}
	if len(caps) > 0 && !priced() {
		return ErrUnpriced
	}
	return err
}

// Charged comes after usage is added to the store. It tells the owners if the total is near its cap.
func (m *Meter) Charged(ctx context.Context, model string, spend store.Spend) {
	if m == nil {
		return
	}
	m.Counted(model, spend)
	caps := totalCaps(m.Budgets())
	if len(caps) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 15*time.Second) // a stopped call is charged too
	defer cancel()
	if err := m.warnOwners(ctx, caps); err != nil {
		m.Logger.Error("the owners could not be warned of the total cost", "err", err)
	}
}

func (m *Meter) warnOwners(ctx context.Context, caps []Cap) error {
	near, err := m.newlyNear(ctx, caps, "")
	if len(near) == 0 {
		return err
	}
	owners, err := m.Owners(ctx)
	for _, c := range near {
		m.Logger.Warn("at least 80% of budgets.total is used", "period", c.period, "spent", c.spent, "cap", c.limit)
		for _, owner := range owners {
			err = errors.Join(err, m.Post(ctx, owner, c.Warning(owner.Language)))
		}
	}
	return err
}

// newlyNear returns the caps at 80% or more that the hearer has yet to be told of in
// this period, and records that they have been. No hearer means the payer.
func (m *Meter) newlyNear(ctx context.Context, caps []Cap, hearer string) (near []Cap, err error) {
	caps, err = m.read(ctx, caps)
	for _, c := range caps {
		if !c.near() {
			continue
		}
		first, err := m.Store.ClaimCostWarning(ctx, c.payer+hearer, c.period)
		if err != nil {
			return near, err
		}
		if first {
			near = append(near, c)
		}
	}
	return near, err
}

// Warnings returns the caps that a caller must now be told are near, each once in
// its period. Where no owner has a chat, an owner's include the total.
func (m *Meter) Warnings(ctx context.Context, c toolcenter.Caller) ([]Cap, error) {
	if m == nil {
		return nil, nil
	}
	own, err := m.newlyNear(ctx, ownCaps(m.Budgets(), c), "")
	total := totalCaps(m.Budgets())
	if err != nil || len(total) == 0 || !seesTotal(c) {
		return own, err
	}
	chats, err := m.Owners(ctx)
	if err != nil || len(chats) > 0 {
		return own, err
	}
	total, err = m.newlyNear(ctx, total, "/"+c.Person)
	return append(own, total...), err
}

// Standings words each cap that a caller may see.
func (m *Meter) Standings(ctx context.Context, c toolcenter.Caller) (lines []string, err error) {
	if m == nil {
		return nil, nil
	}
	caps := ownCaps(m.Budgets(), c)
	if seesTotal(c) {
		caps = allCaps(m.Budgets(), c)
	}
	caps, err = m.read(ctx, caps)
	for _, limit := range caps {
		lines = append(lines, limit.Standing(c.Language))
	}
	return lines, err
}
