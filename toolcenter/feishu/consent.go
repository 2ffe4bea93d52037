package feishu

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

	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/grants"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

// askConsent sends the caller a card, unless one that covers the need is open,
// and records the request to go on with.
func (s *Service) askConsent(ctx context.Context, app App, call toolcenter.Call, needed []string, spec spec) error {
	who := call.Caller
	card := ""
	c, err := s.grants.Ask(ctx, keyOf(who), grants.Request{Caller: who, Text: call.Request, Needs: needed}, func(open grants.Consent) (grants.Consent, error) {
		g, err := s.grants.Get(ctx, keyOf(who))
		if err != nil {
			return open, err
		}
		wanted := union(g.Scopes, open.Scopes, spec.likely())
		for _, r := range open.Waiting {
			wanted = union(wanted, r.Needs)
		}
		scopes, err := s.scopesToAsk(ctx, app, who.Language, needed, wanted)
		if err != nil {
			return open, err
		}
		next, err := begin(ctx, app, scopes)
		if err != nil {
			return open, errors.New("consent cannot be asked for just now: " + refusalOf(err).Description)
		}
		card = words.ConsentCard.In(who.Language, codeList(next.Scopes), next.Link)
		if open.State != "" {
			card += "\n\n" + words.ConsentReplaces.In(who.Language)
		}
		return next, nil
	})
	if err != nil || card == "" {
		return err
	}
	return s.grants.Tell(ctx, who, card, c.Link)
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
func begin(ctx context.Context, app App, scopes []string) (grants.Consent, error) {
	c := grants.Consent{State: rand.Text(), Scopes: scopes, Expires: time.Now().Add(grants.Lifetime)}
	if app.Config.RedirectURL != "" {
		c.Verifier = oauth2.GenerateVerifier()
		c.Link = app.oauth(scopes, false).AuthCodeURL(c.State, oauth2.S256ChallengeOption(c.Verifier))
		return c, nil
	}
	device, err := app.oauth(scopes, true).DeviceAuth(app.withClient(ctx))
	if err == nil && device.DeviceCode == "" {
		err = errors.New("no device code was given")
	}
	if err != nil {
		return c, err
	}
	c.DeviceCode = device.DeviceCode
	c.Interval = device.Interval
	c.Expires = cmp.Or(device.Expiry, c.Expires)
	c.Link = cmp.Or(device.VerificationURIComplete, device.VerificationURI)
	return c, nil
}

// Resume takes up the consents that an earlier run was waiting for.
func (s *Service) Resume(ctx context.Context) error { return s.grants.Resume(ctx) }

// ServeHTTP is the page that Feishu sends the browser back to in the redirect flow.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.grants.ServeCallback(w, r, "") // accept asks Feishu who agreed
}

var errAppOff = errors.New("the app has been switched off")

func (s *Service) exchange(ctx context.Context, c grants.Consent, query url.Values) (*oauth2.Token, error) {
	app, on := s.options.Host.App(c.Asker().Bot)
	if !on {
		return nil, errAppOff
	}
	token, err := app.oauth(nil, false).Exchange(app.withClient(ctx), query.Get("code"), oauth2.VerifierOption(c.Verifier))
	if err != nil {
		return nil, errors.New(refusalOf(err).Description)
	}
	return token, nil
}

func (s *Service) poll(ctx context.Context, c grants.Consent) (*oauth2.Token, error) {
	for failures := 1; time.Now().Before(c.Expires) && ctx.Err() == nil; failures++ {
		app, on := s.options.Host.App(c.Asker().Bot)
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
	return nil, grants.ErrExpired
}

// accept takes a token only if the account that agreed is the one that asked.
func (s *Service) accept(ctx context.Context, c grants.Consent, token *oauth2.Token) (grant, error) {
	who := c.Asker()
	app, on := s.options.Host.App(who.Bot)
	if !on {
		return grant{}, errAppOff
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
		return grant{}, fmt.Errorf("it could not be checked who agreed: %w", err)
	}
	if agreed.OpenID != who.User {
		if agreed.OpenID != "" {
			err = s.options.Host.TellPrivately(ctx, who.Bot, agreed.OpenID, words.ConsentNotYours.In(who.Language), "", "")
		}
		return grant{}, errors.Join(errors.New(words.ConsentByOther.In(who.Language)), err)
	}
	g := grant{Scopes: c.Scopes, Device: c.DeviceCode != ""}
	g.take(token)
	return g, nil
}

func lead(_ grants.Consent, g grant, r grants.Request) (string, error) {
	if missing := g.lacks(r.Needs); len(missing) > 0 {
		return "", errors.New("it did not include " + strings.Join(missing, ", "))
	}
	return words.ConsentGiven.In(r.Caller.Language), nil
}
