// Package backup writes a data directory to a .tar.gz archive, and reads it back. It touches only files and
// session logs, and opens no database.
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
	"strings"
	"syscall"
	"time"
)

const (
	database      = "parley.db"
	stagingPrefix = ".restoring"
	// maxDepth bounds the folders of a workspace that are open at once.
	maxDepth = 200
)

// ownFiles are what a backup holds besides the database and the workspaces.
var ownFiles = []string{"secret.key", "config", "skills", "knowledge", "sessions"}

// Check refuses a folder that Parley has never used, whose backup would be empty.
func Check(dir string) error {
	for _, name := range []string{database, "config", "sessions"} {
		if _, err := os.Stat(filepath.Join(dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return fmt.Errorf("%s holds nothing to back up; name the data directory with --data", dir)
}

// Write archives a data directory that may be in use. snapshot is a copy of
// its database from just before: logs only grow, so each is then at least as new
// as the database, as after a crash, which recovery handles. warn hears of
// each workspace file that is not copied whole.
func Write(w io.Writer, dir, workspaces, snapshot string, warn func(string)) error {
	compressed := gzip.NewWriter(w)
	a := archive{tar.NewWriter(compressed), warn}
	err := a.addOwn(database, snapshot, 0)
	for _, name := range ownFiles {
		if err == nil {
			err = a.addOwn(name, filepath.Join(dir, name), 0)
		}
	}
	if err == nil {
		err = a.addWorkspaces("workspaces", workspaces)
	}
	if err != nil {
		return err
	}
	return errors.Join(a.Close(), compressed.Close())
}

type archive struct {
	*tar.Writer
	warn func(string)
}

// vanished is no error: conversations go on during a backup.
func vanished(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// addOwn adds the operator's files, following their links.
func (a archive) addOwn(name, source string, depth int) error {
	entries, err := os.ReadDir(source)
	if errors.Is(err, syscall.ENOTDIR) || err != nil && !errors.Is(err, fs.ErrPermission) {
		f, err := os.OpenFile(source, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return vanished(err)
		}
		return a.addFile(name, f)
	}
	if depth > 20 {
		return fmt.Errorf("%s lies too deep; is there a link that leads in a circle?", source)
	}
	for _, e := range entries {
		if err == nil && !strings.HasPrefix(e.Name(), "..") { // Kubernetes keeps its own copies under such names
			err = a.addOwn(path.Join(name, e.Name()), filepath.Join(source, e.Name()), depth+1)
		}
	}
	return err
}

// addWorkspaces adds what people and models made. Nothing that they do to
// their own files may fail everyone's backup.
func (a archive) addWorkspaces(name, source string) error {
	root, err := os.OpenRoot(source)
	if err != nil {
		return vanished(err)
	}
	defer root.Close()
	return a.addFolder(name, root, 0)
}

// addFolder descends root by root, so that a folder swapped for a link cannot
// lead into another workspace. [fs.WalkDir] would refuse names that are not UTF-8.
func (a archive) addFolder(name string, root *os.Root, depth int) error {
	if depth > maxDepth {
		return a.leaveOut(name, errors.New("it lies too deep"))
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	if err != nil {
		return a.leaveOut(name, err)
	}
	err = a.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o700, ModTime: time.Now()})
	for _, e := range entries {
		if err == nil {
			err = a.addEntry(name+"/"+e.Name(), root, e, depth)
		}
	}
	return err
}

func (a archive) addEntry(name string, root *os.Root, e fs.DirEntry, depth int) error {
	switch {
	case e.IsDir():
		inner, err := root.OpenRoot(e.Name())
		if err != nil {
			return a.leaveOut(name, err)
		}
		defer inner.Close()
		return a.addFolder(name, inner, depth+1)
	case e.Type()&fs.ModeSymlink != 0:
		target, err := root.Readlink(e.Name())
		if err != nil {
			return a.leaveOut(name, err)
		}
		return a.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, ModTime: time.Now()})
	case e.Type().IsRegular():
		f, err := root.OpenFile(e.Name(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return a.leaveOut(name, err)
		}
		var short shrunk
		if err := a.addFile(name, f); !errors.As(err, &short) {
			return err
		}
		a.warn(fmt.Sprintf("%q shrank during the backup, so its copy ends in zeros", name))
		_, err = io.CopyN(a, zeros{}, short.missing)
		return err
	}
	return nil
}

// leaveOut passes over a file that is gone or closed to us. Other causes, such as a failing disk, fail the backup.
func (a archive) leaveOut(name string, err error) error {
	if errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return err
	}
	if vanished(err) != nil {
		a.warn(fmt.Sprintf("%q is left out: %v", name, err))
	}
	return nil
}

type shrunk struct {
	name    string
	missing int64
}

func (s shrunk) Error() string { return s.name + " shrank while it was being read; try again" }

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func (a archive) addFile(name string, f *os.File) error {
	defer f.Close()
	stat, err := f.Stat()
	if err != nil || !stat.Mode().IsRegular() {
		return err
	}
	if err := a.WriteHeader(&tar.Header{Name: name, Size: stat.Size(), Mode: int64(0o600 | stat.Mode()&0o100), ModTime: stat.ModTime()}); err != nil {
		return err
	}
	copied, err := io.CopyN(a, f, stat.Size())
	if errors.Is(err, io.EOF) {
		return shrunk{name, stat.Size() - copied}
	}
	return err
}
