package agent

import (
	"cmp"
	"maps"
	"slices"

	"github.com/parley/parley/agent/internal/prompt"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/toolcenter"
)

func entitled(c toolcenter.Caller, e config.Entitlement) bool {
	return e.Admits(string(c.Role), spending.Names(c))
}

// assistantsOf names the assistants that a caller may list and choose.
func (s *Settings) assistantsOf(c toolcenter.Caller) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Assistants)), func(name string) bool { return !entitled(c, s.Assistants[name].Entitlement) })
}

// modelsOf names the models that a caller may list and choose.
func (s *Settings) modelsOf(c toolcenter.Caller) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Models)), func(name string) bool { return !entitled(c, s.Models[name].Entitlement) })
}

func (s *Settings) checkAssistant(c toolcenter.Caller, name string) error {
	if !entitled(c, s.Assistants[name].Entitlement) {
		return refusal(c, words.AssistantBarred)
	}
	return nil
}

func (s *Settings) checkModel(c toolcenter.Caller, name string) error {
	m, known := s.Models[name]
	switch {
	case !entitled(c, m.Entitlement):
		return refusal(c, words.ModelsBarred)
	case known && spending.Capped(s.Budgets, c) && !m.Priced():
		return refusal(c, words.NoPrice, text.Code(name))
	}
	return nil
}

// usable leaves out the models that cannot be called for a caller. If that is all
// of them, the first stays, for a prompt to be sized by and a refusal to be about.
func (s *Settings) usable(c toolcenter.Caller, models []prompt.Model) []prompt.Model {
	if len(models) < 2 {
		return models
	}
	left := slices.DeleteFunc(slices.Clone(models), func(m prompt.Model) bool { return s.checkModel(c, m.Name) != nil })
	if len(left) == 0 {
		return models[:1]
	}
	return left
}

// permit comes before each call. It goes by the settings of this moment, so that
// taking an entitlement away stops a running turn too.
func (t *turn) permit(model string) error {
	now := t.agent.settings.Load()
	return cmp.Or(now.checkAssistant(t.caller, t.caller.Assistant), now.checkModel(t.caller, model))
}
