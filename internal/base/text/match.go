package text

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Match reports whether name matches a pattern in which * stands for any run
// of characters.
func Match(pattern, name string) bool {
	first, rest, wild := strings.Cut(pattern, "*")
	if !wild {
		return pattern == name
	}
	name, ok := strings.CutPrefix(name, first)
	for ok {
		piece, after, more := strings.Cut(rest, "*")
		if !more {
			return strings.HasSuffix(name, piece)
		}
		_, name, ok = strings.Cut(name, piece)
		rest = after
	}
	return false
}

// MatchAny reports whether name matches one of the patterns.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Match(pattern, name) })
}

// Nearest returns the candidate that the fewest edits turn word into.
func Nearest(word string, candidates []string) string {
	nearest, least := "", -1
	for _, candidate := range candidates {
		if d := distance(strings.ToLower(Head(word, 100)), strings.ToLower(candidate)); least < 0 || d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}

// distance counts insertions and deletions, so a word is near what it is part of.
func distance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			next := max(common[j], common[j+1])
			if a[i] == b[j] {
				next = diagonal + 1
			}
			diagonal, common[j+1] = common[j+1], next
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}

// Pattern compiles a regular expression at its first use. One with Unicode
// classes takes a noticeable share of start-up.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// Around reports whether s has all the terms, which must be in lower case, and returns it from a little before the first.
func Around(s string, terms []string) (excerpt string, hasAll bool) {
	if len(terms) == 0 {
		return s, true
	}
	lower := strings.ToLower(s)
	if slices.ContainsFunc(terms, func(term string) bool { return !strings.Contains(lower, term) }) {
		return "", false
	}
	const lead = 100
	return Tail(s, len(s)-min(len(s), max(0, strings.Index(lower, terms[0])-lead))), true
}
