package mcpclient

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/grants"
	"github.com/parley/parley/internal/transport/outbound"
)

// The SDK's handler keeps a login's PKCE verifier to itself, in memory. A
// person's consent must outlast a restart, so its two halves are taken apart here.

// beginLogin finds a server's authorization server from its challenge, and makes the link to it.
func (s *server) beginLogin(ctx context.Context, redirectURL string, challenge []string, had grant) (grants.Consent, error) {
	endpoint, err := url.Parse(s.settings.URL)
	if err != nil {
		return grants.Consent{}, err
	}
	base, err := s.transport()
	if err != nil {
		return grants.Consent{}, err
	}
	defer base.CloseIdleConnections()
	a := newAlias(endpoint, base)
	if had.Wanted != nil {
		challenge = had.Wanted
	}
	client, err := s.discoverClient(ctx, a, redirectURL, challenge, had.Config.Scopes)
	if err != nil {
		return grants.Consent{}, errors.New(a.reveal(err.Error()))
	}
	c := grants.Consent{State: rand.Text(), Verifier: oauth2.GenerateVerifier(), Expires: time.Now().Add(grants.Lifetime),
		Subject: s.name, Scopes: client.Config.Scopes, Client: client}
	c.Link = client.Config.AuthCodeURL(c.State, oauth2.S256ChallengeOption(c.Verifier), oauth2.SetAuthURLParam("resource", client.Resource))
	return c, nil
}

func (s *server) discoverClient(ctx context.Context, a alias, redirectURL string, challenge, hadScopes []string) (*grants.Client, error) {
	web := &http.Client{Transport: a, Timeout: oauthTimeout}
	var hidden []string
	for _, value := range challenge {
		hidden = append(hidden, a.hide(value))
	}
	challenges, err := oauthex.ParseWWWAuthenticate(hidden)
	if err != nil {
		return nil, fmt.Errorf("the server's WWW-Authenticate header cannot be read: %w", err)
	}
	resource, err := findResource(ctx, web, a.hide(s.settings.URL), challenges)
	if err != nil {
		return nil, err
	}
	issuer := resource.AuthorizationServers[0]
	meta, err := auth.GetAuthServerMetadata(ctx, issuer, web)
	if err != nil {
		return nil, fmt.Errorf("the authorization server's metadata cannot be read: %w", err)
	}
	if meta == nil { // the paths of MCP's 2025-03-26 revision
		meta = &oauthex.AuthServerMeta{Issuer: issuer, AuthorizationEndpoint: issuer + "/authorize", TokenEndpoint: issuer + "/token", RegistrationEndpoint: issuer + "/register"}
	}
	config, err := s.register(ctx, web, meta, redirectURL)
	if err != nil {
		return nil, err
	}
	config.RedirectURL = redirectURL
	config.Endpoint.AuthURL = a.reveal(meta.AuthorizationEndpoint)
	config.Endpoint.TokenURL = a.reveal(meta.TokenEndpoint)

	scopes := resource.ScopesSupported
	if i := slices.IndexFunc(challenges, func(c oauthex.Challenge) bool { return c.Scheme == "bearer" && c.Params["scope"] != "" }); i >= 0 {
		scopes = strings.Fields(challenges[i].Params["scope"])
	}
	scopes = slices.Concat(scopes, hadScopes)
	if s.settings.OAuth.Scopes != nil {
		scopes = slices.Clone(s.settings.OAuth.Scopes)
	}
	if slices.Contains(meta.ScopesSupported, "offline_access") {
		scopes = append(scopes, "offline_access")
	}
	for _, scope := range scopes {
		scope = a.reveal(scope)
		if !slices.Contains(config.Scopes, scope) {
			config.Scopes = append(config.Scopes, scope)
		}
	}
	return &grants.Client{Config: config, Resource: a.reveal(resource.Resource), Issuer: a.reveal(meta.Issuer), NamesIssuer: meta.AuthorizationResponseIssParameterSupported}, nil
}

// register returns our credentials at an authorization server, in MCP's order of preference.
func (s *server) register(ctx context.Context, web *http.Client, meta *oauthex.AuthServerMeta, redirectURL string) (oauth2.Config, error) {
	switch o := s.settings.OAuth; {
	case o.ClientMetadataURL != "" && meta.ClientIDMetadataDocumentSupported:
		return oauth2.Config{ClientID: o.ClientMetadataURL}, nil
	case o.ClientID != "":
		config := oauth2.Config{ClientID: o.ClientID, ClientSecret: o.ClientSecret}
		if slices.Contains(meta.TokenEndpointAuthMethodsSupported, "client_secret_post") {
			config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
		} else if slices.Contains(meta.TokenEndpointAuthMethodsSupported, "client_secret_basic") {
			config.Endpoint.AuthStyle = oauth2.AuthStyleInHeader
		}
		return config, nil
	case meta.RegistrationEndpoint == "":
		return oauth2.Config{}, errors.New(`the server registers no clients by itself; register one there, and give the entry its "oauth": {"clientId": ...}`)
	}
	kind := "web"
	if u, err := url.Parse(redirectURL); err == nil && isLoopback(u.Hostname()) {
		kind = "native"
	}
	client, err := oauthex.RegisterClient(ctx, meta.RegistrationEndpoint, &oauthex.ClientRegistrationMetadata{ClientName: "Parley",
		ApplicationType: kind, RedirectURIs: []string{redirectURL}, GrantTypes: []string{"authorization_code", "refresh_token"}}, web)
	if err != nil {
		return oauth2.Config{}, fmt.Errorf("the server did not register us as a client: %w", err)
	}
	config := oauth2.Config{ClientID: client.ClientID, ClientSecret: client.ClientSecret, Endpoint: oauth2.Endpoint{AuthStyle: oauth2.AuthStyleInHeader}}
	if client.TokenEndpointAuthMethod == "none" || client.TokenEndpointAuthMethod == "client_secret_post" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return config, nil
}

// exchange redeems the query with which the browser came back.
func (m *Manager) exchange(ctx context.Context, c grants.Consent, query url.Values) (*oauth2.Token, error) {
	s, err := m.global(c.Subject)
	if err != nil {
		return nil, errors.New("the server has been removed or switched off")
	}
	if issuer := query.Get("iss"); issuer != c.Client.Issuer && (issuer != "" || c.Client.NamesIssuer) {
		return nil, errors.New("the answer does not name the issuer that was asked")
	}
	base, err := s.transport()
	if err != nil {
		return nil, err
	}
	defer base.CloseIdleConnections()
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: base, Timeout: oauthTimeout})
	token, err := c.Client.Config.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(c.Verifier), oauth2.SetAuthURLParam("resource", c.Client.Resource))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		reason := cmp.Or(strings.TrimSpace(refusal.ErrorCode+" "+refusal.ErrorDescription), refusal.Response.Status)
		return nil, errors.New("the token exchange was refused: " + text.Code(text.Line(reason, 200)))
	} else if err != nil {
		return nil, errors.New("the token exchange failed: " + outbound.Explain(err))
	}
	return token, nil
}

func newGrant(c grants.Consent, token *oauth2.Token) grant {
	return grant{ID: rand.Text(), Config: c.Client.Config, Token: token, Resource: c.Client.Resource}
}

// probe returns the challenge with which a server meets a request that has no credentials.
func (s *server) probe(ctx context.Context) ([]string, error) {
	base, err := s.transport()
	if err != nil {
		return nil, err
	}
	defer base.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, oauthTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, s.settings.URL, strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"ping"}`))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	resp, err := base.RoundTrip(req)
	if err != nil {
		return nil, errors.New("the server cannot be reached: " + outbound.Explain(err))
	}
	defer resp.Body.Close()
	return resp.Header.Values("WWW-Authenticate"), nil
}
