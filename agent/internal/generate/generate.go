// Package generate gets one message from a model: it chooses among the
// assistant's models, retries, shortens or simplifies a prompt that is refused,
// and keeps to budgets. It writes to the log only to shorten the history, and to
// the store only usage.
package generate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// Options are a [Service]'s parts.
type Options struct {
	Ledger Ledger
	Meter  *spending.Meter
	// Budgets returns those now in force.
	Budgets func() config.Budgets
	// Spent and Called, if set, hear what each call used and how it ended.
	Spent  func(model string, u sessions.Usage)
	Called func(model string, err error)
}

// A Service is what all turns share of their models. It is safe for concurrent use.
type Service struct {
	options Options
	cooling cooling
	// thinksFirst holds the models whose text has begun with reasoning and no opening tag.
	thinksFirst sync.Map
}

// New returns a service that has not yet seen a model fail.
func New(o Options) *Service { return &Service{options: o} }

// A Generator makes one turn's calls, one at a time.
type Generator struct {
	service *Service
	logger  *slog.Logger
	// Spent counts the turn's uncached tokens.
	Spent int
	// By model: the failed attempts for this message, and how plain a prompt it has needed.
	failures map[string]int
	fidelity map[string]prompt.Fidelity
	// unsettled is what was charged for calls that the provider may yet state one figure for.
	unsettled map[string]store.Spend
}

// ForTurn returns a generator for a new turn.
func (s *Service) ForTurn(logger *slog.Logger) *Generator {
	return &Generator{service: s, logger: logger, failures: map[string]int{}, fidelity: map[string]prompt.Fidelity{},
		unsettled: map[string]store.Spend{}}
}

// Log is what shortening a history needs of it.
type Log interface {
	Append(entries ...sessions.Entry) error
	SetState(s sessions.State) error
	Compact(c sessions.Compaction, s sessions.State, summary string) error
}

// A Scene is the turn as a model call sees it.
type Scene struct {
	Caller toolcenter.Caller
	// Models are in order of preference.
	Models    []prompt.Model
	Providers map[string]model.Provider
	// Permit, if set, says why a model must not be called at this moment.
	Permit func(model string) error
	// Input returns what a prompt is made from at this moment, but for its model and fidelity.
	Input func() prompt.Input
	Log   Log
	// Turn ends with the turn.
	Turn context.Context
	// Show gets the message's text as it grows, and "" when an attempt is given up.
	Show func(soFar string)
	// Pause waits between two attempts.
	Pause func(ctx context.Context, d time.Duration) error
}

// An Ask says what is special about one message.
type Ask struct {
	// Nudge is a remark to the model that is not logged.
	Nudge   string
	NoCalls bool
	// Once gives each model one attempt.
	Once bool
}

// A Draft is a model's message, free of reasoning and markup in its text.
type Draft struct {
	sessions.Entry
	Cut, Filtered bool
	// LostCall means that it spelt out a tool call that could not be read.
	LostCall bool
}

// Next gets a message from the first model that can give it. If none can, the
// error is a [*model.Error].
func (g *Generator) Next(ctx context.Context, scene *Scene, ask Ask) (*Draft, error) {
	draft, err := g.withFallback(ctx, scene, ask)
	if isRefusal(err) {
		return g.askAlone(ctx, scene, ask, err)
	}
	return draft, err
}

// askAlone follows a refusal. If this turn is taken by itself, the history is to blame: it trips a
// content filter, or is too long in words that we do not know.
func (g *Generator) askAlone(ctx context.Context, scene *Scene, ask Ask, refusal error) (*Draft, error) {
	if len(prompt.TurnStarts(scene.Input().Window)) < 2 {
		return nil, refusal
	}
	first := &scene.Models[0]
	before := g.fidelity[first.Name]
	tokens := g.build(scene, first, before).Estimate
	g.fidelity[first.Name] = prompt.OwnTurn
	draft, err := g.ask(ctx, scene, first, ask)
	g.fidelity[first.Name] = before
	if err == nil {
		_, err = g.compact(ctx, scene, first, compaction{trigger: afterRefusal, tokens: tokens, room: min(first.Room(), tokens/2)})
	}
	if errors.As(err, new(*model.Error)) {
		return nil, refusal
	}
	return draft, err
}

func isRefusal(err error) bool {
	failure, ok := errors.AsType[*model.Error](err)
	return ok && failure.Failure == model.Refused
}

func (g *Generator) build(scene *Scene, m *prompt.Model, f prompt.Fidelity) prompt.Prompt {
	in := scene.Input()
	in.Model, in.Fidelity = *m, f
	return prompt.Build(in)
}
