package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"strings"
	"time"
	"unicode"
)

// The settings under these prefixes hold a [Failure], by model or by bot.
const (
	modelFailureKey = "failure/model/"
	sendFailureKey  = "failure/send/"
)

// A Cause is why something failed. Kind is one of a few fixed words, and Detail is the service's own.
type Cause struct{ Kind, Detail string }

// A Failure is a run of failed attempts, with the cause of the last.
type Failure struct {
	Cause
	Attempts    int
	First, Last time.Time
}

// NoteModelFailure adds to a model's run of failed calls. It does not wait for the commit.
func (s *Store) NoteModelFailure(model string, c Cause) { s.noteFailure(modelFailureKey+model, c) }

// NoteSendFailure records why a bot could not send. It does not wait for the commit.
func (s *Store) NoteSendFailure(bot string, c Cause) { s.noteFailure(sendFailureKey+bot, c) }

func (s *Store) noteFailure(key string, c Cause) {
	at := time.Now()
	c.Detail = strings.ReplaceAll(c.Detail, "\x00", "") // which PostgreSQL's JSON cannot hold
	first, _ := json.Marshal(Failure{c, 1, at, at})     // its types cannot fail
	const upsert = `INSERT INTO settings VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = `
	s.writer.later(func(t *tx) {
		t.execEither(dialects{
			upsert + `json_set(excluded.value, '$.Attempts', (value ->> 'Attempts') + 1, '$.First', value ->> 'First')`,
			upsert + `excluded.value::jsonb || jsonb_build_object('Attempts', (settings.value::jsonb ->> 'Attempts')::int + 1, 'First', settings.value::jsonb -> 'First')`,
		}, key, string(first))
	})
}

// NoteModelWorks ends a model's run of failed calls. With none, nothing is written to the disk.
func (s *Store) NoteModelWorks(model string) {
	s.writer.later(func(t *tx) { t.exec(`DELETE FROM settings WHERE key = ?`, modelFailureKey+model) })
}

// A Backlog is a bot's undelivered replies.
type Backlog struct {
	Bot            string
	Replies, Chats int
	Oldest         Time
	// Cause is empty unless a send has failed since the oldest was queued.
	Cause
}

// Health is what the database knows of work that does not get done.
type Health struct {
	Backlogs []Backlog
	// Models holds those whose last call failed.
	Models map[string]Failure
}

// Health reads what is undelivered or failing.
func (s *Store) Health(ctx context.Context) (h Health, err error) {
	h.Models, err = s.failures(ctx, modelFailureKey)
	if err != nil {
		return h, err
	}
	sends, err := s.failures(ctx, sendFailureKey)
	if err != nil {
		return h, err
	}
	h.Backlogs, err = all(ctx, s, func(b *Backlog) []any { return []any{&b.Bot, &b.Replies, &b.Chats, &b.Oldest} },
		`SELECT bot, count(*), count(DISTINCT chat), min(created) FROM outbox GROUP BY bot ORDER BY bot`)
	for i, b := range h.Backlogs {
		if failure := sends[b.Bot]; failure.Last.After(b.Oldest.Time) {
			h.Backlogs[i].Cause = failure.Cause
		}
	}
	return h, err
}

// ReadHealth is [Store.Health] for a database that is not open. It changes
// nothing, and needs no lock. A [Fault] is returned as [Open] would.
func ReadHealth(ctx context.Context, path string) (h Health, err error) {
	m, err := readMarker(path)
	if err != nil {
		return h, err
	}
	if err := checkFiles(ctx, path, m); err != nil || sizeOf(path) == 0 {
		return h, err
	}
	how := readOnly
	if sizeOf(path+"-wal") == 0 {
		how = mainFileOnly // which leaves no side files behind
	}
	err = peek(path, how, func(db *sql.DB) (err error) {
		err = m.admit(ctx, path, db)
		if err == nil {
			h, err = (&Store{engine: &sqliteEngine{readers: db}}).Health(ctx)
		}
		return err
	})
	return h, err
}

func (s *Store) failures(ctx context.Context, prefix string) (map[string]Failure, error) {
	type setting struct{ key, value string }
	stored, err := all(ctx, s, func(r *setting) []any { return []any{&r.key, &r.value} },
		`SELECT key, value FROM settings WHERE key >= ? AND key < ?`, prefix, prefix+string(unicode.MaxRune))
	failures := map[string]Failure{}
	for _, r := range stored {
		var failure Failure
		err = errors.Join(err, json.Unmarshal([]byte(r.value), &failure))
		failures[strings.TrimPrefix(r.key, prefix)] = failure
	}
	return failures, err
}
