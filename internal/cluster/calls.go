package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/parley/parley/internal/store"
)

// ErrGone means that a node's lease ended before it answered a call.
var ErrGone = errors.New("the node has gone")

// A Procedure is something that one node asks another to do.
type Procedure[In, Out any] string

type request[In any] struct {
	Call int64 `json:"call"`
	In   In    `json:"in"`
}

type response struct {
	Call    int64           `json:"call"`
	Out     json.RawMessage `json:"out"`
	Failure string          `json:"failure,omitempty"`
}

const (
	responses store.Kind[response] = "response"
	hangUps   store.Kind[int64]    = "hang up"
)

type callKey struct{ caller, call int64 }

// calls are those under way, in either direction.
type calls struct {
	answering sync.WaitGroup

	mu     sync.Mutex
	closed bool
	last   int64
	made   map[int64]chan response
	taken  map[callKey]context.CancelFunc
}

func (n *Node) openCalls() {
	c := &n.calls
	c.made = map[int64]chan response{}
	c.taken = map[callKey]context.CancelFunc{}
	On(n, responses, func(_ int64, r response) {
		c.mu.Lock()
		defer c.mu.Unlock()
		select {
		case c.made[r.Call] <- r:
		default: // its caller has given up
		}
	})
	On(n, hangUps, func(from, call int64) { c.end(func(k callKey) bool { return k == callKey{from, call} }) })
	n.OnRoster(func() { c.end(func(k callKey) bool { return !n.Lives(k.caller) }) })
}

func (c *calls) end(match func(callKey) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, cancel := range c.taken {
		if match(key) {
			cancel()
			delete(c.taken, key)
		}
	}
}

// Serve sets the procedure's handler, which may block. Its context lasts as long as the caller's, also after it has returned.
func (p Procedure[In, Out]) Serve(n *Node, handle func(context.Context, In) (Out, error)) {
	c := &n.calls
	On(n, store.Kind[request[In]](p), func(from int64, r request[In]) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.closed {
			return
		}
		ctx, cancel := context.WithCancel(context.Background())
		c.taken[callKey{from, r.Call}] = cancel
		c.answering.Go(func() {
			out, err := handle(ctx, r.In)
			answer := response{Call: r.Call}
			answer.Out, _ = json.Marshal(out) // it is plain data
			if err != nil {
				answer.Failure = err.Error()
			}
			n.Send(responses.To(from, answer))
		})
	})
}

// Call has a node run the procedure, and waits until it has or has gone. ctx must end some time.
func (p Procedure[In, Out]) Call(ctx context.Context, n *Node, node int64, in In) (out Out, err error) {
	c := &n.calls
	answered := make(chan response, 1)
	c.mu.Lock()
	c.last++
	call := c.last
	c.made[call] = answered
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.made, call)
	}()
	n.Send(store.Kind[request[In]](p).To(node, request[In]{call, in}))
	context.AfterFunc(ctx, func() { n.Send(hangUps.To(node, call)) })
	for changed := n.Changed(); n.Lives(node); changed = n.Changed() {
		select {
		case r := <-answered:
			if r.Failure != "" {
				return out, errors.New(r.Failure)
			}
			err = json.Unmarshal(r.Out, &out)
			return out, err
		case <-changed:
		case <-ctx.Done():
			return out, ctx.Err()
		}
	}
	return out, ErrGone
}

// Close ends the calls that this node has taken, and takes no more.
func (n *Node) Close() {
	if n == nil {
		return
	}
	c := &n.calls
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	c.end(func(callKey) bool { return true })
	c.answering.Wait()
}
