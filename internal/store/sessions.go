package store

import (
	"cmp"
	"context"
	"math"
)

// A Session is a row of the session index.
type Session struct {
	Seq     int64  `json:"-"`
	Name    string `json:"name"`
	Channel string `json:"channel"`
	ID      string `json:"id"`
	Owner   string `json:"owner,omitempty"`
	Title   string `json:"title,omitempty"`
	// Active is when it last got a message, in Unix microseconds, or 0 if that is not known yet.
	Active int64 `json:"-"`
}

const selectSessions = `SELECT seq, name, channel, id, owner, title, active FROM sessions `

func sessionFields(r *Session) []any {
	return []any{&r.Seq, &r.Name, &r.Channel, &r.ID, &r.Owner, &r.Title, &r.Active}
}

func (t *tx) index(r Session) {
	t.write(`INSERT INTO sessions (name, channel, id, owner, active) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET active = excluded.active WHERE excluded.active > sessions.active`, r.Name, r.Channel, r.ID, r.Owner, r.Active)
}

// SetTitle names a session, or returns ErrNotFound.
func (s *Store) SetTitle(ctx context.Context, name, title string) error {
	return s.change(ctx, `UPDATE sessions SET title = ? WHERE name = ?`, title, name)
}

// UndatedSessions lists those whose Active is not known.
func (s *Store) UndatedSessions(ctx context.Context) ([]Session, error) {
	return all(ctx, s, sessionFields, selectSessions+`WHERE active = 0`)
}

// DateSessions stores the Active of sessions that had none.
func (s *Store) DateSessions(ctx context.Context, dated []Session) error {
	return s.writer.do(ctx, func(t *tx) {
		for _, r := range dated {
			t.exec(`UPDATE sessions SET active = ? WHERE name = ? AND active = 0`, r.Active, r.Name)
		}
	})
}

// RecentSessions returns the most recently active sessions that a query selects, from those after one.
func (s *Store) RecentSessions(ctx context.Context, q SessionQuery, after Session) ([]Session, error) {
	where, args := q.narrow(`WHERE (active, seq) < (?, ?)`, cmp.Or(after.Active, math.MaxInt64), after.Seq)
	return all(ctx, s, sessionFields, selectSessions+where+` ORDER BY active DESC, seq DESC LIMIT ?`, args...)
}

// Reindex adds sessions to the index, and drops those of the named ones that
// have no message waiting. Whose they were is kept: see [Store.VacatedBy].
func (s *Store) Reindex(ctx context.Context, add []Session, drop []string) error {
	return s.writer.do(ctx, func(t *tx) {
		for _, name := range drop {
			t.exec(`INSERT INTO vacated SELECT name, owner FROM sessions WHERE name = ? ON CONFLICT (name) DO UPDATE SET owner = excluded.owner`, name)
			t.exec(`DELETE FROM sessions WHERE name = ?1
				AND NOT EXISTS (SELECT 1 FROM inbox WHERE state < 2 AND conversation = ?1)`, name)
		}
		for _, r := range add {
			t.index(r)
		}
	})
}

// VacatedBy returns the owner of a session whose log was removed by hand, or ErrNotFound.
func (s *Store) VacatedBy(ctx context.Context, name string) (string, error) {
	return one(ctx, s, column[string], `SELECT owner FROM vacated WHERE name = ?`, name)
}

// SessionNames lists every indexed session.
func (s *Store) SessionNames(ctx context.Context) ([]string, error) {
	return all(ctx, s, column[string], `SELECT name FROM sessions`)
}

// SessionNamed finds a session by its log's name, ignoring letter case.
func (s *Store) SessionNamed(ctx context.Context, name string) (Session, error) {
	return one(ctx, s, sessionFields, selectSessions+`WHERE name = ?`, name)
}

// SessionsWithID returns every owner's session of that id, oldest first.
func (s *Store) SessionsWithID(ctx context.Context, channel, id string) ([]Session, error) {
	return all(ctx, s, sessionFields, selectSessions+`INDEXED BY sessions_id WHERE channel = ? AND id = ? ORDER BY seq`, channel, id)
}

// A SessionQuery selects a page of sessions. Empty fields match everything.
type SessionQuery struct {
	Channel, Owner string
	// Before is the Seq of the last session of the previous page.
	Before int64
	Limit  int
}

// Sessions returns a page of sessions, the most recently opened first.
func (s *Store) Sessions(ctx context.Context, q SessionQuery) ([]Session, error) {
	if q.Before <= 0 {
		q.Before = math.MaxInt64
	}
	where, args := q.narrow(`WHERE seq < ?`, q.Before)
	return all(ctx, s, sessionFields, selectSessions+where+` ORDER BY seq DESC LIMIT ?`, args...)
}

// narrow adds the query's conditions to a WHERE clause, and its limit as the last argument.
func (q SessionQuery) narrow(where string, args ...any) (string, []any) {
	if q.Channel != "" {
		where += ` AND channel = ?`
		args = append(args, q.Channel)
	}
	if q.Owner != "" {
		where += ` AND owner = ?`
		args = append(args, q.Owner)
	}
	return where, append(args, q.Limit)
}
