// Package grants keeps what lets a tool act as a person: their encrypted OAuth grants, the consents that
// they are being asked for, and the requests that go on once they agree. It touches only the store: a
// [Flow] speaks to the provider, and a [Host] to people.
package grants

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"

	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

// A Key names a grant, and the consent that leads to it. Its owner is a person.
type Key = store.VaultKey

// Host reaches people and their conversations.
type Host interface {
	// TellPrivately queues a remark for a user's private chat, with a button if url is set.
	TellPrivately(ctx context.Context, bot, user, remark, label, url string) error
	// Continue queues a turn, once for each key.
	Continue(ctx context.Context, key string, c toolcenter.Caller, message string) error
}

// A Flow is one provider's part in a consent that gives a grant of type G.
// The person reads its errors.
type Flow[G any] struct {
	// Poll waits for the outcome of a consent that has a device code.
	Poll func(ctx context.Context, c Consent) (*oauth2.Token, error)
	// Exchange redeems the query with which a browser came back.
	Exchange func(ctx context.Context, c Consent, query url.Values) (*oauth2.Token, error)
	// Accept makes the grant to store, or refuses the token.
	Accept func(ctx context.Context, c Consent, token *oauth2.Token) (G, error)
	// Lead returns the line that goes before a request as it is taken up again,
	// or why the grant does not serve it.
	Lead func(c Consent, g G, r Request) (string, error)
	// Granted, if set, hears that a grant has been stored. It must not block.
	Granted func()
}

// Options are a [Service]'s parts.
type Options struct {
	// GrantKind and ConsentKind name the two vaults.
	GrantKind, ConsentKind string
	Host                   Host
	Store                  *store.Store
	Box                    *secret.Box
	Redactor               *secret.Redactor
	Logger                 *slog.Logger
}

// A Service holds one provider's grants and consents. It is safe for concurrent use.
type Service[G any] struct {
	options  Options
	flow     Flow[G]
	grants   store.Vault[G]
	consents store.Vault[Consent]

	ctx      context.Context
	cancel   context.CancelFunc
	waiting  sync.WaitGroup
	watching sync.Once

	mu    sync.Mutex
	waits map[string]context.CancelFunc // by a consent's state
}

// New returns a service that is waiting for no consent yet.
func New[G any](o Options, flow Flow[G]) *Service[G] {
	s := &Service[G]{options: o, flow: flow, waits: map[string]context.CancelFunc{},
		grants:   store.Vault[G]{Store: o.Store, Box: o.Box, Kind: o.GrantKind},
		consents: store.Vault[Consent]{Store: o.Store, Box: o.Box, Kind: o.ConsentKind}}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s
}

// Close stops waiting for consents. [Service.Resume] takes them up again.
func (s *Service[G]) Close() {
	s.cancel()
	s.waiting.Wait()
}

// lock orders what is done with one grant and its consent, on all nodes.
func (s *Service[G]) lock(ctx context.Context, key Key) (unlock func(), err error) {
	return s.options.Store.Lock(ctx, fmt.Sprintf("%s/%x", s.options.GrantKind, sha256.Sum256([]byte(key.Owner+" "+key.Name))))
}

// Keys lists the grants.
func (s *Service[G]) Keys(ctx context.Context) ([]Key, error) { return s.grants.Keys(ctx) }

// Get returns a grant, or the zero value if there is none that can be opened.
func (s *Service[G]) Get(ctx context.Context, key Key) (G, error) {
	g, err := s.grants.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, secret.ErrWrongKey) {
		return g, nil
	}
	return g, err
}

// Update gives a grant to one caller at a time, since a refresh token may be
// good only once. A change is stored even if it comes with an error or ctx has ended.
func (s *Service[G]) Update(ctx context.Context, key Key, change func(*G) (changed bool, err error)) error {
	unlock, err := s.lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	g, err := s.Get(ctx, key)
	if err != nil {
		return err
	}
	changed, err := change(&g)
	if !changed {
		return err
	}
	return errors.Join(err, s.grants.Put(context.WithoutCancel(ctx), key, g))
}

// Revoke deletes a grant, and any consent that is open for it.
func (s *Service[G]) Revoke(ctx context.Context, key Key) error {
	unlock, err := s.lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	open, _ := s.consents.Get(ctx, key) // without one, nothing waits
	s.stopWaiting(open.State)
	return errors.Join(s.grants.Delete(ctx, key), s.consents.Delete(ctx, key))
}
