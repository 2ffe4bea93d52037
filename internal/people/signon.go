package people

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people/issuer"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const signOnPrefix = "oidc:"

// ErrNotAdmitted means that the issuer vouches for someone who has no role here.
var ErrNotAdmitted = errors.New("this account is not admitted")

// IsSignOn reports whether an identity is an account at the issuer.
func IsSignOn(identity string) bool { return strings.HasPrefix(identity, signOnPrefix) }

// Issuer returns the client of whichever issuer is configured.
func (p *People) Issuer() *issuer.Client { return &p.issuer }

// signOnRole is the role that the settings give to what the issuer last said of someone.
func signOnRole(settings config.OIDC, s store.SignOn) toolcenter.Role {
	if s.Account == "" || !issuer.Same(s.Issuer, settings.Issuer) {
		return ""
	}
	matches := func(rule string) bool {
		if group, isGroup := strings.CutPrefix(rule, config.GroupPrefix); isGroup {
			return slices.Contains(strings.Split(s.Groups, "\n"), group)
		}
		at := strings.LastIndexByte(s.Email, '@')
		return at > 0 && (rule == s.Email || rule == s.Email[at:])
	}
	switch {
	case slices.ContainsFunc(settings.Owners, matches):
		return toolcenter.Owner
	case slices.ContainsFunc(settings.AllowFrom, matches):
		return toolcenter.Member
	}
	return ""
}

// addressesOf lists a sign-on's present and former addresses, so that changing one lifts no rule or budget.
func addressesOf(s store.SignOn) []string {
	former := slices.DeleteFunc(strings.Fields(s.Addresses), func(address string) bool { return address == s.Email })
	return append(former, strings.Fields(s.Email)...)
}

// signOnNames are the names by which rules and budgets know someone with a
// sign-on, on each of their identities. Anyone can join a chat account, so that must lift nothing either.
func signOnNames(s store.SignOn, linked []store.Identity) (names []string) {
	if s.Account == "" {
		return nil
	}
	for _, k := range linked {
		if k.Bot != "" {
			names = append(names, k.Identity, shortIdentity(k.Identity))
		}
	}
	if !strings.ContainsFunc(s.Account, unicode.IsSpace) {
		names = append(names, s.Account)
	}
	for _, address := range addressesOf(s) {
		names = append(names, signOnPrefix+address)
	}
	return names
}

// foldAddress lowers ASCII letters only, since other letters can lower into them, as the Kelvin sign does.
func foldAddress(address string) string {
	return strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII {
			return r
		}
		return unicode.ToLower(r)
	}, address)
}

var subjectEscaper = strings.NewReplacer("%", "%25", "@", "%40")

// accountOf names the claims' subject. Since "oidc:ADDRESS" stands for a verified
// address, a subject keeps its "@" only if it was that address when it first came.
func (p *People) accountOf(ctx context.Context, claims issuer.Claims) (string, error) {
	plain, escaped := signOnPrefix+claims.Subject, signOnPrefix+subjectEscaper.Replace(claims.Subject)
	if plain == escaped || strings.Contains(claims.Subject, "%") {
		return escaped, nil
	}
	for _, account := range []string{plain, escaped} {
		known, err := p.lookup(ctx, account)
		if err != nil || known.SignOn.Account == account {
			return account, err
		}
	}
	if claims.Verified && foldAddress(claims.Email) == foldAddress(claims.Subject) {
		return plain, nil
	}
	return escaped, nil
}

func (p *People) signOnOf(ctx context.Context, claims issuer.Claims) (store.SignOn, error) {
	account, err := p.accountOf(ctx, claims)
	groups := slices.DeleteFunc(slices.Sorted(slices.Values(claims.Groups)), func(group string) bool { return strings.Contains(group, "\n") })
	s := store.SignOn{Account: account, Issuer: claims.Issuer, Groups: strings.Join(groups, "\n"), Stated: claims.Stated.Unix()}
	if claims.Verified && !strings.ContainsFunc(claims.Email, unicode.IsSpace) {
		s.Email = foldAddress(claims.Email)
	}
	return s, err
}

// keepSignOn stores what the issuer says of someone who is admitted by it, or has been before.
func (p *People) keepSignOn(ctx context.Context, s store.SignOn, name string) error {
	unlock, err := p.lockChanges(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	known, err := p.lookup(ctx, s.Account)
	if err != nil {
		return err
	}
	before := known.SignOn
	isNew := before.Account != s.Account
	switch {
	case isNew && signOnRole(p.connectors().OIDC, s) == "":
		return ErrNotAdmitted
	case !isNew && !issuer.Same(before.Issuer, s.Issuer) && (s.Email == "" || s.Email != before.Email):
		return fmt.Errorf("%w: %s is someone else, who signed in at %s", ErrNotAdmitted, s.Account, before.Issuer)
	}
	if s.Email != "" && (isNew || s.Email != before.Email) {
		blocked, err := p.store.AddressBlocked(ctx, s.Email)
		if err != nil {
			return err
		}
		if blocked {
			return fmt.Errorf("%w: %s is blocked", ErrNotAdmitted, s.Email)
		}
	}
	known.SignOn = s
	known.Name = text.Line(cmp.Or(name, known.Name, s.Email, s.Account), 64)
	defer p.dropCache()
	return p.store.SaveSignOn(ctx, known.Identity)
}

// signedOn returns an account's caller, or [ErrNotAdmitted] if it has no role now.
func (p *People) signedOn(ctx context.Context, account string) (toolcenter.Caller, error) {
	p.node.CatchUp(ctx)
	known, err := p.lookup(ctx, account)
	if err != nil {
		return toolcenter.Caller{}, err
	}
	c, err := p.signIn(ctx, account, known.Name)
	if errors.Is(err, ErrBadToken) {
		err = ErrNotAdmitted
	}
	return c, err
}

// VisitBySignOn returns the secret of a visit for someone whom the issuer has just vouched for.
func (p *People) VisitBySignOn(ctx context.Context, claims issuer.Claims) (string, error) {
	s, err := p.signOnOf(ctx, claims)
	if err != nil {
		return "", err
	}
	if err := p.keepSignOn(ctx, s, claims.Name); err != nil {
		return "", err
	}
	if _, err := p.signedOn(ctx, s.Account); err != nil {
		return "", err
	}
	return p.addVisit(ctx, store.Visit{Identity: s.Account}, VisitLifetime)
}

// Bearers are the people of the MCP ports, which also take the issuer's access tokens. The console does not.
type Bearers struct{ *People }

// A BadAccessToken says why one is refused. It is an [ErrBadToken].
type BadAccessToken struct{ Cause error }

func (e BadAccessToken) Error() string { return e.Cause.Error() }

func (e BadAccessToken) Unwrap() []error { return []error{ErrBadToken, e.Cause} }

// Authenticate returns the caller that a token of either kind stands for.
func (b Bearers) Authenticate(ctx context.Context, secret string) (toolcenter.Caller, error) {
	settings := b.connectors().OIDC
	if !settings.TakesTokens() || strings.Count(secret, ".") != 2 {
		return b.People.Authenticate(ctx, secret)
	}
	claims, err := b.issuer.Bearer(ctx, settings, secret)
	if errors.Is(err, issuer.ErrUnavailable) {
		return toolcenter.Caller{}, err
	}
	if err != nil {
		return toolcenter.Caller{}, BadAccessToken{err}
	}
	c, err := b.withClaims(ctx, claims)
	if errors.Is(err, ErrNotAdmitted) {
		err = BadAccessToken{err}
	}
	return c, err
}

// withClaims lets an access token renew a sign-on, unless it says nothing of the person or is older than what is known.
func (p *People) withClaims(ctx context.Context, claims issuer.Claims) (toolcenter.Caller, error) {
	s, err := p.signOnOf(ctx, claims)
	if err != nil {
		return toolcenter.Caller{}, err
	}
	known, err := p.lookup(ctx, s.Account)
	if err != nil {
		return toolcenter.Caller{}, err
	}
	before := known.SignOn
	if !claims.Unverified() && issuer.Same(before.Issuer, s.Issuer) && (claims.Email == "" || foldAddress(claims.Email) == before.Email) {
		s.Email = before.Email
	}
	s.Addresses = before.Addresses
	if claims.Describes() && s.Stated >= before.Stated && s != before {
		if err := p.keepSignOn(ctx, s, claims.Name); err != nil {
			return toolcenter.Caller{}, err
		}
	}
	if claims.Describes() && signOnRole(p.connectors().OIDC, s) == "" {
		return toolcenter.Caller{}, ErrNotAdmitted
	}
	return p.signedOn(ctx, s.Account)
}
