package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// rescueName is where a database is saved that was removed while it was open.
const rescueName = "rescued.db"

// A Fault is something wrong with the database's files, which only the operator can mend.
type Fault struct{ Problem, Cure string }

func (f *Fault) Error() string { return f.Problem + ". " + f.Cure }

const orRestore = "or unpack a backup with `parley --data NEW restore FILE`."

// misplaced is the fault of a database that the operator may choose to go on with.
func misplaced(path, problem, goingOn string) *Fault {
	cure := "Put the right one back, " + orRestore
	if rescued := beside(path, rescueName); sizeOf(rescued) > 0 {
		cure = fmt.Sprintf("Parley saved the one that it last used as %s: rename that to %s, %s", rescued, path, orRestore)
	}
	return &Fault{path + " " + problem, cure + " " + goingOn + ", run `parley doctor --accept-database`."}
}

func missing(path string) *Fault {
	return misplaced(path, "is missing or empty, though this data directory has had a database",
		"To go on without its tokens, roles, revocations, links, memory and schedules")
}

// checkFiles refuses what must not even be opened.
func checkFiles(ctx context.Context, path string, m marker) error {
	if _, err := os.Stat(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if sizeOf(path) == 0 && (m.Installation != "" || sizeOf(path+"-wal") > 0) {
		return missing(path)
	}
	return checkLeftoverLog(ctx, path, m)
}

// admit refuses a database that is neither the marked edition nor a later one.
func (m marker) admit(ctx context.Context, path string, db *sql.DB) error {
	if m.Installation == "" {
		return nil
	}
	found, err := readEdition(ctx, db)
	var failure *sqlite.Error
	isNotParleys := errors.As(err, &failure) && failure.Code() == sqlite3.SQLITE_ERROR // it lacks the table
	switch {
	case err != nil && !isNotParleys:
		return explain(path, err)
	case found.Installation != m.Installation:
		return misplaced(path, "is the database of another data directory", "To go on with it, though people lose their conversations here")
	case found.Generation < m.Generation:
		return misplaced(path, "is older than the database last used here, so revoked tokens and people may be let in again, and erased data may be back",
			"To go on with it, and revoke those again")
	}
	return nil
}

func sizeOf(path string) int64 {
	stat, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return stat.Size()
}

func foreignLog(path string) *Fault {
	return &Fault{fmt.Sprintf("%s does not fit %[1]s-wal, which a database that was not closed left behind", path),
		fmt.Sprintf("If you replaced the database, move %s-wal and %[1]s-shm away and try again. If not, it is damaged: put a good copy in place of all three, %s", path, orRestore)}
}

// explain words SQLite's finding that a file is not a sound database.
func explain(path string, err error) error {
	if !isDamage(err) {
		return fmt.Errorf("%s: %w", path, err)
	}
	return &Fault{fmt.Sprintf("%s is damaged (%v)", path, err), fmt.Sprintf("Remove any %s-wal and %[1]s-shm and put a good copy in its place, %s", path, orRestore)}
}

func isDamage(err error) bool {
	var failure *sqlite.Error
	return errors.As(err, &failure) && (failure.Code()&0xff == sqlite3.SQLITE_CORRUPT || failure.Code() == sqlite3.SQLITE_NOTADB)
}

// peek reads a database without changing it. how is readOnly or mainFileOnly.
func peek(path, how string, read func(*sql.DB) error) error {
	db, err := sql.Open("sqlite", dsn(path)+"&"+how)
	if err != nil {
		return err
	}
	return errors.Join(read(db), db.Close())
}

const (
	readOnly     = "mode=ro"
	mainFileOnly = "mode=ro&immutable=1"
)

// replacedInPlace reports whether the main file is surely not the marked one.
// In the middle of a checkpoint it may be unreadable, which proves nothing.
func (m marker) replacedInPlace(ctx context.Context, path string) bool {
	var found edition
	err := peek(path, mainFileOnly, func(db *sql.DB) (err error) {
		found, err = readEdition(ctx, db)
		return err
	})
	return err == nil && m.Installation != "" && (found.Installation != m.Installation || found.Generation < m.Checkpointed)
}

// checkLeftoverLog must run before the database is opened for writing: SQLite
// applies a write-ahead log to whatever file has the name, and so ruins a good copy.
func checkLeftoverLog(ctx context.Context, path string, m marker) error {
	if sizeOf(path+"-wal") == 0 {
		return nil
	}
	if isSnapshot(path) || m.replacedInPlace(ctx, path) {
		return foreignLog(path)
	}
	// The handbook's index is left out: it can be large, and its files are the truth.
	const countFaults = `SELECT count(*) FROM sqlite_schema, pragma_quick_check(name)
		WHERE type = 'table' AND name NOT LIKE 'passage%' AND quick_check != 'ok'`
	var faults int
	err := peek(path, readOnly, func(db *sql.DB) error { return db.QueryRowContext(ctx, countFaults).Scan(&faults) })
	if isDamage(err) || faults > 0 {
		return foreignLog(path)
	}
	return nil // opening meets any other error again
}

// isSnapshot reports whether the file's header says that it has never had a write-ahead log, as a backup's does.
func isSnapshot(path string) bool {
	const writeVersionAt, rollbackJournal = 18, 1
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	var version [1]byte
	_, err = f.ReadAt(version[:], writeVersionAt)
	return err == nil && version[0] == rollbackJournal
}

// moved reports whether path no longer names the file that was opened.
func moved(path string, opened fs.FileInfo) bool {
	now, err := os.Stat(path)
	return opened != nil && (errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(opened, now))
}

// verify returns nil if the files in the data directory are still the open database.
func (e *sqliteEngine) verify(ctx context.Context) *Fault {
	switch {
	case moved(e.path, e.file):
		return &Fault{e.path + " was deleted or replaced while Parley ran, so what it stores now is in no file",
			fmt.Sprintf("Parley still has it all: run `parley backup` now. Then stop Parley, which saves it as %s, and rename that to %s.", beside(e.path, rescueName), e.path)}
	case e.overwritten(ctx):
		return overwrittenFault(e.path)
	case moved(e.path+"-wal", e.log):
		return &Fault{e.path + "-wal was deleted while Parley ran, so a crash would lose the latest changes", "Stop Parley with SIGTERM, which saves them, and start it again."}
	}
	return nil
}

func (e *sqliteEngine) overwritten(ctx context.Context) bool {
	return !moved(e.path, e.file) && (sizeOf(e.path) == 0 || e.marker.Load().replacedInPlace(ctx, e.path))
}

func overwrittenFault(path string) *Fault {
	return &Fault{path + " was overwritten while Parley ran, and is now a mix of two databases",
		fmt.Sprintf("Stop Parley. Then remove any %s-wal and %[1]s-shm and put a good copy in its place, %s", path, orRestore)}
}

// rescue saves a database whose file is gone, before closing loses it.
func (e *sqliteEngine) rescue(ctx context.Context) error {
	to := beside(e.path, rescueName)
	if err := os.WriteFile(to, nil, 0o600); err != nil {
		return err
	}
	if err := e.snapshot(ctx, to); err != nil {
		return errors.Join(fmt.Errorf("%s was removed while it was open, and could not be saved: %w", e.path, err), os.Remove(to))
	}
	e.store.logger.Error("the database was removed while it was open, and has been saved; rename the copy before the next start", "copy", to, "database", e.path)
	f, err := os.OpenFile(to, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
