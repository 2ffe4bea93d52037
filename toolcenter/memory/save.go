package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// Save stores texts as the caller's notes, and returns how many were new.
func (m Memory) Save(ctx context.Context, c toolcenter.Caller, texts ...string) (added int, err error) {
	notes := make([]store.Note, len(texts))
	for i, s := range texts {
		notes[i], err = newNote(s)
		if err != nil {
			return 0, err
		}
	}
	if err := m.checkRoom(ctx, c, len(notes)); err != nil {
		return 0, err
	}
	defer m.Meaning.Wake()
	return m.of(c).Add(ctx, notes...)
}

func newNote(s string) (store.Note, error) {
	s = strings.TrimSpace(s)
	if s == "" || len(s) > maxNoteBytes {
		return store.Note{}, fmt.Errorf("a note must have between 1 and %d bytes", maxNoteBytes)
	}
	return store.Note{Text: s, Terms: text.IndexTerms(s)}, nil
}

func (m Memory) checkRoom(ctx context.Context, c toolcenter.Caller, more int) error {
	if have, err := m.of(c).Count(ctx); err != nil || have+more > maxNotes {
		return cmp.Or(err, fmt.Errorf("the limit of %d notes is reached; forget some first", maxNotes))
	}
	return nil
}

type saveInput struct {
	Text     string `json:"text"`
	Replaces int64  `json:"replaces,omitempty" jsonschema:"number of the note that this corrects or outdates"`
	Pinned   *bool  `json:"pinned,omitempty" jsonschema:"always keep in view, as for an allergy"`
}

func (m Memory) save(ctx context.Context, call toolcenter.Call, in saveInput) (toolcenter.Result, error) {
	c := call.Caller
	note, err := newNote(in.Text)
	if err != nil {
		return toolcenter.Result{}, err
	}
	var old store.Note
	if in.Replaces == 0 {
		err = m.checkRoom(ctx, c, 1)
	} else {
		old, err = m.noteToReplace(ctx, c, in.Replaces)
	}
	if err != nil {
		return toolcenter.Result{}, err
	}
	twin, err := m.twinOf(ctx, c, note, old.ID)
	if err != nil {
		return toolcenter.Result{}, err
	}
	note.Text = cmp.Or(twin.Text, note.Text)
	note.Pinned = twin.Pinned || old.Pinned
	if in.Pinned != nil {
		note.Pinned = *in.Pinned
	}
	note.ID, err = m.of(c).Put(ctx, note, old.ID)
	if err != nil {
		return toolcenter.Result{}, err
	}
	m.Meaning.Wake()
	said := fmt.Sprint(savedStart, note.ID, ".")
	if twin.ID != 0 {
		said += " You had that note already."
	}
	if old.ID != 0 && old.ID != note.ID {
		said += fmt.Sprintf(" Note #%d is gone.", old.ID)
	}
	return toolcenter.Result{Text: said + m.advice(ctx, c, note, old.ID == 0 && twin.ID == 0)}, nil
}

func (m Memory) noteToReplace(ctx context.Context, c toolcenter.Caller, id int64) (store.Note, error) {
	if c.Group && c.Role != toolcenter.Owner && m.Center != nil {
		forget, has := m.Center.Find(c, forgetTool)
		if !has || m.Center.Decide(c, forget) == toolcenter.Approve {
			return store.Note{}, errors.New("this person may not remove the group's notes, so nothing was saved; an owner can replace it")
		}
	}
	note, err := m.of(c).Get(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return note, fmt.Errorf("%w, so nothing was saved; give another number, or none", noSuchNote(id))
	}
	return note, err
}

// twinOf returns the note, if any, that differs from a new one only in letter case, spacing or its full stop.
func (m Memory) twinOf(ctx context.Context, c toolcenter.Caller, note store.Note, except int64) (store.Note, error) {
	plain := func(s string) string {
		return strings.TrimRight(strings.Join(strings.Fields(strings.ToLower(s)), " "), " .!。！")
	}
	terms := text.QueryTerms(text.Head(note.Text, 1000), maxTerms)
	if len(note.Text) > 1000 { // the cut may have split a word
		terms = terms[:len(terms)/2]
	}
	if len(terms) == 0 {
		return store.Note{}, nil
	}
	ids, err := m.of(c).Matching(ctx, perTerm, terms...)
	if err != nil {
		return store.Note{}, err
	}
	candidates, err := m.get(ctx, c, ids)
	for _, candidate := range candidates {
		if candidate.ID != except && plain(candidate.Text) == plain(note.Text) {
			return candidate, nil
		}
	}
	return store.Note{}, err
}

// advice tells a model that does not have all the notes what it cannot see.
// The note is saved by now, so a failure here only leaves the advice out.
func (m Memory) advice(ctx context.Context, c toolcenter.Caller, saved store.Note, isNew bool) (advice string) {
	if whole, err := m.fitsBudget(ctx, c); whole || err != nil {
		return ""
	}
	if _, all, err := m.pinned(ctx, c); saved.Pinned && !all && err == nil {
		advice = " There are more pinned notes than stay in view, so the oldest do not; save some again with pinned false."
	}
	if !isNew || !m.maySearch(c) {
		return advice
	}
	similar, _ := m.matching(ctx, c, saved.Text, 4)
	var lines []string
	for _, note := range similar {
		if note.ID != saved.ID {
			lines = append(lines, noteLine(note, 200))
		}
	}
	if len(lines) == 0 {
		return advice
	}
	return advice + "\nIf it outdates one of these, save it again with replaces:\n" + strings.Join(lines, "\n")
}

func (m Memory) maySearch(c toolcenter.Caller) bool {
	if m.Center == nil {
		return true
	}
	search, has := m.Center.Find(c, SearchTool)
	return has && m.Center.Decide(c, search) == toolcenter.Allow
}
