package turns

import "slices"

// Followers returns the next messages of a running entry's person, for as long as they
// may join its turn. So their messages keep their order, and nobody else's joins.
// An edit counts only if it is of one of the turn's messages, whose keys are given.
func (e *Entry) Followers(own []string) (followers []*Entry) {
	q := e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.conversations[e.Conversation]
	if c == nil || c.running != e {
		return nil
	}
	for _, other := range c.waiting {
		if other.Person != e.Person || other.Edits != "" && !slices.Contains(own, other.Edits) {
			continue
		}
		if !other.Steers || other.stopped {
			break
		}
		followers = append(followers, other)
	}
	return followers
}

// Join says that a running entry answers for the first of its [Entry.Followers].
func (e *Entry) Join(follower *Entry) {
	q := e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	q.conversations[e.Conversation].remove(follower)
	q.settleLocked(follower, Absorbed)
}
