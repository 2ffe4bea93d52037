package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/parley/parley/sessions"
)

// Logs returns the conversations' logs if the database holds them, and nil if they are files.
func (s *Store) Logs() sessions.Backend {
	if !s.OnPostgres() {
		return nil
	}
	return logTables{s}
}

// logTables keeps each line of a log as a row. Its callers are those of
// files, and have no context; the lease and the engine bound each call.
type logTables struct{ store *Store }

func (t logTables) Open(name string, flags int) (sessions.File, error) {
	l := &logRows{store: t.store, name: name}
	if flags&os.O_CREATE != 0 { // it was just found missing, and the first write makes it
		return l, nil
	}
	var err error
	l.logInfo, err = one(context.Background(), t.store, func(i *logInfo) []any { return []any{&i.size, &i.modified} },
		`SELECT size, modified FROM logs WHERE name = ?`, name)
	if errors.Is(err, ErrNotFound) {
		return nil, fmt.Errorf("the session log %s: %w", name, fs.ErrNotExist)
	}
	return l, err
}

func (t logTables) Names() ([]string, error) {
	return all(context.Background(), t.store, column[string], `SELECT name FROM logs`)
}

func (t logTables) Remove(name string) error {
	err := t.store.change(context.Background(), `DELETE FROM logs WHERE name = ?`, name)
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("the session log %s: %w", name, fs.ErrNotExist)
	}
	return err
}

// Every write is a commit, and nobody else makes one.
func (logTables) Sync(...string) error { return nil }
func (logTables) Stamp() int64         { return 1 }

type logRows struct {
	store *Store
	name  string
	logInfo
}

// logInfo has of [fs.FileInfo] what a log is asked for. modified is in Unix microseconds.
type logInfo struct {
	fs.FileInfo
	size, modified int64
}

func (i logInfo) Size() int64        { return i.size }
func (i logInfo) ModTime() time.Time { return time.UnixMicro(i.modified) }
func (logInfo) Sys() any             { return nil }

func (l *logRows) Stat() (fs.FileInfo, error) { return l.logInfo, nil }

func (l *logRows) ReadAt(into []byte, offset int64) (int, error) {
	if offset >= l.size {
		return 0, io.EOF
	}
	stretch, err := one(context.Background(), l.store, column[[]byte], `SELECT string_agg(
			substr(line, greatest(?2 - start, 0)::int + 1, (?3 - greatest(?2, start))::int), '' ORDER BY start)
		FROM log_lines WHERE log = ?1 AND start < ?3 AND start >= (SELECT max(start) FROM log_lines WHERE log = ?1 AND start <= ?2)`,
		l.name, offset, min(offset+int64(len(into)), l.size))
	n := copy(into, stretch)
	if err == nil && n < len(into) {
		err = io.EOF
	}
	return n, err
}

// WriteAt takes only the log's end for an offset.
func (l *logRows) WriteAt(data []byte, offset int64) (int, error) {
	err := l.resize(offset+int64(len(data)), func(t *tx) {
		start := offset
		for line := range bytes.Lines(data) {
			t.write(`INSERT INTO log_lines VALUES (?, ?, ?)`, l.name, start, line)
			start += int64(len(line))
		}
	})
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func (l *logRows) Truncate(size int64) error {
	if size == l.size {
		return nil
	}
	return l.resize(size, func(t *tx) {
		t.exec(`DELETE FROM log_lines WHERE log = ? AND start >= ?`, l.name, size)
		t.exec(`UPDATE log_lines SET line = substr(line, 1, (?2 - start)::int) WHERE log = ?1 AND start + length(line) > ?2`, l.name, size)
	})
}

func (l *logRows) resize(size int64, changeLines func(*tx)) error {
	next := logInfo{size: size, modified: time.Now().UnixMicro()}
	err := l.store.writer.do(context.Background(), func(t *tx) {
		t.write(`INSERT INTO logs VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE SET size = excluded.size, modified = excluded.modified`,
			l.name, next.size, next.modified)
		changeLines(t)
	})
	if err == nil {
		l.logInfo = next
	}
	return err
}

func (l *logRows) KeepTorn(torn io.Reader) (where string, err error) {
	data, err := io.ReadAll(torn)
	if err != nil {
		return "", err
	}
	return "the column logs.torn", l.store.change(context.Background(), `UPDATE logs SET torn = torn || ? WHERE name = ?`, data, l.name)
}

// Sync is the last step before a tool with side effects starts.
func (l *logRows) Sync() error { return l.store.CheckLease() }

func (*logRows) Close() error { return nil }
