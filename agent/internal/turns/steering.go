package turns

import "slices"

// Follower returns the next message of a running entry's person, if that one
// may join its turn. So their messages keep their order, and nobody else's joins.
// An edit counts only if it is of one of the turn's messages, whose keys are given.
func (e *Entry) Follower(own []string) *Entry {
	q := e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	waiting := q.conversations[e.Conversation].waiting
	i := slices.IndexFunc(waiting, func(other *Entry) bool {
		return other.Person == e.Person && (other.Edits == "" || slices.Contains(own, other.Edits))
	})
	if i < 0 || !waiting[i].Steers || waiting[i].stopped {
		return nil
	}
	return waiting[i]
}

// Join says that a running entry answers for its [Entry.Follower].
func (e *Entry) Join(follower *Entry) {
	q := e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.conversations[e.Conversation].remove(follower)
	q.settleLocked(follower, Absorbed)
}
