package store

import "context"

// A Leftover is something in a chat that must be cleared away, by this run or the next.
type Leftover struct {
	Key, Bot string
	Data     []byte
}

// AddLeftover stores one.
func (s *Store) AddLeftover(ctx context.Context, l Leftover) error {
	return s.change(ctx, `INSERT INTO leftovers VALUES (?, ?, ?, ?)`, l.Key, l.Bot, l.Data, now())
}

// Leftovers lists a bot's, oldest first.
func (s *Store) Leftovers(ctx context.Context, bot string) ([]Leftover, error) {
	return all(ctx, s, func(l *Leftover) []any { return []any{&l.Key, &l.Bot, &l.Data} },
		`SELECT key, bot, data FROM leftovers WHERE bot = ? ORDER BY created`, bot)
}

// DropLeftover forgets one, without waiting for the commit.
func (s *Store) DropLeftover(key string) {
	s.writer.later(func(t *tx) { t.exec(`DELETE FROM leftovers WHERE key = ?`, key) })
}
