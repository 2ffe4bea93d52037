package store

import "context"

// Received reports whether a message with this key was accepted, and is still remembered.
func (s *Store) Received(ctx context.Context, key string) (bool, error) {
	return one(ctx, s, column[bool], `SELECT EXISTS (SELECT 1 FROM inbox WHERE key = ?)`, key)
}
