package store

import (
	"context"
	"encoding/json"
	"errors"
)

// On PostgreSQL each unanswered message is placed with a node. A family, which is a
// conversation and its tasks, stays with one node for as long as it has any.

// A Standing is what a new message would join.
type Standing struct {
	// Bytes, AtOnce and Tasks count what its person has open, anywhere.
	Bytes, AtOnce, Tasks int
	// Waiting counts its conversation's queue, and OwnWaiting its person's part of that.
	Waiting, OwnWaiting int
	// JoinsBatch means that the last to wait is of its batch.
	JoinsBatch bool
	// Stoppable means that a stop would end a turn, which is StoppableOf's.
	Stoppable   bool
	StoppableOf string
}

// A Placement is a message to store and give to a node.
type Placement struct {
	Key     string
	Session Session
	Message []byte
	// Family is Session's name, or for a task its conversation's.
	Family, Person, Batch string
	Bytes                 int
	// Command is one that touches no log. It is a family of its own, and stays with this node.
	Command bool
	// InChat prefers the nodes whose bots have the same rules as this one's, since another might turn its sender away.
	InChat bool
	// Later leaves it to the next node that serves, if none does now. Otherwise this one takes it.
	Later bool
	// Admit refuses it, or says which rates it counts against. It may be called twice, and must not block.
	Admit func(Standing) ([]Rate, error)
}

// readStanding also chooses the node: the one that has the family, or else the least busy.
// One with other rules comes last, as does one that is late with its renewal, and this one wins a tie.
const readStanding = `WITH
	own AS (SELECT bytes, at_once, key LIKE 'task/%' AS task FROM placements WHERE person = ?4),
	line AS (SELECT person, batch, stopped, row_number() OVER (ORDER BY seq) AS place FROM placements WHERE family = ?2 AND conversation = ?3 AND NOT at_once),
	admitted AS (SELECT CASE WHEN ?7 THEN rules ELSE '' END AS under FROM nodes WHERE epoch = ?6),
	holder AS (SELECT node FROM placements WHERE family = ?2 UNION ALL SELECT node FROM locks WHERE name = 'conversation/' || ?2 LIMIT 1)
	SELECT EXISTS (SELECT FROM inbox WHERE key = ?1),
		coalesce(sum(bytes), 0), count(*) FILTER (WHERE at_once), count(*) FILTER (WHERE task),
		(SELECT count(*) FROM line WHERE place > 1), (SELECT count(*) FROM line WHERE place > 1 AND person = ?4),
		(SELECT batch <> '' AND batch = ?5 FROM line ORDER BY place DESC LIMIT 1),
		(SELECT stopped = 0 FROM line WHERE place = 1), (SELECT person FROM line WHERE place = 1),
		(SELECT node FROM holder), (SELECT under FROM admitted),
		coalesce((SELECT epoch FROM nodes, holder WHERE epoch = node), (SELECT epoch FROM nodes, admitted WHERE serving
			ORDER BY under NOT IN ('', rules), expires < now() + interval '6 seconds',
			(SELECT count(*) FROM (SELECT FROM placements WHERE node = epoch LIMIT 500) AS load), epoch <> ?6 LIMIT 1))
	FROM own`

// Place is [Store.Accept] for PostgreSQL. The limits hold for all nodes together, since they are checked in the commit.
func (s *Store) Place(ctx context.Context, p Placement) (wait func() error) {
	return s.startAccepting(ctx, func(t *tx) error {
		var (
			isRepeat     bool
			is           Standing
			holder, node int64
			rules        string
		)
		t.scan(readStanding, []any{p.Key, p.Family, p.Session.Name, p.Person, p.Batch, s.Epoch(), p.InChat},
			&isRepeat, &is.Bytes, &is.AtOnce, &is.Tasks, &is.Waiting, &is.OwnWaiting, &is.JoinsBatch, &is.Stoppable, &is.StoppableOf, &holder, &rules, &node)
		if isRepeat {
			return ErrRepeat
		}
		rates, err := p.Admit(is)
		if err != nil {
			return err
		}
		if err := t.draw(rates...); err != nil {
			return err
		}
		if node == 0 && p.Later {
			node = nobody
		} else if node == 0 || p.Command {
			node = s.Epoch()
		}
		family := p.Family
		if p.Command {
			family = p.Key
		} else if holder != 0 && holder != node {
			t.exec(`UPDATE placements SET node = ?, `+resumed+` WHERE family = ?`, node, family)
		}
		err = t.accept(ctx, p.Key, p.Session, p.Message)
		t.write(`INSERT INTO placements (key, seq, conversation, family, node, person, bytes, at_once, batch, rules)
			SELECT key, seq, conversation, ?, ?, ?, ?, ?, ?, ? FROM inbox WHERE key = ?`, family, node, p.Person, p.Bytes, p.Command, p.Batch, rules, p.Key)
		if node != nobody {
			tell(t, node, MessagePlaced, struct{}{})
		}
		return err
	})
}

const (
	// nobody is the node of a placement that waits for one.
	nobody = -2
	// resumed marks a placement that has moved.
	resumed = `resumed = TRUE, placed = nextval('placement_changes')`
)

// placeUnplaced is for what `parley migrate` has brought.
func (t *tx) placeUnplaced() {
	t.exec(`INSERT INTO placements (key, seq, conversation, family, node)
		SELECT key, seq, conversation, conversation, ? FROM inbox WHERE state < 2 ON CONFLICT DO NOTHING`, nobody)
}

// placeOrphans deals out the families that have no node to those that serve.
func (t *tx) placeOrphans() {
	moved := t.exec(`UPDATE placements SET node = taker, ` + resumed + `
		FROM (SELECT family, max(rules) AS under FROM placements WHERE node NOT IN (SELECT epoch FROM nodes) GROUP BY family) AS orphans,
			LATERAL (SELECT epoch AS taker FROM nodes WHERE serving
				ORDER BY under NOT IN ('', nodes.rules), hashtext(orphans.family || epoch) LIMIT 1) AS chosen
		WHERE placements.family = orphans.family`)
	if moved > 0 {
		tell(t, Everyone, MessagePlaced, struct{}{})
	}
}

// HandOver gives this node's families to those that serve, but for the ones of some conversations.
func (s *Store) HandOver(ctx context.Context, kept []string) error {
	return s.writer.do(ctx, func(t *tx) {
		released := t.exec(`UPDATE placements SET node = ? WHERE node = ? AND family NOT IN (SELECT coalesce(family, name)
			FROM json_array_elements_text(CAST(? AS json)) AS name LEFT JOIN placements ON conversation = name)`,
			nobody, s.Epoch(), jsonList(kept).encode())
		if released > 0 {
			t.placeOrphans()
		}
	})
}

// A Placed is an unanswered message.
type Placed struct {
	Inbound
	// Resumed means that another node, or an earlier run, has had it.
	Resumed bool
	AtOnce  bool
	// PlacedAt and StoppedAt order the changes to all placements. The second is 0 unless it has been stopped.
	PlacedAt, StoppedAt int64
}

const selectPlaced = `SELECT key, message, state > 0, crashes, preview, lines, resumed, at_once, placed, stopped FROM placements JOIN inbox USING (key) `

func placedFields(p *Placed) []any {
	return []any{&p.Key, &p.Message, &p.Finished, &p.Crashes, &p.Preview, &p.Lines, &p.Resumed, &p.AtOnce, &p.PlacedAt, &p.StoppedAt}
}

// Placed returns this node's messages that were placed or stopped after a change, oldest first.
func (s *Store) Placed(ctx context.Context, after int64) ([]Placed, error) {
	return all(ctx, s, placedFields, selectPlaced+`WHERE node = ? AND greatest(placed, stopped) > ? ORDER BY placements.seq`, s.Epoch(), after)
}

// OpenMessage returns a message that waits or runs on any node, or ErrNotFound.
func (s *Store) OpenMessage(ctx context.Context, key string) (Placed, error) {
	return one(ctx, s, placedFields, selectPlaced+`WHERE key = ? AND state = 0`, key)
}

// OpenTasks lists the tasks of all nodes, oldest first.
func (s *Store) OpenTasks(ctx context.Context) ([]Placed, error) {
	return all(ctx, s, placedFields, selectPlaced+`WHERE key LIKE 'task/%' AND state = 0 ORDER BY placements.seq`)
}

// A Head is the message that a conversation is answering or is about to.
type Head struct {
	Message []byte
	// Behind counts those that wait for it.
	Behind int
}

// Heads returns a conversation's head if it has one, or for "" that of each conversation.
func (s *Store) Heads(ctx context.Context, conversation string) ([]Head, error) {
	return all(ctx, s, func(h *Head) []any { return []any{&h.Message, &h.Behind} }, `SELECT message, behind FROM inbox
		JOIN (SELECT min(seq) AS seq, count(*) - 1 AS behind FROM placements WHERE ?1 IN ('', conversation) AND NOT at_once GROUP BY conversation) AS heads USING (seq)`,
		conversation)
}

// StopMessage starts to tell a message's node, and any later one, to end its turn.
func (s *Store) StopMessage(key string) {
	s.writer.soon(func(t *tx) {
		if t.exec(`UPDATE placements SET stopped = nextval('placement_changes') WHERE key = ?`, key) > 0 {
			tell(t, Everyone, MessagePlaced, struct{}{})
		}
	})
}

// Ended says that a message needs no more answer. Without one, another message has answered for it.
type Ended struct {
	Key    string          `json:"key"`
	Answer json.RawMessage `json:"answer,omitempty"`
}

func (t *tx) unplace(e Ended) {
	if _, shared := t.run.(*postgresTx); shared {
		t.write(`DELETE FROM placements WHERE key = ?`, e.Key)
		tell(t, Others, MessageEnded, e)
	}
}

// ErrElsewhere means that another node has a conversation.
var ErrElsewhere = errors.New("another node has the conversation")

// HoldConversation keeps a conversation with this node until release, or returns [ErrElsewhere].
func (s *Store) HoldConversation(ctx context.Context, name string) (release func(), err error) {
	lock := "conversation/" + name
	err = s.change(ctx, `INSERT INTO locks SELECT ?1, ?2 WHERE NOT EXISTS (SELECT FROM placements WHERE ?3 IN (family, conversation) AND node <> ?2)
		ON CONFLICT DO NOTHING`, lock, s.Epoch(), name)
	if errors.Is(err, ErrNotFound) {
		return nil, ErrElsewhere
	}
	return func() { s.unlockRow(lock, func() {}) }, err
}
