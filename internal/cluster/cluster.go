// Package cluster is what a node knows of the others: who they are, which holds each lease,
// and the letters and calls between them. It touches only the store. On SQLite there
// is no [Node], and a nil one holds every lease and has nobody to tell.
package cluster

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/parley/parley/internal/store"
)

// Upkeep is the lease of the work that one node does for all: schedules, retention and embedding.
const Upkeep = "scheduler"

// A Node is this process among the nodes. Its handlers are set before [Node.Start], and run
// one at a time. They may read the store, but must wait for no write.
type Node struct {
	store  *store.Store
	logger *slog.Logger

	letters  map[string]func(from int64, body json.RawMessage) error
	onTables []tableWatcher
	onRoster []func()
	calls    calls

	// reading orders the reads of the roster.
	reading sync.Mutex
	roster  atomic.Pointer[roster]
}

type tableWatcher struct {
	tables  []string
	changed func()
}

// A roster is the nodes at one moment. outdated is closed when there is a newer one.
type roster struct {
	nodes    []store.Node
	outdated chan struct{}
}

// New returns a node that does not yet read its mail, or nil on SQLite.
func New(ctx context.Context, s *store.Store, logger *slog.Logger) (*Node, error) {
	if !s.OnPostgres() {
		return nil, nil
	}
	n := &Node{store: s, logger: logger, letters: map[string]func(int64, json.RawMessage) error{}}
	n.openCalls()
	return n, n.readRoster(ctx)
}

// Start reads the mail from the moment that the store was opened, until it is closed.
func (n *Node) Start() {
	if n != nil {
		n.store.Receive(n.deliver)
	}
}

func (n *Node) deliver(m store.Mail) {
	concerns := func(tables ...string) bool {
		return slices.ContainsFunc(tables, func(table string) bool { return slices.Contains(m.Topics, table) })
	}
	if concerns(store.TopicNodes, store.TopicLeases) {
		if err := n.readRoster(context.Background()); err != nil {
			n.logger.Error("the nodes could not be listed", "err", err)
		}
		for _, changed := range n.onRoster {
			changed()
		}
	}
	for _, w := range n.onTables {
		if concerns(w.tables...) {
			w.changed()
		}
	}
	for _, l := range m.Letters {
		handle := n.letters[l.Kind]
		if handle == nil { // as from a newer version
			continue
		}
		if err := handle(m.From, l.Body); err != nil {
			n.logger.Error("another node's letter cannot be read", "kind", l.Kind, "err", err)
		}
	}
}

func (n *Node) readRoster(ctx context.Context) error {
	n.reading.Lock()
	defer n.reading.Unlock()
	nodes, err := n.store.Nodes(ctx)
	if err != nil {
		return err
	}
	former := n.roster.Swap(&roster{nodes, make(chan struct{})})
	if former != nil {
		close(former.outdated)
	}
	return nil
}

// On sets the handler of a kind of letter.
func On[T any](n *Node, kind store.Kind[T], handle func(from int64, body T)) {
	if n == nil {
		return
	}
	n.letters[string(kind)] = func(from int64, encoded json.RawMessage) error {
		var body T
		err := json.Unmarshal(encoded, &body)
		if err == nil {
			handle(from, body)
		}
		return err
	}
}

// OnChange calls changed when another node has changed any of the tables, before the notice of that is posted here.
func (n *Node) OnChange(changed func(), tables ...string) {
	if n != nil {
		n.onTables = append(n.onTables, tableWatcher{tables, changed})
	}
}

// OnRoster calls changed when a node or a lease has come or gone.
func (n *Node) OnRoster(changed func()) { n.onRoster = append(n.onRoster, changed) }

// Send posts a letter, which arrives behind this node's earlier letters and writes. It does not wait.
func (n *Node) Send(l store.Letter) {
	if n != nil && (l.To != store.Others || n.HasPeers()) {
		n.store.Send(l)
	}
}

// Store returns the one that the node has joined.
func (n *Node) Store() *store.Store { return n.store }

// Epoch is this node's address.
func (n *Node) Epoch() int64 { return n.store.Epoch() }

// Changed is closed at the next change of the nodes or their leases.
func (n *Node) Changed() <-chan struct{} {
	if n == nil {
		return nil
	}
	return n.roster.Load().outdated
}

// find returns the zero value if no node matches.
func (n *Node) find(match func(store.Node) bool) store.Node {
	nodes := n.roster.Load().nodes
	if i := slices.IndexFunc(nodes, match); i >= 0 {
		return nodes[i]
	}
	return store.Node{}
}

// HasPeers reports whether there is another node.
func (n *Node) HasPeers() bool { return len(n.Peers()) > 0 }

// OthersServe reports whether another node takes work.
func (n *Node) OthersServe() bool {
	return n != nil && n.find(func(other store.Node) bool { return other.Serving && other.Epoch != n.Epoch() }).Epoch != 0
}

// Self is this node as the others know it.
func (n *Node) Self() store.Node {
	return n.find(func(other store.Node) bool { return other.Epoch == n.Epoch() })
}

// Peers lists the other nodes' epochs.
func (n *Node) Peers() (epochs []int64) {
	if n == nil {
		return nil
	}
	for _, other := range n.roster.Load().nodes {
		if other.Epoch != n.Epoch() {
			epochs = append(epochs, other.Epoch)
		}
	}
	return epochs
}

// DiffersFromHolder reports whether a bot runs on a node whose bots have other rules than this one's.
func (n *Node) DiffersFromHolder(bot string) bool {
	return n != nil && n.find(func(other store.Node) bool { return slices.Contains(other.Holds, bot) && other.Rules != n.Self().Rules }).Epoch != 0
}

// Lives reports whether a node's lease has yet to be ended.
func (n *Node) Lives(epoch int64) bool {
	return n.find(func(other store.Node) bool { return other.Epoch == epoch }).Epoch != 0
}

// Holder returns the node that has a lease, or 0.
func (n *Node) Holder(lease string) int64 {
	return n.find(func(other store.Node) bool { return slices.Contains(other.Holds, lease) }).Epoch
}

// Holds reports whether this node has a lease.
func (n *Node) Holds(lease string) bool { return n == nil || n.Holder(lease) == n.Epoch() }

// While runs work whenever this node has a lease, until ctx ends or work fails.
func (n *Node) While(ctx context.Context, lease string, work func(context.Context) error) error {
	if n == nil {
		return work(ctx)
	}
	for n.await(ctx, lease, true) {
		held, stop := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			n.await(held, lease, false)
			stop()
		})
		err := work(held)
		stop()
		watching.Wait()
		if err != nil {
			return err
		}
	}
	return nil
}

// await reports false if ctx ends first.
func (n *Node) await(ctx context.Context, lease string, held bool) bool {
	for changed := n.Changed(); n.Holds(lease) != held && ctx.Err() == nil; changed = n.Changed() {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// CatchUp is [store.Store.CatchUp], but costs a node that is alone nothing.
func (n *Node) CatchUp(ctx context.Context) {
	if n.HasPeers() {
		n.store.CatchUp(ctx)
	}
}

// Take gives this node a lease if it is free.
func (n *Node) Take(ctx context.Context, lease string) error {
	if n.Holder(lease) != 0 {
		return nil
	}
	if err := n.store.TakeLease(ctx, lease); err != nil {
		return err
	}
	return n.readRoster(ctx)
}

// Release frees a lease of this node's.
func (n *Node) Release(ctx context.Context, lease string) error {
	if err := n.store.ReleaseLease(ctx, lease); err != nil {
		return err
	}
	return n.readRoster(ctx)
}
