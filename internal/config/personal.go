package config

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// MCPCallbackPath is where the web port takes people back from connecting an account.
const MCPCallbackPath = "/mcp/oauth/callback"

const personMark = "${person:"

var personValue = regexp.MustCompile(`\$\{person:([A-Za-z_][A-Za-z0-9_]*)\}`)

func headersAndEnv(s MCPServer) []string {
	return slices.Concat(slices.Collect(maps.Values(s.Headers)), slices.Collect(maps.Values(s.Env)))
}

// PersonValues lists the NAMEs of an entry's ${person:NAME}s.
func PersonValues(s MCPServer) (names []string) {
	for _, value := range headersAndEnv(s) {
		for _, match := range personValue.FindAllStringSubmatch(value, -1) {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// IsPersonal reports whether each person has a connection of their own to a server.
func IsPersonal(s MCPServer) bool { return s.PerPerson || len(PersonValues(s)) > 0 }

// WithPersonValues returns an entry with one person's values in it.
func WithPersonValues(s MCPServer, values map[string]string) MCPServer {
	fill := func(written map[string]string) map[string]string {
		filled := maps.Clone(written)
		for key, value := range written {
			filled[key] = personValue.ReplaceAllStringFunc(value, func(match string) string { return values[match[len(personMark):len(match)-1]] })
		}
		return filled
	}
	s.Headers = fill(s.Headers)
	s.Env = fill(s.Env)
	return s
}

func checkPersonal(s MCPServer) error {
	marked := func(value string) bool { return strings.Contains(value, personMark) }
	malformed := func(value string) bool { return marked(personValue.ReplaceAllString(value, "")) }
	switch {
	case slices.ContainsFunc(slices.Concat(s.Args, s.Volumes, []string{s.URL, s.Command, s.Image, s.Cwd, s.EnvFile, s.OAuth.ClientID, s.OAuth.ClientSecret}), marked):
		return errors.New(`${person:NAME} works only in "headers" and "env"`)
	case slices.ContainsFunc(headersAndEnv(s), malformed):
		return errors.New("the NAME of ${person:NAME} may have only letters, digits and _, and no fallback")
	case s.KeepRunning && IsPersonal(s):
		return errors.New(`a server that runs for each person ends when idle; remove "keepRunning", and raise "idleSeconds" if need be`)
	}
	return nil
}
