package store

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/transport/outbound"
)

// Nodes reach each other only through the database. Each commit leaves a row of mail, which
// names the tables that it changed and holds its letters. Every node reads all rows, in
// order. NOTIFY says when to look, and the lease's renewal finds what that has missed.

// The addresses of a letter, beside a node's epoch.
const (
	Everyone int64 = 0
	Others   int64 = -1
)

const mailPage = 256

// A Letter is something for a node to know or do.
type Letter struct {
	To   int64           `json:"to,omitempty"`
	Kind string          `json:"kind"`
	Body json.RawMessage `json:"body"`
}

// A Kind names the letters whose body is a T, which must be plain data.
type Kind[T any] string

// To returns a letter of the kind.
func (k Kind[T]) To(node int64, body T) Letter {
	encoded, _ := json.Marshal(body) // plain data cannot fail
	return Letter{node, string(k), encoded}
}

// The letters that go with the store's own writes.
const (
	// MessagePlaced means that [Store.Placed] has something new.
	MessagePlaced Kind[struct{}] = "placed"
	MessageEnded  Kind[Ended]    = "ended"
	ReplyWaits    Kind[ChatKey]  = "reply"
)

// A ChatKey names a bot's chat.
type ChatKey struct{ Bot, Chat string }

// Mail is what one commit has for this node.
type Mail struct {
	From    int64    `json:"-"`
	Topics  []string `json:"topics,omitempty"`
	Letters []Letter `json:"letters,omitempty"`
}

// tell sends a letter if the transaction commits. On SQLite there is nobody to tell.
func tell[T any](t *tx, to int64, kind Kind[T], body T) {
	if _, shared := t.run.(*postgresTx); shared {
		t.letters = append(t.letters, kind.To(to, body))
	}
}

// Send posts a letter behind this node's earlier writes, and does not wait. Only PostgreSQL takes one.
func (s *Store) Send(l Letter) {
	s.writer.soon(func(t *tx) { t.letters = append(t.letters, l) })
}

// mailChanges is a transaction's last statement.
func (t *tx) mailChanges() {
	open, shared := t.run.(*postgresTx)
	if !shared || t.err != nil {
		return
	}
	own := open.engine.lease.epoch
	m := Mail{Topics: t.topics, Letters: slices.DeleteFunc(slices.Clone(t.letters), func(l Letter) bool { return l.To == own })}
	if len(m.Topics)+len(m.Letters) == 0 {
		return
	}
	body, _ := json.Marshal(m) // it holds only strings and JSON
	t.write(`WITH sent AS (INSERT INTO mail (sender, body) SELECT ?1, ?2 WHERE EXISTS (SELECT FROM fences WHERE node <> ?1) RETURNING sender)
		SELECT pg_notify(?3, sender::text) FROM sent`, own, body, open.engine.mail.channel)
}

// deliverOwn gives this node the letters of its own commit, and news of the nodes.
func (t *tx) deliverOwn() {
	open, shared := t.run.(*postgresTx)
	if !shared {
		return
	}
	m := Mail{From: open.engine.lease.epoch}
	m.Topics = slices.DeleteFunc(t.topics, func(topic string) bool { return topic != TopicNodes && topic != TopicLeases })
	m.Letters = slices.DeleteFunc(t.letters, func(l Letter) bool { return l.To != m.From && l.To != Everyone })
	if len(m.Topics)+len(m.Letters) == 0 {
		return
	}
	select {
	case open.engine.mail.own <- m:
	case <-open.engine.mail.ctx.Done():
	}
}

// A mailbox reads the mail.
type mailbox struct {
	engine  *postgresEngine
	channel string
	// read is the last row that has been delivered.
	read atomic.Int64
	own  chan Mail
	// woken means that there may be new rows. Each of askers is closed after a read that began later.
	woken  chan struct{}
	askers chan chan struct{}
	open   atomic.Bool

	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
}

func newMailbox(e *postgresEngine, installation string, read int64) *mailbox {
	b := &mailbox{engine: e, channel: "parley_" + installation, own: make(chan Mail, maxQueuedWrites),
		woken: make(chan struct{}, 1), askers: make(chan chan struct{}, maxBatch)}
	b.read.Store(read)
	b.ctx, b.stop = context.WithCancel(e.lease.held)
	return b
}

// Receive passes this node's mail to deliver, one at a time, until the store is closed. deliver
// may read the store, but must wait for no write. Only PostgreSQL has mail.
func (s *Store) Receive(deliver func(Mail)) {
	b := s.engine.(*postgresEngine).mail
	b.open.Store(true)
	b.work.Go(b.listen)
	b.work.Go(func() { b.run(deliver) })
}

// CatchUp waits until what other nodes have committed so far has reached this one's caches.
func (s *Store) CatchUp(ctx context.Context) {
	e, shared := s.engine.(*postgresEngine)
	if !shared || !e.mail.open.Load() {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.mail.ctx, cancel)()
	done := make(chan struct{})
	select {
	case e.mail.askers <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (b *mailbox) wake() { notice.Ring(b.woken) }

func (b *mailbox) run(deliver func(Mail)) {
	for {
		var askers []chan struct{}
		select {
		case m := <-b.own:
			deliver(m)
			continue
		case <-b.woken:
		case first := <-b.askers:
			askers = append(askers, first)
		case <-b.ctx.Done():
			return
		}
		for len(b.askers) > 0 {
			askers = append(askers, <-b.askers)
		}
		if err := b.fetch(deliver); err != nil && b.ctx.Err() == nil {
			b.engine.store.logger.Error("the other nodes' mail could not be read; trying again soon", "err", err)
		}
		for _, done := range askers {
			close(done)
		}
	}
}

func (b *mailbox) fetch(deliver func(Mail)) error {
	type row struct {
		seq, sender int64
		body        []byte
	}
	s, own := b.engine.store, b.engine.lease.epoch
	for more := true; more; {
		rows, err := all(b.ctx, s, func(r *row) []any { return []any{&r.seq, &r.sender, &r.body} },
			`SELECT seq, sender, CASE WHEN sender <> ? THEN body END FROM mail WHERE seq > ? ORDER BY seq LIMIT ?`, own, b.read.Load(), mailPage)
		if err != nil {
			return err
		}
		for _, r := range rows {
			m := Mail{From: r.sender}
			if r.sender != own && json.Unmarshal(r.body, &m) == nil {
				m.Letters = slices.DeleteFunc(m.Letters, func(l Letter) bool { return l.To > 0 && l.To != own })
				if slices.ContainsFunc(m.Topics, outdatesMemos) {
					s.writer.edition.Add(1)
				}
				deliver(m)
				s.board.Post(m.Topics...)
			}
			b.read.Store(r.seq)
		}
		more = len(rows) == mailPage
	}
	return nil
}

// listen keeps a connection of its own for NOTIFY.
func (b *mailbox) listen() {
	config := b.engine.pool.config.Copy()
	own := strconv.FormatInt(b.engine.lease.epoch, 10)
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) {
		if n.Payload != own {
			b.wake()
		}
	}
	line := newPool(config, 1)
	defer line.close()
	for b.ctx.Err() == nil {
		_, _ = line.with(b.ctx, func(c *conn) error { // the lease reports a database that is away
			err := c.script(b.ctx, `LISTEN "`+b.channel+`"`)
			b.wake()
			for err == nil {
				err = c.WaitForNotification(b.ctx)
			}
			return err
		})
		outbound.Sleep(b.ctx, time.Second)
	}
}

func (b *mailbox) close() {
	b.stop()
	b.work.Wait()
}
