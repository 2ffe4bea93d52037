package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var personID = regexp.MustCompile(`^p_[0-9a-f]{16}$`)

// PersonName returns the form that rules are matched by, of a person as someone
// typed them. A bare id is a user of the platform whose form it has, and any
// other word a token.
func PersonName(typed string) string {
	typed = strings.TrimSpace(strings.ReplaceAll(typed, "：", ":"))
	kind, id, hasKind := strings.Cut(typed, ":")
	kind, id = strings.ToLower(strings.TrimSpace(kind)), strings.TrimSpace(id)
	for _, p := range Platforms {
		switch {
		case hasKind && slices.Contains(p.Aliases, kind):
			return p.Name + ":" + id
		case !hasKind && p.BareUser != nil && p.BareUser.MatchString(typed):
			return p.Name + ":" + typed
		}
	}
	switch {
	case hasKind:
		return kind + ":" + id
	case kind == "local", kind == "anonymous", personID.MatchString(kind):
		return kind
	}
	return "token:" + typed
}

// tokenName takes a token's identity for its name.
func tokenName(typed string) string {
	if name, ok := strings.CutPrefix(PersonName(typed), "token:"); ok {
		return name
	}
	return strings.TrimSpace(typed)
}

// respell puts each budget under the proper form of its key. One whose proper
// key is taken stays as it is, and so is reported as matching nobody.
func respell(budgets map[string]Budget, proper func(string) string) {
	for _, typed := range slices.Sorted(maps.Keys(budgets)) {
		if _, taken := budgets[proper(typed)]; !taken {
			budgets[proper(typed)] = budgets[typed]
			delete(budgets, typed)
		}
	}
}
