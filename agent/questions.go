package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf16"

	"golang.org/x/sync/errgroup"

	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/toolcenter"
)

const maxQuestions = 1000

// A Question waits for a person. It lives in memory only, so a restart leaves
// nothing that could be approved by accident.
type Question struct {
	ID        string            `json:"id"`
	Requester toolcenter.Caller `json:"requester"`
	// ForOwners means that any owner answers; otherwise only the requester
	// does, in the conversation where it was asked.
	ForOwners bool   `json:"forOwners"`
	Tool      string `json:"tool"`
	// Input is set if leave is asked to run Tool with it. Otherwise the
	// question is Text, with Options to choose from.
	Input   json.RawMessage `json:"input,omitempty"`
	Text    string          `json:"text,omitempty"`
	Options []string        `json:"options,omitempty"`
	Expires time.Time       `json:"expires"`
	// Subject is what Tool would act on, where Input gives only its id.
	Subject string `json:"subject,omitempty"`

	answered chan toolcenter.Answer
	// Guarded by desk.mu: where it has been put, and whether a message is on its way to answer it.
	shownHere, shownToOwners, claimed bool
}

// The desk holds the open questions.
type desk struct {
	mu       sync.Mutex
	open     []*Question
	watchers []chan struct{}
}

func (d *desk) change(do func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do()
	for _, w := range d.watchers {
		select {
		case w <- struct{}{}:
		default:
		}
	}
}

// Questions returns the open questions, oldest first.
func (a *Agent) Questions() []Question {
	a.desk.mu.Lock()
	defer a.desk.mu.Unlock()
	questions := make([]Question, len(a.desk.open))
	for i, q := range a.desk.open {
		questions[i] = *q
	}
	return questions
}

// WatchQuestions makes an owner count as reachable until stop is called, and
// signals on changed when [Agent.Questions] has.
func (a *Agent) WatchQuestions() (changed <-chan struct{}, stop func()) {
	w := make(chan struct{}, 1)
	a.desk.change(func() { a.desk.watchers = append(a.desk.watchers, w) })
	return w, func() {
		a.desk.change(func() {
			a.desk.watchers = slices.DeleteFunc(a.desk.watchers, func(other chan struct{}) bool { return other == w })
		})
	}
}

// Ask puts a question to whoever may answer it, and waits. A turn that waits
// keeps its conversation but gives back its slot.
func (a *Agent) Ask(ctx context.Context, asked toolcenter.Question) (toolcenter.Answer, error) {
	patience := time.Duration(a.Limits().QuestionSeconds) * time.Second
	q := &Question{ID: newKey()[:6], Requester: asked.Caller, Tool: asked.Tool, Text: asked.Text, Options: asked.Options, Subject: asked.Subject,
		Expires: time.Now().Add(patience), answered: make(chan toolcenter.Answer, 1)}
	if asked.Decision != "" {
		q.Input, q.ForOwners = asked.Input, asked.Decision == toolcenter.Approve || !asked.Caller.Present
	} else if !asked.Caller.Present {
		return toolcenter.Answer{}, errors.New("nobody can answer a question here")
	}
	full := false
	a.desk.change(func() {
		if full = len(a.desk.open) >= maxQuestions; !full {
			a.desk.open = append(a.desk.open, q)
		}
	})
	if full {
		return toolcenter.Answer{}, fmt.Errorf("%d questions are waiting already", maxQuestions)
	}

	waiting, cancel := context.WithDeadline(ctx, q.Expires)
	defer cancel()
	defer context.AfterFunc(a.starting, cancel)()
	t := a.turnIn(q.Requester.Conversation)
	if t != nil && !q.Requester.Direct {
		t.stepAside()
		defer func() { _ = t.takeSlot(ctx) }() // it fails only when the turn is ending
	}
	// Posting goes on beside the wait, since one owner may answer before the rest are reached.
	posted := make(chan error, 1)
	var posting sync.WaitGroup
	posting.Go(func() { posted <- a.post(waiting, q, t) })
	defer posting.Wait()
	defer cancel()
	defer a.desk.take(q)
	for {
		select {
		case answer := <-q.answered:
			return answer, nil
		case err := <-posted:
			if err != nil && waiting.Err() == nil {
				return toolcenter.Answer{}, err
			}
		case <-waiting.Done():
			if errors.Is(waiting.Err(), context.DeadlineExceeded) {
				return toolcenter.Answer{}, fmt.Errorf("nobody answered within %v, which counts as a refusal", patience)
			}
			return toolcenter.Answer{}, errors.New("the turn was stopped first")
		}
	}
}

// take removes a question, and reports whether it was still open.
func (d *desk) take(q *Question) (open bool) {
	d.change(func() {
		if i := slices.Index(d.open, q); i >= 0 {
			d.open, open = slices.Delete(d.open, i, i+1), true
		}
	})
	return open
}

// post shows a question where it can be answered.
func (a *Agent) post(ctx context.Context, q *Question, t *turn) error {
	c := q.Requester
	if t != nil && c.Present && (!q.ForOwners || c.Role == toolcenter.Owner) {
		var shown Question
		a.desk.change(func() {
			q.shownHere = true
			shown = *q
		})
		t.emit(Event{Kind: EventQuestion, Question: &shown})
		if c.Bot == "" {
			return nil
		}
		reply := t.message.reply(q.ID, shown.Markdown(c.Language))
		reply.Buttons = shown.Buttons(c.Language)
		if err := a.options.Chats.Tell(ctx, c, reply); err != nil {
			return fmt.Errorf("the question could not be sent: %w", err)
		}
		return nil
	}
	owners, err := a.options.People.Owners(ctx)
	if err != nil {
		return err
	}
	a.desk.mu.Lock()
	reached := len(a.desk.watchers) > 0
	q.shownToOwners = true
	shown := *q
	a.desk.mu.Unlock()
	results := make([]error, len(owners))
	var group errgroup.Group
	for i, owner := range owners {
		group.Go(func() error {
			results[i] = a.options.Chats.Tell(ctx, owner, Reply{Key: newKey(), Text: shown.Markdown(c.Language), Buttons: shown.Buttons(c.Language), Language: c.Language})
			return nil
		})
	}
	_ = group.Wait() // the outcomes are in results
	if !reached && !slices.Contains(results, nil) {
		return fmt.Errorf(`it needs an owner's approval, and no owner can be reached (by a private chat, an open console or "parley approvals --watch"). `+
			`This rule in tools.json would allow it: {"tools": %q, "roles": [%q], "decision": "allow"}`, q.Tool, c.Role)
	}
	if t != nil && !c.Direct {
		a.notify(t.message, words.AwaitOwner.In(c.Language, text.Code(q.Tool)))
	}
	return nil
}

// Markdown words the question, with the exact tool and arguments.
func (q Question) Markdown(language string) string {
	if q.Input == nil {
		var options strings.Builder
		for i, option := range q.Options {
			fmt.Fprintf(&options, "\n%d. %s", i+1, text.Line(option, 200))
		}
		return strings.TrimSpace(q.Text + "\n" + options.String())
	}
	arguments := text.Fence("json", q.Arguments())
	if !q.ForOwners {
		return words.AskConfirm.In(language, text.Code(q.Tool), arguments, q.ID)
	}
	return words.AskOwner.In(language, text.Code(q.Requester.Name+" ("+q.Requester.Identity+")"), text.Code(q.Tool), arguments, q.ID)
}

// Arguments returns Input indented, then any Subject, with the characters that
// could hide or reorder text written as escapes.
func (q Question) Arguments() string {
	var indented bytes.Buffer
	_ = json.Indent(&indented, q.Input, "", "  ") // the center has validated it
	if q.Subject != "" {
		indented.WriteString("\n\n" + q.Subject)
	}
	var shown strings.Builder
	for _, r := range indented.String() {
		if r == '\n' || unicode.IsPrint(r) {
			shown.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&shown, `\u%04x`, unit)
		}
	}
	return shown.String()
}

// Buttons returns the ways to answer with one press.
func (q Question) Buttons(language string) (buttons []Button) {
	if q.Input != nil {
		return []Button{{Label: words.Approve.In(language), Command: "/approve " + q.ID}, {Label: words.Deny.In(language), Command: "/deny " + q.ID}}
	}
	for i, option := range q.Options {
		buttons = append(buttons, Button{Label: text.Line(option, 60), Command: fmt.Sprintf("/answer %s %d", q.ID, i+1)})
	}
	return buttons
}
