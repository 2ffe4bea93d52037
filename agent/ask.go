package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

// Questions returns the open questions, oldest first.
func (a *Agent) Questions() []Question {
	questions := []Question{}
	for _, q := range a.desk.List() {
		questions = append(questions, questionOf(q))
	}
	return questions
}

// WatchQuestions makes an owner count as reachable until stop is called, and
// signals on changed when [Agent.Questions] has.
func (a *Agent) WatchQuestions() (changed <-chan struct{}, stop func()) { return a.desk.Watch() }

// Expects reports whether a text is a yes, a no or an option, from someone who
// has been asked in that conversation. In a group it then needs no mention.
func (a *Agent) Expects(identity, conversation, said string) bool {
	return a.desk.Expects(identity, conversation, said)
}

// Ask puts a question to whoever may answer it, and waits. A turn that waits
// keeps its conversation but gives back its slot.
func (a *Agent) Ask(ctx context.Context, asked toolcenter.Question) (toolcenter.Answer, error) {
	patience := time.Duration(a.Limits().QuestionSeconds) * time.Second
	q := &turns.Question{Question: asked, ID: newKey()[:6], Expires: time.Now().Add(patience),
		ForOwners: asked.Decision == toolcenter.Approve || !asked.Caller.Present}
	if !q.AsksLeave() {
		q.Input = nil
	}
	if !q.AsksLeave() && !asked.Caller.Present {
		return toolcenter.Answer{}, errors.New("nobody can answer a question here")
	}
	if err := a.desk.Open(q); err != nil {
		return toolcenter.Answer{}, err
	}
	t := a.turnIn(logOf(q.Caller))
	if t != nil && !q.Caller.Direct {
		t.entry.StepAside()
		defer func() { _ = t.entry.TakeSlot(ctx) }() // it fails only when the turn is ending
	}
	return a.await(ctx, q, t, patience)
}

func (a *Agent) await(ctx context.Context, q *turns.Question, t *turn, patience time.Duration) (toolcenter.Answer, error) {
	waiting, cancel := context.WithDeadline(ctx, q.Expires)
	defer context.AfterFunc(a.queue.Starting(), cancel)()
	// Posting goes on beside the wait, since one owner may answer before the rest are reached.
	posted := make(chan error, 1)
	var posting sync.WaitGroup
	posting.Go(func() { posted <- a.post(waiting, q, t) })
	defer posting.Wait()
	defer cancel()
	defer a.desk.Withdraw(q)
	for passedOver := q.PassedOver(); ; {
		select {
		case answer := <-q.Answered():
			return answer, nil
		case <-passedOver:
			passedOver = nil
			if !t.inBackground() {
				a.notify(t.message, words.YesOrNoFirst.In(q.Caller.Language))
			}
		case err := <-posted:
			if err != nil && waiting.Err() == nil {
				return toolcenter.Answer{}, err
			}
		case <-waiting.Done():
			if errors.Is(waiting.Err(), context.DeadlineExceeded) {
				return toolcenter.Answer{}, fmt.Errorf("nobody answered within %v, which counts as a refusal", patience)
			}
			if a.queue.Starting().Err() != nil {
				return toolcenter.Answer{}, errors.New("a restart came before the answer, so ask again")
			}
			return toolcenter.Answer{}, errors.New("the turn was stopped first")
		}
	}
}

// post shows a question where it can be answered.
func (a *Agent) post(ctx context.Context, q *turns.Question, t *turn) error {
	c, shown := q.Caller, questionOf(q)
	if t == nil || !c.Present || q.ForOwners && c.Role != toolcenter.Owner {
		return a.postToOwners(ctx, q, t)
	}
	return a.desk.Show(q, turns.Place{}, func() error {
		t.voice.emit(Event{Kind: EventQuestion, Question: &shown})
		if c.Bot == "" {
			return nil
		}
		reply := t.message.reply(q.ID, shown.markdownFor(c.Bot, c.Language))
		if t.inBackground() && !q.AsksLeave() {
			reply.Text = config.Hint(c.Bot, words.TaskAsks).In(c.Language, text.Code(text.Line(t.message.Text, 60)), q.ID) + "\n\n" + reply.Text
		}
		reply.Buttons = shown.Buttons(c.Language)
		if err := a.line.Tell(ctx, c, reply); err != nil {
			return fmt.Errorf("the question could not be sent: %w", err)
		}
		return nil
	})
}

func (a *Agent) postToOwners(ctx context.Context, q *turns.Question, t *turn) error {
	c, shown := q.Caller, questionOf(q)
	owners, err := a.options.People.Owners(ctx)
	if err != nil {
		return err
	}
	watched := a.desk.Watched()
	results := make([]error, len(owners))
	var telling sync.WaitGroup
	for i, owner := range owners {
		reply := Reply{Key: newKey(), Text: shown.markdownFor(owner.Bot, c.Language), Buttons: shown.Buttons(c.Language), Language: c.Language}
		tell := func() error { return a.line.Tell(ctx, owner, reply) }
		telling.Go(func() { results[i] = a.desk.Show(q, turns.Place{Bot: owner.Bot, User: owner.User}, tell) })
	}
	telling.Wait()
	if !watched && !slices.Contains(results, nil) {
		return fmt.Errorf(`it needs an owner's approval, and no owner can be reached (by a private chat, an open console or "parley approvals --watch"). `+
			`This rule in tools.json would allow it: {"tools": %q, "roles": [%q], "decision": "allow"}`, q.Tool, c.Role)
	}
	if t != nil && !c.Direct {
		a.notify(t.message, words.AwaitOwner.In(c.Language, text.Code(q.Tool)))
	}
	return nil
}

// answerWith settles a claimed question with a plain message, unless it has ended or
// was never shown. There is a reply where nothing else would be seen to happen.
func (a *Agent) answerWith(ctx context.Context, q *turns.Question, m Message) (reply string, settled bool) {
	if !a.desk.Seen(q, m.Caller) {
		a.desk.Unclaim(q)
		return "", false
	}
	answer := toolcenter.Answer{Agreed: true, Text: q.OptionOr(m.Text), By: m.Caller.Person}
	if q.AsksLeave() {
		answer.Agreed, _ = words.YesOrNo(m.Text)
	}
	if m.Caller.Conversation != q.Caller.Conversation || a.turnIn(logOf(q.Caller)).inBackground() {
		reply = verdict(q, m.Caller, answer)
	}
	return reply, a.line.settle(ctx, q, answer)
}

// verdict words how the caller answered a question.
func verdict(q *turns.Question, c toolcenter.Caller, answer toolcenter.Answer) string {
	who, what := text.Code(cmp.Or(c.Name, c.Identity)), text.Code(q.Tool+" "+questionOf(q).Arguments())
	switch {
	case !answer.Agreed:
		return words.Denied.In(c.Language, who, what)
	case q.AsksLeave():
		return words.Approved.In(c.Language, who, what)
	}
	return words.Answered.In(c.Language, q.Text, who, text.Code(answer.Text))
}

// settleQuestion runs "/approve ID", "/deny ID" and "/answer ID TEXT".
func (a *Agent) settleQuestion(ctx context.Context, c toolcenter.Caller, verb, args string) (string, error) {
	id, said, _ := strings.Cut(args, " ")
	open := a.desk.List()
	i := slices.IndexFunc(open, func(q *turns.Question) bool { return strings.EqualFold(q.ID, id) })
	if i < 0 || verb != "deny" && (verb == "approve") != open[i].AsksLeave() {
		return "", refusal(c, words.NoQuestion)
	}
	q := open[i]
	if !q.AnswerableBy(c) {
		return "", refusal(c, words.NotYours)
	}
	answer := toolcenter.Answer{Agreed: verb != "deny", Text: q.OptionOr(said), By: c.Person}
	if !a.line.settle(ctx, q, answer) {
		return "", refusal(c, words.NoQuestion)
	}
	return verdict(q, c, answer), nil
}
