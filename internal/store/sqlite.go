package store

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	_ "modernc.org/sqlite" // the driver
)

//go:embed migrations/sqlite/*.sql
var sqliteMigrations embed.FS

// sqliteEngine is a database file in the data directory.
type sqliteEngine struct {
	store           *Store
	readers, writes *sql.DB
	reads           sync.Map             // query text to *sql.Stmt
	statements      map[string]*sql.Stmt // only the writer uses it
	path            string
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
	e, err := connect(ctx, path, m, newInstallation(), logger)
	if err != nil {
		return nil, err
	}
	return e.store, nil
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
	e, err := connect(ctx, path, marker{}, cmp.Or(m.Installation, newInstallation()), logger)
	if err != nil {
		return err
	}
	// Past the generations of the database that it replaces, which is now the older one.
	adopted := *e.marker.Load()
	adopted.Generation = max(adopted.Generation, m.Generation)
	e.marker.Store(&adopted)
	return errors.Join(e.mark(ctx), e.store.Close())
}

// connect opens the files, and gives newID to a database that it has to create.
func connect(ctx context.Context, path string, m marker, newID string, logger *slog.Logger) (*sqliteEngine, error) {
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
	e := &sqliteEngine{path: path, writes: writes, statements: map[string]*sql.Stmt{}}
	e.readers, err = openReaders(ctx, path)
	if err != nil {
		return nil, errors.Join(explain(path, err), writes.Close())
	}
	e.file, _ = os.Stat(path) // without these, their removal goes unnoticed
	e.log, _ = os.Stat(path + "-wal")
	e.marker.Store(&marker{found, m.Checkpointed})
	if found != m.edition {
		if err := e.marker.Load().write(path); err != nil {
			logger.Warn("the database's id could not be noted", "err", err)
		}
	}
	e.store = newStore(e, found.Installation, logger)
	return e, nil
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
	var version int
	if err := db.QueryRowContext(ctx, `PRAGMA user_version`).Scan(&version); err != nil {
		return err
	}
	script, latest, err := upgradeScript(sqliteMigrations, version)
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `PRAGMA journal_mode = WAL`); err != nil || version == latest {
		return err
	}
	_, err = db.ExecContext(ctx, fmt.Sprintf(`BEGIN IMMEDIATE; %s
		INSERT OR IGNORE INTO settings VALUES ('installation', '%s');
		PRAGMA user_version = %d; COMMIT`, script, newID, latest))
	return err
}

func (e *sqliteEngine) query(ctx context.Context, query string, args []any, read func(rows) error) error {
	stmt, ok := e.reads.Load(query)
	if !ok {
		prepared, err := e.readers.PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		stmt, _ = e.reads.LoadOrStore(query, prepared)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	// Watching a context costs the driver a goroutine, and these reads are short.
	found, err := stmt.(*sql.Stmt).QueryContext(context.WithoutCancel(ctx), args...)
	if err != nil {
		return err
	}
	defer found.Close()
	if err := read(found); err != nil {
		return err
	}
	return found.Err()
}

func (e *sqliteEngine) transact(run func(executor) error) error {
	_, err := e.exec(`BEGIN IMMEDIATE`, nil)
	if err == nil {
		err = run(e)
	}
	if err == nil {
		_, err = e.exec(`COMMIT`, nil)
	}
	if err != nil {
		_, _ = e.exec(`ROLLBACK`, nil) // fails harmlessly if SQLite already rolled back
	}
	return err
}

func (e *sqliteEngine) exec(query string, args []any) (changed int64, err error) {
	stmt, known := e.statements[query]
	if !known {
		stmt, err = e.writes.Prepare(query)
		if err != nil {
			return 0, err
		}
		e.statements[query] = stmt
	}
	result, err := stmt.Exec(args...)
	if err != nil {
		return 0, fmt.Errorf("database: %w", err)
	}
	return result.RowsAffected()
}

func (*sqliteEngine) pick(q dialects) string { return q.sqlite }

// The data directory's lock is all that it takes.
func (*sqliteEngine) checkLease() error { return nil }

// scrub empties the write-ahead log, which keeps copies of deleted rows until they are overwritten.
func (e *sqliteEngine) scrub(ctx context.Context) error {
	var busy, frames, moved int
	// The writer's connection may be within a transaction.
	err := e.readers.QueryRowContext(context.WithoutCancel(ctx), `PRAGMA wal_checkpoint(TRUNCATE)`).Scan(&busy, &frames, &moved)
	if err == nil && busy != 0 {
		err = errors.New("the database is too busy to empty its write-ahead log")
	}
	return err
}

func (e *sqliteEngine) close() error {
	ctx := context.Background()
	if e.changed(ctx) && !e.overwritten(ctx) {
		_ = e.mark(ctx) // a full disk must not fail the stop
	}
	var err error
	isMoved := moved(e.path, e.file)
	if isMoved {
		err = e.rescue(ctx)
	}
	e.store.writer.close()
	err = errors.Join(err, e.readers.Close(), e.writes.Close())
	if isMoved && err == nil && !moved(e.path+"-wal", e.log) {
		_, _ = os.Remove(e.path+"-wal"), os.Remove(e.path+"-shm") // they fit no file that is left
	}
	return err
}

// changed reports whether any row was written since the database was opened.
func (e *sqliteEngine) changed(ctx context.Context) bool {
	var rows int64
	err := e.writes.QueryRowContext(ctx, `SELECT total_changes()`).Scan(&rows)
	return err == nil && rows > 0
}

// snapshot reads what is open, and so works after the file is deleted.
func (e *sqliteEngine) snapshot(ctx context.Context, to string) error {
	if e.overwritten(ctx) {
		return overwrittenFault(e.path)
	}
	if err := e.store.Flush(ctx); err != nil {
		return err
	}
	e.copying.Lock()
	defer e.copying.Unlock()
	conn, err := e.readers.Conn(ctx)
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
