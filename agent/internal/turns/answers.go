package agent

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/internal/words"
	"github.com/parley/parley/toolcenter"
)

func (q *Question) answerableBy(c toolcenter.Caller) bool {
	if q.ForOwners {
		return c.Role == toolcenter.Owner
	}
	return c.Person == q.Requester.Person && c.Conversation == q.Requester.Conversation
}

// askedOf reports whether the question stands in the chat that the caller writes in, and is theirs to answer.
func (q *Question) askedOf(c toolcenter.Caller) bool {
	here := q.shownHere && c.Person == q.Requester.Person && c.Conversation == q.Requester.Conversation
	asOwner := q.shownToOwners && c.Bot != "" && !c.Group
	return q.answerableBy(c) && (here || asOwner) && !q.claimed && !c.Scheduled
}

func (d *desk) hasQuestionFor(c toolcenter.Caller) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.open, func(q *Question) bool { return q.answerableBy(c) })
}

// claim returns the question that a message answers, if any, and keeps later
// messages from answering it too. Any text answers an open question. A request
// for leave takes only a plain yes or no, and only if no other is waiting.
func (d *desk) claim(m Message) *Question {
	hasFile := slices.ContainsFunc(m.Attachments, func(a Attachment) bool { return a.Kind != Quoted })
	if m.Text == "" || m.Edits != "" || hasFile {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	asked := slices.DeleteFunc(slices.Clone(d.open), func(q *Question) bool { return !q.askedOf(m.Caller) })
	i := slices.IndexFunc(asked, func(q *Question) bool { return q.Input == nil })
	if _, plain := words.YesOrNo(m.Text); i < 0 && plain && len(asked) == 1 {
		i = 0
	}
	if i < 0 {
		return nil
	}
	asked[i].claimed = true
	return asked[i]
}

// unclaim lets another message answer the question, if it is still open.
func (d *desk) unclaim(q *Question) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Contains(d.open, q) {
		q.claimed = false
	}
}

// answerWith settles a claimed question, and reports whether it was still open.
func (d *desk) answerWith(q *Question, m Message) bool {
	answer := toolcenter.Answer{Agreed: true, Text: q.optionOr(strings.TrimSpace(m.Text)), By: m.Caller.Person}
	if q.Input != nil {
		answer.Agreed, _ = words.YesOrNo(m.Text)
	}
	if !d.take(q) {
		return false
	}
	q.answered <- answer
	return true
}

// optionOr returns the option that a number stands for, or else what was said.
func (q *Question) optionOr(said string) string {
	if n, err := strconv.Atoi(said); err == nil && n >= 1 && n <= len(q.Options) {
		return q.Options[n-1]
	}
	return said
}

// Expects reports whether a text is a yes, a no or an option, from someone who
// has been asked in that conversation. In a group it then needs no mention.
func (a *Agent) Expects(identity, conversation, said string) bool {
	said = strings.TrimSpace(said)
	_, plain := words.YesOrNo(said)
	a.desk.mu.Lock()
	defer a.desk.mu.Unlock()
	return slices.ContainsFunc(a.desk.open, func(q *Question) bool {
		theirs := q.shownHere && q.Requester.Identity == identity && q.Requester.Conversation == conversation
		return theirs && (plain || slices.Contains(q.Options, q.optionOr(said)))
	})
}

// settleQuestion runs "/approve ID", "/deny ID" and "/answer ID TEXT".
func (a *Agent) settleQuestion(c toolcenter.Caller, verb, args string) (string, error) {
	id, said, _ := strings.Cut(args, " ")
	a.desk.mu.Lock()
	var q *Question
	if i := slices.IndexFunc(a.desk.open, func(q *Question) bool { return strings.EqualFold(q.ID, id) }); i >= 0 {
		q = a.desk.open[i]
	}
	a.desk.mu.Unlock()
	switch {
	case q == nil || verb != "deny" && (verb == "answer") != (q.Input == nil):
		return "", refusal(c, words.NoQuestion)
	case !q.answerableBy(c):
		return "", refusal(c, words.NotYours)
	case !a.desk.take(q):
		return "", refusal(c, words.NoQuestion)
	}
	said = q.optionOr(said)
	q.answered <- toolcenter.Answer{Agreed: verb != "deny", Text: said, By: c.Person}
	who, what := text.Code(cmp.Or(c.Name, c.Identity)), text.Code(q.Tool+" "+q.Arguments())
	switch verb {
	case "approve":
		return words.Approved.In(c.Language, who, what), nil
	case "deny":
		return words.Denied.In(c.Language, who, what), nil
	}
	return words.Answered.In(c.Language, q.Text, who, text.Code(said)), nil
}
