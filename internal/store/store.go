// Package store holds all of Parley's SQL, for SQLite and PostgreSQL. One goroutine
// writes, and commits whatever is waiting as one transaction, so many callers share each fsync.
//
// A query is written once, in what both engines understand, with SQLite's placeholders and
// hints. The few that differ are [dialects].
package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"strings"

	"github.com/parley/parley/internal/base/notice"
)

// ErrNotFound means that no row matched.
var ErrNotFound = errors.New("not found")

// An engine is a kind of database.
type engine interface {
	// query may call read again, if the connection was lost.
	query(ctx context.Context, query string, args []any, read func(rows) error) error
	// transact commits what run does, unless that fails. Only the writer calls it, and it may call run again.
	transact(run func(executor) error) error
	pick(dialects) string

	// The rest are described at the methods of [Store].
	checkLease() error
	verify(context.Context) *Fault
	mark(context.Context) error
	scrub(context.Context) error
	snapshot(ctx context.Context, to string) error
	// close stops the writer too.
	close() error
}

type rows interface {
	Next() bool
	Scan(fields ...any) error
}

// An executor is an open transaction.
type executor interface {
	// exec runs a statement, and returns the number of rows that it changed.
	exec(query string, args []any) (int64, error)
}

// dialects is a query that each engine words its own way.
type dialects struct{ sqlite, postgres string }

// A Store is the open database. It is safe for concurrent use.
type Store struct {
	engine       engine
	installation string
	logger       *slog.Logger
	writer       *writer
	board        notice.Board
	settings     memo[string]
	hasNotes     memo[bool] // by scope
	locks        localLocks
}

func newStore(e engine, installation string, logger *slog.Logger) *Store {
	s := &Store{engine: e, installation: installation, logger: logger}
	s.writer = startWriter(e, &s.board, logger)
	s.settings = newMemo[string](s.writer)
	s.hasNotes = newMemo[bool](s.writer)
	return s
}

func newInstallation() string { return strings.ToLower(rand.Text()) }

// upgradeScript joins an engine's numbered migrations after a version.
func upgradeScript(migrations fs.FS, version int) (script string, latest int, err error) {
	files, err := fs.Glob(migrations, "migrations/*/*.sql")
	if err != nil {
		return "", 0, err
	}
	if version > len(files) {
		return "", 0, fmt.Errorf("the database has schema version %d and this Parley knows up to %d; upgrade Parley", version, len(files))
	}
	for _, file := range files[version:] {
		step, err := fs.ReadFile(migrations, file)
		if err != nil {
			return "", 0, err
		}
		script += string(step)
	}
	return script, len(files), nil
}

// Installation returns the random id that this database was given at birth.
func (s *Store) Installation() string { return s.installation }

// Close commits what is waiting and closes the database.
func (s *Store) Close() error {
	if errors.Is(s.Flush(context.Background()), errClosed) {
		return nil
	}
	return s.engine.close()
}

// CheckLease fails if the other nodes may have taken over this one's work. Call it just before anything that leaves the process.
func (s *Store) CheckLease() error { return s.engine.checkLease() }

// Verify returns nil if the database is within reach, and is still the one that was opened.
func (s *Store) Verify(ctx context.Context) *Fault { return s.engine.verify(ctx) }

// Mark begins a new generation, so that every earlier copy of a database file is
// known as older. A failure is only logged, since it loses nothing else.
func (s *Store) Mark(ctx context.Context) {
	if err := s.engine.mark(context.WithoutCancel(ctx)); err != nil {
		s.logger.Warn("the database's generation could not be noted", "err", err)
	}
}

// Scrub removes what a database file's log still holds of deleted rows.
func (s *Store) Scrub(ctx context.Context) error { return s.engine.scrub(ctx) }

// Snapshot copies the database as it is at one moment to a new file, without holding up writes.
func (s *Store) Snapshot(ctx context.Context, to string) error { return s.engine.snapshot(ctx, to) }

// Flush waits until every earlier write, deferred ones too, is committed.
func (s *Store) Flush(ctx context.Context) error {
	return s.writer.do(ctx, func(*tx) {})
}

// Setting returns a stored value, or "" if there is none.
func (s *Store) Setting(ctx context.Context, key string) (string, error) {
	return s.settings.get(key, func() (string, error) {
		return one(ctx, s, column[string], `SELECT coalesce((SELECT value FROM settings WHERE key = ?), '')`, key)
	})
}

const putSetting = `INSERT INTO settings VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value`

// SetSetting stores a value.
func (s *Store) SetSetting(ctx context.Context, key, value string) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(putSetting, key, value)
	})
}

// SettingOr stores a value unless there is one, and returns the one that holds.
func (s *Store) SettingOr(ctx context.Context, key, value string) (string, error) {
	err := s.writer.do(ctx, func(t *tx) { t.exec(`INSERT INTO settings VALUES (?, ?) ON CONFLICT DO NOTHING`, key, value) })
	if err != nil {
		return "", err
	}
	return one(ctx, s, column[string], `SELECT value FROM settings WHERE key = ?`, key)
}

// NoteCount adds one to a setting that is a number, without waiting for the commit.
func (s *Store) NoteCount(key string) {
	s.writer.later(func(t *tx) {
		t.exec(`INSERT INTO settings VALUES (?, '1') ON CONFLICT (key) DO UPDATE SET value = CAST(CAST(settings.value AS BIGINT) + 1 AS TEXT)`, key)
	})
}

// NoteSetting is SetSetting without waiting for the commit.
func (s *Store) NoteSetting(key, value string) {
	s.writer.later(func(t *tx) { t.exec(putSetting, key, value) })
}

// column scans a row of one column.
func column[T any](v *T) []any { return []any{v} }

// limitOf makes a negative limit none.
func limitOf(n int) int {
	if n < 0 {
		return math.MaxInt32
	}
	return n
}

// all runs a query and scans each row into the fields that fields names.
func all[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) (items []T, err error) {
	err = s.engine.query(ctx, query, args, func(found rows) (err error) {
		items, err = collect(found, fields)
		return err
	})
	if err != nil {
		return nil, err
	}
	return items, nil
}

func collect[T any](found rows, fields func(*T) []any) ([]T, error) {
	items := []T{}
	for found.Next() {
		var item T
		if err := found.Scan(fields(&item)...); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, nil
}

// one is all for the first row; with none it returns ErrNotFound.
func one[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) (item T, err error) {
	items, err := all(ctx, s, fields, query, args...)
	if err != nil {
		return item, err
	}
	if len(items) == 0 {
		return item, ErrNotFound
	}
	return items[0], nil
}
