package generate

import "strings"

// A preview shows one reply as it grows, without what may turn out not to be meant for the person.
type preview struct {
	service *Service
	model   string
	show    func(soFar string)
	// cleared is the whole lines last shown, which need no second search for markup.
	cleared string
}

// update takes the reply's start. Reasoning whose tag the chat template opened is
// known only at its end, so a model that has done that is held back until then.
func (p *preview) update(soFar string) {
	shown := withoutThinking(soFar)
	thoughtEnded := shown != soFar && strings.Contains(soFar, "</think>")
	if thoughtEnded && !strings.Contains(soFar, "<think>") {
		p.service.thinksFirst.Store(p.model, true)
	}
	if _, wait := p.service.thinksFirst.Load(p.model); wait && !thoughtEnded {
		return
	}
	if !strings.HasPrefix(shown, p.cleared) {
		p.cleared = ""
	}
	shown, _ = cutOutsideCode(shown, len(p.cleared), callMarkupBegun)
	p.cleared = shown[:strings.LastIndexByte(shown, '\n')+1]
	if shown != "" {
		p.show(shown)
	}
}
