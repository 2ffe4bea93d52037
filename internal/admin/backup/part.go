package backup

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// A Part is some of a data directory.
type Part struct {
	// Made has files that exist only for the archive, by name.
	Made map[string][]byte
	// Conversations name logs and workspaces, which need not exist.
	Conversations []string
}

// Write archives the part as [Write] does the whole.
func (p Part) Write(w io.Writer, dir string, warn func(string)) error {
	compressed := gzip.NewWriter(w)
	a := archive{tar.NewWriter(compressed), warn}
	for _, name := range slices.Sorted(maps.Keys(p.Made)) {
		if err := a.WriteHeader(&tar.Header{Name: name, Size: int64(len(p.Made[name])), Mode: 0o600, ModTime: time.Now()}); err != nil {
			return err
		}
		if _, err := a.Write(p.Made[name]); err != nil {
			return err
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(p.Conversations))) {
		log := path.Join("sessions", name+".jsonl")
		if err := errors.Join(a.addOwn(log, filepath.Join(dir, log), 0), a.addWorkspaces(dir, path.Join("workspaces", name))); err != nil {
			return err
		}
	}
	return errors.Join(a.Close(), compressed.Close())
}
