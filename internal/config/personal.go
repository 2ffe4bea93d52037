package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// MCPCallbackPath is where the web port takes people back from connecting an account.
const MCPCallbackPath = "/mcp/oauth/callback"

const personMark = "${person:"

var personValue = regexp.MustCompile(`\$\{person:([A-Za-z_][A-Za-z0-9_]*)\}`)

// These match what was surely meant as ${person:NAME} and as "perPerson". ${PERSON:-x} is a variable.
var (
	likePersonValue = regexp.MustCompile(`\$\{person:|(?i)\$\{\s*person\s*(?:[./]|:[^-])|\$person:\w|\{\s*person[:.]\w+\s*\}`)
	likePerPerson   = regexp.MustCompile(`(?i)^\s*per[\W_]*(?:p[a-z]{3,6}|users?)\s*$`)
)

var errMisplacedValue = errors.New(`${person:NAME} works only in "headers" and "env" of a server in mcp.json`)

// checkUnknownKey refuses to pass over a key without which a server would be shared by mistake.
func checkUnknownKey(key, value string) error {
	switch {
	case likePerPerson.MatchString(key):
		return fmt.Errorf(`unknown key %q; write "perPerson", next to "url" or "command"`, key)
	case likePersonValue.MatchString(value):
		return fmt.Errorf("unknown key %q; %w", key, errMisplacedValue)
	}
	return nil
}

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
	marked := likePersonValue.MatchString
	elsewhere := slices.Concat(s.Args, s.Volumes, s.OAuth.Scopes, slices.Collect(maps.Keys(s.Headers)), slices.Collect(maps.Keys(s.Env)),
		[]string{s.URL, s.Command, s.Image, s.Cwd, s.EnvFile, s.CAFile, s.Path, s.User, s.OAuth.ClientID, s.OAuth.ClientSecret, s.OAuth.ClientMetadataURL})
	malformed := func(value string) bool { return marked(personValue.ReplaceAllString(value, "")) }
	switch {
	case slices.ContainsFunc(elsewhere, marked):
		return errMisplacedValue
	case slices.ContainsFunc(headersAndEnv(s), malformed):
		return errors.New("write exactly ${person:NAME}, with person in lower case; NAME may have only letters, digits and _, and no fallback")
	case s.KeepRunning && IsPersonal(s):
		return errors.New(`a server that runs for each person ends when idle; remove "keepRunning", and raise "idleSeconds" if need be`)
	}
	return nil
}
