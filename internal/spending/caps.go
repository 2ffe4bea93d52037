package spending

import (
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// An Allowance is a budget and the usage that counts against it.
type Allowance struct {
	config.Budget
	Key store.UsageKey
}

// Names lists what a rule may call a caller, the most binding last.
func Names(c toolcenter.Caller) []string {
	return slices.Concat([]string{c.Identity}, strings.Fields(c.Aliases), []string{c.Person})
}

// Allowances returns the caller's own, then its token's if it has one.
func Allowances(budgets config.Budgets, c toolcenter.Caller) []Allowance {
	own := Allowance{budgets.Roles[string(c.Role)], store.UsageKey{Person: c.Person}}
	for _, name := range Names(c) {
		if budget, ok := budgets.People[name]; ok {
			own.Budget = budget
		}
	}
	if name, isToken := strings.CutPrefix(c.Identity, "token:"); isToken {
		return []Allowance{own, {budgets.Tokens[name], store.UsageKey{Identity: c.Identity}}}
	}
	return []Allowance{own}
}

// A Cap bounds what one payer spends in the present day or month.
type Cap struct {
	payer, period string
	wording       words.Cap
	limit, spent  money.Amount
}

// capsOf puts the month first, since a new day does not lift it.
func capsOf(payer string, limits config.CostCaps, daily, monthly words.Cap) (caps []Cap) {
	now := time.Now().UTC()
	if limits.MonthlyCost > 0 {
		caps = append(caps, Cap{payer: payer, period: now.Format("2006-01"), wording: monthly, limit: money.FromDollars(limits.MonthlyCost)})
	}
	if limits.DailyCost > 0 {
		caps = append(caps, Cap{payer: payer, period: now.Format(time.DateOnly), wording: daily, limit: money.FromDollars(limits.DailyCost)})
	}
	return caps
}

func ownCaps(budgets config.Budgets, c toolcenter.Caller) (caps []Cap) {
	for _, a := range Allowances(budgets, c) {
		if a.Key.Identity == "" {
			caps = append(caps, capsOf(a.Key.Person, a.CostCaps, words.OwnDailyCap, words.OwnMonthlyCap)...)
		} else {
			caps = append(caps, capsOf(a.Key.Identity, a.CostCaps, words.TokenDailyCap, words.TokenMonthlyCap)...)
		}
	}
	return caps
}

func totalCaps(budgets config.Budgets) []Cap {
	return capsOf(store.TotalPayer, budgets.Total, words.TotalDailyCap, words.TotalMonthlyCap)
}

func allCaps(budgets config.Budgets, c toolcenter.Caller) []Cap {
	return append(ownCaps(budgets, c), totalCaps(budgets)...)
}

// Capped reports whether any cost cap holds for a caller.
func Capped(budgets config.Budgets, c toolcenter.Caller) bool { return len(allCaps(budgets, c)) > 0 }

func (c Cap) near() bool { return c.spent*5 >= c.limit*4 }

// Standing says how much of the cap is used.
func (c Cap) Standing(language string) string {
	return words.CapStanding.In(language, c.wording.Name.In(language), c.spent, c.limit)
}

// Warning says that the cap is near, or that one call has gone all the way.
func (c Cap) Warning(language string) string {
	phrase := words.CapNear
	if c.spent >= c.limit {
		phrase = words.CapPassed
	}
	return phrase.In(language, c.wording.Name.In(language), c.spent, c.limit) + " " + c.wording.Renewal.In(language)
}

// OverCap is the error of a call that was not made.
type OverCap struct{ cap Cap }

func (e OverCap) Error() string { return e.Explain(toolcenter.Caller{Role: toolcenter.Owner}) }

// Explain words the refusal. The server's figures are for its owners, in private.
func (e OverCap) Explain(to toolcenter.Caller) string {
	name := e.cap.wording.Name.In(to.Language)
	reached := words.CapReached.In(to.Language, name, e.cap.limit)
	if e.cap.payer == store.TotalPayer && !seesTotal(to) {
		reached = words.CapReachedPlain.In(to.Language, name)
	}
	return reached + " " + e.cap.wording.Renewal.In(to.Language)
}

func seesTotal(c toolcenter.Caller) bool { return c.Role == toolcenter.Owner && !c.Group }
