package toolcenter

import (
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// A Decision says what a call needs before it may run.
type Decision string

// The decisions.
const (
	Allow   Decision = "allow"
	Confirm Decision = "confirm" // the requester agrees
	Approve Decision = "approve" // an owner agrees
	Deny    Decision = "deny"
)

// A Rule decides calls of the tools that match one of its patterns. Roles and
// People, if set, must both match; People holds person ids, identities and aliases.
type Rule struct {
	Tools    []string
	Roles    []Role
	People   []string
	Decision Decision
}

// Decide returns the decision of the first matching rule, or else the default
// for the tool's risk.
func (c *Center) Decide(caller Caller, t *Tool) Decision {
	return c.settings.Load().decide(caller, t.Name, t.RiskFor(nil))
}

func (s *Settings) decide(caller Caller, name string, risk Risk) Decision {
	if caller.Role != Owner && caller.Role != Member && caller.Role != Guest {
		return Deny
	}
	if risk == Plumbing {
		return Allow
	}
	for _, rule := range s.Rules {
		if rule.matches(caller, name) {
			return rule.Decision
		}
	}
	switch {
	case caller.Role == Guest, risk == Unconfined && caller.Role != Owner:
		return Deny
	case risk == Destructive, risk == Unconfined:
		return Confirm
	case risk == Privileged:
		return Approve
	}
	return Allow
}

func (r Rule) matches(caller Caller, name string) bool {
	return (len(r.Roles) == 0 || slices.Contains(r.Roles, caller.Role)) &&
		(len(r.People) == 0 || slices.ContainsFunc(r.People, caller.isNamed)) &&
		(text.MatchAny(r.Tools, name) || text.MatchAny(r.Tools, looseName(name)))
}

func (c Caller) isNamed(name string) bool {
	return name == c.Person || name == c.Identity || slices.Contains(strings.Fields(c.Aliases), name)
}

// covers reports whether a call that met decision d has met the other too.
func (d Decision) covers(other Decision) bool {
	return other == Allow || other == d || other == Confirm && d == Approve
}

// barredFrom reports whether a turn from outside lacks a tool. It has all its
// schemas from the start, so of the plumbing it keeps only what reads results.
func (c Caller) barredFrom(t *Tool) bool {
	switch {
	case c.Outside == "":
		return false
	case t.Risk == Plumbing:
		return c.OutsideTools == "" || t.Name == LoadTools
	}
	patterns := strings.Fields(c.OutsideTools)
	return !text.MatchAny(patterns, t.Name) && !text.MatchAny(patterns, looseName(t.Name))
}
