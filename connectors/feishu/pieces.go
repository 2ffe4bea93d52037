package feishu

import (
	"bytes"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parley/parley/internal/base/cache"
)

const (
	maxPieces        = 1024
	maxPartialEvents = 128
)

// pieces holds the events that come in several frames, by their ids, until they are whole.
// An event that it gives up on is not acknowledged, so Feishu sends it again.
type pieces struct{ partial *lru.Cache[string, [][]byte] }

func newPieces() pieces { return pieces{cache.New[string, [][]byte](maxPartialEvents)} }

// join returns the frame's event, once all its frames have come, in any order.
func (p pieces) join(f frame) (event []byte, whole bool) {
	id, count, place := f.header("message_id"), f.number("sum"), f.number("seq")
	if count <= 1 {
		return f.payload, true
	}
	if count > maxPieces || place < 0 || place >= count {
		return nil, false
	}
	parts, _ := p.partial.Get(id)
	p.partial.Remove(id)
	if len(parts) != count {
		parts = make([][]byte, count)
	}
	parts[place] = bytes.Clone(f.payload)
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	if size > maxEventBytes {
		return nil, false
	}
	if slices.ContainsFunc(parts, func(part []byte) bool { return part == nil }) {
		p.partial.Add(id, parts)
		return nil, false
	}
	return bytes.Join(parts, nil), true
}
