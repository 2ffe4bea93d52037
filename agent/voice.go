package agent

import (
	"slices"
	"strings"
	"sync"
)

// A voice is what a turn says and shows to its sender.
type voice struct {
	// said is the answer so far, a paragraph for each step.
	said []string
	// unfinished is the text of the step under way.
	unfinished string

	// emitting gives observe one event at a time.
	emitting sync.Mutex
	observe  func(Event)
	// watcher is for whoever shows the conversation without having sent the message.
	watcher func(Event)
}

func (v *voice) emit(e Event) {
	v.emitting.Lock()
	defer v.emitting.Unlock()
	if v.observe != nil {
		v.observe(e)
	}
	if v.watcher != nil {
		v.watcher(e)
	}
}

func (v *voice) say(paragraph string) {
	paragraph = strings.TrimSpace(paragraph)
	if paragraph != "" {
		v.said = append(v.said, paragraph)
	}
}

// textWith returns the answer so far, and then more.
func (v *voice) textWith(more string) string {
	if more == "" {
		return strings.Join(v.said, "\n\n")
	}
	return strings.Join(append(slices.Clip(v.said), more), "\n\n")
}
