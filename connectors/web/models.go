package web

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
)

type modelCard struct {
	entry
	name     string
	settings config.Model
	// failure is set if its last call failed.
	failure *store.Failure
	usedBy  []string
}

func modelEntry(doc *config.Document, name string) entry { return entry{doc, []string{"models", name}} }

func (c *Console) modelsPage(r request) (templ.Component, error) {
	doc, _ := c.options.Admin.Document(config.AgentFile) // the page says what is wrong with it
	stored, err := c.options.Store.Health(r.Context())
	settings := c.options.Admin.Config().Agent
	var cards []modelCard
	for _, name := range slices.Sorted(maps.Keys(settings.Models)) {
		card := modelCard{entry: modelEntry(doc, name), name: name, settings: settings.Models[name]}
		if failure, failing := stored.Models[name]; failing {
			card.failure = &failure
		}
		for _, assistant := range slices.Sorted(maps.Keys(settings.Assistants)) {
			if slices.Contains(settings.Assistants[assistant].Models, name) {
				card.usedBy = append(card.usedBy, assistant)
			}
		}
		cards = append(cards, card)
	}
	return modelsPage(r, cards, modelCard{entry: modelEntry(doc, "")}, c.options.Operations.ConfigProblem(config.AgentFile)), err
}

func (c *Console) changeModel(r request) (templ.Component, error) {
	ctx, name := r.Context(), r.field("name")
	if r.field("action") == "remove" {
		return r.done("/models", c.options.Admin.Edit(config.AgentFile, "", func(doc *config.Document) error { return removeModel(r, doc) }))
	}
	change := func(doc *config.Document) (entry, error) { return c.takeModel(r, doc) }
	changed, err := c.rehearse(config.AgentFile, change)
	if err != nil {
		return nil, err
	}
	err = c.options.Operations.TryModel(ctx, name, changed)
	if r.field("action") == "test" {
		if err != nil {
			return nil, r.refuse("The model does not answer: %v", "模型没有响应：%v", err)
		}
		return r.report(success(t(ctx, "The model answers.", "模型响应正常。")))
	}
	if err := r.unchecked(err); err != nil {
		return nil, err
	}
	if err == nil {
		c.options.Store.NoteModelWorks(name)
	}
	return r.done("/models", c.perform(config.AgentFile, change))
}

func (c *Console) takeModel(r request, doc *config.Document) (entry, error) {
	name := r.field("name")
	e := modelEntry(doc, name)
	switch {
	case name == "":
		return e, r.refuse("The model needs a name.", "请为模型命名。")
	case !r.Form.Has("provider"): // the environment's, which can only be tested
		return e, nil
	case r.Form.Has("new") && e.exists():
		return e, r.refuse("There is a model named %s already.", "已有名为 %s 的模型。", name)
	case r.Form.Has("new"):
		if err := c.keepFirstChoices(doc, name); err != nil {
			return e, err
		}
	default:
		if err := e.checkVersion(r); err != nil {
			return e, err
		}
	}
	return e, errors.Join(e.take(r, "provider"), e.take(r, "model"), e.take(r, "contextTokens"), e.takeAddress(r, "baseUrl"), e.takeUnseen(r, "apiKey"))
}

// keepFirstChoices writes down the model of assistants that name none, where a new model would otherwise take its place.
func (c *Console) keepFirstChoices(doc *config.Document, added string) (err error) {
	for name, assistant := range c.options.Admin.Config().Agent.Assistants {
		e, first := assistantEntry(doc, name), assistant.Models[0]
		displaced := first != "main" && (added == "main" || added < first)
		if displaced && len(e.list("models")) == 0 && modelEntry(doc, first).exists() {
			err = errors.Join(err, e.setList("models", []string{first}))
		}
	}
	return err
}

func removeModel(r request, doc *config.Document) error {
	name := r.field("name")
	if err := modelEntry(doc, name).checkVersion(r); err != nil {
		return err
	}
	var assistants map[string]json.RawMessage
	_ = json.Unmarshal(doc.Get("assistants"), &assistants) // there may be none
	for assistant := range assistants {
		if slices.Contains(assistantEntry(doc, assistant).list("models"), name) {
			return r.refuse("The assistant %s names this model. Give it another first.", "助手 %s 正在使用此模型，请先为其更换模型。", assistant)
		}
	}
	doc.Remove("models", name)
	return nil
}
