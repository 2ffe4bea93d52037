package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/parley/parley/internal/config"
)

// entitledPeople returns the people that models and assistants name, by where they do.
func entitledPeople(a config.Agent) map[string][]string {
	named := map[string][]string{}
	for name, m := range a.Models {
		named["agent.json: model "+name] = m.People
	}
	for name, assistant := range a.Assistants {
		named["agent.json: assistant "+name] = assistant.People
	}
	maps.DeleteFunc(named, func(_ string, people []string) bool { return len(people) == 0 })
	return named
}

// unusableAssistants lists those whose roles have none in common with any of their models'.
func unusableAssistants(a config.Agent) (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(a.Assistants)) {
		assistant := a.Assistants[name]
		mayShare := func(model string) bool {
			m := a.Models[model]
			return len(m.People) > 0 || slices.ContainsFunc(assistant.Roles, func(role string) bool { return m.Admits(role, nil) })
		}
		if len(assistant.Roles) > 0 && len(assistant.People) == 0 && !slices.ContainsFunc(assistant.Models, mayShare) {
			problems = append(problems, fmt.Sprintf("agent.json: assistant %s matches nobody: none of its roles may use any of its models", name))
		}
	}
	return problems
}
