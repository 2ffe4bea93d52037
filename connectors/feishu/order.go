package feishu

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// orderWindow is how long a message waits for earlier ones still on their way to us.
const orderWindow = 25 * time.Millisecond

// An order puts each chat's messages back in the order they were written, since
// Feishu does not promise to send them so, and their look-ups run side by side.
type order struct {
	mu    sync.Mutex
	chats map[string][]*place
}

type place struct {
	created string
	left    chan struct{}
}

// join takes a place in a chat's line. The returned function must be called:
// it runs do when those written earlier have had their turn.
func (o *order) join(chat, created string) (turn func(do func())) {
	mine := &place{created, make(chan struct{})}
	joined := time.Now()
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.chats == nil {
		o.chats = map[string][]*place{}
	}
	o.chats[chat] = append(o.chats[chat], mine)
	slices.SortStableFunc(o.chats[chat], func(a, b *place) int { return cmp.Compare(a.created, b.created) })
	return func(do func()) {
		time.Sleep(time.Until(joined.Add(orderWindow)))
		o.mu.Lock()
		for o.chats[chat][0] != mine {
			first := o.chats[chat][0]
			o.mu.Unlock()
			<-first.left
			o.mu.Lock()
		}
		o.mu.Unlock()
		defer func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.chats[chat] = slices.DeleteFunc(o.chats[chat], func(p *place) bool { return p == mine })
			if len(o.chats[chat]) == 0 {
				delete(o.chats, chat)
			}
			close(mine.left)
		}()
		do()
	}
}
