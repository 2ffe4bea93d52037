package prompt

import (
	"slices"
	"strings"

	"github.com/parley/parley/toolcenter"
)

// abilities says what a model would otherwise assume wrongly, given the tools that it has.
func abilities(visible []*toolcenter.Tool) string {
	has := func(name string) bool {
		return slices.ContainsFunc(visible, func(t *toolcenter.Tool) bool { return t.Name == name })
	}
	var lines []string
	switch {
	case has("send_file"):
		lines = append(lines, "A workspace file reaches the person only through send_file.")
	case has("write_file"), has("shell"):
		lines = append(lines, "No file can be sent from here, so put what matters in your answer.")
	}
	later := "Nothing goes on after your answer"
	switch {
	case has("schedule") && has("delegate"):
		later += ", unless you schedule it or delegate it in the background."
	case has("schedule"):
		later += ", unless you schedule it."
	case has("delegate"):
		later += ", unless you delegate it in the background."
	default:
		later += ", so promise nothing for later."
	}
	lines = append(lines, later, "You write only to this conversation. Only the person can run commands, which /help lists.")
	if !has("web_search") {
		lines = append(lines, "You have no built-in web search; an owner can set webSearch in tools.json.")
	}
	return strings.Join(lines, "\n")
}
