package backup

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/parley/parley/internal/base/durable"
)

// Restore unpacks an archive into a new or empty data directory. It calls lock
// only once the archive has proved whole, so that a refusal leaves nothing behind.
func Restore(r io.Reader, dir string, lock func() (unlock func() error, err error)) (err error) {
	if err := checkEmpty(dir); errors.Is(err, fs.ErrNotExist) {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		defer os.Remove(dir) // which works only if it is still empty
	} else if err != nil {
		return err
	}
	staging, err := os.MkdirTemp(dir, stagingPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := unpack(r, staging); errors.Is(err, syscall.ENOSPC) {
		return fmt.Errorf("the backup does not fit in %s: %w", dir, err)
	} else if err != nil {
		return fmt.Errorf("this is not a whole Parley backup: %w", err)
	}
	unlock, err := lock()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if err := checkEmpty(dir); err != nil { // a server may have run meanwhile
		return err
	}
	for _, name := range slices.Concat(ownFiles, []string{"workspaces", database}) {
		from, to := filepath.Join(staging, name), filepath.Join(dir, name)
		if _, err := os.Lstat(from); err != nil {
			continue
		}
		_ = os.Remove(to) // an empty folder, if anything
		if err := durable.Rename(from, to); err != nil {
			return err
		}
	}
	return nil
}

// checkEmpty overlooks empty folders, and what a new disk or an interrupted restore holds.
func checkEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		name := e.Name()
		if name == "parley.lock" || name == "lost+found" || strings.HasPrefix(name, stagingPrefix) {
			continue
		}
		if inside, err := os.ReadDir(filepath.Join(dir, name)); !e.IsDir() || err != nil || len(inside) > 0 {
			return fmt.Errorf("%s is not empty (it has %s); move it away, or name a new folder with --data", dir, name)
		}
	}
	return err
}

func unpack(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	compressed, err := gzip.NewReader(r)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(compressed); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, compressed) // which checks the checksum
			_, missing := root.Stat(database)
			return errors.Join(err, missing)
		}
		if err == nil {
			err = root.MkdirAll(path.Dir(h.Name), 0o700)
		}
		if err == nil && h.Typeflag == tar.TypeSymlink && strings.HasPrefix(path.Clean(h.Name), "workspaces/") {
			err = root.Symlink(h.Linkname, h.Name)
		} else if err == nil && h.Typeflag == tar.TypeReg {
			err = unpackFile(root, h, entries)
		}
		if err != nil {
			return err
		}
	}
}

func unpackFile(root *os.Root, h *tar.Header, content io.Reader) error {
	f, err := root.OpenFile(h.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fs.FileMode(0o600|h.Mode&0o100))
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Sync(), f.Close(), root.Chtimes(h.Name, h.ModTime, h.ModTime))
}
