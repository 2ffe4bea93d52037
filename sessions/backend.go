package sessions

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/parley/parley/internal/base/durable"
)

// A Backend keeps the bytes of logs. It is safe for concurrent use. A log that it lacks is [fs.ErrNotExist].
type Backend interface {
	// Open takes the flags [os.O_RDONLY], [os.O_RDWR] and [os.O_CREATE].
	Open(name string, flags int) (File, error)
	Names() ([]string, error)
	Remove(name string) error
	// Sync makes the named logs durable, and which logs there are.
	Sync(names ...string) error
	// Stamp changes when a log is added or removed, unless nobody else can do that.
	Stamp() int64
}

// A File is an open log. It is written only at its end. Of Stat, only the size, the time and Sys are used.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (fs.FileInfo, error)
	Truncate(size int64) error
	Sync() error
	// KeepTorn saves what is about to be cut from the end, and says where.
	KeepTorn(torn io.Reader) (where string, err error)
}

// tornSuffix names the file that keeps what was cut from a torn log.
const tornSuffix = ".torn"

// A folder is the backend that keeps each log as a file.
type folder string

func (dir folder) path(name string) string { return filepath.Join(string(dir), name+extension) }

func (dir folder) Open(name string, flags int) (File, error) {
	f, err := os.OpenFile(dir.path(name), flags, 0o600)
	if err != nil {
		return nil, err
	}
	return diskFile{f}, nil
}

func (dir folder) Names() ([]string, error) {
	f, err := os.Open(string(dir))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	files, err := f.Readdirnames(-1)
	names := files[:0]
	for _, file := range files {
		if name, ok := strings.CutSuffix(file, extension); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func (dir folder) Remove(name string) error {
	_ = os.Remove(dir.path(name) + tornSuffix) // most logs have none
	return os.Remove(dir.path(name))
}

func (dir folder) Sync(names ...string) error {
	const many = 256
	if len(names) >= many && durable.SyncFileSystem(string(dir)) == nil { // else each file says for itself
		return nil
	}
	for _, name := range names {
		if err := syncFile(dir.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return durable.Sync(os.Open, string(dir))
}

func syncFile(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (dir folder) Stamp() int64 {
	stat, err := os.Stat(string(dir))
	if err != nil {
		return -1
	}
	return stat.ModTime().UnixNano()
}

type diskFile struct{ *os.File }

func (f diskFile) KeepTorn(torn io.Reader) (where string, err error) {
	kept, err := os.OpenFile(f.Name()+tornSuffix, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	_, err = io.Copy(kept, torn)
	return kept.Name(), errors.Join(err, kept.Close())
}
