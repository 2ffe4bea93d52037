package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/parley/parley/sessions"
)

// A Part is some of a data directory.
type Part struct {
	// Made has files that exist only for the archive, by name.
	Made map[string][]byte
	// Conversations name logs and workspaces, which need not exist.
	Conversations []string
}

// Write archives the part as [Write] does the whole.
func (p Part) Write(w io.Writer, logs *sessions.Dir, workspaces string, warn func(string)) error {
	compressed := gzip.NewWriter(w)
	a := archive{tar.NewWriter(compressed), warn}
	for _, name := range slices.Sorted(maps.Keys(p.Made)) {
		if err := a.addBytes(name, p.Made[name]); err != nil {
			return err
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(p.Conversations))) {
		if err := errors.Join(a.addLog(logs, name), a.addWorkspaces(path.Join("workspaces", name), filepath.Join(workspaces, name))); err != nil {
			return err
		}
	}
	return errors.Join(a.Close(), compressed.Close())
}

func (a archive) addLog(logs *sessions.Dir, name string) error {
	var log bytes.Buffer
	if err := logs.Copy(&log, name); err != nil {
		return vanished(err)
	}
	return a.addBytes(path.Join("sessions", name+".jsonl"), log.Bytes())
}

func (a archive) addBytes(name string, content []byte) error {
	if err := a.WriteHeader(&tar.Header{Name: name, Size: int64(len(content)), Mode: 0o600, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := a.Write(content)
	return err
}
