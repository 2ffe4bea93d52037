package store

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
)

// rereadWithin is how long reading the same thing again is still one act.
const rereadWithin = 10 * time.Minute

// An Act is something that an operator or an owner did.
type Act struct {
	At Time `json:"at"`
	// Actor is an identity, and Via the channel that they used.
	Actor   string `json:"identity"`
	Via     string `json:"channel"`
	Act     string `json:"act"`
	Subject string `json:"subject"`
}

type actorKey struct{}

// ActingAs returns a context under which acts are recorded as an identity's.
func ActingAs(ctx context.Context, identity, via string) context.Context {
	return context.WithValue(ctx, actorKey{}, Act{Actor: identity, Via: via})
}

// RecordAct commits an act that has been done. Its subject must hold no secret.
// A failure is only logged, since the act stands.
func (s *Store) RecordAct(ctx context.Context, act string, subject ...string) {
	s.recordAct(ctx, act, subject, 0)
}

// RecordReading is [Store.RecordAct] for a look at something, which a live page repeats.
func (s *Store) RecordReading(ctx context.Context, act string, subject ...string) {
	s.recordAct(ctx, act, subject, rereadWithin)
}

func (s *Store) recordAct(ctx context.Context, act string, subject []string, once time.Duration) {
	by, _ := ctx.Value(actorKey{}).(Act) // with none, Parley itself acted
	about := text.Line(strings.Join(subject, " "), 500)
	err := s.writer.do(context.WithoutCancel(ctx), func(t *tx) {
		t.exec(`INSERT INTO acts (at, actor, via, act, subject) SELECT ?1, ?2, ?3, ?4, ?5
			WHERE NOT EXISTS (SELECT 1 FROM acts WHERE at > ?6 AND at < ?7 AND actor = ?2 AND act = ?4 AND subject = ?5)`,
			now(), cmp.Or(by.Actor, "parley"), by.Via, act, about, now()-once.Milliseconds(), now()+once.Milliseconds())
	})
	if err != nil {
		s.logger.Error("an administrative act could not be recorded", "by", by.Actor, "act", act, "subject", about, "err", err)
	}
}

// Acts returns the newest acts, of one person unless that is empty, oldest first.
func (s *Store) Acts(ctx context.Context, person string, limit int) ([]Act, error) {
	acts, err := all(ctx, s, func(a *Act) []any { return []any{&a.At, &a.Actor, &a.Via, &a.Act, &a.Subject} },
		`SELECT at, actor, via, act, subject FROM acts
		WHERE ?1 = '' OR actor IN (SELECT identity FROM identities WHERE person = ?1) ORDER BY seq DESC LIMIT ?2`, person, limitOf(limit))
	slices.Reverse(acts)
	return acts, err
}

// CountAudit counts the tool calls and the acts from before a time.
func (s *Store) CountAudit(ctx context.Context, before time.Time) (int, error) {
	return one(ctx, s, column[int], `SELECT (SELECT count(*) FROM audit WHERE at < ?1) + (SELECT count(*) FROM acts WHERE at < ?1)`, before.UnixMilli())
}

// PruneAudit deletes them.
func (s *Store) PruneAudit(ctx context.Context, before time.Time) error {
	return s.writer.do(ctx, func(t *tx) { t.pruneAudit(before) })
}

func (t *tx) pruneAudit(before time.Time) {
	t.exec(`DELETE FROM audit WHERE at < ?`, before.UnixMilli())
	t.exec(`DELETE FROM acts WHERE at < ?`, before.UnixMilli())
}
