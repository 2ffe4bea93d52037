package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
)

// A Note is something remembered.
type Note struct {
	ID     int64  `json:"id"`
	Text   string `json:"text"`
	Pinned bool   `json:"pinned,omitempty"`
	// Terms are what a search finds it by. They are set only for saving.
	Terms []string `json:"-"`
}

// Notes is one scope's memory. Nothing done through it reaches another scope.
type Notes struct {
	store *Store
	scope string
}

// Notes returns the memory of a scope, which must be one word.
func (s *Store) Notes(scope string) Notes { return Notes{s, scope} }

func noteFields(n *Note) []any { return []any{&n.ID, &n.Text, &n.Pinned} }

const addNote = `INSERT INTO notes (scope, text, terms, created, pinned) SELECT ?1, ?2, ?3, ?4, ?5
	WHERE NOT EXISTS (SELECT 1 FROM notes WHERE scope = ?1 AND text = ?2)`

// Add saves the notes that are new, and returns how many those were.
func (n Notes) Add(ctx context.Context, notes ...Note) (added int, err error) {
	for some := range slices.Chunk(notes, 500) { // a large import must not hold up everyone's messages
		var fresh int
		err := n.store.writer.do(ctx, func(t *tx) {
			fresh = 0
			for _, note := range some {
				fresh += int(t.exec(addNote, n.scope, note.Text, strings.Join(note.Terms, " "), now(), false))
			}
		})
		if err != nil {
			return added, err
		}
		added += fresh
	}
	return added, nil
}

// Count returns the number of notes.
func (n Notes) Count(ctx context.Context) (int, error) {
	return one(ctx, n.store, column[int], `SELECT count(*) FROM notes WHERE scope = ?`, n.scope)
}

// Put saves a note in place of another, if that is not 0, and returns its id. A
// note with the same text keeps its id, and only its pin changes.
func (n Notes) Put(ctx context.Context, note Note, replaces int64) (int64, error) {
	err := n.store.writer.do(ctx, func(t *tx) {
		t.exec(`DELETE FROM notes WHERE id = ? AND scope = ? AND text != ?`, replaces, n.scope, note.Text)
		t.exec(`UPDATE notes SET pinned = ?1 WHERE scope = ?2 AND text = ?3 AND pinned != ?1`, note.Pinned, n.scope, note.Text)
		t.exec(addNote, n.scope, note.Text, strings.Join(note.Terms, " "), now(), note.Pinned)
	})
	if err != nil {
		return 0, err
	}
	return one(ctx, n.store, column[int64], `SELECT id FROM notes WHERE scope = ? AND text = ?`, n.scope, note.Text)
}

func (n Notes) exist(ctx context.Context) (bool, error) {
	return n.store.hasNotes.get(n.scope, func() (bool, error) {
		return one(ctx, n.store, column[bool], `SELECT EXISTS (SELECT 1 FROM notes WHERE scope = ?)`, n.scope)
	})
}

// Size counts at most limit notes, and the bytes of their texts.
func (n Notes) Size(ctx context.Context, limit int) (notes, bytes int, err error) {
	if exist, err := n.exist(ctx); !exist {
		return 0, 0, err
	}
	size, err := one(ctx, n.store, func(s *[2]int) []any { return []any{&s[0], &s[1]} },
		`SELECT count(*), coalesce(sum(octet_length(text)), 0) FROM (SELECT text FROM notes WHERE scope = ? LIMIT ?) AS counted`, n.scope, limit)
	return size[0], size[1], err
}

// Newest returns the latest notes, newest first.
func (n Notes) Newest(ctx context.Context, limit int) ([]Note, error) {
	if exist, err := n.exist(ctx); !exist {
		return nil, err
	}
	return all(ctx, n.store, noteFields, `SELECT id, text, pinned FROM notes WHERE scope = ? ORDER BY id DESC LIMIT ?`, n.scope, limit)
}

// Pinned returns the latest pinned notes, newest first.
func (n Notes) Pinned(ctx context.Context, limit int) ([]Note, error) {
	return all(ctx, n.store, noteFields, `SELECT id, text, pinned FROM notes INDEXED BY notes_pinned
		WHERE scope = ? AND pinned ORDER BY id DESC LIMIT ?`, n.scope, limit)
}

// Missing returns those of the ids that are not notes here.
func (n Notes) Missing(ctx context.Context, ids []int64) ([]int64, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	list, err := json.Marshal(ids)
	if err != nil {
		return nil, err
	}
	listed := n.store.engine.pick(dialects{`json_each(?)`, `(SELECT json_array_elements_text(CAST(? AS json))::bigint AS value) AS listed`})
	return all(ctx, n.store, column[int64], `SELECT value FROM `+listed+`
		WHERE NOT EXISTS (SELECT 1 FROM notes WHERE notes.id = value AND scope = ?)`, string(list), n.scope)
}

// Get returns a note, or ErrNotFound.
func (n Notes) Get(ctx context.Context, id int64) (Note, error) {
	return one(ctx, n.store, noteFields, `SELECT id, text, pinned FROM notes WHERE id = ? AND scope = ?`, id, n.scope)
}

// Matching returns the ids of the latest notes that have all the terms.
func (n Notes) Matching(ctx context.Context, limit int, terms ...string) ([]int64, error) {
	if n.store.OnPostgres() {
		return all(ctx, n.store, column[int64], `SELECT id FROM notes WHERE scope = ? AND words @> words(?) ORDER BY id DESC LIMIT ?`,
			n.scope, strings.Join(terms, " "), limit)
	}
	var scoped []string
	for _, term := range terms {
		scoped = append(scoped, n.scope+"_"+term)
	}
	query := quoteTerms(scoped, " ")
	return all(ctx, n.store, column[int64], `SELECT rowid FROM notes_search WHERE notes_search MATCH ? ORDER BY rowid DESC LIMIT ?`, query, limit)
}

// Delete removes notes, and returns how many there were.
func (n Notes) Delete(ctx context.Context, ids ...int64) (deleted int, err error) {
	err = n.store.writer.do(ctx, func(t *tx) {
		deleted = 0
		for _, id := range ids {
			deleted += int(t.exec(`DELETE FROM notes WHERE id = ? AND scope = ?`, id, n.scope))
		}
	})
	return deleted, err
}

// Clear removes every note, and returns how many there were.
func (n Notes) Clear(ctx context.Context) (deleted int, err error) {
	err = n.store.writer.do(ctx, func(t *tx) { deleted = int(t.changeNotes(`DELETE FROM notes WHERE scope = ?`, n.scope)) })
	return deleted, err
}

// changeNotes runs a statement that may take any number of notes out of the
// index. Wiping each one's traces from it would hold the writer for minutes,
// so it is rewritten once instead.
func (t *tx) changeNotes(query string, args ...any) int64 {
	wipeEach := dialects{sqlite: `INSERT INTO notes_search (notes_search, rank) VALUES ('secure-delete', ?)`}
	t.execEither(wipeEach, 0)
	changed := t.exec(query, args...)
	if changed > 0 {
		t.execEither(dialects{sqlite: `INSERT INTO notes_search (notes_search) VALUES ('optimize')`})
	}
	t.execEither(wipeEach, 1)
	return changed
}
