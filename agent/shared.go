package agent

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/parley/parley/agent/internal/turns"
	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	// handOverEvery is how often a node that is stopping gives away the conversations that have come to rest.
	handOverEvery = 100 * time.Millisecond
	// callPatience outlasts the lease of a node that never answers.
	callPatience = 30 * time.Second
)

const (
	deskChanges store.Kind[turns.Change] = "desk"
	// greetings come from a node that has just started.
	greetings store.Kind[struct{}] = "greeting"

	settling cluster.Procedure[settlement, bool] = "settle"
)

type settlement struct {
	Question string
	Answer   toolcenter.Answer
}

// A sharedLine stores each message with the node that is to answer it, which may be this
// one, and queues those that this node is given. Its tickets only follow their message.
type sharedLine struct {
	*relay
	agent     *Agent
	node      *cluster.Node
	store     *store.Store
	followers followers
	// placed means that the store may have new messages for this node.
	placed chan struct{}
	// stopPicking ends the goroutine that picking waits for.
	stopPicking context.CancelFunc
	picking     sync.WaitGroup
}

func newSharedLine(a *Agent) *sharedLine {
	node := a.options.Node
	l := &sharedLine{agent: a, node: node, store: node.Store(), placed: make(chan struct{}, 1)}
	l.relay = newRelay(a, &l.followers)
	cluster.On(node, store.MessagePlaced, func(int64, struct{}) { l.wake() })
	cluster.On(node, store.MessageEnded, func(_ int64, e store.Ended) { l.endedElsewhere(e) })

	a.desk.Share = func(c turns.Change) { node.Send(deskChanges.To(store.Others, c)) }
	cluster.On(node, deskChanges, a.desk.Apply)
	cluster.On(node, greetings, func(int64, struct{}) { a.desk.ShareAll() })
	node.OnRoster(func() { a.desk.DropNodes(func(epoch int64) bool { return !node.Lives(epoch) }) })
	settling.Serve(node, l.settleOwn)
	node.Send(greetings.To(store.Others, struct{}{}))

	ctx, stop := context.WithCancel(context.Background())
	l.stopPicking = stop
	l.picking.Go(func() { l.pickUp(ctx) })
	return l
}

func (l *sharedLine) submit(ctx context.Context, m Message, observe func(Event)) *Ticket {
	a := l.agent
	command, _, isCommand := a.commandIn(m)
	answers := !isCommand && m.couldAnswer() && a.desk.Awaits(m.Caller, m.Text)
	label := m.label(command.Run != nil || answers)
	placement := placementOf(m, label)
	placement.Command = command.Run != nil // so that /stop need not wait for a node that is failing
	placement.Admit = a.entrant(m, label, answers).admit
	f := l.followers.add(a, m, observe, func() (wait func() error) { return l.place(ctx, m, placement) })
	return f.ticket
}

func placementOf(m Message, label turns.Label) store.Placement {
	return store.Placement{Key: m.Key, Session: m.session(), Message: encode(m), Family: m.Caller.Conversation,
		Person: label.Person, Batch: label.Batch, Bytes: label.Bytes, InChat: m.Caller.Bot != ""}
}

func (l *sharedLine) place(ctx context.Context, m Message, p store.Placement) (wait func() error) {
	stored := l.store.Place(ctx, p)
	return func() error {
		err := stored()
		if limit, reached := errors.AsType[store.TooFast](err); reached {
			return refusal(m.Caller, words.TooFast, limit.PerMinute)
		}
		if errors.Is(err, store.ErrRepeat) {
			return ErrRepeat
		}
		return err
	}
}

func (l *sharedLine) keep(ctx context.Context, m Message) error {
	p := placementOf(m, m.label(false))
	p.Later = true
	p.Admit = func(turns.Standing) ([]store.Rate, error) { return nil, nil }
	return l.place(ctx, m, p)()
}

func (l *sharedLine) wake() { notice.Ring(l.placed) }

// pickUp queues what is placed with this node, until ctx ends.
func (l *sharedLine) pickUp(ctx context.Context) {
	var seen int64
	for {
		select {
		case <-l.placed:
		case <-ctx.Done():
			return
		}
		rows, err := l.store.Placed(ctx, seen)
		if err != nil && outbound.Sleep(ctx, time.Second) {
			l.agent.options.Logger.Error("this node's messages could not be read; trying again", "err", err)
			l.wake()
		}
		l.enqueue(rows, seen)
		for _, row := range rows {
			seen = max(seen, row.PlacedAt, row.StoppedAt)
		}
	}
}

// enqueue takes the messages that were placed after a change. The others have only been stopped since.
func (l *sharedLine) enqueue(rows []store.Placed, after int64) {
	queue := l.agent.queue
	isResumedTurn := func(row store.Placed) bool { return row.Resumed && !row.AtOnce }
	var resumed []store.Inbound
	for _, row := range rows {
		if row.PlacedAt > after && isResumedTurn(row) {
			resumed = append(resumed, row.Inbound)
		}
	}
	if len(resumed) > 0 {
		isAllWork := len(queue.Busy()) == 0 && !l.node.OthersServe()
		l.agent.restore(resumed)
		if isAllWork {
			queue.Restored()
		}
	}
	for _, row := range rows {
		if row.PlacedAt > after && !isResumedTurn(row) && l.mayRun(row) {
			l.enqueueNew(row)
		}
		if e := queue.Find(row.Key); e != nil && row.StoppedAt > 0 {
			e.Stop()
		}
	}
	if len(resumed) > 0 {
		queue.Resume()
	}
}

// mayRun gives a command whose node has gone one more try, since it may be what ended that node.
func (l *sharedLine) mayRun(row store.Placed) bool {
	ctx := context.Background()
	if row.Resumed && row.Crashes > 0 {
		_ = l.store.Retire(ctx, []string{row.Key}) // or else the next node does
		l.followers.settle(row.Key, turns.Absorbed, keptAnswer{})
		return false
	}
	if row.Resumed {
		_ = l.store.CountCrashes(ctx, row.Key, 1) // at worst it gets another
	}
	return true
}

func (l *sharedLine) enqueueNew(row store.Placed) {
	var m Message
	if err := json.Unmarshal(row.Message, &m); err != nil {
		l.agent.options.Logger.Error("an inbox row cannot be read, and is left as it is", "turn", row.Key, "err", err)
		return
	}
	t := l.agent.arrived(m)
	l.adopt(t)
	if _, _, isCommand := l.agent.commandIn(m); !isCommand && m.isPlain() {
		t.entry.Committing = func() bool { return true } // so that the model is asked while the log's line is committed
	}
	stored := func() error { return nil }
	l.agent.queue.Submit(t.entry, func(turns.Standing) error { return nil }, func() func() error { return stored })
	_ = t.Accepted() // which cannot fail, and tells an earlier message that this one completes it
}

func (l *sharedLine) adopt(t *Ticket) {
	key := t.entry.Key
	t.observe = func(e Event) { l.followers.observe(key, e) }
	t.entry.Settled = func(o turns.Outcome) {
		goesOn := o == turns.Interrupted && !t.entry.Task && l.node.OthersServe()
		if !goesOn {
			l.followers.settle(key, o, keptAnswer{t.answer, t.files})
		}
	}
}

func (l *sharedLine) endedElsewhere(e store.Ended) {
	var answer keptAnswer
	outcome := turns.Answered
	if json.Unmarshal(e.Answer, &answer) != nil { // there is none
		outcome = turns.Absorbed
	}
	l.followers.settle(e.Key, outcome, answer)
	l.endViews(func(key string, _ int64) bool { return key == e.Key })
}

func (l *sharedLine) find(ctx context.Context, key string) (*Ticket, error) {
	if t := l.followers.find(key); t != nil {
		return t, nil
	}
	t, err := l.openMessage(ctx, key)
	if err == nil { // it may end before it has a follower, so look again
		t = l.followers.add(l.agent, t.message, nil, func() (wait func() error) {
			_, err := l.openMessage(ctx, key)
			return func() error { return err }
		}).ticket
		err = t.Accepted()
	}
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	return t, err
}

func (l *sharedLine) openMessage(ctx context.Context, key string) (*Ticket, error) {
	row, err := l.store.OpenMessage(ctx, key)
	if err != nil {
		return nil, err
	}
	return l.glimpse(row.Message)
}

// glimpse returns a ticket that is never done.
func (l *sharedLine) glimpse(stored []byte) (*Ticket, error) {
	var m Message
	err := json.Unmarshal(stored, &m)
	return l.agent.newTicket(m, false), err
}

func (l *sharedLine) head(ctx context.Context, conversation string) (_ *Ticket, behind int, _ error) {
	if conversation == "" { // which the store takes for all
		return nil, 0, nil
	}
	heads, err := l.store.Heads(ctx, conversation)
	if len(heads) == 0 {
		return nil, 0, err
	}
	t, err := l.glimpse(heads[0].Message)
	return t, heads[0].Behind, err
}

func (l *sharedLine) heads(ctx context.Context) (tickets []*Ticket, err error) {
	heads, err := l.store.Heads(ctx, "")
	for _, head := range heads {
		if t, unreadable := l.glimpse(head.Message); unreadable == nil {
			tickets = append(tickets, t)
		}
	}
	return tickets, err
}

func (l *sharedLine) tasks(ctx context.Context) (tickets []*Ticket, err error) {
	rows, err := l.store.OpenTasks(ctx)
	for _, row := range rows {
		if t, unreadable := l.glimpse(row.Message); unreadable == nil && t.message.Task != nil {
			tickets = append(tickets, t)
		}
	}
	return tickets, err
}

func (l *sharedLine) stop(t *Ticket) {
	select {
	case <-t.Done():
		return
	default:
	}
	l.store.StopMessage(t.entry.Key)
	if e := l.agent.queue.Find(t.entry.Key); e != nil {
		e.Stop()
	}
}

func (l *sharedLine) settle(ctx context.Context, q *turns.Question, answer toolcenter.Answer) bool {
	if q.Node == 0 {
		return l.agent.desk.Settle(q, answer)
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	settled, _ := settling.Call(ctx, l.node, q.Node, settlement{q.ID, answer}) // a question goes with its node
	return settled
}

func (l *sharedLine) settleOwn(_ context.Context, s settlement) (bool, error) {
	for _, q := range l.agent.desk.List() {
		if q.ID == s.Question && q.Node == 0 {
			return l.agent.desk.Settle(q, s.Answer), nil
		}
	}
	return false, nil
}

func (l *sharedLine) exclusive(name string, do func() error) error {
	release, err := l.store.HoldConversation(context.Background(), name)
	if errors.Is(err, store.ErrElsewhere) {
		return turns.InProgress(name)
	}
	if err != nil {
		return err
	}
	defer release()
	return l.agent.queue.Exclusive(name, do)
}

// shutdown gives each conversation to the other nodes as soon as no turn of it runs here. Those
// who wait here for an answer get it, wherever it is made, for as long as ctx lasts.
func (l *sharedLine) shutdown(ctx context.Context) {
	queue := l.agent.queue
	draining, drained := context.WithCancel(context.Background())
	var handing sync.WaitGroup
	handing.Go(func() {
		<-queue.Starting().Done()
		for outbound.Sleep(draining, handOverEvery) {
			l.handOver()
		}
	})
	queue.Shutdown(ctx)
	for l.node.OthersServe() && l.followers.areAwaited() && outbound.Sleep(ctx, handOverEvery) {
	}
	drained()
	handing.Wait()
	l.handOver()
	l.stopPicking()
	l.picking.Wait()
	l.followers.interruptAll()
	l.close()
}

func (l *sharedLine) handOver() {
	if l.node.OthersServe() {
		_ = l.store.HandOver(context.Background(), l.agent.queue.Busy()) // the rest goes when this node leaves
	}
}
