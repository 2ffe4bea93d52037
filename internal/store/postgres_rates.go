package store

import (
	"context"
	"fmt"
)

// A Rate is a bucket of PerMinute tokens that all nodes draw from, and that fills in a minute.
type Rate struct {
	Name      string
	PerMinute int
}

// TooFast means that a rate's bucket is empty.
type TooFast struct{ Rate }

func (e TooFast) Error() string { return fmt.Sprintf("more than %d a minute", e.PerMinute) }

// Draw takes a token, or returns [TooFast]. It is for PostgreSQL.
func (s *Store) Draw(ctx context.Context, r Rate) error {
	return s.startAccepting(ctx, func(t *tx) error { return t.draw(r) })()
}

func (t *tx) draw(rates ...Rate) error {
	const withToken = `greatest(rates.refilled, now()) + make_interval(secs => ?2)`
	for _, r := range rates {
		drawn := t.exec(`INSERT INTO rates VALUES (?1, now() + make_interval(secs => ?2))
			ON CONFLICT (name) DO UPDATE SET refilled = `+withToken+` WHERE `+withToken+` <= now() + interval '60.001 seconds'`,
			fmt.Sprint(r.Name, "/", r.PerMinute), 60/float64(r.PerMinute))
		if drawn == 0 {
			return TooFast{r}
		}
	}
	return nil
}
