package store

import "context"

// An Outbound is a reply that has not been delivered whole.
type Outbound struct {
	Seq       int64
	Bot, Chat string
	Reply     []byte
	// Sent counts the parts that have arrived.
	Sent int
}

// Post queues a reply.
func (s *Store) Post(ctx context.Context, o Outbound) error {
	return s.writer.do(ctx, func(t *tx) { t.post(o) })
}

func (t *tx) post(o Outbound) {
	t.write(`INSERT INTO outbox (bot, chat, reply, created) VALUES (?, ?, ?, ?)`, o.Bot, o.Chat, o.Reply, now())
	tell(t, Others, ReplyWaits, ChatKey{o.Bot, o.Chat})
}

type alongKey struct{}

// Along returns a context under which [Store.Accept] queues replies in the
// message's own commit, unless the message is a repeat.
func Along(ctx context.Context, replies []Outbound) context.Context {
	return context.WithValue(ctx, alongKey{}, replies)
}

func (t *tx) postAlong(ctx context.Context) {
	replies, _ := ctx.Value(alongKey{}).([]Outbound)
	for _, o := range replies {
		t.post(o)
	}
}

// UndeliveredPage is the most replies that Undelivered returns.
const UndeliveredPage = 8

// Undelivered returns a chat's oldest replies.
func (s *Store) Undelivered(ctx context.Context, bot, chat string) ([]Outbound, error) {
	return all(ctx, s, func(o *Outbound) []any { return []any{&o.Seq, &o.Bot, &o.Chat, &o.Reply, &o.Sent} },
		`SELECT seq, bot, chat, reply, sent FROM outbox WHERE bot = ? AND chat = ? ORDER BY seq LIMIT ?`, bot, chat, UndeliveredPage)
}

// WaitingChats lists a bot's chats that have undelivered replies.
func (s *Store) WaitingChats(ctx context.Context, bot string) ([]string, error) {
	return all(ctx, s, column[string], `SELECT DISTINCT chat FROM outbox WHERE bot = ?`, bot)
}

// MarkSent records how many of a reply's parts have arrived.
func (s *Store) MarkSent(ctx context.Context, seq int64, parts int) error {
	return s.writer.do(ctx, func(t *tx) { t.write(`UPDATE outbox SET sent = ? WHERE seq = ?`, parts, seq) })
}

// MarkDelivered removes a reply from the outbox.
func (s *Store) MarkDelivered(ctx context.Context, seq int64) error {
	return s.writer.do(ctx, func(t *tx) { t.write(`DELETE FROM outbox WHERE seq = ?`, seq) })
}
