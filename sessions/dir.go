package sessions

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	extension    = ".jsonl"
	separator    = "__"
	maxPlainName = 100
)

// Options configure a [Dir].
type Options struct {
	Path string
	// Backend, if set, keeps the logs in the place of the folder at Path.
	Backend Backend
	// Stamp is an earlier run's [Dir.Stamp], if the caller kept it.
	Stamp int64
	// Logger hears about repairs and damaged lines.
	Logger *slog.Logger
}

// A Dir is a folder of logs. It is safe for concurrent use, but each log must
// have one writer at a time.
type Dir struct {
	logs   Backend
	logger *slog.Logger
	recent *recent

	mu    sync.Mutex
	stamp int64 // the folder's mtime after the last change we know of
}

// OpenDir opens the folder, creating it if need be.
func OpenDir(o Options) (*Dir, error) {
	if o.Backend == nil {
		if err := os.MkdirAll(o.Path, 0o700); err != nil {
			return nil, err
		}
		o.Backend = folder(o.Path)
	}
	return &Dir{logs: o.Backend, stamp: o.Stamp, recent: newRecent(), logger: cmp.Or(o.Logger, slog.Default())}, nil
}

// Name gives the log name for a session id: "channel__id" when the id is short
// and safe in a file name, else [EscapedName].
func Name(channel, id string) string {
	if id == "" || len(id) > maxPlainName || id != safeChars(id) || strings.HasSuffix(id, ".") {
		return EscapedName(channel, "", id)
	}
	return channel + separator + id
}

// EscapedName gives a log name that no other owner and id share, even where
// file names ignore case. Its "~" never occurs in a plain name.
func EscapedName(channel, owner, id string) string {
	sum := sha256.Sum256([]byte(owner + "\x00" + id))
	readable := safeChars(id)
	return fmt.Sprintf("%s%s%s~%x", channel, separator, readable[:min(len(readable), 40)], sum[:10])
}

func safeChars(s string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '_' || r == '.' {
			return r
		}
		return '_'
	}, s)
}

func checkName(name string) error {
	if name == "" || strings.ContainsAny(name, "/\\\x00") || !filepath.IsLocal(name) {
		return fmt.Errorf("%q is not a session name: %w", name, fs.ErrNotExist)
	}
	return nil
}

// Info describes a log.
type Info struct {
	Header
	Name     string
	Bytes    int64
	Modified time.Time
}

// Stat describes a log. One without a header takes channel and id from its name.
func (d *Dir) Stat(name string) (Info, error) {
	f, stat, err := d.openForReading(name)
	if err != nil {
		return Info{}, err
	}
	defer f.Close()
	header, err := readHeader(f, name)
	return Info{Header: header, Name: name, Bytes: stat.Size(), Modified: stat.ModTime()}, err
}

func (d *Dir) openForReading(name string) (File, fs.FileInfo, error) {
	if err := checkName(name); err != nil {
		return nil, nil, err
	}
	f, err := d.logs.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	stat, err := f.Stat()
	if err != nil {
		return nil, nil, errors.Join(err, f.Close())
	}
	return f, stat, nil
}

// Names lists every log, and counts as having seen the folder.
func (d *Dir) Names() ([]string, error) {
	d.mu.Lock()
	d.stamp = d.logs.Stamp()
	d.mu.Unlock()
	return d.logs.Names()
}

// Stamp identifies the folder as last seen, and reports whether anyone else
// has added or removed a file since.
func (d *Dir) Stamp() (stamp int64, stale bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stamp, d.stamp != d.logs.Stamp()
}

// change adds or removes a file without making the stamp stale.
func (d *Dir) change(do func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	current := d.stamp == d.logs.Stamp()
	err := do()
	if current {
		d.stamp = d.logs.Stamp()
	}
	return err
}

// Remove deletes a log.
func (d *Dir) Remove(name string) error {
	if err := d.unlink(name); err != nil {
		return err
	}
	return d.Sync()
}

// RemoveAll deletes those of the logs that exist, with one sync for all.
func (d *Dir) RemoveAll(names ...string) error {
	var errs []error
	for _, name := range names {
		if err := d.unlink(name); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(append(errs, d.Sync())...)
}

func (d *Dir) unlink(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	d.recent.take(name, nil)
	return d.change(func() error { return d.logs.Remove(name) })
}

// Sync makes the named logs durable. Logs that no longer exist are skipped.
func (d *Dir) Sync(names ...string) error {
	return d.logs.Sync(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return checkName(name) != nil })...)
}

// Copy writes a log to w as it is stored.
func (d *Dir) Copy(w io.Writer, name string) error {
	f, stat, err := d.openForReading(name)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, io.NewSectionReader(f, 0, stat.Size()))
	return err
}
