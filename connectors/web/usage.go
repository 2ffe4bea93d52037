package web

import (
	"context"
	"slices"
	"time"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
)

const daysPlotted = 30

type usageView struct {
	days, models []store.UsageSum
	// people is set in the view of everyone's usage.
	people []store.UsageSum
	names  map[string]string
	// caps say how much of each cost cap is used.
	caps []string
}

func (c *Console) usagePage(r request) (_ templ.Component, err error) {
	ctx, person := r.Context(), r.caller.Person
	var view usageView
	if r.owner() && r.Form.Has("all") {
		person = ""
		known, err := c.options.People.List(ctx)
		if err != nil {
			return nil, err
		}
		view.names = names(known)
		view.people, err = c.usageBy(ctx, "person", "")
		if err != nil {
			return nil, err
		}
	}
	reader := r.caller
	reader.Language = t(ctx, "en", "zh")
	meter := spending.Meter{Store: c.options.Store, Budgets: func() config.Budgets { return c.options.Admin.Config().Agent.Budgets }}
	view.caps, err = meter.Standings(ctx, reader)
	if err != nil {
		return nil, err
	}
	view.days, err = c.dailyUsage(ctx, person)
	if err != nil {
		return nil, err
	}
	view.models, err = c.usageBy(ctx, "model", person)
	return usagePage(r, view), err
}

func (c *Console) usageBy(ctx context.Context, by, person string) ([]store.UsageSum, error) {
	return c.options.Store.Usage(ctx, store.UsageQuery{UsageKey: store.UsageKey{Person: person}, Days: daysPlotted, By: by})
}

// dailyUsage has a sum for each day, also for one with none.
func (c *Console) dailyUsage(ctx context.Context, person string) (days []store.UsageSum, err error) {
	sums, err := c.usageBy(ctx, "day", person)
	for ago := daysPlotted - 1; ago >= 0; ago-- {
		day := store.UsageSum{Key: time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly)}
		if i := slices.IndexFunc(sums, func(s store.UsageSum) bool { return s.Key == day.Key }); i >= 0 {
			day = sums[i]
		}
		days = append(days, day)
	}
	return days, err
}

// A measure is one figure of a spend, and how it is written.
type measure struct {
	of     func(store.Spend) float64
	format func(float64) string
}

func whole(n float64) string { return count(int(n)) }

var (
	turnsMeasure  = measure{func(s store.Spend) float64 { return float64(s.Turns) }, whole}
	tokensMeasure = measure{func(s store.Spend) float64 { return float64(s.Input + s.Output) }, whole}
	costMeasure   = measure{func(s store.Spend) float64 { return s.Cost.Dollars() }, func(n float64) string { return money.FromDollars(n).String() }}
)

// A bar is one day of a plot, in a box 100 high.
type bar struct {
	x, height int
	label     string
}

func (m measure) bars(days []store.UsageSum) (plot []bar, total, peak float64) {
	for _, day := range days {
		total += m.of(day.Spend)
		peak = max(peak, m.of(day.Spend))
	}
	for i, day := range days {
		b := bar{x: 10 * i, label: day.Key + ": " + m.format(m.of(day.Spend))}
		if m.of(day.Spend) > 0 {
			b.height = max(2, int(100*m.of(day.Spend)/peak))
		}
		plot = append(plot, b)
	}
	return plot, total, peak
}

// costTitle says so if the plot leaves out what had no price.
func costTitle(ctx context.Context, days []store.UsageSum) string {
	if slices.ContainsFunc(days, func(day store.UsageSum) bool { return day.Unpriced > 0 }) {
		return t(ctx, "Known cost", "已知费用")
	}
	return t(ctx, "Cost", "费用")
}
