package toolcenter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// LoadTools is the name of the tool that brings in other tools' schemas.
const LoadTools = "load_tools"

const (
	maxLoadedAtOnce = 20
	foundByQuery    = 5
	// A query loads its best matches only while their schemas fit in this much.
	queryBytes = 24 << 10
)

// Summary returns the first sentence of the description.
func (t *Tool) Summary() string {
	line := text.Line(t.Description, 400)
	for _, end := range []string{". ", "。"} {
		line, _, _ = strings.Cut(line, end)
	}
	return text.Clip(strings.TrimSuffix(line, "."), 90)
}

// Describe sets the line that stands for a server's tools in a catalog.
func (c *Center) Describe(server, description string) {
	if description == "" {
		c.descriptions.Delete(server)
	} else {
		c.descriptions.Store(server, text.Line(description, 200))
	}
}

// Catalog lists stubs for a prompt. Built-in ones are always named. Servers
// get a line for each tool while the budget lasts, the smallest first; then
// names only; then one line each, with the words that their names start with.
func (c *Center) Catalog(stubs []*Tool, budget int) string {
	if len(stubs) == 0 {
		return ""
	}
	servers := map[string][]*Tool{}
	for _, t := range stubs {
		servers[t.Server] = append(servers[t.Server], t)
	}
	sections := map[string]string{"": stubLines(servers[""])}
	delete(servers, "")
	names := slices.SortedFunc(maps.Keys(servers), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(servers[a]), len(servers[b])), cmp.Compare(a, b))
	})
	unnamed := 0
	for _, name := range names {
		line := fmt.Sprintf("- server %s: %d tools; find them by query.", text.Line(name, 64), len(servers[name]))
		if description, ok := c.descriptions.Load(name); ok {
			line += " " + description.(string)
		}
		if len(line) >= budget {
			unnamed++
			continue
		}
		sections[name] = line + "\n"
		budget -= len(line) + 1
	}
	for _, name := range names {
		const leastPerTool = 8
		line := sections[name]
		renderers := []func([]*Tool) string{stubLines, stubNames, func(tools []*Tool) string { return line + stubTopics(tools) }}
		room := budget + len(line)
		if line == "" {
			continue
		} else if leastPerTool*len(servers[name]) > room {
			renderers = renderers[2:]
		}
		for _, render := range renderers {
			if section := render(servers[name]); len(section) <= room {
				sections[name] = section
				budget = room - len(section)
				break
			}
		}
	}
	var out strings.Builder
	out.WriteString("More tools, which " + LoadTools + " makes callable:\n")
	for _, name := range slices.Sorted(maps.Keys(sections)) {
		out.WriteString(sections[name])
	}
	if unnamed > 0 {
		fmt.Fprintf(&out, "- %d more servers; find their tools by query.\n", unnamed)
	}
	return strings.TrimSpace(out.String())
}

func stubLines(tools []*Tool) string {
	var out strings.Builder
	for _, t := range tools {
		out.WriteString("- " + t.Name + ": " + t.Summary() + "\n")
	}
	return out.String()
}

func stubNames(tools []*Tool) string {
	names := make([]string, len(tools))
	for i, t := range tools {
		names[i] = t.Name
	}
	return "- " + strings.Join(names, ", ") + "\n"
}

// stubTopics gives the commonest first words of a server's tools, so that the model knows what to look for.
func stubTopics(tools []*Tool) string {
	const maxTopics = 50
	counts := map[string]int{}
	for _, t := range tools {
		_, own, _ := strings.Cut(t.Name, "__")
		if end := strings.IndexAny(own, "_-"); end > 0 {
			counts[own[:end]]++
		}
	}
	topics := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	if len(topics) == 0 {
		return ""
	}
	return "  Their names start with: " + strings.Join(topics[:min(len(topics), maxTopics)], ", ") + "\n"
}

type loadInput struct {
	Tools json.RawMessage `json:"tools,omitempty"`
	Query string          `json:"query,omitempty"`
}

func (c *Center) loadTool() Tool {
	return Typed(Tool{
		Name: LoadTools, Risk: Plumbing, ReadOnly: true, Offered: func(caller Caller) bool { return !caller.Direct },
		Description: "Make more tools callable: by name, or found by a plain-words query.",
		Schema: json.RawMessage(`{"type":"object","properties":{"query":{"type":"string"},` +
			`"tools":{"anyOf":[{"type":"array","items":{"type":"string"}},{"type":"string"}]}}}`),
	}, c.load)
}

func (c *Center) load(_ context.Context, call Call, in loadInput) (Result, error) {
	var result Result
	var lines []string
	// Naming a person's own tool makes the result theirs.
	mention := func(t *Tool, line string) {
		lines = append(lines, line)
		result.Personal = result.Personal || t.Person != ""
	}
	// Tool names have none of these characters, so one split serves a list and a string.
	names := strings.FieldsFunc(string(in.Tools), func(r rune) bool { return strings.ContainsRune("[]\", \n\t\\，", r) })
	names = slices.DeleteFunc(names, func(name string) bool { return name == "null" })
	switch {
	case len(names) == 0 && strings.TrimSpace(in.Query) == "":
		return result, errors.New("give tools or a query")
	case len(names) > maxLoadedAtOnce:
		return result, fmt.Errorf("load at most %d tools at a time", maxLoadedAtOnce)
	}
	for _, name := range names {
		if t, ok := c.Find(call.Caller, name); ok {
			result.Load = append(result.Load, t.Name)
			mention(t, "Loaded "+t.Name+": "+t.Summary())
			continue
		}
		lines = append(lines, fmt.Sprintf("There is no tool named %q here.", text.Line(name, 128)))
		for _, t := range c.search(call.Caller, name, 3) {
			mention(t, "  Similar: "+t.Name)
		}
	}
	room := queryBytes
	for i, t := range c.search(call.Caller, in.Query, foundByQuery) {
		room -= len(t.Schema)
		if room >= 0 || i == 0 {
			result.Load = append(result.Load, t.Name)
			mention(t, "Loaded "+t.Name+": "+t.Summary())
		} else {
			mention(t, "Found "+t.Name+" (load it by name): "+t.Summary())
		}
	}
	result.Text = cmp.Or(strings.Join(lines, "\n"), "No tool matches; try other words, in English too.")
	result.IsError = len(result.Load) == 0
	return result, nil
}
