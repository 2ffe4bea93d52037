package secret

import (
	"net/url"
	"regexp"
	"strings"
)

// What starts an MCP server can hold a secret anywhere. So only its outline is
// ever shown, and no attempt is made to tell a secret from the other values.

var (
	optionName = regexp.MustCompile(`^(?:-[a-zA-Z]|--[a-z][a-z-]*)(?:=|$)`)
	// plainName is a package, a script or a subcommand.
	plainName = regexp.MustCompile(`^[a-z@/.][a-z@/._-]*$`)
	// references has no text of its own but the name of a scheme.
	references = regexp.MustCompile(`^(?:Bearer |Basic )?(?:\$\{(?:env:|person:)?\w+\})*$`)
)

// OnlyReferences reports whether all of a value comes from ${VAR}s and ${person:NAME}s.
func OnlyReferences(value string) bool { return references.MatchString(value) }

// OutlineArgs returns the start of each argument that may be shown: the names
// of options, and a plain name that says what a launcher such as npx is to run.
func OutlineArgs(args []string) (shown []string) {
	leading := true
	for _, arg := range args {
		start := optionName.FindString(arg)
		if leading && plainName.MatchString(arg) || OnlyReferences(arg[len(start):]) {
			start = arg
		}
		shown = append(shown, start)
		leading = leading && (arg == "-y" || arg == "--yes" || arg == "-m")
	}
	return shown
}

// OutlineProgram returns a command or an image if it is one word, and otherwise nothing.
func OutlineProgram(program string) string {
	if strings.ContainsAny(program, "= \t\n") {
		return ""
	}
	return program
}

// OutlineURL returns the start of an address that may be shown: its host, and a path that is the protocol's usual one.
func OutlineURL(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil {
		return ""
	}
	start := address[:len(u.Scheme)+len("://")] + u.Host
	if !strings.HasPrefix(address, start) {
		return ""
	}
	if rest := address[len(start):]; rest == "/" || rest == "/mcp" || rest == "/sse" {
		return address
	}
	return start
}
