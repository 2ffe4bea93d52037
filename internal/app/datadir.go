package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/parley/parley/internal/config"
)

// DataDir picks the data directory, given the value of --data.
func DataDir(flag string, env config.Env) (string, error) {
	dir := flag
	if dir == "" {
		dir, _ = env("PARLEY_DATA")
	}
	if stat, err := os.Stat(filepath.Join("data", "config")); dir == "" && err == nil && stat.IsDir() {
		dir = "data"
	}
	if dir == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("there is no home folder; name a data directory with --data or PARLEY_DATA")
		}
		dir = filepath.Join(home, ".parley")
	}
	return filepath.Abs(dir)
}

// errLocked means that another process holds the data directory.
var errLocked = errors.New("is in use by another Parley")

// Lock takes a data directory for this process, waiting a while for it.
func Lock(ctx context.Context, dir string, patience time.Duration) (unlock func() error, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("the data directory cannot be created: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "parley.lock"))
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if locked, err := lock.TryLockContext(waiting, 20*time.Millisecond); !locked && waiting.Err() != nil {
		return nil, fmt.Errorf("the data directory %s %w; stop that one, or choose another with --data", dir, errLocked)
	} else if err != nil {
		return nil, fmt.Errorf("the data directory cannot be locked: %w", err)
	}
	return lock.Unlock, nil
}
