package admin

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
)

// feishuPrefix starts the names of the tools that exist only once there is a Feishu app.
const feishuPrefix = "feishu_"

// builtinNames lists the built-in tools, with those that tools.json or a skill has yet to switch on.
func (a *App) builtinNames() []string {
	names := []string{"shell", "web_fetch", "web_search", "use_skill"}
	for _, t := range a.tools.All() {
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
		if strings.HasPrefix(slug(pattern), feishuPrefix) {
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

// idleRules lists the parts of the policy and the budgets that can match nothing.
func (a *App) idleRules(ctx context.Context) (problems []string) {
	c := a.config.Load()
	budgets := c.Agent.Budgets
	if len(c.Tools.Policy)+len(budgets.People)+len(budgets.Tokens) == 0 {
		return nil
	}
	unmatched, err := a.people.Unmatched(ctx)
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
	tools := a.knownTools(c)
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
	return problems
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

func (a *App) knownTools(c *config.Config) knownTools {
	k := knownTools{builtin: a.builtinNames()}
	k.names = slices.Clone(k.builtin)
	listed := map[string]bool{}
	for _, t := range a.tools.All() {
		if t.Server != "" {
			k.names, listed[t.Server] = append(k.names, t.Name), true
		}
	}
	if len(c.Connectors.Feishu) == 0 {
		k.unlisted = append(k.unlisted, feishuPrefix)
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
