// Package durable makes changes to folders outlast a loss of power, which syncing a
// file does not do for its name, and keeps room for a full disk. It touches only
// the paths that it is given.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
)

// Sync makes durable the names that were added to a folder or taken from it.
// Open is [os.Open], or that of an [os.Root].
func Sync(open func(string) (*os.File, error), folder string) error {
	if runtime.GOOS == "windows" { // it cannot sync a folder
		return nil
	}
	// With the dot, the open fails at once if a pipe has taken the folder's place.
	f, err := open(folder + "/.")
	if errors.Is(err, fs.ErrPermission) { // nor can we, if we may only write to it
		return nil
	} else if err != nil {
		return err
	}
	err = f.Sync()
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		err = nil // nor can some network file systems
	}
	return errors.Join(err, f.Close())
}

// Rename is [os.Rename], made durable.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return Sync(os.Open, filepath.Dir(to))
}
