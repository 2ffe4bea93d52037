// Package store holds all of Parley's SQL. One goroutine writes, and commits
// whatever is waiting as one transaction, so many callers share each fsync.
package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver

	"github.com/parley/parley/internal/base/notice"
)

//go:embed migrations/*.sql
var migrations embed.FS

// ErrNotFound means that no row matched.
var ErrNotFound = errors.New("not found")

// A Store is the open database. It is safe for concurrent use.
type Store struct {
	readers  *sql.DB
	reads    sync.Map // query text to *sql.Stmt
	writer   *writer
	board    notice.Board
	settings memo[string]
	hasNotes memo[bool] // by scope
	path     string
	// file and log are the database and its write-ahead log as they were opened.
	file, log fs.FileInfo
	copying   sync.Mutex // leaves a reader for everyone else
	marking   sync.Mutex
	marker    atomic.Pointer[marker]
}

const readConnections = 2

// Open opens or creates the database and brings its schema up to date. A
// schema newer than this binary's is refused untouched, and so, with a [Fault],
// is a database that is not the one last used in its folder.
func Open(ctx context.Context, path string, logger *slog.Logger) (*Store, error) {
	m, err := readMarker(path)
	if err != nil {
		return nil, err
	}
	if err := checkFiles(ctx, path, m); err != nil {
		return nil, err
	}
	return connect(ctx, path, m, strings.ToLower(rand.Text()), logger)
}

// Adopt makes whatever database is at path the right one. If there is none it
// makes an empty one with the lost one's id, from which people's ids derive.
func Adopt(ctx context.Context, path string, logger *slog.Logger) error {
	m, _ := readMarker(path) // a damaged one is replaced too
	if sizeOf(path) > 0 {
		if err := checkLeftoverLog(ctx, path, m); err != nil {
			return err
		}
	}
	s, err := connect(ctx, path, marker{}, cmp.Or(m.Installation, strings.ToLower(rand.Text())), logger)
	if err != nil {
		return err
	}
	// Past the generations of the database that it replaces, which is now the older one.
	adopted := *s.marker.Load()
	adopted.Generation = max(adopted.Generation, m.Generation)
	s.marker.Store(&adopted)
	return errors.Join(s.mark(ctx), s.Close())
}

// connect opens the files, and gives newID to a database that it has to create.
func connect(ctx context.Context, path string, m marker, newID string, logger *slog.Logger) (*Store, error) {
	// SQLite gives its side files the mode of the main one.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := f.Close(); err != nil {
		return nil, err
	}
	writes, err := sql.Open("sqlite", dsn(path, "synchronous(FULL)", "secure_delete(ON)"))
	if err != nil {
		return nil, err
	}
	writes.SetMaxOpenConns(1)
	if err := m.admit(ctx, path, writes); err != nil {
		return nil, errors.Join(err, writes.Close())
	}
	if err := migrate(ctx, writes, newID); err != nil {
		return nil, errors.Join(explain(path, err), writes.Close())
	}
	found, err := readEdition(ctx, writes)
	if err != nil {
		return nil, errors.Join(explain(path, err), writes.Close())
	}
	s := &Store{path: path}
	s.readers, err = openReaders(ctx, path)
	if err != nil {
		return nil, errors.Join(explain(path, err), writes.Close())
	}
	s.file, _ = os.Stat(path) // without these, their removal goes unnoticed
	s.log, _ = os.Stat(path + "-wal")
	s.marker.Store(&marker{found, m.Checkpointed})
	if found != m.edition {
		if err := s.marker.Load().write(path); err != nil {
			logger.Warn("the database's id could not be noted", "err", err)
		}
	}
	s.writer = startWriter(writes, &s.board, logger)
	s.settings = newMemo[string](s.writer)
	s.hasNotes = newMemo[bool](s.writer)
	return s, nil
}

// openReaders opens every connection now, so that all stay with the writer's
// file whatever then happens to its name.
func openReaders(ctx context.Context, path string) (*sql.DB, error) {
	readers, err := sql.Open("sqlite", dsn(path, "query_only(1)")+"&mode=rw")
	if err != nil {
		return nil, err
	}
	readers.SetMaxOpenConns(readConnections)
	for range readConnections {
		conn, err := readers.Conn(ctx)
		if err == nil {
			defer conn.Close() // held, so that the next is another
			_, err = conn.ExecContext(ctx, `PRAGMA user_version`)
		}
		if err != nil {
			return nil, errors.Join(err, readers.Close())
		}
	}
	return readers, nil
}

func dsn(path string, pragmas ...string) string {
	query := url.Values{"_pragma": append(pragmas, "busy_timeout(5000)")}
	return "file:" + (&url.URL{Path: filepath.ToSlash(path)}).EscapedPath() + "?" + query.Encode()
}

func migrate(ctx context.Context, db *sql.DB, newID string) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	var version int
	if err := db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); err != nil {
		return err
	}
	if version > len(files) {
		return fmt.Errorf("the database has schema version %d and this Parley knows up to %d; upgrade Parley", version, len(files))
	}
	if _, err := db.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil || version == len(files) {
		return err
	}
	var script strings.Builder
	for _, file := range files[version:] {
		step, err := migrations.ReadFile("migrations/" + file.Name())
		if err != nil {
			return err
		}
		script.Write(step)
	}
	_, err = db.ExecContext(ctx, fmt.Sprintf(`BEGIN IMMEDIATE; %s
		INSERT OR IGNORE INTO settings VALUES ('installation', '%s');
		PRAGMA user_version = %d; COMMIT`, &script, newID, len(files)))
	return err
}

// Installation returns the random id that this database was given at birth.
func (s *Store) Installation() string { return s.marker.Load().Installation }

// Close commits what is waiting and closes the database.
func (s *Store) Close() (err error) {
	ctx := context.Background()
	if errors.Is(s.Flush(ctx), errClosed) {
		return nil
	}
	if s.changed(ctx) && !s.overwritten(ctx) {
		_ = s.mark(ctx) // a full disk must not fail the stop
	}
	if !moved(s.path, s.file) {
		return errors.Join(s.readers.Close(), s.writer.close())
	}
	err = errors.Join(s.rescue(ctx), s.readers.Close(), s.writer.close())
	if err == nil && !moved(s.path+"-wal", s.log) {
		_, _ = os.Remove(s.path+"-wal"), os.Remove(s.path+"-shm") // they fit no file that is left
	}
	return err
}

// changed reports whether any row was written since the database was opened.
func (s *Store) changed(ctx context.Context) bool {
	var rows int64
	err := s.writer.db.QueryRowContext(ctx, `SELECT total_changes()`).Scan(&rows)
	return err == nil && rows > 0
}

// Snapshot copies the database as it is at one moment to a new file, without
// holding up writes. It reads what is open, and so works after the file is deleted.
func (s *Store) Snapshot(ctx context.Context, to string) error {
	if s.overwritten(ctx) {
		return overwrittenFault(s.path)
	}
	if err := s.Flush(ctx); err != nil {
		return err
	}
	s.copying.Lock()
	defer s.copying.Unlock()
	conn, err := s.readers.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx = context.WithoutCancel(ctx) // the driver would discard an interrupted connection
	_, err = conn.ExecContext(ctx, `PRAGMA query_only = 0`)
	if err == nil {
		_, err = conn.ExecContext(ctx, `VACUUM INTO ?`, to)
	}
	_, restoring := conn.ExecContext(ctx, `PRAGMA query_only = 1`)
	return errors.Join(err, restoring)
}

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

// SetSetting stores a value.
func (s *Store) SetSetting(ctx context.Context, key, value string) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`INSERT OR REPLACE INTO settings VALUES (?, ?)`, key, value)
	})
}

// NoteSetting is SetSetting without waiting for the commit.
func (s *Store) NoteSetting(key, value string) {
	s.writer.later(func(t *tx) { t.exec(`INSERT OR REPLACE INTO settings VALUES (?, ?)`, key, value) })
}

// column scans a row of one column.
func column[T any](v *T) []any { return []any{v} }

// all runs a query and scans each row into the fields that fields names.
func all[T any](ctx context.Context, s *Store, fields func(*T) []any, query string, args ...any) ([]T, error) {
	stmt, ok := s.reads.Load(query)
	if !ok {
		prepared, err := s.readers.PrepareContext(ctx, query)
		if err != nil {
			return nil, err
		}
		stmt, _ = s.reads.LoadOrStore(query, prepared)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	// Watching a context costs the driver a goroutine, and these reads are short.
	rows, err := stmt.(*sql.Stmt).QueryContext(context.WithoutCancel(ctx), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	items := []T{}
	for rows.Next() {
		var item T
		if err := rows.Scan(fields(&item)...); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, rows.Err()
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
