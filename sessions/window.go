package sessions

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"slices"
)

// maxWindowBytes bounds the window of a log that was never compacted. It is
// more than any model's context holds.
const maxWindowBytes = 48 << 20

// readWindow reads back to the newest boundary, then on to the first line
// that the boundary keeps.
func (l *Log) readWindow() error {
	var (
		lines    []Entry // newest first
		summary  *Entry
		boundary *Compaction
		state    *State
		skipTo   string // the boundary that a resumed conversation was put away at
	)
	end, undone := l.size, undoneTurns{}
	for line, err := range linesBackward(l.file, l.size) {
		if err != nil {
			return err
		}
		if line.Damaged {
			l.dir.logger.Warn("skipped a damaged line in a session log", "session", l.name, "byte", line.Offset)
			continue
		}
		l.windowFrom = line.Offset
		if l.last == "" {
			l.last = line.UUID
		}
		if state == nil {
			state = line.State
		}
		switch {
		case skipTo != "":
			end = line.Offset
			if line.UUID == skipTo {
				skipTo = ""
			}
		case line.Compaction != nil && line.Compaction.Resumes != "":
			skipTo = line.Compaction.Resumes
		case line.Subtype == SubtypeBoundary:
			// One that keeps nothing ends the window, even if the line we look for
			// was lost. One whose summary was torn off never took effect.
			if c := cmp.Or(line.Compaction, &Compaction{}); c.FirstKept == "" || boundary == nil && summary != nil {
				boundary = c
			}
		case line.IsCompactSummary:
			if boundary == nil && summary == nil {
				summary = new(line.Entry)
			}
		case line.State == nil && line.Header == nil && !undone.covers(line.Entry):
			lines = append(lines, line.Entry)
		}
		if boundary != nil && (boundary.FirstKept == "" || boundary.FirstKept == line.UUID) || end-line.Offset > maxWindowBytes {
			break
		}
	}
	if summary != nil {
		lines = append(lines, *summary)
	}
	slices.Reverse(lines)
	l.window = lines
	if state != nil {
		l.state = *state
	}
	return nil
}

// apply keeps the window equal to what readWindow would read.
func (l *Log) apply(e Entry) {
	if e.State != nil {
		l.state = *e.State
	}
	if e.Undoes != "" {
		l.window = slices.DeleteFunc(slices.Clone(l.window), func(old Entry) bool { return old.UndoneBy(e.Undoes) })
	}
	switch {
	case e.Subtype == SubtypeBoundary:
		l.cut = true
		first := slices.IndexFunc(l.window, func(kept Entry) bool {
			return e.Compaction != nil && kept.UUID == e.Compaction.FirstKept && kept.UUID != ""
		})
		if first < 0 {
			first = len(l.window)
		}
		l.window = slices.DeleteFunc(slices.Clone(l.window[first:]), func(e Entry) bool { return e.IsCompactSummary })
	case e.IsCompactSummary:
		l.window = append([]Entry{e}, l.window...)
	case e.State == nil && e.Header == nil:
		l.window = append(l.window, e)
	}
}

// undoneTurns follows lines from the newest to the oldest.
type undoneTurns map[string]bool

// covers takes note of the next line, and reports whether a later one took it back.
func (u undoneTurns) covers(e Entry) bool {
	if e.Undoes != "" {
		u[e.Undoes] = true
	}
	return u[e.Inbox] && e.UndoneBy(e.Inbox)
}

// skim takes note of the lines that follow a page, and parses only those that matter.
func (u undoneTurns) skim(later io.Reader) {
	lines := bufio.NewScanner(later)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		if bytes.Contains(lines.Bytes(), []byte(`"undoes"`)) {
			entry, _ := decode(trimLine(lines.Bytes())) // a damaged line undoes nothing
			u.covers(entry)
		}
	}
}
