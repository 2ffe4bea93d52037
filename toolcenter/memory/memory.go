// Package memory keeps notes that outlast a conversation's history. A person's notes serve only their
// private conversations, and each group has its own. It touches only the store, and gets vectors from
// package embedding.
package memory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/embedding"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	maxNoteBytes = 2000
	maxNotes     = 200_000
	// A search costs the same however many notes there are: it looks at the
	// latest perTerm notes with each of at most maxTerms terms.
	maxTerms, perTerm = 48, 100
	// A search by meaning compares the latest this many notes.
	maxCompared = 5000
	listedNotes = 30
)

// Memory is the notes of everyone.
type Memory struct {
	Store *store.Store
	// Meaning, if set, adds search by meaning.
	Meaning *embedding.Service
	// Center, if set, has the policy that says who may replace a group's notes.
	Center *toolcenter.Center
}

// Scope names the memory that a caller's turn uses.
func Scope(c toolcenter.Caller) string {
	if c.Group {
		home := config.PlatformOf(c.Channel).Home(c.Conversation, c.Topic)
		return fmt.Sprintf("g_%.12x", sha256.Sum256([]byte(home)))
	}
	return c.Person
}

func (m Memory) of(c toolcenter.Caller) store.Notes { return m.Store.Notes(Scope(c)) }

// matching returns the notes that are closest to a query, in words or in meaning.
func (m Memory) matching(ctx context.Context, c toolcenter.Caller, query string, limit int) ([]store.Note, error) {
	byWords, err := m.byWords(ctx, c, query, limit)
	if err != nil {
		return nil, err
	}
	byMeaning, err := m.byMeaning(ctx, c, query, limit)
	if err != nil {
		return nil, err
	}
	return m.get(ctx, c, text.Fuse(limit, byWords, byMeaning))
}

// byWords ranks the notes that share the most and the rarest terms with a query.
func (m Memory) byWords(ctx context.Context, c toolcenter.Caller, query string, limit int) ([]int64, error) {
	var groups [][]string
	terms := text.QueryTerms(query, maxTerms)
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
	return text.Best(scores, limit), nil
}

func (m Memory) byMeaning(ctx context.Context, c toolcenter.Caller, words string, limit int) ([]int64, error) {
	query, ok := m.Meaning.Query(ctx, c, words, m.Store.NoteVectors())
	if !ok {
		return nil, nil
	}
	vectors, err := m.of(c).Vectors(ctx, query.Model, maxCompared)
	return query.Nearest(vectors, limit), err
}

// get leaves out the notes that were deleted meanwhile.
func (m Memory) get(ctx context.Context, c toolcenter.Caller, ids []int64) (found []store.Note, err error) {
	for _, id := range ids {
		if note, err := m.of(c).Get(ctx, id); err == nil {
			found = append(found, note)
		} else if !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
	}
	return found, nil
}

func noteLine(n store.Note, bytes int) string {
	return fmt.Sprintf("#%d %s", n.ID, text.Line(n.Text, bytes))
}

type searchInput struct {
	Query string `json:"query"`
}

type forgetInput struct {
	ID int64 `json:"id"`
}

// SearchTool names the tool without which a caller gets no notes.
const SearchTool = "memory_search"

const forgetTool = "memory_forget"

// Tools returns the memory tools.
func (m Memory) Tools() []toolcenter.Tool {
	return []toolcenter.Tool{
		toolcenter.Typed(toolcenter.Tool{Name: "memory_save", Description: "Remember one lasting fact, asked or not, for later conversations. In a group the note is the group's."}, m.save),
		toolcenter.Typed(toolcenter.Tool{Name: SearchTool, Description: "Search what you remember.", ReadOnly: true}, m.search),
		toolcenter.Typed(toolcenter.Tool{Name: forgetTool, Description: "Delete a remembered note by its number.", Risk: toolcenter.Destructive,
			Subject: m.noteToForget}, m.forget),
	}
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
				return config.Hint(c.Bot, words.GroupNotes).In(c.Language), nil
			}
			deleted, err := m.of(c).Clear(ctx)
			return words.Deleted.In(c.Language, deleted), err
		}
		var ids []int64
		for word := range strings.FieldsFuncSeq(rest, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune("#,，、", r) }) {
			id, err := strconv.ParseInt(word, 10, 64)
			if err != nil {
				return config.Hint(c.Bot, words.NotesHint).In(c.Language), nil
			}
			ids = append(ids, id)
		}
		if len(ids) == 0 {
			return config.Hint(c.Bot, words.NotesHint).In(c.Language), nil
		}
		if onlyOne && len(ids) > 1 {
			return config.Hint(c.Bot, words.GroupNotes).In(c.Language), nil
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
		pin := ""
		if note.Pinned {
			pin = " 📌"
		}
		fmt.Fprintf(&out, "- #%d %s%s\n", note.ID, text.Code(note.Text), pin)
	}
	return out.String() + "\n" + config.Hint(c.Bot, words.NotesHint).In(c.Language), err
}
