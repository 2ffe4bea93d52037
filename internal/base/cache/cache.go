// Package cache makes bounded caches. It does no I/O.
package cache

import lru "github.com/hashicorp/golang-lru/v2"

// New returns a cache that drops what was used longest ago once it has size entries. It is safe for concurrent use.
func New[K comparable, V any](size int) *lru.Cache[K, V] {
	c, _ := lru.New[K, V](max(size, 1)) // only a smaller size fails
	return c
}
