package web

import (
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
	problem                 string
}

type assistant struct {
	entry
	name     string
	settings config.Assistant
	// bots name it.
	bots []string
}

func assistantEntry(doc *config.Document, name string) entry {
	return entry{doc, []string{"assistants", name}}
}

func (c *Console) botsUsing(assistant string) (bots []string) {
	settings := c.options.Admin.Config().Connectors
	for _, bot := range settings.Listed {
		if slices.Contains(settings.Rules[bot].Assistants(), assistant) {
			bots = append(bots, bot)
		}
	}
	return bots
}

func (c *Console) assistantsPage(r request) (templ.Component, error) {
	doc, _ := c.options.Admin.Document(config.AgentFile) // the page says what is wrong with it
	settings := c.options.Admin.Config()
	page := assistants{models: slices.Sorted(maps.Keys(settings.Agent.Models)), servers: slices.Sorted(maps.Keys(settings.MCP.Servers)),
		problem: c.options.Operations.ConfigProblem(config.AgentFile)}
	found, _ := c.options.Skills.All()
	for _, skill := range found {
		page.skills = append(page.skills, skill.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Agent.Assistants)) {
		page.list = append(page.list, assistant{assistantEntry(doc, name), name, settings.Agent.Assistants[name], c.botsUsing(name)})
	}
	return assistantsPage(r, page), nil
}

func (c *Console) saveAssistant(r request) (templ.Component, error) {
	name := r.field("name")
	saved, exists := c.options.Admin.Config().Agent.Assistants[name]
	switch bots := c.botsUsing(name); {
	case name == "":
		return nil, r.refuse("The assistant needs a name.", "请为助手命名。")
	case r.field("action") == "add" && exists:
		return nil, r.refuse("There is an assistant of that name.", "已有同名助手。")
	case r.field("action") == "remove" && len(bots) > 0:
		return nil, r.refuse("%s uses this assistant, and would stop answering. Give it another first.", "%s 正在使用此助手，删除后将无法回答。请先为其更换助手。", strings.Join(bots, ", "))
	}
	return r.done("/assistants", c.options.Admin.Edit(config.AgentFile, "", func(doc *config.Document) error {
		e := assistantEntry(doc, name)
		if err := e.checkVersion(r); err != nil {
			return err
		}
		if r.field("action") == "remove" {
			doc.Remove(e.path...)
			return nil
		}
		var models []string
		for model := range strings.SplitSeq(r.field("models"), ",") {
			models = append(models, strings.TrimSpace(model))
		}
		return errors.Join(
			config.Set(doc, config.AsStored(r.field("prompt"), config.References(e.stored("prompt"))...), e.at("prompt")...),
			e.setList("models", slices.DeleteFunc(models, func(model string) bool { return model == "" })),
			e.setList("mcpServers", ticked(r.Form["servers"], saved.MCPServers)),
			e.setList("skills", ticked(r.Form["skills"], saved.Skills)))
	}))
}

// ticked settles a form that has both "all" and some: whichever is new was meant.
func ticked(boxes, before []string) []string {
	some := slices.DeleteFunc(slices.Clone(boxes), func(box string) bool { return box == "*" })
	if len(some) < len(boxes) && (len(some) == 0 || !slices.Contains(before, "*")) {
		return []string{"*"}
	}
	return some
}
