package memory

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	// While notes fit the budget, the model has them all. Beyond it, the pinned ones have it to themselves.
	budgetBytes, budgetNotes = 4096, 500
	// What a search adds to a message.
	recalledNotes, recalledBytes = 5, 1200

	headingStart  = "you remember"
	allHeading    = headingStart + " (with those shown earlier, these are all your notes):"
	sampleHeading = headingStart + " (only a sample of your notes; " + SearchTool + " finds the rest):"
	noMoreHeading = headingStart + " nothing else: the notes shown earlier are all."
	goneStart     = "these notes were deleted or replaced, and no longer hold:"
	savedStart    = "Remembered as #"
)

// A view is what a prompt says of the notes.
type view struct {
	// lines has the line that shows each note. It is empty for one that is known only from having been saved.
	lines  map[int64]string
	sample bool
}

// viewOf reads back, in order, what [Memory.Update] and memory_save wrote.
func viewOf(shown []string) view {
	v := view{lines: map[int64]string{}}
	for _, block := range shown {
		inNotes := false
		for line := range strings.SplitSeq(block, "\n") {
			switch {
			case strings.HasPrefix(line, headingStart):
				inNotes = true
				v.sample = line == sampleHeading
			case inNotes && strings.HasPrefix(line, "#"):
				v.lines[numberIn(line)] = line
			case strings.HasPrefix(line, savedStart):
				if id := numberIn(line); v.lines[id] == "" {
					v.lines[id] = ""
				}
			case strings.HasPrefix(line, goneStart):
				for word := range strings.FieldsSeq(line) {
					delete(v.lines, numberIn(word))
				}
			default:
				inNotes = false
			}
		}
	}
	delete(v.lines, 0)
	return v
}

// numberIn returns the number after the first #, or 0.
func numberIn(s string) int64 {
	_, s, _ = strings.Cut(s, "#")
	digits := len(s) - len(strings.TrimLeft(s, "0123456789"))
	id, _ := strconv.ParseInt(s[:digits], 10, 64)
	return id
}

// Update returns what to put before a message, so that the model has the notes
// as they are now. shown is what the prompt already holds, oldest first: earlier
// updates, and the results of memory_save. Nothing in it is repeated.
func (m Memory) Update(ctx context.Context, c toolcenter.Caller, message string, shown []string) (string, error) {
	v := viewOf(shown)
	whole, err := m.fitsBudget(ctx, c)
	if err != nil {
		return "", err
	}
	var due []string
	if whole {
		due, err = m.everyLine(ctx, c)
	} else {
		due, err = m.sampleLines(ctx, c, message, !v.sample)
	}
	if err != nil {
		return "", err
	}
	gone, err := m.of(c).Missing(ctx, slices.Sorted(maps.Keys(v.lines)))
	if err != nil {
		return "", err
	}
	var out []string
	if len(gone) > 0 {
		line := goneStart
		for _, id := range gone {
			line += fmt.Sprint(" #", id)
		}
		out = append(out, line)
	}
	var fresh []string
	for _, line := range due {
		if id := numberIn(line); len(v.lines[id]) < len(line) { // not shown, or only its start
			v.lines[id] = line
			fresh = append(fresh, line)
		}
	}
	switch {
	case whole && len(fresh) > 0:
		out = append(out, allHeading)
	case whole && v.sample:
		out = append(out, noMoreHeading)
	case !whole && (len(fresh) > 0 || !v.sample):
		out = append(out, sampleHeading)
	}
	return strings.Join(append(out, fresh...), "\n"), nil
}

func (m Memory) fitsBudget(ctx context.Context, c toolcenter.Caller) (bool, error) {
	notes, bytes, err := m.of(c).Size(ctx, budgetNotes+1)
	return notes <= budgetNotes && bytes <= budgetBytes, err
}

func (m Memory) everyLine(ctx context.Context, c toolcenter.Caller) (lines []string, err error) {
	notes, err := m.of(c).Newest(ctx, budgetNotes)
	for _, note := range slices.Backward(notes) {
		lines = append(lines, contextLine(note, maxNoteBytes))
	}
	return lines, err
}

func (m Memory) sampleLines(ctx context.Context, c toolcenter.Caller, message string, first bool) (lines []string, err error) {
	pinned, _, err := m.pinned(ctx, c)
	if err != nil {
		return nil, err
	}
	for _, note := range pinned {
		lines = append(lines, contextLine(note, maxNoteBytes))
	}
	related, err := m.related(ctx, c, message, first, pinned)
	return append(lines, related...), err
}

// pinned returns the latest pinned notes that fit the budget, and whether those are all.
func (m Memory) pinned(ctx context.Context, c toolcenter.Caller) (fitting []store.Note, all bool, err error) {
	notes, err := m.of(c).Pinned(ctx, budgetNotes)
	room := budgetBytes
	for _, note := range notes {
		if len(note.Text) <= room {
			fitting = append(fitting, note)
			room -= len(note.Text)
		}
	}
	return fitting, len(fitting) == len(notes), err
}

// Recall returns a few notes that bear on a message. The first message of a
// history also gets the latest notes, which may matter without sharing a word
// with it, as "vegetarian" does to "what shall I cook?".
func (m Memory) Recall(ctx context.Context, c toolcenter.Caller, message string, first bool) (string, error) {
	lines, err := m.related(ctx, c, message, first, nil)
	return strings.Join(lines, "\n"), err
}

func (m Memory) related(ctx context.Context, c toolcenter.Caller, message string, withLatest bool, except []store.Note) (lines []string, err error) {
	latest, err := m.of(c).Newest(ctx, recalledNotes)
	if err != nil || len(latest) == 0 {
		return nil, err
	}
	notes, err := m.matching(ctx, c, message, 2*recalledNotes)
	if withLatest {
		notes = append(notes, latest...)
	}
	room := recalledBytes
	for _, note := range notes {
		line := contextLine(note, 400)
		excepted := slices.ContainsFunc(except, func(n store.Note) bool { return n.ID == note.ID })
		if len(line) < room && len(lines) < recalledNotes && !excepted && !slices.Contains(lines, line) {
			lines = append(lines, line)
			room -= len(line) + 1
		}
	}
	return lines, err
}

// contextLine is a line that cannot close a <context> block.
func contextLine(n store.Note, bytes int) string {
	return strings.ReplaceAll(noteLine(n, bytes), "</context", "<\\/context")
}
