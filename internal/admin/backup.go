package admin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/parley/parley/internal/admin/backup"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/store"
)

// Backup streams an archive of the data directory.
const Backup control.Op[control.None, BackupPart] = "backup"

// A BackupPart is the archive's next bytes, or a warning.
type BackupPart struct {
	Data    []byte `json:",omitempty"`
	Warning string `json:",omitempty"`
}

func (d Disk) backup(ctx context.Context, _ control.None, send func(BackupPart) error) error {
	scratch, err := os.MkdirTemp(d.Dir, ".backup")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	snapshot := filepath.Join(scratch, DatabaseName)
	if err := d.Store.Snapshot(ctx, snapshot); errors.As(err, new(*store.Fault)) {
		return err
	} else if err != nil {
		return fmt.Errorf("the database could not be copied within %s, which needs room for it: %w", d.Dir, err)
	}
	return streamArchive(send, func(w io.Writer, warn func(string)) error {
		if fault := d.Store.Verify(ctx); fault != nil {
			warn("this backup has the whole database, but " + fault.Error())
		}
		return backup.Write(w, d.Dir, d.Workspaces, snapshot, warn)
	})
}

func streamArchive(send func(BackupPart) error, write func(w io.Writer, warn func(string)) error) error {
	chunks := bufio.NewWriterSize(sender(func(data []byte) error { return send(BackupPart{Data: data}) }), 256<<10)
	warn := func(warning string) { _ = send(BackupPart{Warning: warning}) } // the next chunk would fail too
	return errors.Join(write(chunks, warn), chunks.Flush())
}
