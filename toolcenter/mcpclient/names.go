package mcpclient

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxName = 64 // what every provider takes
	maxSlug = 32
)

var (
	notInSlug = regexp.MustCompile(`[^a-z0-9]`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)
)

func isASCII(s string) bool { return utf8.RuneCountInString(s) == len(s) }

// hashed shortens a name to at most n bytes that end with a hash of the original.
func hashed(safe, original string, n int) string {
	safe = strings.Join(strings.FieldsFunc(safe, func(r rune) bool { return r == '_' }), "_")
	safe = strings.TrimRight(safe[:min(len(safe), n-9)], "_")
	return strings.TrimLeft(fmt.Sprintf("%s_%.4x", safe, sha256.Sum256([]byte(original))), "_")
}

func slug(server string) string { return notInSlug.ReplaceAllString(strings.ToLower(server), "_") }

// overlap reports whether two servers' tools could get the same name.
func overlap(a, b string) bool { return strings.HasPrefix(a, b) || strings.HasPrefix(b, a) }

// prefixesFor gives each server the start of its tools' names. Where two would
// overlap, the one that is written as its own slug keeps the plain form.
func prefixesFor(servers []string) map[string]string {
	rank := func(name string) string { return fmt.Sprint(slug(name) != name, name) }
	slices.SortFunc(servers, func(a, b string) int { return cmp.Compare(rank(a), rank(b)) })
	prefixes := map[string]string{}
	var taken []string
	for _, name := range servers {
		prefix := "mcp_" + slug(name) + "__"
		if len(name) > maxSlug || !isASCII(name) || slices.ContainsFunc(taken, func(other string) bool { return overlap(other, prefix) }) {
			prefix = "mcp_" + hashed(slug(name), name, maxSlug) + "__"
		}
		prefixes[name] = prefix
		taken = append(taken, prefix)
	}
	return prefixes
}

// prefixOf is a server's prefix where it has no rival.
func prefixOf(server string) string { return prefixesFor([]string{server})[server] }

// toolNames maps a server's own names to valid ones that do not collide,
// whatever order the server lists them in.
func toolNames(prefix string, originals []string) map[string]string {
	wanted := map[string]int{}
	for _, original := range originals {
		wanted[notInName.ReplaceAllString(original, "_")]++
	}
	names := map[string]string{}
	for _, original := range originals {
		safe := notInName.ReplaceAllString(original, "_")
		if safe == "" || !isASCII(original) || len(prefix+safe) > maxName || safe != original && wanted[safe] > 1 {
			safe = hashed(safe, original, maxName-len(prefix))
		}
		names[original] = prefix + safe
	}
	return names
}
