package people

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	linkLifetime = time.Hour
	// VisitLifetime is how long a sign-in to the console lasts.
	VisitLifetime = 30 * 24 * time.Hour
)

// ErrNoVisit means that a link or a sign-in has been used, has expired or was never made.
var ErrNoVisit = errors.New("the visit has ended")

func (p *People) addVisit(ctx context.Context, v store.Visit, lifetime time.Duration) (secret string, err error) {
	secret = strings.ToLower(rand.Text())
	v.Hash = hashOf(secret)
	v.Expires.Time = time.Now().Add(lifetime)
	return secret, p.store.AddVisit(ctx, v)
}

// NewLink returns a code that signs the operator in once.
func (p *People) NewLink(ctx context.Context) (string, error) {
	return p.addVisit(ctx, store.Visit{Identity: LocalIdentity, Link: true}, linkLifetime)
}

// VisitByLink spends a link's code, and returns the secret of a new visit.
func (p *People) VisitByLink(ctx context.Context, code string) (string, error) {
	v, err := p.store.Visit(ctx, hashOf(code))
	if err == nil && v.Link {
		err = p.store.EndVisit(ctx, v.Hash)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && !v.Link {
		return "", ErrNoVisit
	}
	if err != nil {
		return "", err
	}
	return p.addVisit(ctx, store.Visit{Identity: v.Identity}, VisitLifetime)
}

// VisitByToken returns the secret of a visit that ends with the token.
func (p *People) VisitByToken(ctx context.Context, token string) (string, error) {
	c, err := p.Authenticate(ctx, token)
	if err != nil {
		return "", err
	}
	return p.addVisit(ctx, store.Visit{Identity: c.Identity, Proof: hashOf(token)}, VisitLifetime)
}

// Visitor returns whom a visit's secret stands for now.
func (p *People) Visitor(ctx context.Context, secret string) (toolcenter.Caller, error) {
	v, err := p.store.Visit(ctx, hashOf(secret))
	switch {
	case errors.Is(err, store.ErrNotFound), v.Link:
		return toolcenter.Caller{}, ErrNoVisit
	case err != nil:
		return toolcenter.Caller{}, err
	case v.Identity == LocalIdentity:
		return p.Local(ctx)
	case IsSignOn(v.Identity):
		return p.signedOn(ctx, v.Identity)
	}
	return p.withToken(ctx, v.Proof)
}

// EndVisit signs out.
func (p *People) EndVisit(ctx context.Context, secret string) error {
	if err := p.store.EndVisit(ctx, hashOf(secret)); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
