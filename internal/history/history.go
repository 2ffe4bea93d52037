// Package history finds, lists and reads conversations. It keeps the index in
// the database true to the logs, which are the only copy. It opens and
// reads the logs, looks up the names of workspaces, and writes to the store.
package history

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

const (
	stampKey     = "sessions-stamp"
	maxPageBytes = 4 << 20
)

// TaskChannel is the channel of delegated tasks' logs.
const TaskChannel = "task"

// An Index is the list of conversations. It is safe for concurrent use.
type Index struct {
	Logs  *sessions.Dir
	store *store.Store
	// workspaces is the folder of the conversations' files, which can outlast their logs.
	workspaces string
	logger     *slog.Logger
	saved      int64 // the stamp in the database
	// people maps the owner in a header to who that person is after any linking.
	people func(context.Context) (map[string]string, error)

	mu     sync.Mutex
	broken bool // the last refresh did not finish
}

// Open opens the folder of logs. It reads none of them.
func Open(ctx context.Context, path, workspaces string, s *store.Store, people func(context.Context) (map[string]string, error), logger *slog.Logger) (*Index, error) {
	saved, err := s.Setting(ctx, stampKey)
	if err != nil {
		return nil, err
	}
	stamp, _ := strconv.ParseInt(saved, 10, 64) // without one, the folder is read at first need
	logs, err := sessions.OpenDir(sessions.Options{Path: path, Backend: s.Logs(), Stamp: stamp, Logger: logger})
	return &Index{Logs: logs, store: s, workspaces: workspaces, people: people, logger: logger, saved: stamp}, err
}

// Close spares the next start a reading of the folder, if the disk has room to note that.
func (x *Index) Close() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if stamp, stale := x.Logs.Stamp(); !stale && !x.broken && stamp != x.saved {
		x.store.NoteSetting(stampKey, strconv.FormatInt(stamp, 10))
	}
	return nil
}

// refreshLocked indexes the files that someone else added, and forgets those removed.
func (x *Index) refreshLocked(ctx context.Context) error {
	if _, stale := x.Logs.Stamp(); !stale && !x.broken {
		return nil
	}
	x.broken = true
	// The index is read first, so that a session begun meanwhile is not taken for a lost one.
	indexed, err := x.store.SessionNames(ctx)
	if err != nil {
		return err
	}
	files, err := x.Logs.Names()
	if err != nil {
		return err
	}
	linked, err := x.people(ctx)
	if err != nil {
		return err
	}
	slices.Sort(indexed)
	slices.Sort(files)
	lacking := func(names, in []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			_, found := slices.BinarySearch(in, name)
			return found
		})
	}
	var found []sessions.Info
	for _, name := range lacking(files, indexed) {
		if info, err := x.Logs.Stat(name); err != nil {
			x.logger.Warn("a session log is not listed", "err", err)
		} else {
			found = append(found, info)
		}
	}
	slices.SortStableFunc(found, func(a, b sessions.Info) int { return a.Modified.Compare(b.Modified) })
	add := make([]store.Session, len(found))
	for i, info := range found {
		add[i] = store.Session{Name: info.Name, Channel: info.Channel, ID: info.ID, Owner: info.Owner}
		if linked[info.Owner] != "" {
			add[i].Owner = linked[info.Owner]
		}
	}
	drop := slices.DeleteFunc(lacking(indexed, files), func(name string) bool {
		_, err := x.Logs.Stat(name)
		return !errors.Is(err, fs.ErrNotExist)
	})
	if len(add)+len(drop) > 0 {
		err = x.store.Reindex(ctx, add, drop)
	}
	x.broken = err != nil
	return err
}

func (x *Index) refresh(ctx context.Context) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.refreshLocked(ctx)
}

// List returns a page of sessions, the most recently opened first.
func (x *Index) List(ctx context.Context, q store.SessionQuery) ([]store.Session, error) {
	if err := x.refresh(ctx); err != nil {
		return nil, err
	}
	return x.store.Sessions(ctx, q)
}

// TasksOf names the logs of the tasks that a conversation delegated.
func (x *Index) TasksOf(ctx context.Context, parent string) (names []string, err error) {
	tasks, err := x.List(ctx, store.SessionQuery{Channel: TaskChannel, Limit: math.MaxInt32})
	for _, task := range tasks {
		if info, err := x.Logs.Stat(task.Name); err == nil && info.Parent == parent {
			names = append(names, task.Name)
		}
	}
	return names, err
}

// WithID returns every owner's session of that id.
func (x *Index) WithID(ctx context.Context, channel, id string) ([]store.Session, error) {
	if err := x.refresh(ctx); err != nil {
		return nil, err
	}
	return x.store.SessionsWithID(ctx, channel, id)
}

// Claim returns the log name of a person's session, choosing a free one if it
// is new. With adopt, a log that has no owner counts as theirs. Call release
// once the message has been stored or refused.
func (x *Index) Claim(ctx context.Context, channel, person, id string, adopt bool) (name string, release func(), err error) {
	name, err = x.own(ctx, channel, person, id, adopt)
	if name != "" || err != nil {
		return name, func() {}, err
	}
	release, err = x.store.Lock(ctx, "session/"+strings.ToLower(sessions.Name(channel, id)))
	if err != nil {
		return "", nil, err
	}
	name, err = x.choose(ctx, channel, person, id, adopt)
	if err != nil {
		release()
		return "", nil, err
	}
	return name, release, nil
}

// own returns the name of a session that the person has, or "".
func (x *Index) own(ctx context.Context, channel, person, id string, adopt bool) (string, error) {
	known, err := x.WithID(ctx, channel, id)
	for _, owner := range []string{person, ""} {
		if i := slices.IndexFunc(known, func(s store.Session) bool { return s.Owner == owner }); i >= 0 && (owner != "" || adopt) {
			return known[i].Name, nil
		}
	}
	return "", err
}

// choose names a session while nobody else can take the plain name.
func (x *Index) choose(ctx context.Context, channel, person, id string, adopt bool) (string, error) {
	if name, err := x.own(ctx, channel, person, id, adopt); name != "" || err != nil {
		return name, err
	}
	plain := sessions.Name(channel, id)
	free, err := x.isFreeFor(ctx, plain, person, adopt)
	if !free || strings.Contains(plain, "~") {
		return sessions.EscapedName(channel, person, id), err
	}
	return plain, err
}

// isFreeFor reports whether a person who takes a name inherits nothing of anyone else's.
func (x *Index) isFreeFor(ctx context.Context, name, person string, adopt bool) (bool, error) {
	if _, err := x.store.SessionNamed(ctx, name); !errors.Is(err, store.ErrNotFound) {
		return false, err
	}
	if _, err := x.Logs.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if owner, err := x.store.VacatedBy(ctx, name); !errors.Is(err, store.ErrNotFound) {
		return owner == person || owner == "" && adopt, err
	}
	_, err := os.Lstat(filepath.Join(x.workspaces, name))
	return err != nil, nil
}

// A Page is a stretch of a log, oldest line first.
type Page struct {
	Entries []sessions.Entry
	// Before, if not zero, is where the next older page ends.
	Before int64
	// Damaged counts the lines that could not be read.
	Damaged int
}

// Read returns the newest lines before an offset (0 for the end) that keep accepts.
func (x *Index) Read(name string, before int64, limit int, keep func(sessions.Entry) bool) (page Page, err error) {
	size := 0
	var oldest int64
	for line, err := range x.Logs.Backward(name, before) {
		switch {
		case err != nil:
			return Page{}, err
		case line.Damaged:
			page.Damaged++
			continue
		case !keep(line.Entry):
			continue
		}
		if len(page.Entries) == limit || size > maxPageBytes {
			page.Before = oldest
			break
		}
		page.Entries = append(page.Entries, line.Entry)
		oldest = line.Offset
		for _, b := range line.Message.Content {
			size += len(b.Text) + len(b.Input) + len(b.Content.Text())
		}
	}
	slices.Reverse(page.Entries)
	return page, nil
}
