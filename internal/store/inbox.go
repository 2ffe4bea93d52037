package store

import (
	"context"
	"errors"
	"time"
)

const (
	// repeatWindow is how long a message's key is remembered.
	repeatWindow = 48 * time.Hour
	// undeliveredFor is how long a reply waits for a bot that never comes back.
	undeliveredFor = 30 * 24 * time.Hour
	auditFor       = 400 * 24 * time.Hour
)

// ErrRepeat means that a message with this key was accepted before.
var ErrRepeat = errors.New("the message was received before")

// An Inbound is a row of the inbox.
type Inbound struct {
	Key      string
	Message  []byte
	Finished bool
	Crashes  int
	// Preview identifies the half-written answer shown in the chat, if any.
	Preview string
	// Lines are log lines of a finished turn that may not be synced.
	Lines []byte
}

type sequenceKey struct{}

// InOrder returns a context under which no message is accepted after one that
// failed, so that a sender who repeats them from there keeps their order.
func InOrder(ctx context.Context) context.Context {
	return context.WithValue(ctx, sequenceKey{}, new(sequence))
}

// Accept starts to commit a message and to index its session, and returns a
// function that waits for the outcome. Messages commit in the order of the calls.
func (s *Store) Accept(ctx context.Context, key string, session Session, message []byte) (wait func() error) {
	return s.startAccepting(ctx, func(t *tx) error { return t.accept(ctx, key, session, message) })
}

// startInOrder starts a write that keeps its place among those of [Store.Accept].
func (s *Store) startInOrder(ctx context.Context, run func(*tx)) (wait func() error) {
	in, _ := ctx.Value(sequenceKey{}).(*sequence)
	done := s.writer.start(ctx, in, run)
	return func() error { return <-done }
}

// startAccepting is startInOrder for a write whose refusal is no failure of its commit.
func (s *Store) startAccepting(ctx context.Context, accept func(*tx) (refusal error)) (wait func() error) {
	var refusal error
	committed := s.startInOrder(ctx, func(t *tx) { refusal = accept(t) })
	return func() error {
		if err := committed(); err != nil {
			return err
		}
		return refusal
	}
}

func (t *tx) accept(ctx context.Context, key string, session Session, message []byte) error {
	rows := t.exec(`INSERT INTO inbox (key, conversation, message, received) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING`,
		key, session.Name, message, now())
	if rows == 0 {
		return ErrRepeat
	}
	foresightIn(ctx).tell(!t.w.failing)
	session.Active = time.Now().UnixMicro()
	t.index(session)
	t.postAlong(ctx)
	return nil
}

// Received reports whether a message with this key was accepted, and is still remembered.
func (s *Store) Received(ctx context.Context, key string) (bool, error) {
	return one(ctx, s, column[bool], `SELECT EXISTS (SELECT 1 FROM inbox WHERE key = ?)`, key)
}

// Unretired returns the rows that are waiting or whose log may not be synced,
// oldest first.
func (s *Store) Unretired(ctx context.Context) ([]Inbound, error) {
	return all(ctx, s, func(r *Inbound) []any {
		return []any{&r.Key, &r.Message, &r.Finished, &r.Crashes, &r.Preview, &r.Lines}
	}, `SELECT key, message, state > 0, crashes, preview, lines FROM inbox WHERE state < 2 ORDER BY seq`)
}

// Unanswered returns the messages that wait or run in a conversation, and those whose keys have a prefix, oldest first.
func (s *Store) Unanswered(ctx context.Context, conversation, keyPrefix string) ([][]byte, error) {
	return all(ctx, s, column[[]byte], `SELECT message FROM inbox
		WHERE state < 2 AND state = 0 AND (conversation = ?1 OR substr(key, 1, length(?2)) = ?2) ORDER BY seq`, conversation, keyPrefix)
}

// HasUnanswered reports whether a message waits or runs whose key has a prefix, leaving one key aside.
func (s *Store) HasUnanswered(ctx context.Context, keyPrefix, except string) (bool, error) {
	return one(ctx, s, column[bool], `SELECT EXISTS (SELECT 1 FROM inbox
		WHERE state < 2 AND state = 0 AND substr(key, 1, length(?1)) = ?1 AND key <> ?2)`, keyPrefix, except)
}

// Merge replaces a waiting message with one that includes the absorbed ones.
func (s *Store) Merge(ctx context.Context, key string, message []byte, absorbed []string) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`UPDATE inbox SET message = ? WHERE key = ?`, message, key)
		t.retire(absorbed)
	})
}

// CountCrashes adds n to the blame that a message has for deaths of the process.
func (s *Store) CountCrashes(ctx context.Context, key string, n int) error {
	return s.change(ctx, `UPDATE inbox SET crashes = crashes + ? WHERE key = ?`, n, key)
}

// SetPreview remembers the chat message that shows a turn's answer so far.
func (s *Store) SetPreview(ctx context.Context, key, preview string) error {
	return s.change(ctx, `UPDATE inbox SET preview = ? WHERE key = ?`, preview, key)
}

// Preview returns what SetPreview remembered.
func (s *Store) Preview(ctx context.Context, key string) (string, error) {
	return one(ctx, s, column[string], `SELECT preview FROM inbox WHERE key = ?`, key)
}

// An Outcome is how a turn ended.
type Outcome struct {
	Key string
	// Lines are the turn's unsynced log lines. With none the row retires at once.
	Lines []byte
	// Answer is kept for a sender who may ask again by the same key.
	Answer []byte
	// Told is for the other nodes, where its sender may be waiting.
	Told []byte
	// Reply goes to the outbox, if the message came from a chat.
	Reply *Outbound
	// Files follow the reply.
	Files []Outbound
}

// Finish ends a message's turn and queues its reply, in one transaction.
func (s *Store) Finish(ctx context.Context, o Outcome) error {
	return s.writer.do(ctx, func(t *tx) {
		if o.Lines == nil {
			t.write(`UPDATE inbox SET state = 2, message = NULL, answer = ? WHERE key = ?`, o.Answer, o.Key)
		} else {
			t.exec(`UPDATE inbox SET state = 1, lines = ?, answer = ? WHERE key = ?`, o.Lines, o.Answer, o.Key)
		}
		t.unplace(Ended{o.Key, o.Told})
		if o.Reply != nil {
			t.post(*o.Reply)
		}
		for _, file := range o.Files {
			t.post(file)
		}
	})
}

// Answer returns what Finish kept for a key.
func (s *Store) Answer(ctx context.Context, key string) ([]byte, error) {
	return one(ctx, s, column[[]byte], `SELECT answer FROM inbox WHERE key = ? AND answer IS NOT NULL`, key)
}

// Retire empties finished rows once their logs are synced.
func (s *Store) Retire(ctx context.Context, keys []string) error {
	return s.writer.do(ctx, func(t *tx) { t.retire(keys) })
}

func (t *tx) retire(keys []string) {
	for _, key := range keys {
		t.exec(`UPDATE inbox SET state = 2, message = NULL, lines = NULL WHERE key = ?`, key)
		t.unplace(Ended{Key: key})
	}
}

// Prune deletes rows that have served their purpose by the given time.
func (s *Store) Prune(ctx context.Context, at time.Time) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`DELETE FROM inbox WHERE state = 2 AND received < ?`, at.Add(-repeatWindow).UnixMilli())
		t.exec(`DELETE FROM outbox WHERE created < ?`, at.Add(-undeliveredFor).UnixMilli())
		t.exec(`DELETE FROM leftovers WHERE created < ?`, at.Add(-undeliveredFor).UnixMilli())
		t.expireGroupLines(at)
		t.exec(`DELETE FROM pairings WHERE expires < ?`, at.UnixMilli())
		t.execEither(dialects{postgres: `DELETE FROM rates WHERE refilled < now()`})
		t.pruneAudit(at.Add(-auditFor))
	})
}
