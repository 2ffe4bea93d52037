package store

import (
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parley/parley/internal/base/cache"
)

const memoSize = 4096

// A memo keeps reads that every turn makes of tables that seldom change. Any
// commit that changes one of those tables outdates all that is kept.
type memo[V any] struct {
	writer *writer
	kept   *lru.Cache[string, memoised[V]]
}

type memoised[V any] struct {
	value   V
	edition int64
}

func outdatesMemos(table string) bool { return table == "settings" || table == "notes" }

func newMemo[V any](w *writer) memo[V] { return memo[V]{w, cache.New[string, memoised[V]](memoSize)} }

func (m memo[V]) get(key string, read func() (V, error)) (V, error) {
	edition := m.writer.edition.Load()
	if known, ok := m.kept.Get(key); ok && known.edition == edition {
		return known.value, nil
	}
	value, err := read()
	if err == nil {
		m.kept.Add(key, memoised[V]{value, edition})
	}
	return value, err
}
