package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/store"
)

// A Migration copies a data directory's state into PostgreSQL. The caller holds the directory's lock.
type Migration struct {
	Dir string
	To  *store.Postgres
	// Workspaces and SecretKey are those that the nodes will have. With no key, it is the directory's.
	Workspaces, SecretKey string
	Logger                *slog.Logger
}

// Run changes nothing in the directory, and after a failure leaves the database empty.
func (m Migration) Run(ctx context.Context) ([]store.Copied, error) {
	scratch, err := os.MkdirTemp("", "parley-migrate")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	database, err := m.upgradedCopy(ctx, scratch)
	if err != nil {
		return nil, err
	}
	return m.To.Import(ctx, store.Source{Database: database, Logs: filepath.Join(m.Dir, "sessions"), Reseal: m.reseal, Rest: m.copyWorkspaces})
}

// upgradedCopy opens a copy of the database, since opening one changes it.
func (m Migration) upgradedCopy(ctx context.Context, scratch string) (path string, err error) {
	if _, err := os.Stat(filepath.Join(m.Dir, DatabaseName)); err != nil {
		return "", fmt.Errorf("%s has no %s, so there is nothing to move; name the data directory with --data, or just start Parley", m.Dir, DatabaseName)
	}
	for _, name := range []string{DatabaseName, DatabaseName + "-wal", "database.id"} {
		if err := copyFile(filepath.Join(m.Dir, name), filepath.Join(scratch, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fmt.Errorf("the database could not be copied to %s; TMPDIR can name a folder with more room: %w", scratch, err)
		}
	}
	path = filepath.Join(scratch, DatabaseName)
	s, err := store.Open(ctx, path, m.Logger)
	if err != nil {
		return "", fmt.Errorf("a copy of the database in %s does not open; `parley doctor`, without PARLEY_DATABASE_URL, says more: %w", m.Dir, err)
	}
	return path, s.Close()
}

// reseal moves a value from the directory's key to the nodes'. One that is under another stays as it is.
func (m Migration) reseal(label string, sealed []byte) ([]byte, error) {
	key, _ := os.ReadFile(filepath.Join(m.Dir, "secret.key")) // there is none if PARLEY_SECRET_KEY was always set
	if m.SecretKey == "" || len(key) == 0 {
		return sealed, nil
	}
	plain, err := (&secret.Box{Key: string(key)}).Open(label, sealed)
	if errors.Is(err, secret.ErrWrongKey) {
		return sealed, nil
	}
	if err != nil {
		return nil, err
	}
	return (&secret.Box{Key: m.SecretKey}).Seal(label, plain)
}

// copyWorkspaces overwrites what an earlier try left.
func (m Migration) copyWorkspaces() error {
	from, err := filepath.EvalSymlinks(filepath.Join(m.Dir, "workspaces"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(err, os.MkdirAll(m.Workspaces, 0o700)); err != nil {
		return err
	}
	if to, err := filepath.EvalSymlinks(m.Workspaces); err != nil || to == from {
		return err
	}
	err = filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return copyEntry(path, filepath.Join(m.Workspaces, path[len(from):]), entry)
	})
	if err != nil {
		return fmt.Errorf("the workspaces could not be copied to %s: %w", m.Workspaces, err)
	}
	return nil
}

func copyEntry(from, to string, entry fs.DirEntry) error {
	if entry.IsDir() {
		return os.MkdirAll(to, 0o700)
	}
	if err := os.Remove(to); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if entry.Type().IsRegular() {
		return errors.Join(copyFile(from, to), durable.Sync(os.Open, filepath.Dir(to)))
	}
	if entry.Type()&fs.ModeSymlink == 0 { // a pipe or a socket holds nothing
		return nil
	}
	target, err := os.Readlink(from)
	if err != nil {
		return err
	}
	return os.Symlink(target, to)
}

// copyFile keeps the time, and whether the file can be run.
func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	stat, err := source.Stat()
	if err != nil {
		return err
	}
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600|stat.Mode()&0o100)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close(), os.Chtimes(to, stat.ModTime(), stat.ModTime()))
}
