package generate

import (
	"slices"
	"strings"
)

// A preview shows one reply as it grows, without what may turn out not to be meant for the person.
type preview struct {
	service *Service
	model   string
	show    func(soFar string)
	// cleared is the whole lines last shown, which need no second search for markup.
	cleared string
	// These spare most replies the search for reasoning and for markup.
	thoughts, calls lookout
}

// update takes the reply's start. Reasoning whose tag the chat template opened is
// known only at its end, so a model that has done that is held back until then.
func (p *preview) update(soFar string) {
	shown := p.withoutThinking(soFar)
	thoughtEnded := shown != soFar && strings.Contains(soFar, "</think>")
	if thoughtEnded && !strings.Contains(soFar, "<think>") {
		p.service.thinksFirst.Store(p.model, true)
	}
	if _, wait := p.service.thinksFirst.Load(p.model); wait && !thoughtEnded {
		return
	}
	shown = p.withoutCalls(shown)
	if shown != "" {
		p.show(shown)
	}
}

func (p *preview) withoutThinking(soFar string) string {
	rest := soFar
	if thought, thinks := strings.CutPrefix(strings.TrimLeft(soFar, " \r\n"), "<think>"); thinks {
		_, rest, _ = strings.Cut(thought, "</think>")
		rest = strings.TrimLeft(rest, " \r\n")
	}
	mayStartTag := len(strings.TrimSpace(rest)) < longestSign
	if mayStartTag || p.thoughts.sees(rest, thoughtSigns) {
		return withoutThinking(soFar)
	}
	return rest
}

func (p *preview) withoutCalls(shown string) string {
	if !p.calls.sees(shown, callSigns) {
		return shown
	}
	if !strings.HasPrefix(shown, p.cleared) {
		p.cleared = ""
	}
	shown, _ = cutOutsideCode(shown, len(p.cleared), callMarkupBegun)
	p.cleared = shown[:strings.LastIndexByte(shown, '\n')+1]
	return shown
}

var (
	// thoughtSigns are the tags that [dropThoughts] acts on.
	thoughtSigns = []string{"<think>", "</think>", "<thinking>", "<thought>", "<reasoning>"}
	// callSigns has a part of every match of [callMarkupBegun].
	callSigns = []string{"<|", "<｜", "｜DSML", "[TOOL_", "<tool_c", ":tool_c", "<function_c", ":function_c"}
)

const longestSign = len("<reasoning>")

// A lookout searches a growing text for signs, and passes over the start that it has found free of them.
type lookout struct{ free string }

func (l *lookout) sees(s string, signs []string) bool {
	if !strings.HasPrefix(s, l.free) {
		l.free = ""
	}
	unread := s[max(0, len(l.free)-longestSign):]
	if slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(unread, sign) }) {
		return true
	}
	l.free = s
	return false
}
