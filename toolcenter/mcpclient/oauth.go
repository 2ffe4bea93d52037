package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/grants"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	loginTimeout = grants.Lifetime
	oauthTimeout = 30 * time.Second
)

// A grant is a server's login. It is stored encrypted, under the server's URL
// and its person. The operator's has no person.
type grant struct {
	// ID changes with each login, and not with a refresh.
	ID     string        `json:"id,omitempty"`
	Config oauth2.Config `json:"config"`
	Token  *oauth2.Token `json:"token"`
	// Resource names the server that the tokens are for.
	Resource string `json:"resource"`
	// Wanted is the challenge by which the server asked for more scopes, for the next login.
	Wanted []string `json:"wanted,omitempty"`
}

// expired is exact. Token.Valid calls a token expired ten seconds early: each request
// would then replace a short-lived one, and so void it for the others in flight.
func (g grant) expired() bool { return !g.Token.Expiry.IsZero() && time.Now().After(g.Token.Expiry) }

func (g grant) usable() bool { return g.Token != nil && (g.Token.RefreshToken != "" || !g.expired()) }

// loginState is what the operator's entries with one URL share.
type loginState struct {
	// absent saves looking for a login that is known not to be there.
	absent    atomic.Bool
	challenge atomic.Pointer[[]string]
}

func (m *Manager) loginFor(key serverKey, address string) *loginState {
	if key.conversation != "" {
		return &loginState{}
	}
	state, _ := m.loginStates.LoadOrStore(address, &loginState{})
	return state.(*loginState)
}

func (s *server) grantKey() grants.Key { return grants.Key{Owner: s.person, Name: s.settings.URL} }

// accessToken returns the login's token, refreshed if it has expired or is the
// one just refused. It is empty if the server needs or has no login. Neither a
// session's server nor a person's ever gets the operator's.
func (s *server) accessToken(ctx context.Context, refused string) (token string, err error) {
	if s.conversation != "" || s.login.absent.Load() || s.person != "" && !s.pattern.takesLogin() {
		return "", nil
	}
	err = s.manager.grants.Update(ctx, s.grantKey(), func(g *grant) (changed bool, err error) {
		if g.Token != nil && g.Token.RefreshToken != "" && (g.expired() || g.Token.AccessToken == refused) {
			if err := s.refresh(g); err != nil {
				return false, err
			}
			changed = true
		}
		if g.Token != nil {
			token = g.Token.AccessToken
			s.manager.options.Redactor.Add(token, g.Token.RefreshToken)
		}
		s.login.absent.Store(g.Token == nil && s.person == "")
		return changed, nil
	})
	if err == nil && token == "" && s.person != "" {
		err = errNeedsConsent
	}
	return token, err
}

// refresh replaces a grant's token, or takes it away if the login is over.
func (s *server) refresh(g *grant) error {
	base, err := s.transport()
	if err != nil {
		return err
	}
	defer base.CloseIdleConnections()
	// Not under a request's context: a refresh that is abandoned may spend the token.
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
		return errors.New("the login could not be refreshed just now: " + outbound.Explain(err))
	}
	g.Token = token
	return nil
}

// needLogin remembers the server's challenge, and words its refusal.
func (s *server) needLogin(resp *http.Response) error {
	if s.conversation != "" {
		return fmt.Errorf(`the server answered %s; check the entry's "headers"`, resp.Status)
	}
	if s.person != "" && !s.pattern.takesLogin() {
		return fmt.Errorf("the server answered %s; the user should set %s anew on the console's Accounts page, and never in a chat", resp.Status, strings.Join(config.PersonValues(s.pattern.settings), ", "))
	}
	challenge := resp.Header.Values("WWW-Authenticate")
	s.login.challenge.Store(&challenge)
	var err error
	if resp.StatusCode == http.StatusForbidden || strings.Contains(strings.Join(challenge, ""), "scope=") {
		err = s.manager.grants.Update(s.ctx, s.grantKey(), func(g *grant) (bool, error) {
			g.Wanted = challenge
			return s.person == "" || g.ID != "", nil // a person's that was just removed stays so
		})
	}
	if s.person != "" {
		return errors.Join(errNeedsConsent, err)
	}
	return errors.Join(fmt.Errorf("the server answered %s; the owner should run `parley mcp login %s`, or check the entry's \"headers\"", resp.Status, s.name), err)
}

// Logout forgets everyone's logins for a URL, unless an entry of mcp.json still has that URL.
func (m *Manager) Logout(ctx context.Context, address string) error {
	for _, settings := range m.options.Config().MCP.Servers {
		if settings.URL == address {
			return nil
		}
	}
	m.loginStates.Delete(address)
	keys, err := m.grants.Keys(ctx)
	for _, key := range keys {
		if key.Name == address {
			err = errors.Join(err, m.grants.Revoke(ctx, key))
		}
	}
	return err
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
	if s.isPattern {
		return fmt.Errorf("%s uses each person's own account; send /connect in a chat, or open the console's Accounts page", name)
	}
	if s.settings.URL == "" {
		return fmt.Errorf("%s has no URL, so there is nothing to log in to", name)
	}
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	if err := s.test(ctx); errors.As(err, new(unreachable)) { // any other outcome has shown its challenge
		return err
	}
	if err := m.logIn(ctx, s, redirectURL, visit); err != nil {
		return fmt.Errorf("the login failed: %w", err)
	}
	return s.test(ctx)
}

func (m *Manager) logIn(ctx context.Context, s *server, redirectURL string, visit func(string) error) error {
	had, err := m.grants.Get(ctx, s.grantKey())
	if err != nil {
		return err
	}
	c, err := s.beginLogin(ctx, redirectURL, *cmp.Or(s.login.challenge.Load(), new([]string)), had)
	if err != nil {
		return err
	}
	query, err := m.awaitConsent(ctx, c, visit)
	if err != nil {
		return err
	}
	token, err := m.exchange(ctx, c, query)
	if err != nil {
		return err
	}
	return m.grants.Update(ctx, s.grantKey(), func(g *grant) (bool, error) {
		*g = newGrant(c, token)
		s.login.absent.Store(false)
		return true, nil
	})
}

func (m *Manager) awaitConsent(ctx context.Context, c grants.Consent, visit func(string) error) (url.Values, error) {
	returned := make(chan url.Values, 1)
	m.logins.Store(c.State, returned)
	defer m.logins.Delete(c.State)
	if err := visit(c.Link); err != nil {
		return nil, err
	}
	select {
	case q := <-returned:
		if q.Has("error") {
			return nil, fmt.Errorf("consent was not given: %s %s", q.Get("error"), q.Get("error_description"))
		}
		return q, nil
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
