package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const markerName = "database.id"

// An edition says which database this is, and how far its history has come.
type edition struct {
	Installation string `json:"installation"`
	Generation   int64  `json:"generation"`
}

const selectEdition = `SELECT (SELECT value FROM settings WHERE key = 'installation'),
	coalesce((SELECT value FROM settings WHERE key = 'generation'), 0)`

func readEdition(ctx context.Context, db *sql.DB) (e edition, err error) {
	err = db.QueryRowContext(ctx, selectEdition).Scan(&e.Installation, &e.Generation)
	return e, err
}

// A marker is the file beside the database that says which edition belongs
// there. It is written after the database, so it can lag but never lead.
type marker struct {
	edition
	// Checkpointed is a generation that the main file has without its write-ahead log.
	Checkpointed int64 `json:"checkpointed"`
}

func beside(database, name string) string { return filepath.Join(filepath.Dir(database), name) }

// readMarker returns the zero marker if there is none.
func readMarker(database string) (m marker, err error) {
	path := beside(database, markerName)
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m, err
	}
	content = bytes.Trim(content, "\x00") // as a loss of power can leave a new file
	if len(content) > 0 && json.Unmarshal(content, &m) != nil {
		return m, &Fault{path + " is damaged, so the database cannot be recognised", "Delete it; Parley writes it again."}
	}
	return m, nil
}

// write overwrites in place and at one length, which takes no room on a full disk.
func (m marker) write(database string) error {
	content, err := json.Marshal(m)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(beside(database, markerName), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%-159s\n", content)
	return errors.Join(err, f.Close())
}

func (e *sqliteEngine) mark(ctx context.Context) error {
	e.marking.Lock()
	defer e.marking.Unlock()
	next := e.marker.Load().Generation + 1
	if err := e.store.SetSetting(ctx, "generation", fmt.Sprint(next)); err != nil {
		return err
	}
	m := *e.marker.Load()
	m.Generation = next
	var busy, frames, moved int
	err := e.readers.QueryRowContext(ctx, `PRAGMA wal_checkpoint(PASSIVE)`).Scan(&busy, &frames, &moved)
	if err == nil && busy == 0 && moved == frames {
		m.Checkpointed = next
	}
	e.marker.Store(&m)
	return m.write(e.path)
}
