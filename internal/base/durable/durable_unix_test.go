//go:build unix

package durable

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// A shell command can swap a workspace's folder for a pipe, whose open would wait for ever.
func TestSyncRefusesAPipe(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err := errors.Join(err, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600)); err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := Sync(root.Open, "."); err != nil {
		t.Errorf("a folder: %v", err)
	}
	if err := Sync(root.Open, "pipe"); !errors.Is(err, syscall.ENOTDIR) {
		t.Errorf("a pipe: %v", err)
	}
}

func TestSyncAcceptsAFolderThatCannotBeRead(t *testing.T) {
	refuse := func(name string) (*os.File, error) {
		return nil, &os.PathError{Op: "open", Path: name, Err: syscall.EACCES}
	}
	if err := Sync(refuse, "drop"); err != nil {
		t.Error(err)
	}
}
