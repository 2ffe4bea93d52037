package config

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// settle lets an editor finish its several steps before the files are read.
	settle = 50 * time.Millisecond
	// retryMissing is how often a folder that has vanished is looked for.
	retryMissing = 200 * time.Millisecond
)

// Watch calls changed, from one goroutine, once at the start and then whenever
// the content at one of the paths may have changed, until ctx ends. It watches
// folders and not files, so that it sees in-place writes, renames,
// delete-then-create and swapped symlinks alike. paths is asked anew each time.
func Watch(ctx context.Context, paths func() []string, changed func()) error {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return err
	}
	defer watcher.Close()
	timer := time.NewTimer(0)
	defer timer.Stop()
	due := true
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
			due = !follow(watcher, paths())
			if due {
				timer.Reset(retryMissing)
			}
			changed()
			continue
		case <-watcher.Events:
		case err := <-watcher.Errors:
			slog.Debug("config events were lost, so the files are read again", "err", err)
		}
		if !due {
			due = true
			timer.Reset(settle)
		}
	}
}

// follow watches the folders that the paths now lead through, and reports
// whether it could watch them all.
func follow(watcher *fsnotify.Watcher, paths []string) bool {
	var folders []string
	complete := true
	for _, path := range paths {
		folder := filepath.Dir(path)
		if stat, err := os.Lstat(folder); err == nil && stat.Mode()&os.ModeSymlink != 0 {
			folders = append(folders, filepath.Dir(folder))
		}
		resolved, err := filepath.EvalSymlinks(folder)
		if err != nil {
			complete = false
			continue
		}
		folders = append(folders, resolved)
		if target, err := filepath.EvalSymlinks(path); err == nil {
			folders = append(folders, filepath.Dir(target))
		}
	}
	for _, watched := range watcher.WatchList() {
		if !slices.Contains(folders, watched) {
			_ = watcher.Remove(watched) // it may be gone already
		}
	}
	for _, folder := range folders {
		complete = watcher.Add(folder) == nil && complete
	}
	return complete
}
