package web

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/config"
)

type assistants struct {
	list                    []assistant
	models, servers, skills []string
	version                 string
}

// An assistant's prompt is as the file has it, with any ${VAR} unexpanded.
type assistant struct {
	name string
	config.Assistant
}

func (c *Console) assistantsPage(r request) (templ.Component, error) {
	doc, err := c.options.Admin.Document(config.AgentFile)
	if err != nil {
		return nil, err
	}
	settings := c.options.Admin.Config()
	page := assistants{version: doc.Version, models: slices.Sorted(maps.Keys(settings.Agent.Models)), servers: slices.Sorted(maps.Keys(settings.MCP.Servers))}
	found, _ := c.options.Skills.All()
	for _, skill := range found {
		page.skills = append(page.skills, skill.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Agent.Assistants)) {
		a := assistant{name, settings.Agent.Assistants[name]}
		a.Prompt, a.Models = "", nil
		_ = json.Unmarshal(doc.Get("assistants", name, "prompt"), &a.Prompt) // it may have none
		if listed := string(doc.Get("assistants", name, "models")); listed != "" && listed != "[]" {
			a.Models = settings.Agent.Assistants[name].Models
		}
		page.list = append(page.list, a)
	}
	return assistantsPage(r, page), nil
}

func (c *Console) saveAssistant(r request) (templ.Component, error) {
	name := r.field("name")
	if name == "" {
		return nil, errors.New("the assistant needs a name")
	}
	list := func(values ...string) []string {
		items := []string{}
		for _, value := range values {
			value = strings.TrimSpace(value)
			if value != "" {
				items = append(items, value)
			}
		}
		if slices.Contains(items, "*") {
			return []string{"*"}
		}
		return items
	}
	return r.done("/assistants?saved", c.options.Admin.Edit(config.AgentFile, r.field("version"), func(doc *config.Document) error {
		if _, exists := c.options.Admin.Config().Agent.Assistants[name]; r.field("action") == "add" && exists {
			return errors.New("there is an assistant of that name")
		} else if r.field("action") == "remove" {
			doc.Remove("assistants", name)
			return nil
		}
		return cmp.Or(
			config.Set(doc, r.field("prompt"), "assistants", name, "prompt"),
			config.Set(doc, list(strings.Split(r.field("models"), ",")...), "assistants", name, "models"),
			config.Set(doc, list(r.Form["servers"]...), "assistants", name, "mcpServers"),
			config.Set(doc, list(r.Form["skills"]...), "assistants", name, "skills"))
	}))
}
