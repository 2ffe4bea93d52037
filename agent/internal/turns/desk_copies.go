package turns

import "slices"

// Each node's desk has a copy of the other nodes' questions, since an answer may reach any of them.

// A Change is one step in the life of a question, or of a desk's watchers.
type Change struct {
	Step     step      `json:"step"`
	ID       string    `json:"id,omitempty"`
	Question *Question `json:"question,omitempty"`
	At       Place     `json:"at,omitzero"`
}

type step string

const (
	opened    step = "opened"
	showing   step = "showing"
	standing  step = "standing"
	passed    step = "passed"
	closed    step = "closed"
	watched   step = "watched"
	unwatched step = "unwatched"
)

func (d *Desk) shareLocked(c Change) {
	if d.Share != nil {
		d.Share(c)
	}
}

func (d *Desk) shareWatchLocked() {
	if len(d.watchers) > 0 {
		d.shareLocked(Change{Step: watched})
	} else {
		d.shareLocked(Change{Step: unwatched})
	}
}

// ShareAll repeats what a node that has just started has missed.
func (d *Desk) ShareAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.watchers) > 0 {
		d.shareWatchLocked()
	}
	for _, q := range d.open {
		if q.Node != 0 {
			continue
		}
		d.shareLocked(Change{ID: q.ID, Step: opened, Question: q})
		for at, stands := range q.shown {
			d.shareLocked(Change{ID: q.ID, At: at, Step: showing})
			if isClosed(stands) {
				d.shareLocked(Change{ID: q.ID, At: at, Step: standing})
			}
		}
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Apply takes another node's change. A repeat does nothing.
func (d *Desk) Apply(node int64, c Change) {
	d.mu.Lock()
	defer d.mu.Unlock()
	i := slices.IndexFunc(d.open, func(q *Question) bool { return q.ID == c.ID })
	switch {
	case c.Step == watched && !slices.Contains(d.watchedAt, node):
		d.watchedAt = append(d.watchedAt, node)
	case c.Step == unwatched:
		d.watchedAt = slices.DeleteFunc(d.watchedAt, func(other int64) bool { return other == node })
	case c.Step == opened && i < 0:
		c.Question.Node = node
		if !c.Question.AsksLeave() {
			c.Question.Input = nil // which JSON has made a null
		}
		d.addLocked(c.Question)
	case c.Step == closed && i >= 0:
		d.open = slices.Delete(d.open, i, i+1)
		d.announceLocked()
	case i >= 0:
		d.open[i].apply(c)
	}
}

func (q *Question) apply(c Change) {
	stands, known := q.shown[c.At]
	switch {
	case c.Step == showing && !known:
		q.shown[c.At] = make(chan struct{})
	case c.Step == standing && known && !isClosed(stands):
		close(stands)
	case c.Step == passed:
		delete(q.shown, c.At)
	}
}

// DropNodes forgets what came from the nodes that have gone.
func (d *Desk) DropNodes(isGone func(node int64) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	before := len(d.open)
	d.watchedAt = slices.DeleteFunc(d.watchedAt, isGone)
	d.open = slices.DeleteFunc(d.open, func(q *Question) bool { return q.Node != 0 && isGone(q.Node) })
	if len(d.open) < before {
		d.announceLocked()
	}
}
