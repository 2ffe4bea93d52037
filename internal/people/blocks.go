package people

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
)

// Revoked says what a revocation did.
type Revoked struct {
	// Identities are the person's, all of which are blocked but the operator's.
	Identities []store.Identity
	// Named are those that connectors.json lists, and would admit but for the block.
	Named []string
	// Unseen means that nobody had been known by that name.
	Unseen bool
}

// Revoke blocks a person at once, however they were admitted, and takes away
// what pairing gave the identities that ref names.
func (p *People) Revoke(ctx context.Context, ref string) (r Revoked, err error) {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return r, err
	}
	defer unlock()
	connectors := p.connectors()
	found, err := p.Find(ctx, ref)
	name := config.PersonName(ref)
	if bot := botFor(connectors, name); errors.Is(err, errUnknown) && bot != "" && strings.Contains(ref, ":") {
		// A listed group or a tenant admits people who have yet to write.
		found, err = []store.Identity{{Identity: Identity(bot, UserOf(name)), Bot: bot}}, nil
		r.Unseen = true
	}
	if account := signOnNamed(name); errors.Is(err, errUnknown) && account != "" && connectors.OIDC.Issuer != "" {
		// So does a domain or a group, with people who have yet to sign on.
		found, err = []store.Identity{{Identity: account}}, nil
		r.Unseen = true
	}
	if err != nil {
		return r, err
	}
	if len(found) == 1 && found[0].Identity == LocalIdentity {
		return r, errors.New("the operator cannot be blocked: whoever can run parley on the data directory is an owner")
	}
	rows, err := p.stored(ctx, found)
	if err != nil {
		return r, err
	}
	err = p.store.Block(ctx, rows)
	p.dropCache()
	if err != nil {
		return r, err
	}
	p.store.RecordAct(ctx, "pair revoke", rows[0].Identity)
	r.Identities, err = p.Find(ctx, rows[0].Person)
	for _, k := range r.Identities {
		if isNamed(connectors, k.Identity) {
			r.Named = append(r.Named, k.Identity)
		}
	}
	return r, err
}

// signOnNamed returns the identity that a subject or an address stands for, or "" if the name is neither.
func signOnNamed(name string) string {
	address := strings.TrimPrefix(strings.TrimPrefix(name, tokenPrefix), signOnPrefix)
	switch {
	case strings.HasPrefix(address, "@"):
		return ""
	case strings.Contains(address, "@") && !strings.Contains(address, ":"):
		return signOnPrefix + foldAddress(address)
	case IsSignOn(name):
		return name
	}
	return ""
}

func isNamed(c config.Connectors, identity string) bool {
	for bot, rules := range c.Rules {
		if user, ok := UserAt(bot, identity); ok && slices.Contains(slices.Concat(rules.Owners, rules.AllowFrom), user) {
			return true
		}
	}
	return false
}

// Unblock lifts a person's block, and returns their identities as they then stand.
func (p *People) Unblock(ctx context.Context, ref string) ([]store.Identity, error) {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	found, err := p.Find(ctx, ref)
	if err != nil {
		return nil, err
	}
	err = p.store.Unblock(ctx, found[0].Person)
	p.dropCache()
	if errors.Is(err, store.ErrNotFound) {
		return nil, fmt.Errorf("%s is not blocked; `parley pair list` shows who is", ref)
	} else if err != nil {
		return nil, err
	}
	p.store.RecordAct(ctx, "pair unblock", found[0].Identity)
	if k := found[0]; IsSignOn(k.Identity) && k.SignOn.Account == "" && k.Person == p.FirstPerson(k.Identity) {
		// It would stand in the way of whoever signs on with that address.
		defer p.dropCache()
		return []store.Identity{{Identity: k.Identity}}, p.store.DeleteIdentity(ctx, k.Identity)
	}
	return p.Find(ctx, found[0].Person)
}
