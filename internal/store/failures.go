package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"time"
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
	at := time.Now().Format(time.RFC3339Nano)
	s.writer.later(func(t *tx) {
		t.exec(`INSERT INTO settings VALUES (?1, json_object('Kind', ?2, 'Detail', ?3, 'Attempts', 1, 'First', ?4, 'Last', ?4))
			ON CONFLICT DO UPDATE SET value = json_set(excluded.value, '$.Attempts', (value ->> 'Attempts') + 1, '$.First', value ->> 'First')`,
			key, c.Kind, c.Detail, at)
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
func (s *Store) Health(ctx context.Context) (Health, error) { return readHealth(ctx, s.readers) }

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
			h, err = readHealth(ctx, db)
		}
		return err
	})
	return h, err
}

func readHealth(ctx context.Context, db *sql.DB) (h Health, err error) {
	h.Models, err = readFailures(ctx, db, modelFailureKey)
	if err != nil {
		return h, err
	}
	sends, err := readFailures(ctx, db, sendFailureKey)
	if err != nil {
		return h, err
	}
	rows, err := db.QueryContext(context.WithoutCancel(ctx), `SELECT bot, count(*), count(DISTINCT chat), min(created) FROM outbox GROUP BY bot ORDER BY bot`)
	if err != nil {
		return h, err
	}
	defer rows.Close()
	for rows.Next() {
		var b Backlog
		if err := rows.Scan(&b.Bot, &b.Replies, &b.Chats, &b.Oldest); err != nil {
			return h, err
		}
		if failure := sends[b.Bot]; failure.Last.After(b.Oldest.Time) {
			b.Cause = failure.Cause
		}
		h.Backlogs = append(h.Backlogs, b)
	}
	return h, rows.Err()
}

func readFailures(ctx context.Context, db *sql.DB, prefix string) (failures map[string]Failure, err error) {
	var object []byte
	err = db.QueryRowContext(context.WithoutCancel(ctx), `SELECT json_group_object(substr(key, length(?1) + 1), json(value)) FROM settings
		WHERE key >= ?1 AND key < ?1 || char(0x10ffff)`, prefix).Scan(&object)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(object, &failures)
	return failures, err
}
