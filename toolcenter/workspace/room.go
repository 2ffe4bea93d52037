package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/parley/parley/internal/base/text"
)

// limits holds each [Dir]'s limit, since a Dir is only a path.
var limits sync.Map

// SetLimit bounds the bytes in each workspace. Zero lifts the bound.
func (d Dir) SetLimit(bytes int64) { limits.Store(d, bytes) }

// Limit returns that bound, or 0.
func (d Dir) Limit() int64 {
	stored, _ := limits.Load(d)
	bytes, _ := stored.(int64)
	return bytes
}

// A Tally counts files.
type Tally struct {
	Files          int
	Bytes, Largest int64
}

// eachFile passes over folders that cannot be read.
func eachFile(root *os.Root, visit func(name string, info fs.FileInfo) (counts bool)) (t Tally) {
	_ = fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, err error) error { // it returns no error
		if err != nil || !e.Type().IsRegular() {
			return nil
		}
		if info, err := e.Info(); err == nil && visit(name, info) {
			t = Tally{t.Files + 1, t.Bytes + info.Size(), max(t.Largest, info.Size())}
		}
		return nil
	})
	return t
}

func everyFile(string, fs.FileInfo) bool { return true }

// Size counts a workspace's files.
func (d Dir) Size(conversation string) (t Tally, err error) {
	err = d.within(conversation, ".", func(root *os.Root, _ string) error {
		t = eachFile(root, everyFile)
		return nil
	})
	return t, err
}

// ErrFull means that a workspace has reached its limit.
var ErrFull = errors.New("the workspace is full")

// Full words [ErrFull] with the limit.
func (d Dir) Full() error {
	return fmt.Errorf("%w: it may hold %s (limits.workspaceBytes); delete or empty some files first", ErrFull, text.Size(int(d.Limit())))
}

// checkRoom refuses to let a workspace grow past the limit.
func (d Dir) checkRoom(root *os.Root, growth int64) error {
	if limit := d.Limit(); limit > 0 && growth > 0 && eachFile(root, everyFile).Bytes+growth > limit {
		return d.Full()
	}
	return nil
}

// Names lists the workspaces.
func (d Dir) Names() (names []string, err error) {
	entries, err := os.ReadDir(string(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// OlderThan counts a workspace's files that were last written before a time, and can remove them.
func (d Dir) OlderThan(conversation string, cutoff time.Time, remove bool) (old Tally, err error) {
	err = d.within(conversation, ".", func(root *os.Root, _ string) (err error) {
		old = eachFile(root, func(name string, info fs.FileInfo) bool {
			isOld := info.ModTime().Before(cutoff)
			if isOld && remove {
				err = errors.Join(err, root.Remove(name))
			}
			return isOld
		})
		return err
	})
	return old, err
}
