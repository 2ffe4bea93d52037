package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	loginTimeout = 10 * time.Minute
	oauthTimeout = 30 * time.Second
)

// A grant is a server's login. It is stored encrypted, under the server's URL.
type grant struct {
	Config oauth2.Config `json:"config"`
	Token  *oauth2.Token `json:"token"`
	// Resource names the server that the tokens are for.
	Resource string `json:"resource"`
	// Wanted is the challenge by which the server asked for more scopes, for the next login.
	Wanted []string `json:"wanted,omitempty"`
}

// loginState lets one request at a time refresh, as a refresh token may be good
// only once. All entries with one URL share it.
type loginState struct {
	mu        sync.Mutex
	loaded    bool
	grant     grant
	challenge []string
}

func (m *Manager) loginFor(key serverKey, address string) *loginState {
	if key.conversation != "" {
		return &loginState{}
	}
	state, _ := m.loginStates.LoadOrStore(address, &loginState{})
	return state.(*loginState)
}

func (s *server) grantKey() store.VaultKey { return store.VaultKey{Name: s.settings.URL} }

func (s *server) loadGrantLocked(ctx context.Context) {
	if s.login.loaded || s.conversation != "" { // a session's server never gets the operator's login
		return
	}
	g, err := s.manager.grants.Get(ctx, s.grantKey())
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		s.manager.options.Logger.Warn("an MCP server's login cannot be read", "server", s.name, "err", err)
	}
	s.login.grant = g
	s.login.loaded = ctx.Err() == nil
	if g.Token != nil {
		s.manager.options.Redactor.Add(g.Token.AccessToken, g.Token.RefreshToken)
	}
}

func (s *server) saveGrantLocked(ctx context.Context, g grant) error {
	s.login.grant = g
	s.login.loaded = true
	if g.Token != nil {
		s.manager.options.Redactor.Add(g.Token.AccessToken, g.Token.RefreshToken)
	}
	return s.manager.grants.Put(ctx, s.grantKey(), g)
}

// accessToken returns the login's token, refreshed if it has expired or is the
// one just refused. It is empty if there is no login.
func (s *server) accessToken(ctx context.Context, refused string) (string, error) {
	s.login.mu.Lock()
	defer s.login.mu.Unlock()
	s.loadGrantLocked(ctx)
	g := s.login.grant
	if g.Token == nil {
		return "", nil
	}
	// Token.Valid calls a token expired ten seconds early. Each request would then
	// replace a short-lived one, and so void it for the others in flight.
	expired := !g.Token.Expiry.IsZero() && time.Now().After(g.Token.Expiry)
	if !expired && g.Token.AccessToken != refused || g.Token.RefreshToken == "" {
		return g.Token.AccessToken, nil
	}
	base, err := s.transport()
	if err != nil {
		return "", err
	}
	defer base.CloseIdleConnections()
	// Not under ctx: a refresh that is abandoned may spend the token.
	refreshing := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Transport: base, Timeout: oauthTimeout})
	// MCP wants the resource in every token request, and oauth2's own refresh cannot add one.
	refresh := clientcredentials.Config{ClientID: g.Config.ClientID, ClientSecret: g.Config.ClientSecret, TokenURL: g.Config.Endpoint.TokenURL, AuthStyle: g.Config.Endpoint.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Token.RefreshToken}, "resource": {g.Resource}}}
	token, err := refresh.Token(refreshing)
	var refusal *oauth2.RetrieveError
	switch {
	case errors.As(err, &refusal) && refusal.Response.StatusCode < 500 && refusal.Response.StatusCode != http.StatusTooManyRequests:
		token = nil // the login is over, and the server's next answer says so
	case err != nil:
		return "", errors.New("the login could not be refreshed just now: " + outbound.Explain(err))
	}
	g.Token = token
	return cmp.Or(token, &oauth2.Token{}).AccessToken, s.saveGrantLocked(context.WithoutCancel(ctx), g)
}

// needLogin remembers the server's challenge, and words its refusal.
func (s *server) needLogin(resp *http.Response) error {
	if s.conversation != "" {
		return fmt.Errorf(`the server answered %s; check the entry's "headers"`, resp.Status)
	}
	s.login.mu.Lock()
	defer s.login.mu.Unlock()
	s.login.challenge = resp.Header.Values("WWW-Authenticate")
	var err error
	if g := s.login.grant; resp.StatusCode == http.StatusForbidden || strings.Contains(strings.Join(s.login.challenge, ""), "scope=") {
		g.Wanted = s.login.challenge
		err = s.saveGrantLocked(s.ctx, g)
	}
	return errors.Join(fmt.Errorf("the server answered %s; the owner should run `parley mcp login %s`, or check the entry's \"headers\"", resp.Status, s.name), err)
}

// Logout forgets the login for a URL, unless an entry of mcp.json still has that URL.
func (m *Manager) Logout(ctx context.Context, address string) error {
	for _, settings := range m.options.Config().MCP.Servers {
		if settings.URL == address {
			return nil
		}
	}
	m.loginStates.Delete(address)
	return m.grants.Delete(ctx, store.VaultKey{Name: address})
}

// CallbackPort returns the port that a server's redirect URL must have, or 0 for any.
func (m *Manager) CallbackPort(name string) (int, error) {
	s, err := m.global(name)
	if err != nil {
		return 0, err
	}
	return s.settings.OAuth.CallbackPort, nil
}

// Login signs in to a global server. visit gets the address to open in any
// browser; [Manager.FinishLogin] then takes the one that the browser ends up at.
func (m *Manager) Login(ctx context.Context, name, redirectURL string, visit func(url string) error) error {
	s, err := m.global(name)
	if err != nil {
		return err
	}
	endpoint, err := url.Parse(s.settings.URL)
	if err != nil || s.settings.URL == "" {
		return fmt.Errorf("%s has no URL, so there is nothing to log in to", name)
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if err := s.test(ctx); errors.As(err, new(unreachable)) { // any other outcome has shown its challenge
		return err
	}
	base, err := s.transport()
	if err != nil {
		return err
	}
	defer base.CloseIdleConnections()
	a := newAlias(endpoint, base)
	s.login.mu.Lock()
	challenge := s.login.challenge
	had := s.login.grant
	s.login.mu.Unlock()
	if had.Wanted != nil {
		challenge = had.Wanted
	}

	settings := s.handlerConfig(redirectURL, had)
	settings.Client = &http.Client{Transport: a, Timeout: oauthTimeout}
	var resource string
	settings.AuthorizationCodeFetcher = func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
		address, err := url.Parse(a.reveal(args.URL))
		if err != nil {
			return nil, err
		}
		resource = address.Query().Get("resource")
		result, err := m.awaitConsent(ctx, address, visit)
		if err == nil {
			result.Iss = a.hide(result.Iss)
		}
		return result, err
	}
	settings.NewTokenSource = func(ctx context.Context, c *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
		g := grant{Config: *c, Token: token, Resource: resource}
		g.Config.Endpoint.TokenURL = a.reveal(c.Endpoint.TokenURL)
		s.login.mu.Lock()
		defer s.login.mu.Unlock()
		return oauth2.StaticTokenSource(token), s.saveGrantLocked(ctx, g)
	}
	handler, err := auth.NewAuthorizationCodeHandler(settings)
	if err != nil {
		return err
	}
	var hidden []string
	for _, value := range challenge {
		hidden = append(hidden, a.hide(value))
	}
	named, hidden := findResource(ctx, settings.Client, a.hide(s.settings.URL), hidden)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, named, nil)
	if err != nil {
		return err
	}
	header := http.Header{"Www-Authenticate": hidden}
	if err := handler.Authorize(ctx, req, &http.Response{StatusCode: http.StatusUnauthorized, Header: header, Body: http.NoBody}); err != nil {
		return errors.New("the login failed: " + a.reveal(err.Error()))
	}
	return s.test(ctx)
}

func (s *server) handlerConfig(redirectURL string, had grant) *auth.AuthorizationCodeHandlerConfig {
	o := s.settings.OAuth
	c := &auth.AuthorizationCodeHandlerConfig{RedirectURL: redirectURL, RequestRefreshToken: true, AcceptUnadvertisedIss: true,
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "Parley", RedirectURIs: []string{redirectURL}, GrantTypes: []string{"authorization_code", "refresh_token"}}},
		ScopeFilter: func(discovered []string) []string {
			if o.Scopes != nil {
				return o.Scopes
			}
			return slices.Concat(discovered, had.Config.Scopes)
		},
	}
	if o.ClientMetadataURL != "" {
		c.ClientIDMetadataDocumentConfig = &auth.ClientIDMetadataDocumentConfig{URL: o.ClientMetadataURL}
	}
	if o.ClientID != "" {
		c.PreregisteredClient = &oauthex.ClientCredentials{ClientID: o.ClientID}
		if o.ClientSecret != "" {
			c.PreregisteredClient.ClientSecretAuth = &oauthex.ClientSecretAuth{ClientSecret: o.ClientSecret}
		}
	}
	return c
}

func (m *Manager) awaitConsent(ctx context.Context, address *url.URL, visit func(string) error) (*auth.AuthorizationResult, error) {
	state := address.Query().Get("state")
	returned := make(chan url.Values, 1)
	m.logins.Store(state, returned)
	defer m.logins.Delete(state)
	if err := visit(address.String()); err != nil {
		return nil, err
	}
	select {
	case q := <-returned:
		if q.Has("error") {
			return nil, fmt.Errorf("consent was not given: %s %s", q.Get("error"), q.Get("error_description"))
		}
		return &auth.AuthorizationResult{Code: q.Get("code"), State: state, Iss: q.Get("iss")}, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("no consent came within %v", loginTimeout)
	}
}

// FinishLogin takes the address that the browser was sent to after consent.
func (m *Manager) FinishLogin(address string) error {
	if u, err := url.Parse(strings.TrimSpace(address)); err == nil {
		if returned, ok := m.logins.LoadAndDelete(u.Query().Get("state")); ok {
			returned.(chan url.Values) <- u.Query()
			return nil
		}
	}
	return errors.New("that is not the address of this login; paste all of what the browser's address bar shows")
}
