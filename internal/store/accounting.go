package store

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/base/words"
)

// An AuditRecord describes one tool call.
type AuditRecord struct {
	At           Time   `json:"at"`
	Person       string `json:"person"`
	Identity     string `json:"identity"`
	Channel      string `json:"channel"`
	Conversation string `json:"conversation"`
	Tool         string `json:"tool"`
	Input        string `json:"input"`
	Decision     string `json:"decision"`
	Approver     string `json:"approver,omitempty"`
	Outcome      string `json:"outcome"`
	Millis       int64  `json:"durationMs"`
}

// AddAudit records a call, without waiting for the commit.
func (s *Store) AddAudit(r AuditRecord) {
	s.writer.later(func(t *tx) {
		t.exec(`INSERT INTO audit (at, person, identity, channel, conversation, tool, input, decision, approver, outcome, millis)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, r.At.UnixMilli(), r.Person, r.Identity,
			r.Channel, r.Conversation, r.Tool, r.Input, r.Decision, r.Approver, r.Outcome, r.Millis)
	})
}

// An AuditQuery selects records. Empty fields match everything.
type AuditQuery struct {
	Person, Tool string
	Limit        int
}

// Audit returns the newest matching records, oldest first.
func (s *Store) Audit(ctx context.Context, q AuditQuery) ([]AuditRecord, error) {
	if err := s.Flush(ctx); err != nil {
		return nil, err
	}
	records, err := all(ctx, s, func(r *AuditRecord) []any {
		return []any{&r.At, &r.Person, &r.Identity, &r.Channel, &r.Conversation, &r.Tool, &r.Input,
			&r.Decision, &r.Approver, &r.Outcome, &r.Millis}
	}, `SELECT at, person, identity, channel, conversation, tool, input, decision, approver, outcome, millis FROM audit
		WHERE ?1 IN ('', person) AND ?2 IN ('', tool) ORDER BY seq DESC LIMIT ?3`, q.Person, q.Tool, limitOf(q.Limit))
	slices.Reverse(records)
	return records, err
}

// A Spend is what one model call, or a sum of them, used.
type Spend struct {
	Turns  int `json:"turns"`
	Input  int `json:"inputTokens"`
	Output int `json:"outputTokens"`
	Cached int `json:"cachedTokens"`
	// Cost leaves out the Unpriced tokens, whose cost is not known.
	Cost     money.Amount `json:"cost"`
	Unpriced int          `json:"unpricedTokens,omitempty"`
}

// CostIn words the cost, and never what is unknown as nothing.
func (s Spend) CostIn(language string) string {
	return words.Cost(language, s.Cost.String(), s.Cost > 0, s.Unpriced > 0)
}

// A UsageKey says whom a Spend is charged to. In a query, empty fields match everything.
type UsageKey struct{ Person, Identity, Conversation, Model string }

const orAddUsage = `ON CONFLICT (day, person, identity, conversation, model) DO UPDATE SET
	turns = usage.turns + excluded.turns, input = usage.input + excluded.input,
	output = usage.output + excluded.output, cached = usage.cached + excluded.cached,
	cost = usage.cost + excluded.cost, unpriced = usage.unpriced + excluded.unpriced`

// AddUsage charges a spend to today, without waiting for the commit.
func (s *Store) AddUsage(k UsageKey, spend Spend) {
	today := day(time.Now())
	s.writer.later(func(t *tx) {
		t.write(`INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) `+orAddUsage,
			today, k.Person, k.Identity, k.Conversation, k.Model, spend.Turns, spend.Input, spend.Output, spend.Cached, spend.Cost, spend.Unpriced)
		if spend.Cost != 0 {
			t.addCost(k, today, spend.Cost)
		}
	})
}

// A UsageQuery sums the last Days UTC days, today included, by one of "day",
// "person", "conversation" and "model".
type UsageQuery struct {
	UsageKey
	Days int
	By   string
}

// A UsageSum is the spend of one day, person, conversation or model.
type UsageSum struct {
	Key string `json:"key"`
	// Identities are for the caller to fill in, where Key is a person.
	Identities []string `json:"identities,omitempty"`
	Spend
}

// Usage sums what was spent.
func (s *Store) Usage(ctx context.Context, q UsageQuery) ([]UsageSum, error) {
	if !slices.Contains([]string{"day", "person", "conversation", "model"}, q.By) {
		return nil, fmt.Errorf("usage cannot be summed by %q; use day, person, conversation or model", q.By)
	}
	if err := s.Flush(ctx); err != nil {
		return nil, err
	}
	return all(ctx, s, func(r *UsageSum) []any {
		return []any{&r.Key, &r.Turns, &r.Input, &r.Output, &r.Cached, &r.Cost, &r.Unpriced}
	},
		`SELECT `+q.By+`, sum(turns), sum(input), sum(output), sum(cached), sum(cost), sum(unpriced) FROM usage
		WHERE day >= ?1 AND ?2 IN ('', person) AND ?3 IN ('', identity) AND ?4 IN ('', conversation)
		GROUP BY 1 ORDER BY 1`, day(time.Now().AddDate(0, 0, 1-q.Days)), q.Person, q.Identity, q.Conversation)
}

func day(t time.Time) string { return t.UTC().Format(time.DateOnly) }
