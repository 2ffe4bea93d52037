// Package memory keeps notes that outlast a conversation's history. A person's
// notes serve only their private conversations, and each group has its own.
package memory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	maxNoteBytes = 2000
	maxNotes     = 200_000
	// A search costs the same however many notes there are: it looks at the
	// latest perTerm notes with each of at most maxTerms terms.
	maxTerms, perTerm = 48, 100
	// What joins a new message.
	recalledNotes, recalledBytes = 5, 1200
	listedNotes                  = 30
)

// Memory is the notes of everyone.
type Memory struct{ Store *store.Store }

// Scope names the memory that a caller's turn uses.
func Scope(c toolcenter.Caller) string {
	if c.Group {
		return fmt.Sprintf("g_%.12x", sha256.Sum256([]byte(c.Conversation)))
	}
	return c.Person
}

func (m Memory) of(c toolcenter.Caller) store.Notes { return m.Store.Notes(Scope(c)) }

// termsOf ignores letter case, so that "github" finds "GitHub".
func termsOf(s string) []string { return text.Terms(strings.ToLower(s)) }

// Save stores texts as the caller's notes, and returns how many were new.
func (m Memory) Save(ctx context.Context, c toolcenter.Caller, texts ...string) (int, error) {
	notes := make([]store.Note, len(texts))
	for i, s := range texts {
		s = strings.TrimSpace(s)
		if s == "" || len(s) > maxNoteBytes {
			return 0, fmt.Errorf("a note must have between 1 and %d bytes", maxNoteBytes)
		}
		notes[i] = store.Note{Text: s, Terms: termsOf(s)}
		for _, r := range s { // a Chinese word may be one character
			if text.IsCJK(r) {
				notes[i].Terms = append(notes[i].Terms, string(r))
			}
		}
	}
	if have, err := m.of(c).Count(ctx); err != nil || have+len(notes) > maxNotes {
		return 0, cmp.Or(err, fmt.Errorf("the limit of %d notes is reached; forget some first", maxNotes))
	}
	return m.of(c).Add(ctx, notes...)
}

// matching returns the notes that share the most and the rarest terms with a query.
func (m Memory) matching(ctx context.Context, c toolcenter.Caller, query string, limit int) (found []store.Note, err error) {
	var groups [][]string
	var terms []string
	for _, term := range termsOf(text.Head(query, 1000) + " " + text.Tail(query, 1000)) {
		if !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	if len(terms) > maxTerms { // a long message has its question at one end or the other
		terms = slices.Delete(terms, maxTerms/2, len(terms)-maxTerms/2)
	}
	for _, term := range terms {
		groups = append(groups, []string{term})
	}
	if len(terms) > 1 && len(terms) <= 8 { // finds an old note whose every term is common
		groups = append(groups, terms)
	}
	scores := map[int64]float64{}
	for _, group := range groups {
		ids, err := m.of(c).Matching(ctx, perTerm, group...)
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			scores[id] += float64(len(group)) / math.Log(float64(2+len(ids)))
		}
	}
	ids := slices.SortedFunc(maps.Keys(scores), func(a, b int64) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), cmp.Compare(b, a)) })
	for _, id := range ids[:min(limit, len(ids))] {
		if note, err := m.of(c).Get(ctx, id); err == nil {
			found = append(found, note)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return found, nil
}

// Recall returns a few notes to put before a message. The first message of a
// history also gets the latest notes, which may matter without sharing a word
// with it, as "vegetarian" does to "what shall I cook?".
func (m Memory) Recall(ctx context.Context, c toolcenter.Caller, message string, first bool) (string, error) {
	latest, err := m.of(c).Newest(ctx, recalledNotes)
	if err != nil || len(latest) == 0 {
		return "", err
	}
	notes, err := m.matching(ctx, c, message, recalledNotes)
	if first {
		notes = append(notes, latest...)
	}
	var lines []string
	room := recalledBytes
	for _, note := range notes {
		line := strings.ReplaceAll(noteLine(note, 400), "</context", "<\\/context")
		if len(line) < room && len(lines) < recalledNotes && !slices.Contains(lines, line) {
			lines = append(lines, line)
			room -= len(line) + 1
		}
	}
	return strings.Join(lines, "\n"), err
}

func noteLine(n store.Note, bytes int) string {
	return fmt.Sprintf("#%d %s", n.ID, text.Line(n.Text, bytes))
}

type saveInput struct {
	Text string `json:"text"`
}

type searchInput struct {
	Query string `json:"query"`
}

type forgetInput struct {
	ID int64 `json:"id"`
}

// SearchTool names the tool without which a caller gets no notes.
const SearchTool = "memory_search"

// Tools returns the memory tools.
func (m Memory) Tools() []toolcenter.Tool {
	return []toolcenter.Tool{
		toolcenter.Typed(toolcenter.Tool{Name: "memory_save", Description: "Remember one lasting fact, for later conversations."}, m.save),
		toolcenter.Typed(toolcenter.Tool{Name: SearchTool, Description: "Search what you remember.", ReadOnly: true}, m.search),
		toolcenter.Typed(toolcenter.Tool{Name: "memory_forget", Description: "Delete a remembered note by its number.", Risk: toolcenter.Destructive,
			Subject: m.noteToForget}, m.forget),
	}
}

func (m Memory) save(ctx context.Context, call toolcenter.Call, in saveInput) (toolcenter.Result, error) {
	_, err := m.Save(ctx, call.Caller, in.Text)
	return toolcenter.Text("Remembered."), err
}

func (m Memory) find(ctx context.Context, c toolcenter.Caller, query string, limit int) ([]store.Note, error) {
	if strings.TrimSpace(query) == "" {
		return m.of(c).Newest(ctx, limit)
	}
	return m.matching(ctx, c, query, limit)
}

func (m Memory) search(ctx context.Context, call toolcenter.Call, in searchInput) (toolcenter.Result, error) {
	notes, err := m.find(ctx, call.Caller, in.Query, 10)
	var lines []string
	for _, note := range notes {
		lines = append(lines, noteLine(note, maxNoteBytes))
	}
	return toolcenter.Result{Text: cmp.Or(strings.Join(lines, "\n"), "No note matches. An empty query lists the latest.")}, err
}

func (m Memory) noteToForget(ctx context.Context, call toolcenter.Call) (string, error) {
	var in forgetInput
	if err := json.Unmarshal(call.Input, &in); err != nil {
		return "", err
	}
	note, err := m.of(call.Caller).Get(ctx, in.ID)
	if errors.Is(err, store.ErrNotFound) {
		return "", noSuchNote(in.ID)
	}
	return noteLine(note, maxNoteBytes), err
}

func noSuchNote(id int64) error { return fmt.Errorf("there is no note #%d here", id) }

func (m Memory) forget(ctx context.Context, call toolcenter.Call, in forgetInput) (toolcenter.Result, error) {
	deleted, err := m.of(call.Caller).Delete(ctx, in.ID)
	if err == nil && deleted == 0 {
		err = noSuchNote(in.ID)
	}
	return toolcenter.Text("Forgotten."), err
}

// Command runs "/memory", "/memory WORDS", "/memory delete ID..." and "/memory delete all".
// In a group, only an owner deletes more than one note at a time.
func (m Memory) Command(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	if verb, rest, _ := strings.Cut(strings.ToLower(args), " "); verb == "delete" || verb == "forget" {
		onlyOne := c.Group && c.Role != toolcenter.Owner
		if strings.TrimSpace(rest) == "all" {
			if onlyOne {
				return words.GroupNotes.In(c.Language), nil
			}
			deleted, err := m.of(c).Clear(ctx)
			return words.Deleted.In(c.Language, deleted), err
		}
		var ids []int64
		for word := range strings.FieldsFuncSeq(rest, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("#,，、", r) }) {
			id, err := strconv.ParseInt(word, 10, 64)
			if err != nil {
				return words.NotesHint.In(c.Language), nil
			}
			ids = append(ids, id)
		}
		if onlyOne && len(ids) > 1 {
			return words.GroupNotes.In(c.Language), nil
		}
		deleted, err := m.of(c).Delete(ctx, ids...)
		return words.Deleted.In(c.Language, deleted), err
	}
	notes, err := m.find(ctx, c, args, listedNotes)
	if len(notes) == 0 {
		return words.NoNotes.In(c.Language), err
	}
	var out strings.Builder
	for _, note := range notes {
		fmt.Fprintf(&out, "- #%d %s\n", note.ID, text.Code(note.Text))
	}
	return out.String() + "\n" + words.NotesHint.In(c.Language), err
}
