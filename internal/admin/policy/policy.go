// Package policy reads the operator's rules for tools: what each pattern means, and which rules can match
// nothing. It reads the config, the tools and the people, and changes none.
package policy

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/toolcenter"
)

// A Policy is the rules in force, read against the tools and people that there are.
type Policy struct {
	Config *config.Live
	Tools  *toolcenter.Center
	People *people.People
}

// isPlatformTool reports whether a name is that of a tool which exists only once there is a bot.
func isPlatformTool(name string) bool {
	return slices.ContainsFunc(config.Platforms, func(p config.Platform) bool { return p.ToolPrefix != "" && strings.HasPrefix(name, p.ToolPrefix) })
}

// builtinNames lists the built-in tools, with those that tools.json or a skill has yet to switch on.
func (p Policy) builtinNames() []string {
	names := []string{"shell", "web_fetch", "web_search", "use_skill"}
	for _, t := range p.Tools.All() {
		if t.Server == "" {
			names = append(names, t.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

var notInSlug = regexp.MustCompile(`[^a-z0-9*]`)

// slug is a name as it stands in a tool's: in lower case, with underscores.
func slug(name string) string { return notInSlug.ReplaceAllString(strings.ToLower(name), "_") }

// toolPatterns adds to each pattern what it can only have meant. Letter case
// and separators are free in the names of built-in tools and of servers, but not
// in a server's own names, where they may tell two tools apart.
func toolPatterns(typed, builtin []string) []string {
	letters := func(name string) string { return strings.ReplaceAll(slug(name), "_", "") }
	patterns := slices.Clone(typed)
	for _, pattern := range typed {
		if server, tool, ok := strings.Cut(pattern, "__"); ok {
			patterns = append(patterns, slug(server)+"__"+tool)
			continue
		}
		if isPlatformTool(slug(pattern)) {
			patterns = append(patterns, slug(pattern))
		}
		for _, name := range builtin {
			if !text.Match(pattern, name) && (text.Match(slug(pattern), slug(name)) || letters(pattern) == letters(name)) {
				patterns = append(patterns, name)
			}
		}
	}
	return slices.Compact(patterns)
}

// Idle lists the parts of the policy, the budgets and the entitlements that can match nothing.
func (p Policy) Idle(ctx context.Context) (problems []string) {
	c := p.Config.Load()
	budgets := c.Agent.Budgets
	entitled := entitledPeople(c.Agent)
	if len(c.Tools.Policy)+len(budgets.People)+len(budgets.Tokens)+len(entitled) == 0 {
		return unusableAssistants(c.Agent)
	}
	unmatched, err := p.People.Unmatched(ctx)
	if err != nil {
		return []string{"the people that rules and budgets name could not be checked: " + err.Error()}
	}
	checkPeople := func(where, prefix string, names []string) {
		for _, name := range names {
			if why := unmatched(prefix + name); why != "" {
				problems = append(problems, fmt.Sprintf("%s: %q matches nobody: %s; `parley pair list` shows people", where, name, why))
			}
		}
	}
	tools := p.knownTools(c)
	for i, rule := range c.Tools.Policy {
		where := fmt.Sprintf("tools.json: rule %d", i+1)
		checkPeople(where, "", rule.People)
		for _, pattern := range rule.Tools {
			if !slices.ContainsFunc(toolPatterns([]string{pattern}, tools.builtin), tools.couldMatch) {
				problems = append(problems, fmt.Sprintf("%s: %q matches no tool; did you mean %q?", where, pattern, text.Nearest(pattern, tools.names)))
			}
		}
		if first := slices.IndexFunc(c.Tools.Policy[:i], func(earlier config.Rule) bool { return shadows(earlier, rule, tools.builtin) }); first >= 0 {
			problems = append(problems, fmt.Sprintf("%s is never reached, since rule %d decides first; put the narrower rule first", where, first+1))
		}
	}
	checkPeople("agent.json: budgets.people", "", slices.Sorted(maps.Keys(budgets.People)))
	checkPeople("agent.json: budgets.tokens", "token:", slices.Sorted(maps.Keys(budgets.Tokens)))
	for _, where := range slices.Sorted(maps.Keys(entitled)) {
		checkPeople(where, "", entitled[where])
	}
	return append(problems, unusableAssistants(c.Agent)...)
}

// shadows reports whether a rule matches every call that a later one does.
func shadows(earlier, later config.Rule, builtin []string) bool {
	includes := func(wide, narrow []string) bool {
		return len(wide) == 0 || len(narrow) > 0 && !slices.ContainsFunc(narrow, func(s string) bool { return !slices.Contains(wide, s) })
	}
	patterns := toolPatterns(earlier.Tools, builtin)
	return includes(earlier.Roles, later.Roles) && includes(earlier.People, later.People) &&
		!slices.ContainsFunc(later.Tools, func(pattern string) bool { return !text.MatchAny(patterns, pattern) })
}

// knownTools is what a pattern could match.
type knownTools struct {
	builtin, names []string
	// unlisted holds how the tools' names start, for each source that has yet to list them.
	unlisted []string
}

func (p Policy) knownTools(c *config.Config) knownTools {
	k := knownTools{builtin: p.builtinNames()}
	k.names = slices.Clone(k.builtin)
	listed := map[string]bool{}
	for _, t := range p.Tools.All() {
		if t.Server != "" {
			k.names = append(k.names, t.Name)
			listed[t.Server] = true
		}
	}
	for _, platform := range config.Platforms {
		if platform.ToolPrefix != "" && len(platform.Bots(c.Connectors)) == 0 {
			k.unlisted = append(k.unlisted, platform.ToolPrefix)
		}
	}
	for server := range c.MCP.Servers {
		if !listed[server] { // a long or foreign name is cut short and ends in a hash
			first, _, _ := strings.Cut(strings.TrimLeft(slug(server), "_"), "_")
			k.unlisted = append(k.unlisted, "mcp_"+text.Head(first, 20))
		}
	}
	return k
}

func (k knownTools) couldMatch(pattern string) bool {
	start, _, wild := strings.Cut(pattern, "*")
	return text.Match(pattern, "mcp_\x00__\x00") || // it is for any server, such as one that a conversation adds
		slices.ContainsFunc(k.names, func(name string) bool {
			return text.Match(pattern, name) || text.Match(pattern, strings.Replace(name, "__", "_", 1))
		}) ||
		slices.ContainsFunc(k.unlisted, func(prefix string) bool {
			return strings.HasPrefix(start, prefix) || wild && strings.HasPrefix(prefix, start)
		})
}

// Settings returns the tool center's part of the config in force.
func (p Policy) Settings() toolcenter.Settings {
	c := p.Config.Load()
	settings := toolcenter.Settings{Timeout: time.Duration(c.Tools.TimeoutSeconds) * time.Second,
		JSONDepth: c.Agent.Limits.JSONDepth, Toolsets: map[string]toolcenter.Toolset{}, OnlyToolsets: true}
	builtin := p.builtinNames()
	for _, rule := range c.Tools.Policy {
		roles := make([]toolcenter.Role, len(rule.Roles))
		for i, role := range rule.Roles {
			roles[i] = toolcenter.Role(role)
		}
		settings.Rules = append(settings.Rules, toolcenter.Rule{Tools: toolPatterns(rule.Tools, builtin), Roles: roles, People: rule.People, Decision: toolcenter.Decision(rule.Decision)})
	}
	for name, assistant := range c.Agent.Assistants {
		settings.Toolsets[name] = toolcenter.Toolset{Tools: assistant.Tools, Servers: assistant.MCPServers}
	}
	return settings
}
