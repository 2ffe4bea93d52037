package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	// relayPace is how often a turn's events go to another node.
	relayPace = 200 * time.Millisecond
	// botMoves is how long a bot that has lost its node takes to get another.
	botMoves = time.Second
)

const (
	turnNews store.Kind[news] = "news"

	endingView cluster.Procedure[string, struct{}] = "end view"
	telling    cluster.Procedure[remark, struct{}] = "tell"
)

// news is what has happened in a turn since the last. Message has none of its content.
type news struct {
	Message Message
	Events  []Event
}

type remark struct {
	To    toolcenter.Caller
	Reply Reply
}

// A relay carries what turns show to the node that shows it. Only the node that
// holds a bot's lease writes to its chats, so the bot's pace holds as a whole.
type relay struct {
	// Chats is this node's own.
	Chats
	agent *Agent
	node  *cluster.Node
	work  sync.WaitGroup

	mu     sync.Mutex
	closed bool
	// views has other nodes' turns that are shown from here, by key.
	views map[string]*relayedView
}

type relayedView struct {
	from    int64
	observe func(Event)
	finish  func() (preview string)
}

func newRelay(a *Agent, fs *followers) *relay {
	node := a.options.Node
	r := &relay{Chats: a.options.Chats, agent: a, node: node, views: map[string]*relayedView{}}
	cluster.On(node, store.ReplyWaits, func(_ int64, chat store.ChatKey) { r.Wake(chat.Bot, chat.Chat) })
	cluster.On(node, turnNews, func(from int64, n news) {
		if n.Message.inChat() {
			r.showInChat(from, n)
			return
		}
		for _, e := range n.Events {
			fs.observe(n.Message.Key, e)
			a.observe(n.Message, e)
		}
	})
	node.OnRoster(func() { r.endViews(func(_ string, from int64) bool { return !node.Lives(from) }) })
	endingView.Serve(node, r.endView)
	telling.Serve(node, func(ctx context.Context, said remark) (struct{}, error) {
		return struct{}{}, r.Chats.Tell(ctx, said.To, said.Reply)
	})
	return r
}

// Wake implements [Chats]. The commit of a reply has told the other nodes.
func (r *relay) Wake(bot, chat string) {
	if r.node.Holds(bot) {
		r.Chats.Wake(bot, chat)
	}
}

func (r *relay) send(to int64, m Message, events ...Event) {
	m.Text, m.Quote, m.Attachments = "", "", nil
	r.node.Send(turnNews.To(to, news{m, events}))
}

// every calls do at the relay's pace, until stop has returned.
func every(do func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for outbound.Sleep(ctx, relayPace) {
			do()
		}
	})
	return func() {
		cancel()
		ticking.Wait()
	}
}

// show tells every node, since the sender may look at any.
func (r *relay) show(m Message) (watcher func(Event), flush func()) {
	feed := NewFeed()
	pass := func() {
		if events := feed.take(); len(events) > 0 && r.node.HasPeers() {
			r.send(store.Others, m, events...)
		}
	}
	stop := every(pass)
	watcher = func(e Event) {
		r.agent.observe(m, e)
		feed.Observe(e)
		if e.Kind == EventFile || e.Kind == EventDone { // which may come after the flush
			pass()
		}
	}
	return watcher, func() {
		stop()
		pass()
	}
}

// Watch implements [Chats]. A turn that ends quickly costs no letter.
func (r *relay) Watch(m Message, preview string) (observe func(Event), finish func() string) {
	if r.node.Holds(m.Caller.Bot) || m.Caller.Scheduled { // of which nothing is shown
		return r.Chats.Watch(m, preview)
	}
	feed := NewFeed()
	var shownBy int64
	stop := every(func() {
		holder := r.node.Holder(m.Caller.Bot)
		if holder == 0 {
			return
		}
		if events := feed.take(); len(events) > 0 || holder != shownBy {
			shownBy = holder
			r.send(holder, m, events...)
		}
	})
	return feed.Observe, func() string {
		stop()
		if shownBy == 0 {
			return preview
		}
		ctx, cancel := context.WithTimeout(context.Background(), callPatience)
		defer cancel()
		_, _ = endingView.Call(ctx, r.node, shownBy, m.Key)             // a view goes with its node
		shown, _ := r.node.Store().Preview(context.Background(), m.Key) // at worst the answer stands beside it
		return shown
	}
}

func (r *relay) showInChat(from int64, n news) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	key := n.Message.Key
	if r.views[key] == nil {
		preview, _ := r.node.Store().Preview(context.Background(), key) // at worst there is a second
		v := &relayedView{}
		v.observe, v.finish = r.Chats.Watch(n.Message, preview)
		r.views[key] = v
	}
	r.views[key].from = from
	for _, e := range n.Events {
		r.views[key].observe(e)
	}
}

// endView returns once the view makes no more calls.
func (r *relay) endView(_ context.Context, key string) (struct{}, error) {
	r.mu.Lock()
	v := r.views[key]
	delete(r.views, key)
	r.mu.Unlock()
	if v != nil {
		v.finish()
	}
	return struct{}{}, nil
}

// endViews does not wait.
func (r *relay) endViews(match func(key string, from int64) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, v := range r.views {
		if match(key, v.from) {
			delete(r.views, key)
			r.work.Go(func() { v.finish() })
		}
	}
}

// Tell implements [Chats].
func (r *relay) Tell(ctx context.Context, to toolcenter.Caller, reply Reply) error {
	if len(reply.Buttons) == 0 {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		_, err := r.tell(ctx, remark{to, reply})
		return err
	}
	teller, err := r.tell(ctx, remark{to, reply})
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil && !r.closed {
		r.work.Go(func() { r.keepOpen(ctx, remark{to, reply}, teller) })
	}
	return err
}

// tell returns the node that did.
func (r *relay) tell(ctx context.Context, said remark) (teller int64, err error) {
	for {
		teller = r.node.Holder(said.To.Bot)
		if teller == 0 && r.node.HasPeers() && outbound.Sleep(ctx, botMoves) {
			teller = r.node.Holder(said.To.Bot)
		}
		if teller == 0 || teller == r.node.Epoch() {
			return teller, r.Chats.Tell(ctx, said.To, said.Reply)
		}
		_, err = telling.Call(ctx, r.node, teller, said)
		hasMoved := errors.Is(err, cluster.ErrGone) || err != nil && r.node.Holder(said.To.Bot) != teller
		if !hasMoved || !outbound.Sleep(ctx, botMoves) {
			return teller, err
		}
	}
}

// keepOpen asks again whenever the bot has moved, since its new node takes the old buttons away.
func (r *relay) keepOpen(ctx context.Context, said remark, teller int64) {
	ctx, stop := r.agent.queue.UntilShutdown(ctx)
	defer stop()
	for {
		changed := r.node.Changed()
		if holder := r.node.Holder(said.To.Bot); holder != teller && holder != 0 && outbound.Sleep(ctx, botMoves) {
			said.Reply.Key += fmt.Sprint("/", holder)
			teller, _ = r.tell(ctx, said) // the question can still be answered in words
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

func (r *relay) close() {
	r.mu.Lock()
	r.closed = true
	r.mu.Unlock()
	r.endViews(func(string, int64) bool { return true })
	r.work.Wait()
}
