package web

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	// eventPace merges the changes of a fast stream.
	eventPace = 80 * time.Millisecond
	keepAlive = 15 * time.Second
)

var (
	// everyonesTopics say only that a table has changed, and not whose row.
	everyonesTopics = []string{"notes", "sealed", "jobs", "usage", store.TopicErased}
	// accessTopics are those after which a visit may have ended.
	accessTopics = []string{"tokens", "visits", "identities", "blocks", "config"}
)

// personal starts the topics that only one person hears.
func personal(person string) string { return "person/" + person + "/" }

const announcements store.Kind[string] = "announcement"

// announce tells a person's pages, on every node, that something of theirs has changed.
func (c *Console) announce(person string, topics ...string) {
	for _, topic := range topics {
		c.options.Store.Notices().Post(personal(person) + topic)
		c.options.Node.Send(announcements.To(store.Others, personal(person)+topic))
	}
}

// hears returns a topic as the reader's pages know it, if it is for them.
func (r request) hears(topic string) (string, bool) {
	if strings.HasPrefix(topic, "person/") {
		return strings.CutPrefix(topic, personal(r.caller.Person))
	}
	return topic, r.owner() || slices.Contains(everyonesTopics, topic)
}

// events streams the topics that change. While an owner has it open, they can be reached for approvals.
func (c *Console) events(r request) (templ.Component, error) {
	changes := c.options.Store.Notices().Listen(func(topic string) bool {
		_, heard := r.hears(topic)
		return heard || slices.Contains(accessTopics, topic)
	})
	defer changes.Close()
	var asked <-chan struct{}
	if r.owner() {
		var stop func()
		asked, stop = c.options.Agent.WatchQuestions()
		defer stop()
	}
	r.w.Header().Set("Content-Type", "text/event-stream")
	r.w.Header().Set("X-Accel-Buffering", "no")
	fmt.Fprint(r.w, "retry: 1000\n\n")
	stream := eventStream{c, r, map[string]string{}}
	for topics := []string{}; ; {
		stream.send(topics)
		outbound.Sleep(r.Context(), eventPace)
		topics = nil
		select {
		case <-changes.Ready():
		case <-asked:
			topics = []string{"questions"}
		case <-time.After(keepAlive):
		case <-r.Context().Done():
			return nil, nil
		case <-listen.Closing(r.Request).Done():
			return nil, nil
		}
		topics = append(topics, changes.Take()...)
		if !c.stillSignedIn(r, topics) {
			return nil, nil
		}
	}
}

func (c *Console) stillSignedIn(r request, topics []string) bool {
	if len(topics) > 0 && !slices.ContainsFunc(topics, func(topic string) bool { return slices.Contains(accessTopics, topic) }) {
		return true
	}
	now, ok := c.identify(r.Request)
	return ok && now.Role == r.caller.Role && now.Person == r.caller.Person
}

type eventStream struct {
	console *Console
	request
	sent map[string]string // the last of each part
}

func (s eventStream) send(topics []string) {
	var heard []string
	for _, topic := range topics {
		if name, ok := s.hears(topic); ok {
			heard = append(heard, name)
		}
	}
	fmt.Fprintf(s.w, "event: change\ndata: %s\n\n", strings.Join(heard, " "))
	if !s.Form.Has("topics") {
		s.sendParts()
	}
	_ = http.NewResponseController(s.w).Flush() // a lost client ends the context
}

// sendParts serves a reader that fetches nothing: it gets the questions and, with ?chat, the chat as HTML.
func (s eventStream) sendParts() {
	chat, err := s.console.chatOf(s.request)
	if err != nil {
		return
	}
	s.sendPart("questions", questions(s.console.questionsFor(s.request, chat), chat.id))
	if !s.Form.Has("chat") {
		return
	}
	if view, err := s.console.threadOf(s.request, chat); err == nil {
		s.sendPart("log", transcript(view.items, chat.id))
		s.sendPart("live", liveTurn(view))
	}
}

func (s eventStream) sendPart(name string, part templ.Component) {
	var page strings.Builder
	_ = part.Render(s.Context(), &page) // a builder takes any write
	if last, ok := s.sent[name]; !ok || last != page.String() {
		s.sent[name] = page.String()
		fmt.Fprintf(s.w, "event: %s\ndata: %s\n\n", name, strings.NewReplacer("\r", "", "\n", "\ndata: ").Replace(page.String()))
	}
}
