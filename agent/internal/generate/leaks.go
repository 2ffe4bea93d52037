package generate

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/sessions"
)

// This file keeps from the person what a model put in its text but did not mean
// for them: reasoning and tool calls.

// withoutThinking removes the reasoning that some models put in their text.
// Given a reply's start, it holds back what may turn out to be reasoning.
func withoutThinking(s string) string { return dropThoughts(s, maxThoughts) }

// maxThoughts bounds the passes over a reply. A model that has thought more
// often than that is repeating itself, and the rest of its reply is dropped.
const maxThoughts = 200

func dropThoughts(s string, passes int) string {
	if passes == 0 {
		return ""
	}
	if !strings.Contains(s, "<") && strings.TrimSpace(s) != "" {
		return s
	}
	for _, tag := range []string{"think", "thinking", "thought", "reasoning"} {
		opening, closing := "<"+tag+">", "</"+tag+">"
		trimmed := strings.TrimLeft(s, " \r\n")
		before, after, closed := strings.Cut(trimmed, closing)
		switch {
		case strings.HasPrefix(opening, trimmed), strings.HasPrefix(trimmed, opening) && !closed:
			return ""
		case strings.HasPrefix(trimmed, opening):
			return dropThoughts(strings.TrimLeft(after, " \r\n"), passes-1)
		case closed && tag == "think" && !strings.Contains(before, opening) && !strings.Contains(before, "```") && strings.HasPrefix(after, "\n"):
			// The chat template opened the tag for the model.
			return strings.TrimLeft(after, " \r\n")
		}
		// It may think again after some text, on a line of its own and outside code.
		if said, _, found := strings.Cut(s, "\n"+opening); found && strings.Count(said, "```")%2 == 0 {
			return dropThoughts(said, passes-1) + "\n" + dropThoughts(s[len(said)+1:], passes-1)
		}
	}
	return s
}

const dsmlTag = `[｜|]+\s*DSML\s*[｜|]+\s*`

var (
	// callMarkup starts the tool calls of a model whose server failed to parse them.
	callMarkup = regexp.MustCompile(`<?\s*` + dsmlTag + `(\w*calls|invoke)|<[｜|]tool[▁_]calls?[▁_](section_)?begin[｜|]>|\[TOOL_CALLS\]\s*[\[\w]|` +
		`(?m:^) *<(\w+:)?(tool_call|function_calls)>\s*([{<]|[\w.-]+\s*<arg_key>)`)
	// callMarkupBegun is enough of it to hold a preview back. [callSigns] must cover it.
	callMarkupBegun = regexp.MustCompile(`<[｜|]|｜DSML|\[TOOL_|(?m:^) *<(\w+:)?(tool_c|function_c)`)

	dsmlCall      = regexp.MustCompile(`(?s)` + dsmlTag + `invoke\s+name="([^"]+)"\s*>(.*?)</\s*` + dsmlTag + `invoke>`)
	dsmlParameter = regexp.MustCompile(`(?s)` + dsmlTag + `parameter\s+name="([^"]+)"([^>]*)>(.*?)</\s*` + dsmlTag + `parameter>`)
)

// cutOutsideCode splits a text at the first match that is not quoted as code, from the line that starts at an offset.
func cutOutsideCode(s string, from int, pattern *regexp.Regexp) (before, rest string) {
	for _, match := range pattern.FindAllStringIndex(s[from:], 100) {
		before, rest = s[:from+match[0]], s[from+match[0]:]
		line := before[strings.LastIndexByte(before, '\n')+1:]
		if strings.Count(before, "```")%2 == 0 && strings.Count(line, "`")%2 == 0 {
			return before, rest
		}
	}
	return s, ""
}

// prose returns what a finished text says to the person, and the tool calls that it spells out after that.
func prose(s string) (said, markup string) { return cutOutsideCode(withoutThinking(s), 0, callMarkup) }

// withoutLeaks cleans a message's text. DeepSeek's markup becomes the calls that
// it stands for. lostCall reports markup that gave no call.
func withoutLeaks(content sessions.Content) (cleaned sessions.Content, lostCall bool) {
	var markup string
	for _, b := range content {
		if b.Type == sessions.BlockText {
			var more string
			b.Text, more = prose(b.Text)
			markup += more
		}
		if b.Type != sessions.BlockText || strings.TrimSpace(b.Text) != "" {
			cleaned = append(cleaned, b)
		}
	}
	if markup == "" || len(content.Of(sessions.BlockToolUse)) > 0 {
		return cleaned, false
	}
	calls := dsmlCalls(markup)
	return append(cleaned, calls...), len(calls) == 0
}

func dsmlCalls(markup string) (calls sessions.Content) {
	for _, call := range dsmlCall.FindAllStringSubmatch(markup, -1) {
		name, body := call[1], call[2]
		arguments := map[string]json.RawMessage{}
		for _, parameter := range dsmlParameter.FindAllStringSubmatch(body, -1) {
			key, attributes, value := parameter[1], parameter[2], parameter[3]
			if !strings.Contains(attributes, `string="false"`) || !json.Valid([]byte(value)) {
				value = text.ReadableJSON(value, "")
			}
			arguments[key] = json.RawMessage(value)
		}
		if len(arguments) > 0 { // else the body is empty, or the arguments as JSON
			body = text.ReadableJSON(arguments, "")
		}
		calls = append(calls, sessions.Block{Type: sessions.BlockToolUse, Name: name, Input: json.RawMessage(body)})
	}
	return calls
}
