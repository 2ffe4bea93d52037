package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/parley/parley/internal/base/money"
)

// CostCaps are in US dollars for a UTC day and month. Zero means no cap.
type CostCaps struct {
	DailyCost   float64 `json:"dailyCost"`
	MonthlyCost float64 `json:"monthlyCost"`
}

func (b Budgets) capCost() bool {
	capped := b.Total != CostCaps{}
	for _, budgets := range []map[string]Budget{b.Roles, b.People, b.Tokens} {
		for _, budget := range budgets {
			capped = capped || budget.CostCaps != CostCaps{}
		}
	}
	return capped
}

// A Price is in US dollars per million tokens, or per minute of a recording.
type Price struct {
	Input       *float64 `json:"input"`
	CachedInput *float64 `json:"cachedInput"`
	CacheWrite  *float64 `json:"cacheWrite"`
	Output      *float64 `json:"output"`
	PerMinute   *float64 `json:"perMinute"`
}

// Rates fills in what was left out. A nil price has none.
func (p *Price) Rates() (money.Rates, bool) {
	if p == nil {
		return money.Rates{}, false
	}
	or := func(given *float64, otherwise float64) float64 {
		if given == nil {
			return otherwise
		}
		return *given
	}
	input := or(p.Input, 0)
	return money.Rates{Input: input, CacheRead: or(p.CachedInput, input), CacheWrite: or(p.CacheWrite, 1.25*input),
		Output: or(p.Output, 0), Minute: or(p.PerMinute, 0)}, true
}

// lacksTokenRates reports whether a price was given that would leave input or output free by omission.
func (p *Price) lacksTokenRates() bool { return p != nil && (p.Input == nil || p.Output == nil) }

var errPartPrice = errors.New(`"price" needs "input" and "output", in US dollars per million tokens; write 0 for what is free`)

// Rates returns the model's price, or else the bundled table's.
func (m Model) Rates() (money.Rates, bool) {
	switch {
	case m.Price != nil:
		return m.Price.Rates()
	case m.Protocol == Offline:
		return money.Rates{}, true
	case m.Provider == "ollama", m.Provider == "llama.cpp": // a local model may bear a hosted one's name
		return money.Rates{}, false
	}
	return money.Listed(m.Model)
}

// Priced reports whether the cost of the model's calls will be known.
func (m Model) Priced() bool {
	_, known := m.Rates()
	return known || m.reportsCost()
}

func (m Model) reportsCost() bool {
	base, err := url.Parse(m.BaseURL)
	return m.Protocol == AgentSDK || m.Provider == "openrouter" ||
		err == nil && slices.Contains([]string{"openrouter.ai", "api.x.ai"}, base.Hostname())
}

// Unpriced lists what the cost caps cannot count.
func (a Agent) Unpriced() (problems []string) {
	if !a.Budgets.capCost() {
		return nil
	}
	report := func(what, consequence string) {
		problems = append(problems, fmt.Sprintf(`agent.json: %s has no known price, so %s; give it a "price", with 0 for what is free`, what, consequence))
	}
	for _, name := range slices.Sorted(maps.Keys(a.Models)) {
		if !a.Models[name].Priced() {
			report("model "+name, "nobody under a cost cap can use it")
		}
	}
	if a.Embeddings != nil && a.Embeddings.Price == nil {
		report("embeddings", "nobody under a cost cap can search by meaning")
	}
	if a.Transcription != nil && a.Transcription.Price == nil {
		report("transcription", "nobody under a cost cap can send voice messages")
	}
	return problems
}
