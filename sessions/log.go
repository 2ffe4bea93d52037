package sessions

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/google/uuid"
)

// A Log is a conversation open for appending, with its active window in
// memory. It is not safe for concurrent use.
type Log struct {
	dir  *Dir
	name string
	file File
	contents

	unsynced []Entry
	cut      bool // a boundary was added, so the window is best read afresh
	named    bool // the file's name is known to be durable
}

// contents is what a [Log] knows of its file.
type contents struct {
	id     string
	size   int64
	last   string // the newest line's uuid
	window []Entry
	// windowFrom is an offset at or before the window's first line.
	windowFrom int64
	state      State
}

// Open opens the named log, creating it with the given header if it is new. A
// torn last line is repaired; other damaged lines are reported and skipped.
// The cost follows the active window, not the file's length.
func (d *Dir) Open(name string, h Header) (*Log, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	f, err := d.logs.Open(name, os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		err = d.change(func() (err error) {
			f, err = d.logs.Open(name, os.O_RDWR|os.O_CREATE)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	l := &Log{dir: d, name: name, file: f}
	if err := l.load(h); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return l, nil
}

func (l *Log) load(h Header) error {
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	if known, ok := l.dir.recent.take(l.name, info); ok {
		l.contents = known
		return nil
	}
	l.id, l.size = h.ID, info.Size()
	if l.size > 0 {
		stored, err := readHeader(l.file, l.name)
		if err != nil {
			return err
		}
		if err := l.repairTail(); err != nil {
			return err
		}
		if l.size > 0 {
			l.id = stored.ID
			return l.readWindow()
		}
	}
	h.Version = Version
	err = l.Append(Entry{Type: Meta, Subtype: SubtypeHeader, Header: &h})
	l.unsynced = nil // a lost header is written again by Open
	return err
}

// repairTail makes the file end with a whole line.
func (l *Log) repairTail() error {
	var last [1]byte
	if _, err := l.file.ReadAt(last[:], l.size-1); err != nil || last[0] == '\n' {
		return err
	}
	tail, offset, err := (&reverseReader{f: l.file, start: l.size}).previous()
	if err != nil {
		return err
	}
	overlong := offset+int64(len(tail)) < l.size
	if trimmed := trimLine(tail); !overlong && (len(trimmed) == 0 || json.Valid(trimmed)) {
		// A loss of power leaves zeros in the place of what was not synced.
		l.size = offset + int64(len(bytes.TrimRight(tail, "\x00")))
		if err := l.file.Truncate(l.size); err != nil || l.size == offset {
			return err
		}
		return l.write([]byte("\n"))
	}
	where, err := l.file.KeepTorn(io.NewSectionReader(l.file, offset, l.size-offset))
	if err != nil {
		return err
	}
	l.dir.logger.Warn("repaired a session log's torn last line", "session", l.name, "savedIn", where)
	l.size = offset
	return l.file.Truncate(offset)
}

// Window returns the lines a prompt is built from, oldest first: the newest
// summary, the lines kept beside it and all that came later. The caller must
// not change them.
func (l *Log) Window() []Entry { return l.window }

// State returns the conversation's settings.
func (l *Log) State() State { return l.state }

// SetState records new settings.
func (l *Log) SetState(s State) error {
	return l.Append(Entry{Type: Meta, Subtype: SubtypeState, State: &s})
}

// Append writes the entries, all or none, filling in the ids, role and time
// they lack. They survive a crash of the process at once, and a loss of power
// after [Log.Sync].
func (l *Log) Append(entries ...Entry) error {
	var buf bytes.Buffer
	lines := plainEncoder(&buf)
	entries = slices.Clone(entries)
	parent := l.last
	for i := range entries {
		e := &entries[i]
		l.complete(e, parent)
		if err := lines.Encode(e); err != nil {
			return fmt.Errorf("encode a line of %s: %w", l.name, err)
		}
		parent = e.UUID
	}
	if err := l.write(buf.Bytes()); err != nil {
		return err
	}
	l.last = parent
	l.unsynced = append(l.unsynced, entries...)
	for _, e := range entries {
		l.apply(e)
	}
	if slices.ContainsFunc(entries, func(e Entry) bool { return e.Compaction != nil && e.Compaction.Resumes != "" }) {
		return l.readWindow()
	}
	return nil
}

func (l *Log) complete(e *Entry, parent string) {
	if e.UUID == "" {
		e.UUID, e.Timestamp = uuid.NewString(), time.Now().UTC().Truncate(time.Millisecond)
	}
	e.SessionID = l.id
	if parent != "" {
		e.ParentUUID = &parent
	}
	e.Message.Role = e.Type
	if e.Type == Meta {
		e.Message.Role = System
	}
}

func (l *Log) write(data []byte) error {
	if _, err := l.file.WriteAt(data, l.size); err != nil {
		return errors.Join(err, l.file.Truncate(l.size))
	}
	l.size += int64(len(data))
	return nil
}

// Compact starts a new window of the summary and the lines from c.FirstKept
// on. With no summary the window starts empty.
func (l *Log) Compact(c Compaction, s State, summary string) error {
	boundary := Entry{Type: System, Subtype: SubtypeBoundary, Compaction: &c, State: &s,
		Message: Message{Content: Text("Conversation compacted")}}
	if summary == "" {
		c.FirstKept = ""
		return l.Append(boundary)
	}
	return l.Append(boundary, Entry{Type: User, IsCompactSummary: true, Message: Message{Content: Text(summary)}})
}

// Unsynced returns what was appended since the last [Log.Sync]. Whoever keeps
// it somewhere durable can put off syncing, and [Log.Restore] it after a loss.
func (l *Log) Unsynced() []Entry { return l.unsynced }

// Restore appends those of the entries that the log lacks.
func (l *Log) Restore(entries []Entry) error {
	missing := slices.Clone(entries)
	for line, err := range linesBackward(l.file, l.size) {
		if err != nil {
			return err
		}
		missing = slices.DeleteFunc(missing, func(e Entry) bool { return e.UUID == line.UUID })
		if len(missing) == 0 {
			return nil
		}
	}
	return l.Append(missing...)
}

// Sync makes all that was appended durable.
func (l *Log) Sync() error {
	if err := l.file.Sync(); err != nil {
		return err
	}
	if !l.named {
		if err := l.dir.Sync(); err != nil {
			return err
		}
	}
	l.unsynced, l.named = nil, true
	return nil
}

// Close releases the file without syncing it.
func (l *Log) Close() error {
	if info, err := l.file.Stat(); err == nil && !l.cut {
		l.dir.recent.put(l.name, closedLog{info, l.contents})
	}
	return l.file.Close()
}
