package store

import (
	"context"
	"encoding/json"
)

// The topics of a change in who the nodes are, and in what they hold.
const (
	TopicNodes  = "nodes"
	TopicLeases = "leases"
)

// A Node is one run of a Parley on PostgreSQL.
type Node struct {
	Epoch   int64  `json:"epoch"`
	Name    string `json:"name"`
	Version string `json:"version"`
	// Serving means that it is given new conversations. One that is starting, stopping or running a single command is not.
	Serving bool `json:"serving"`
	// Rules is a digest of its bots and whom they admit. It is empty unless it serves.
	Rules string `json:"rules"`
	// Holds names its leases, and Conversations counts those that it is answering.
	Holds         []string `json:"holds"`
	Conversations int      `json:"conversations"`
}

// Epoch is this node's. On SQLite it is 0.
func (s *Store) Epoch() int64 {
	if e, shared := s.engine.(*postgresEngine); shared {
		return e.lease.epoch
	}
	return 0
}

// Nodes lists those whose lease has not been ended. On SQLite there are none.
func (s *Store) Nodes(ctx context.Context) ([]Node, error) {
	if !s.OnPostgres() {
		return nil, nil
	}
	return all(ctx, s, func(n *Node) []any {
		return []any{&n.Epoch, &n.Name, &n.Version, &n.Serving, &n.Rules, (*jsonList)(&n.Holds), &n.Conversations}
	}, `SELECT epoch, name, version, serving, rules, to_json(ARRAY(SELECT name FROM leases WHERE node = epoch ORDER BY name)),
		(SELECT count(DISTINCT family) FROM placements WHERE node = epoch) FROM nodes ORDER BY name, epoch`)
}

type jsonList []string

// Scan implements [sql.Scanner].
func (l *jsonList) Scan(value any) error {
	encoded, _ := value.(string) // anything else fails as empty JSON
	return json.Unmarshal([]byte(encoded), l)
}

func (l jsonList) encode() string {
	encoded, _ := json.Marshal(append([]string{}, l...)) // strings cannot fail
	return string(encoded)
}

// SetServing says whether this node is to be given conversations, those that have no node among them.
func (s *Store) SetServing(ctx context.Context, serving bool, rules string) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`UPDATE nodes SET serving = ?, rules = ? WHERE epoch = ?`, serving, rules, s.Epoch())
		t.placeOrphans()
	})
}

// TakeLease gives this node a duty, unless another has it.
func (s *Store) TakeLease(ctx context.Context, name string) error {
	return s.writer.do(ctx, func(t *tx) { t.exec(`INSERT INTO leases VALUES (?, ?) ON CONFLICT DO NOTHING`, name, s.Epoch()) })
}

// ReleaseLease lets another node take a duty of this one's.
func (s *Store) ReleaseLease(ctx context.Context, name string) error {
	return s.writer.do(ctx, func(t *tx) { t.exec(`DELETE FROM leases WHERE name = ? AND node = ?`, name, s.Epoch()) })
}
