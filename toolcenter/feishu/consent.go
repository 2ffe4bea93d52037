package feishu

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	consentLifetime = 10 * time.Minute
	maxWaiting      = 20
)

// A consent is a person's open invitation to authorise, and the requests that wait for it.
type consent struct {
	// State identifies it. In the redirect flow it is also the OAuth state.
	State   string    `json:"state"`
	Scopes  []string  `json:"scopes"`
	Expires time.Time `json:"expires"`
	Waiting []request `json:"waiting"`
	// One of DeviceCode and Verifier is set until the person has agreed.
	DeviceCode string `json:"deviceCode,omitempty"`
	Interval   int64  `json:"interval,omitempty"`
	Verifier   string `json:"verifier,omitempty"`
	Granted    bool   `json:"granted,omitempty"`
}

type request struct {
	Caller toolcenter.Caller `json:"caller"`
	Text   string            `json:"text"`
	Needs  []string          `json:"needs"`
}

func (c consent) asker() toolcenter.Caller { return c.Waiting[0].Caller }

// askConsent sends the caller a card, unless one that covers the need is open,
// and records the request to go on with.
func (s *Service) askConsent(ctx context.Context, app App, call toolcenter.Call, needed []string, spec spec) error {
	who := call.Caller
	defer s.lock(who.Identity)()
	g, err := s.loadGrant(ctx, who)
	if err != nil {
		return err
	}
	open, _ := s.consents.Get(ctx, keyOf(who)) // one that cannot be read is replaced
	if time.Now().After(open.Expires) || open.Granted {
		open = consent{}
	}
	waiting := slices.DeleteFunc(open.Waiting, func(r request) bool { return r.Caller.Conversation == who.Conversation && r.Text == call.Request })
	waiting = append(waiting[max(0, len(waiting)+1-maxWaiting):], request{who, call.Request, needed})
	open.Waiting = waiting
	if open.State != "" && len(grant{Scopes: open.Scopes}.lacks(needed)) == 0 {
		return s.consents.Put(ctx, keyOf(who), open)
	}

	wanted := union(g.Scopes, open.Scopes, spec.likely())
	for _, r := range waiting {
		wanted = union(wanted, r.Needs)
	}
	scopes, err := s.scopesToAsk(ctx, app, who.Language, needed, wanted)
	if err != nil {
		return err
	}
	next, url, err := begin(ctx, app, scopes)
	if err != nil {
		return errors.New("consent cannot be asked for just now: " + refusalOf(err).Description)
	}
	next.Waiting = waiting
	if err := s.consents.Put(ctx, keyOf(who), next); err != nil {
		return err
	}
	s.await(next)
	card := words.ConsentCard.In(who.Language, "`"+strings.Join(next.Scopes, "`, `")+"`", url)
	if open.State != "" {
		card += "\n\n" + words.ConsentReplaces.In(who.Language)
	}
	return s.options.Host.TellPrivately(ctx, who.Bot, who.User, card, words.Authorise.In(who.Language), url)
}

// scopesToAsk returns the needed scopes, and those of the wanted that the app has.
// One that it lacks would fail the whole consent, on a page that only the person sees.
func (s *Service) scopesToAsk(ctx context.Context, app App, language string, needed, wanted []string) ([]string, error) {
	enabled, err := app.API.Scopes(ctx, feishuapi.UserScope)
	if err != nil {
		s.options.Logger.Warn("a Feishu app's scopes could not be listed, so only what is needed is asked for", "connector", app.Config.Name(), "err", err)
		return union(needed, []string{offlineAccess}), nil
	}
	if missing := (grant{Scopes: enabled}).lacks(needed); len(missing) > 0 {
		s.reportScopes(app, language, missing)
		return nil, fmt.Errorf("the app may not ask for the scopes %s; the owner has been told to enable them", strings.Join(missing, ", "))
	}
	if !slices.Contains(enabled, offlineAccess) { // the grant will last only two hours
		s.reportScopes(app, language, []string{offlineAccess})
	}
	all := union(needed, wanted, []string{offlineAccess})
	return slices.DeleteFunc(all, func(scope string) bool { return !slices.Contains(enabled, scope) }), nil
}

// begin starts the device flow, or the redirect flow if the app has a URL for it.
func begin(ctx context.Context, app App, scopes []string) (c consent, url string, err error) {
	c = consent{State: rand.Text(), Scopes: scopes, Expires: time.Now().Add(consentLifetime)}
	if app.Config.RedirectURL != "" {
		c.Verifier = oauth2.GenerateVerifier()
		return c, app.oauth(scopes, false).AuthCodeURL(c.State, oauth2.S256ChallengeOption(c.Verifier)), nil
	}
	device, err := app.oauth(scopes, true).DeviceAuth(app.withClient(ctx))
	if err == nil && device.DeviceCode == "" {
		err = errors.New("no device code was given")
	}
	if err != nil {
		return c, "", err
	}
	c.DeviceCode = device.DeviceCode
	c.Interval = device.Interval
	c.Expires = cmp.Or(device.Expiry, c.Expires)
	return c, cmp.Or(device.VerificationURIComplete, device.VerificationURI), nil
}

// Resume takes up the consents that an earlier run was waiting for.
func (s *Service) Resume(ctx context.Context) error {
	keys, err := s.consents.Keys(ctx)
	for _, key := range keys {
		if c, err := s.consents.Get(ctx, key); err != nil {
			s.options.Logger.Warn("a pending consent cannot be read", "identity", key.Name, "err", err)
		} else {
			s.await(c)
		}
	}
	return err
}

func (s *Service) stopPolling(identity string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stop := s.polls[identity]; stop != nil {
		stop()
		delete(s.polls, identity)
	}
}

// await waits in the background for a consent's end, in place of any earlier one.
func (s *Service) await(c consent) {
	identity := c.asker().Identity
	s.stopPolling(identity)
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, stop := context.WithCancel(s.ctx)
	s.polls[identity] = stop
	s.waiting.Go(func() {
		token, problem := s.poll(ctx, c)
		if token != nil || ctx.Err() == nil {
			_ = s.conclude(c, token, problem) // the person has been told
		}
	})
}

func (s *Service) poll(ctx context.Context, c consent) (*oauth2.Token, error) {
	for failures := 1; !c.Granted && time.Now().Before(c.Expires) && ctx.Err() == nil; failures++ {
		app, on := s.options.Host.App(c.asker().Bot)
		if c.DeviceCode == "" {
			outbound.Sleep(ctx, time.Until(c.Expires))
			continue
		}
		if on {
			token, err := app.oauth(nil, true).DeviceAccessToken(app.withClient(ctx), &oauth2.DeviceAuthResponse{DeviceCode: c.DeviceCode, Interval: c.Interval, Expiry: c.Expires})
			if err == nil {
				return token, nil
			}
			if r := refusalOf(err); !r.temporary {
				return nil, errors.New(r.Description)
			}
		}
		outbound.Sleep(ctx, outbound.Backoff(failures, time.Second, 10*time.Second))
	}
	return nil, errors.New("the link has expired")
}

// conclude ends a consent: with a token it stores the grant and lets the
// requests go on, and otherwise it tells the person why not.
func (s *Service) conclude(ended consent, token *oauth2.Token, problem error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*oauthTimeout)
	defer cancel()
	who := ended.asker()
	defer s.lock(who.Identity)()
	c, err := s.consents.Get(ctx, keyOf(who)) // more requests may have joined
	if err != nil || c.State != ended.State {
		return errors.New("this authorisation has been withdrawn or replaced")
	}
	defer s.stopPolling(who.Identity)
	if token != nil {
		problem = s.accept(ctx, &c, token)
	}
	if !c.Granted {
		err = s.options.Host.TellPrivately(ctx, who.Bot, who.User, words.ConsentFailed.In(who.Language, problem), "", "")
	} else {
		problem = nil
		err = s.carryOn(ctx, c)
	}
	if err == nil { // otherwise the next start tries again
		err = s.consents.Delete(ctx, keyOf(who))
	}
	if err != nil {
		s.options.Logger.Error("a consent could not be concluded", "identity", who.Identity, "err", err)
	}
	return problem
}

// accept keeps a token only if the account that agreed is the one that asked.
func (s *Service) accept(ctx context.Context, c *consent, token *oauth2.Token) error {
	who := c.asker()
	s.options.Redactor.Add(token.AccessToken, token.RefreshToken)
	app, on := s.options.Host.App(who.Bot)
	if !on {
		return errors.New("the app has been switched off")
	}
	type account struct {
		OpenID string `json:"open_id"`
	}
	var agreed account
	var err error
	for try := range outbound.Tries(ctx, time.Second, 4*time.Second) {
		agreed, err = feishuapi.Call[account](ctx, app.API, feishuapi.Request{Method: http.MethodGet, Path: "authen/v1/user_info", AsUser: true, UserToken: token.AccessToken})
		if err == nil || try == 4 {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("it could not be checked who agreed: %w", err)
	}
	if agreed.OpenID != who.User {
		if agreed.OpenID != "" {
			err = s.options.Host.TellPrivately(ctx, who.Bot, agreed.OpenID, words.ConsentNotYours.In(who.Language), "", "")
		}
		return errors.Join(errors.New(words.ConsentByOther.In(who.Language)), err)
	}
	if err := s.saveGrant(who, grant{Token: token, Scopes: c.Scopes, Device: c.DeviceCode != ""}); err != nil {
		return err
	}
	select {
	case s.newGrant <- struct{}{}:
	default:
	}
	c.Granted = true
	return s.consents.Put(ctx, keyOf(who), *c)
}

func (s *Service) carryOn(ctx context.Context, c consent) error {
	g, err := s.loadGrant(ctx, c.asker())
	for i, r := range c.Waiting {
		who := r.Caller
		if missing := g.lacks(r.Needs); len(missing) > 0 {
			problem := "it did not include " + strings.Join(missing, ", ")
			err = errors.Join(err, s.options.Host.TellPrivately(ctx, who.Bot, who.User, words.ConsentFailed.In(who.Language, problem), "", ""))
			continue
		}
		lead := words.ConsentGiven.In(who.Language) + "\n"
		err = errors.Join(err, s.options.Host.Continue(ctx, fmt.Sprintf("consent/%s/%d", c.State, i), who, lead+text.Clip(strings.TrimPrefix(r.Text, lead), 4000)))
	}
	return err
}
