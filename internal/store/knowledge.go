package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
)

// A KnowledgeFile is a file of the handbook, as it was last read.
type KnowledgeFile struct {
	Path string
	// Stamp stands for the size and time, and Digest for the content.
	Stamp, Digest string
	// Problem says why the file, or part of it, is not in the index.
	Problem string
	// Passages are set only for saving. Unchanged keeps those that the file has instead.
	Passages  []Passage
	Unchanged bool
}

// A Passage is a piece of a file.
type Passage struct {
	ID                  int64
	Path, Heading, Text string
	// Terms are what a search finds it by, with spaces between. They are set only for saving.
	Terms string
}

// KnowledgeFiles lists the files in the index.
func (s *Store) KnowledgeFiles(ctx context.Context) ([]KnowledgeFile, error) {
	return all(ctx, s, func(f *KnowledgeFile) []any { return []any{&f.Path, &f.Stamp, &f.Digest, &f.Problem} },
		`SELECT path, stamp, digest, problem FROM knowledge_files`)
}

// PutKnowledge replaces what the index has of some files. One that is cut off halfway is left without a stamp.
func (s *Store) PutKnowledge(ctx context.Context, files []KnowledgeFile) error {
	const record = `INSERT INTO knowledge_files VALUES (?, ?, ?, ?)
		ON CONFLICT (path) DO UPDATE SET stamp = excluded.stamp, digest = excluded.digest, problem = excluded.problem`
	var steps []func(*tx)
	for _, f := range files {
		if !f.Unchanged {
			steps = append(steps, func(t *tx) {
				t.exec(record, f.Path, "", "", "")
				t.exec(`DELETE FROM passages WHERE path = ?`, f.Path)
			})
		}
		for _, p := range f.Passages {
			steps = append(steps, func(t *tx) {
				t.exec(`INSERT INTO passages (path, heading, text) VALUES (?, ?, ?)`, f.Path, p.Heading, p.Text)
				t.execEither(dialects{`INSERT INTO passages_search (rowid, terms) VALUES (last_insert_rowid(), ?)`,
					`INSERT INTO passages_search (id, terms) VALUES (lastval(), ?)`}, p.Terms)
			})
		}
		steps = append(steps, func(t *tx) { t.exec(record, f.Path, f.Stamp, f.Digest, f.Problem) })
	}
	return s.inSmallCommits(ctx, steps)
}

// RemoveKnowledge takes files out of the index.
func (s *Store) RemoveKnowledge(ctx context.Context, paths []string) error {
	var steps []func(*tx)
	for _, path := range paths {
		steps = append(steps, func(t *tx) {
			t.exec(`DELETE FROM passages WHERE path = ?`, path)
			t.exec(`DELETE FROM knowledge_files WHERE path = ?`, path)
		})
	}
	return s.inSmallCommits(ctx, steps)
}

// inSmallCommits runs steps in order, so that a large job does not hold up everyone's messages.
func (s *Store) inSmallCommits(ctx context.Context, steps []func(*tx)) error {
	for some := range slices.Chunk(steps, 100) {
		if err := ctx.Err(); err != nil {
			return err
		}
		err := s.writer.do(ctx, func(t *tx) {
			for _, step := range some {
				step(t)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// PassagesWith returns the ids of passages that have all the terms, and one of anyOf unless that is empty.
func (s *Store) PassagesWith(ctx context.Context, limit int, terms, anyOf []string) (ids []int64, err error) {
	if s.OnPostgres() {
		return all(ctx, s, column[int64], `SELECT id FROM passages_search
			WHERE words @> words(?1) AND (?2 = '' OR words && words(?2)) ORDER BY id LIMIT ?3`, strings.Join(terms, " "), strings.Join(anyOf, " "), limit)
	}
	query := quoteTerms(terms, " AND ")
	if len(anyOf) > 0 {
		query += " AND (" + quoteTerms(anyOf, " OR ") + ")"
	}
	// One row for all, since each costs the driver more than the search does.
	list, err := one(ctx, s, column[[]byte], `SELECT json_group_array(rowid) FROM (
		SELECT rowid FROM passages_search WHERE passages_search MATCH ? LIMIT ?)`, query, limit)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(list, &ids)
	return ids, err
}

func quoteTerms(terms []string, operator string) string {
	quoted := make([]string, len(terms))
	for i, term := range terms {
		quoted[i] = `"` + strings.ReplaceAll(term, `"`, `""`) + `"`
	}
	return strings.Join(quoted, operator)
}

// Passage returns a passage, or ErrNotFound.
func (s *Store) Passage(ctx context.Context, id int64) (Passage, error) {
	return one(ctx, s, func(p *Passage) []any { return []any{&p.ID, &p.Path, &p.Heading, &p.Text} },
		`SELECT id, path, heading, text FROM passages WHERE id = ?`, id)
}

// A PassageVector is what a passage means, and the file that it is in.
type PassageVector struct {
	ID     int64
	Path   string
	Vector []byte
}

// PassageVectorsAfter returns a page of a model's vectors, in the order of their ids.
func (s *Store) PassageVectorsAfter(ctx context.Context, model string, after int64, limit int) ([]PassageVector, error) {
	return all(ctx, s, func(v *PassageVector) []any { return []any{&v.ID, &v.Path, &v.Vector} },
		`SELECT id, path, vector FROM passage_vectors CROSS JOIN passages USING (id)
		WHERE model = ? AND passage_vectors.id > ? ORDER BY passage_vectors.id LIMIT ?`, model, after, limit)
}
