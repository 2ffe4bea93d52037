package store

import "context"

// Vectors are the embeddings of notes, or of passages. Each is kept with the name of the model that made it.
type Vectors struct {
	store *Store
	// texts is the table of what is embedded, and text the expression for one row's.
	table, texts, text string
}

// NoteVectors returns those of everyone's notes.
func (s *Store) NoteVectors() Vectors { return Vectors{s, "note_vectors", "notes", "text"} }

// PassageVectors returns those of the handbook.
func (s *Store) PassageVectors() Vectors {
	return Vectors{s, "passage_vectors", "passages", "path || ' ' || heading || '\n' || text"}
}

// An Embedded is a note or a passage, with its Text before it is embedded and its Vector after.
type Embedded struct {
	ID     int64
	Text   string
	Vector []byte
}

func vectorFields(e *Embedded) []any { return []any{&e.ID, &e.Vector} }

// Lacking returns texts that have no vector from a model.
func (v Vectors) Lacking(ctx context.Context, model string, limit int) ([]Embedded, error) {
	// Unlike !=, the two ranges use the index.
	return all(ctx, v.store, func(e *Embedded) []any { return []any{&e.ID, &e.Text} },
		`SELECT id, `+v.text+` FROM `+v.texts+` WHERE id IN (
			SELECT id FROM `+v.table+` WHERE model < ?1 UNION ALL SELECT id FROM `+v.table+` WHERE model > ?1 LIMIT ?2)`, model, limit)
}

// Put stores vectors, but none for a text that was deleted meanwhile.
func (v Vectors) Put(ctx context.Context, model string, items []Embedded) error {
	return v.store.writer.do(ctx, func(t *tx) {
		for _, e := range items {
			t.exec(`UPDATE `+v.table+` SET model = ?, vector = ? WHERE id = ?`, model, e.Vector, e.ID)
		}
	})
}

// Get returns a model's vector of one text, or ErrNotFound.
func (v Vectors) Get(ctx context.Context, model string, id int64) (Embedded, error) {
	return one(ctx, v.store, vectorFields, `SELECT id, vector FROM `+v.table+` WHERE id = ? AND model = ?`, id, model)
}

// Vectors returns a model's vectors of the latest notes.
func (n Notes) Vectors(ctx context.Context, model string, limit int) ([]Embedded, error) {
	return all(ctx, n.store, vectorFields, `SELECT id, vector FROM notes CROSS JOIN note_vectors USING (id)
		WHERE scope = ? AND model = ? ORDER BY notes.id DESC LIMIT ?`, n.scope, model, limit)
}
