package durable

import (
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// ReserveBytes is the size of a whole [Reserve].
const ReserveBytes = 4 << 20

// A Reserve is a file that holds room on a disk, for work that must be
// possible when the disk is full. It is safe for concurrent use.
type Reserve struct {
	Path string

	mu       sync.Mutex
	spenders int
	held     int64 // its size before it was last spent
}

// Spend frees the room until refill is called.
func (r *Reserve) Spend() (refill func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spenders++
	if r.spenders == 1 {
		r.held = r.size()
		_ = os.Truncate(r.Path, 0) // there may be none
	}
	return func() {
		r.mu.Lock()
		r.spenders--
		r.mu.Unlock()
		_ = r.Fill() // it keeps what fits
	}
}

// Fill takes back the room that was spent. Beyond that it takes at most a
// quarter of what is free, so that it is never what fills a disk.
func (r *Reserve) Fill() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	size := r.size()
	if r.spenders > 0 || size >= ReserveBytes {
		return nil
	}
	free, err := Free(filepath.Dir(r.Path))
	if err != nil {
		return err
	}
	wanted := min(ReserveBytes, max(r.held, (size+int64(free))/4))
	f, err := os.OpenFile(r.Path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(f, rand.Reader, max(wanted-size, 0)) // zeros take no room on a disk that compresses
	return errors.Join(err, f.Close())
}

func (r *Reserve) size() int64 {
	stat, err := os.Stat(r.Path)
	if err != nil {
		return 0
	}
	return stat.Size()
}
