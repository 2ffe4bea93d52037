package turns

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/toolcenter"
)

const (
	maxQuestions    = 1000
	maxOwnQuestions = 20 // of one person's turns
	// sendLag is how long after an answer the platform may confirm that it showed the question.
	sendLag = 500 * time.Millisecond
)

// A Question waits for a person. It lives in memory only, so a restart leaves
// nothing that could be approved by accident.
type Question struct {
	toolcenter.Question
	ID string
	// ForOwners means that any owner answers; otherwise only the caller does, in
	// the conversation where it was asked.
	ForOwners bool
	Expires   time.Time
	// Node is set on the copy of a question that another node's turn waits for.
	Node int64

	answered   chan toolcenter.Answer
	passedOver chan struct{}
	// Guarded by Desk.mu. shown has the places where a plain message may answer it, each
	// closed once it stands there. claimed means that such a message is on its way.
	shown   map[Place]chan struct{}
	claimed bool
}

// A Place is where a question is put: an owner's private chat, or, if zero, its own conversation.
type Place struct{ Bot, User string }

// Answered delivers the answer.
func (q *Question) Answered() <-chan toolcenter.Answer { return q.answered }

// PassedOver signals that its person wrote something else where only a yes or a no will do.
func (q *Question) PassedOver() <-chan struct{} { return q.passedOver }

// AsksLeave reports whether it is about running a tool, as opposed to an open question.
func (q *Question) AsksLeave() bool { return q.Decision != "" }

// AnswerableBy reports whether the question is the caller's to answer.
func (q *Question) AnswerableBy(c toolcenter.Caller) bool {
	if q.ForOwners {
		return c.Role == toolcenter.Owner
	}
	return c.Person == q.Caller.Person && c.Conversation == q.Caller.Conversation
}

// placeOf returns the place that a caller writes in.
func (q *Question) placeOf(c toolcenter.Caller) (_ Place, ok bool) {
	if _, inOwn := q.shown[Place{}]; inOwn {
		return Place{}, c.Person == q.Caller.Person && c.Conversation == q.Caller.Conversation
	}
	chat := Place{c.Bot, c.User}
	return chat, !c.Group && q.shown[chat] != nil
}

// askedOf reports whether the question also stands in the chat that the caller writes in.
func (q *Question) askedOf(c toolcenter.Caller) bool {
	_, here := q.placeOf(c)
	return here && q.AnswerableBy(c) && !q.claimed && !c.Scheduled
}

// passOverLocked notes that the caller wrote something else. An owner's next "ok" is
// then about that, and no longer approves anything.
func (d *Desk) passOverLocked(q *Question, c toolcenter.Caller) {
	if place, _ := q.placeOf(c); place != (Place{}) {
		delete(q.shown, place)
		d.shareLocked(Change{ID: q.ID, At: place, Step: passed})
		return
	}
	notice.Ring(q.passedOver)
}

// OptionOr returns the option that a number stands for, or else what was said.
func (q *Question) OptionOr(said string) string {
	said = strings.TrimSpace(said)
	if n, err := strconv.Atoi(said); err == nil && n >= 1 && n <= len(q.Options) {
		return q.Options[n-1]
	}
	return said
}

// A Desk holds the open questions. The zero value is empty. It is safe for concurrent use.
type Desk struct {
	// Share, if set, passes each change to the other nodes' desks. It must not block.
	Share func(Change)

	mu       sync.Mutex
	open     []*Question
	watchers []chan struct{}
	// watchedAt has the other nodes at which an owner watches.
	watchedAt []int64
}

func (d *Desk) announceLocked() {
	for _, w := range d.watchers {
		notice.Ring(w)
	}
}

// Open adds a question, which stays until it is settled or withdrawn.
func (d *Desk) Open(q *Question) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.open) >= maxQuestions {
		return fmt.Errorf("%d questions are waiting already", maxQuestions)
	}
	own := 0
	for _, other := range d.open {
		if other.Caller.Person == q.Caller.Person {
			own++
		}
	}
	if own >= maxOwnQuestions {
		return fmt.Errorf("%d of this person's questions are waiting already", own)
	}
	d.addLocked(q)
	d.shareLocked(Change{ID: q.ID, Step: opened, Question: q})
	return nil
}

func (d *Desk) addLocked(q *Question) {
	q.answered = make(chan toolcenter.Answer, 1)
	q.passedOver = make(chan struct{}, 1)
	q.shown = map[Place]chan struct{}{}
	d.open = append(d.open, q)
	d.announceLocked()
}

// Show has send put a question somewhere. A plain message answers it there only if that works.
func (d *Desk) Show(q *Question, at Place, send func() error) error {
	stands := make(chan struct{})
	d.mu.Lock()
	q.shown[at] = stands
	d.shareLocked(Change{ID: q.ID, At: at, Step: showing})
	d.mu.Unlock()
	if err := send(); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	close(stands)
	d.shareLocked(Change{ID: q.ID, At: at, Step: standing})
	return nil
}

// Seen reports whether the caller can have read the question that they seem to answer.
func (d *Desk) Seen(q *Question, c toolcenter.Caller) bool {
	d.mu.Lock()
	place, _ := q.placeOf(c)
	stands := q.shown[place]
	d.mu.Unlock()
	select {
	case <-stands:
		return true
	case <-time.After(sendLag):
		return false
	}
}

// Watched reports whether an owner is watching the desk.
func (d *Desk) Watched() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.watchers)+len(d.watchedAt) > 0
}

// Withdraw removes a question, and reports whether it was still open.
func (d *Desk) Withdraw(q *Question) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.Index(d.open, q)
	if i < 0 {
		return false
	}
	d.open = slices.Delete(d.open, i, i+1)
	if q.Node == 0 {
		d.shareLocked(Change{ID: q.ID, Step: closed})
	}
	d.announceLocked()
	return true
}

// Settle answers a question, and reports whether it was still open.
func (d *Desk) Settle(q *Question, answer toolcenter.Answer) bool {
	open := d.Withdraw(q)
	if open {
		q.answered <- answer
	}
	return open
}

// List returns the open questions, oldest first.
func (d *Desk) List() []*Question {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.open)
}

// Watch signals on changed whenever the list has, until stop is called.
func (d *Desk) Watch() (changed <-chan struct{}, stop func()) {
	w := make(chan struct{}, 1)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watchers = append(d.watchers, w)
	d.shareWatchLocked()
	d.announceLocked()
	return w, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.watchers = slices.DeleteFunc(d.watchers, func(other chan struct{}) bool { return other == w })
		d.shareWatchLocked()
	}
}

// Claim returns the question that a text answers, if any, and keeps later messages from answering it too.
func (d *Desk) Claim(c toolcenter.Caller, said string) *Question {
	d.mu.Lock()
	defer d.mu.Unlock()
	answered, asked := d.answeredLocked(c, said)
	if answered != nil {
		answered.claimed = true
		return answered
	}
	for _, q := range asked {
		d.passOverLocked(q, c)
	}
	return nil
}

// Awaits reports whether Claim would find a question.
func (d *Desk) Awaits(c toolcenter.Caller, said string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	answered, _ := d.answeredLocked(c, said)
	return answered != nil
}

// answeredLocked picks among the questions that the caller has been asked. Any text answers an
// open question. A request for leave takes only a plain yes or no, and only if no other is waiting.
func (d *Desk) answeredLocked(c toolcenter.Caller, said string) (answered *Question, asked []*Question) {
	asked = slices.DeleteFunc(slices.Clone(d.open), func(q *Question) bool { return !q.askedOf(c) })
	if i := slices.IndexFunc(asked, func(q *Question) bool { return !q.AsksLeave() }); i >= 0 {
		return asked[i], asked
	}
	if len(asked) == 1 && isYesOrNo(said) {
		return asked[0], asked
	}
	return nil, asked
}

// Unclaim lets another message answer the question, if there is one.
func (d *Desk) Unclaim(q *Question) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if q != nil {
		q.claimed = false
	}
}

// Expects reports whether a text is a yes, a no or an option, from someone who
// has been asked in that conversation.
func (d *Desk) Expects(identity, conversation, said string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.open, func(q *Question) bool {
		theirs := q.shown[Place{}] != nil && q.Caller.Identity == identity && q.Caller.Conversation == conversation
		return theirs && (isYesOrNo(said) || slices.Contains(q.Options, q.OptionOr(said)))
	})
}

func isYesOrNo(said string) bool {
	_, plain := words.YesOrNo(said)
	return plain
}
