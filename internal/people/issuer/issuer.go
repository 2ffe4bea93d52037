// Package issuer speaks OpenID Connect with the company's provider. It finds out who someone is, and leaves
// what they may do to package people. It touches only the network, through outbound.
package issuer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	callTimeout = 10 * time.Second
	// keepFor bounds how long a key that the issuer has withdrawn is trusted, while the issuer answers.
	keepFor    = time.Hour
	retryAfter = time.Minute
)

// ErrUnavailable means that the issuer did not answer as one, so nothing could be checked.
var ErrUnavailable = errors.New("the issuer cannot be used")

// A Client remembers an issuer's addresses and keys. Its zero value is ready, and calls nobody until it is used.
type Client struct {
	discovering singleflight.Group

	mu    sync.Mutex
	known discovery
}

type discovery struct {
	*oidc.Provider
	http    *http.Client
	issuer  string
	renewAt time.Time
}

func discover(ctx context.Context, issuer string) (discovery, error) {
	client := outbound.Client("")
	client.Timeout = callTimeout
	ctx = oidc.ClientContext(ctx, client)
	provider, err := oidc.NewProvider(ctx, issuer)
	var other *oidc.IssuerMismatchError
	if errors.As(err, &other) && Same(other.Discovered, issuer) {
		provider, err = oidc.NewProvider(ctx, other.Discovered)
	}
	if err != nil {
		return discovery{}, fmt.Errorf("%w: %.300s", ErrUnavailable, err.Error())
	}
	return discovery{provider, client, issuer, time.Now().Add(keepFor)}, nil
}

// Same reports whether two addresses are one issuer's, as people type them.
func Same(a, b string) bool { return strings.TrimSuffix(a, "/") == strings.TrimSuffix(b, "/") }

// Check asks an issuer for its description.
func Check(ctx context.Context, issuer string) error {
	_, err := discover(ctx, issuer)
	return err
}

// find goes on with what it knows of an issuer that has stopped answering.
func (c *Client) find(ctx context.Context, issuer string) (discovery, error) {
	c.mu.Lock()
	known := c.known
	c.mu.Unlock()
	if known.issuer == issuer && time.Now().Before(known.renewAt) {
		return known, nil
	}
	_, err, _ := c.discovering.Do(issuer, func() (any, error) {
		found, err := discover(context.WithoutCancel(ctx), issuer)
		if err != nil && known.issuer != issuer {
			return nil, err
		}
		if err != nil {
			found = known
			found.renewAt = time.Now().Add(retryAfter)
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.known = found
		return nil, nil
	})
	if err != nil {
		return discovery{}, err
	}
	return c.find(ctx, issuer)
}

func (d discovery) oauth(settings config.OIDC, redirect string) *oauth2.Config {
	var offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	_ = d.Claims(&offers) // an issuer need not list them
	scopes := slices.Clone(settings.Scopes)
	if slices.Contains(offers.Scopes, "groups") && !slices.Contains(scopes, "groups") {
		scopes = append(scopes, "groups")
	}
	endpoint := d.Endpoint()
	if settings.ClientSecret == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return &oauth2.Config{ClientID: settings.ClientID, ClientSecret: settings.ClientSecret, Endpoint: endpoint, RedirectURL: redirect, Scopes: scopes}
}

// verify checks a token's signature, issuer and lifetime, and that it is for one of the audiences.
func (d discovery) verify(ctx context.Context, raw string, audiences ...string) (*oidc.IDToken, error) {
	token, err := d.Verifier(&oidc.Config{SkipClientIDCheck: true}).Verify(ctx, raw)
	switch {
	case err != nil && strings.HasPrefix(err.Error(), "failed to verify signature: fetching keys"): // the library does not wrap it
		return nil, fmt.Errorf("%w: %.300s", ErrUnavailable, err.Error())
	case err != nil:
		return nil, err
	case !slices.ContainsFunc(audiences, func(audience string) bool { return slices.Contains(token.Audience, audience) }):
		return nil, fmt.Errorf("the token is for the audience %q, not %q", token.Audience, audiences)
	case token.Subject == "":
		return nil, errors.New("the token names no subject")
	}
	return token, nil
}

// An Attempt is the secrets of one sign-in, which the browser keeps until it comes back.
type Attempt struct{ State, Nonce, Verifier string }

// Begin returns the issuer's page for a new attempt, from which the browser is sent to redirect.
func (c *Client) Begin(ctx context.Context, settings config.OIDC, redirect string) (page string, a Attempt, err error) {
	d, err := c.find(ctx, settings.Issuer)
	if err != nil {
		return "", a, err
	}
	a = Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return d.oauth(settings, redirect).AuthCodeURL(a.State, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), a, nil
}

// Finish spends the code that an attempt came back with.
func (c *Client) Finish(ctx context.Context, settings config.OIDC, redirect string, a Attempt, code string) (Claims, error) {
	d, err := c.find(ctx, settings.Issuer)
	if err != nil {
		return Claims{}, err
	}
	ctx = oidc.ClientContext(ctx, d.http)
	grant, err := d.oauth(settings, redirect).Exchange(ctx, code, oauth2.VerifierOption(a.Verifier))
	if err != nil {
		return Claims{}, fmt.Errorf("the code could not be exchanged: %.300s", err.Error())
	}
	raw, _ := grant.Extra("id_token").(string)
	token, err := d.verify(ctx, raw, settings.ClientID)
	if err != nil {
		return Claims{}, err
	}
	if a.Nonce == "" || token.Nonce != a.Nonce {
		return Claims{}, errors.New("the ID token's nonce is not this sign-in's")
	}
	claims, err := claimsOf(token, settings)
	switch {
	case err != nil:
		return Claims{}, err
	case claims.party != "" && claims.party != settings.ClientID:
		return Claims{}, fmt.Errorf("the ID token was issued to the client %q", claims.party)
	case claims.hasVerdict && claims.hasGroups, d.UserInfoEndpoint() == "":
		return claims, nil
	}
	// The standard lets an issuer keep the rest for this call.
	info, err := d.UserInfo(ctx, oauth2.StaticTokenSource(grant))
	switch {
	case err != nil && claims.Describes():
		return claims, nil
	case err != nil:
		return Claims{}, fmt.Errorf("%w: its userinfo: %.300s", ErrUnavailable, err.Error())
	case info.Subject != token.Subject:
		return Claims{}, errors.New("the issuer's userinfo is of another subject")
	}
	err = claims.add(info.Claims, settings.GroupsClaim)
	return claims, err
}

// Bearer checks an access token.
func (c *Client) Bearer(ctx context.Context, settings config.OIDC, raw string) (Claims, error) {
	d, err := c.find(ctx, settings.Issuer)
	if err != nil {
		return Claims{}, err
	}
	token, err := d.verify(ctx, raw, settings.Audience...)
	if err != nil {
		return Claims{}, err
	}
	return claimsOf(token, settings)
}
