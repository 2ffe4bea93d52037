package store

import (
	"context"
	"strings"

	"github.com/parley/parley/internal/base/money"
)

// TotalPayer is charged for everything, beside the person and the token.
const TotalPayer = "total"

func (t *tx) addCost(k UsageKey, day string, cost money.Amount) {
	payers := []string{TotalPayer}
	if k.Person != "" {
		payers = append(payers, k.Person)
	}
	if strings.HasPrefix(k.Identity, "token:") {
		payers = append(payers, k.Identity)
	}
	for _, payer := range payers {
		t.write(`INSERT INTO costs VALUES (?, ?, ?) ON CONFLICT (payer, day) DO UPDATE SET cost = costs.cost + excluded.cost`, payer, day, cost)
	}
}

func (t *tx) mergeCosts(into, from string) {
	t.exec(`INSERT INTO costs SELECT ?, day, cost FROM costs AS merged WHERE payer = ?
		ON CONFLICT (payer, day) DO UPDATE SET cost = costs.cost + excluded.cost`, into, from)
	t.exec(`DELETE FROM costs WHERE payer = ?`, from)
	t.exec(`UPDATE cost_warnings SET payer = ?1 WHERE payer = ?2 AND period NOT IN (SELECT period FROM cost_warnings WHERE payer = ?1)`, into, from)
}

// Cost returns what a payer has spent in a UTC day or month, such as 2026-12. It
// reads at most a row a day, and sees only what is committed.
func (s *Store) Cost(ctx context.Context, payer, period string) (money.Amount, error) {
	return one(ctx, s, column[money.Amount], `SELECT coalesce(sum(cost), 0) FROM costs WHERE payer = ? AND day BETWEEN ? AND ?`,
		payer, period, period+"-31")
}

// ClaimCostWarning reports true only the first time that it is called for a payer and a period.
func (s *Store) ClaimCostWarning(ctx context.Context, payer, period string) (first bool, err error) {
	err = s.writer.do(ctx, func(t *tx) {
		first = t.exec(`INSERT INTO cost_warnings VALUES (?, ?) ON CONFLICT DO NOTHING`, payer, period) > 0
	})
	return first && err == nil, err
}
