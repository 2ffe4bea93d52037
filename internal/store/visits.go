package store

import "context"

// maxVisits bounds one identity's sign-ins, and apart from those its links.
const maxVisits = 100

// A Visit is a sign-in to the console, or a Link that leads to one.
type Visit struct {
	Hash     []byte
	Identity string
	// Proof is what must still hold for the identity, such as the hash of its token.
	Proof   []byte
	Link    bool
	Expires Time
}

// AddVisit stores a visit, in place of the identity's oldest if it has too many.
func (s *Store) AddVisit(ctx context.Context, v Visit) error {
	return s.writer.do(ctx, func(t *tx) {
		t.exec(`INSERT INTO visits VALUES (?, ?, ?, ?, ?)`, v.Hash, v.Identity, v.Proof, v.Link, v.Expires.UnixMilli())
		t.exec(`DELETE FROM visits WHERE expires < ?1 OR identity = ?2 AND link = ?3 AND hash NOT IN
			(SELECT hash FROM visits WHERE identity = ?2 AND link = ?3 ORDER BY expires DESC LIMIT ?4)`, now(), v.Identity, v.Link, maxVisits)
	})
}

// Visit returns a visit that has not expired, or ErrNotFound.
func (s *Store) Visit(ctx context.Context, hash []byte) (Visit, error) {
	return one(ctx, s, func(v *Visit) []any { return []any{&v.Hash, &v.Identity, &v.Proof, &v.Link, &v.Expires} },
		`SELECT hash, identity, proof, link, expires FROM visits WHERE hash = ? AND expires > ?`, hash, now())
}

// EndVisit removes a visit. Of several who try, all but one get ErrNotFound.
func (s *Store) EndVisit(ctx context.Context, hash []byte) error {
	return s.change(ctx, `DELETE FROM visits WHERE hash = ?`, hash)
}
