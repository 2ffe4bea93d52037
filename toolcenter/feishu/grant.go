package feishu

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	offlineAccess = "offline_access"
	oauthTimeout  = 30 * time.Second
)

// deadRefreshCodes say that a refresh token is bad, expired, revoked or used,
// or that its user has lost the app. Any other failure keeps the grant.
var deadRefreshCodes = []int{20026, 20037, 20064, 20073, 20074, 20010}

// A grant is one person's tokens for one app. One that has lapsed keeps only
// its scopes, to be asked for again.
type grant struct {
	Token  *oauth2.Token `json:"token"`
	Scopes []string      `json:"scopes"`
	// Device says which token endpoint issued it.
	Device bool `json:"device,omitempty"`
	// The refresh token lapses RefreshSeconds after it was Issued.
	Issued         time.Time `json:"issued,omitzero"`
	RefreshSeconds int64     `json:"refreshSeconds,omitempty"`
}

func (g grant) lacks(scopes []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(scope string) bool { return slices.Contains(g.Scopes, scope) })
}

func keyOf(c toolcenter.Caller) store.VaultKey {
	return store.VaultKey{Owner: c.Person, Name: c.Identity}
}

func (app App) oauth(scopes []string, device bool) *oauth2.Config {
	accounts := app.Config.BaseURL("accounts")
	tokenURL := accounts + "/oauth/v3/token"
	if device || strings.Contains(accounts, "larksuite") { // these are documented only for the older endpoint
		tokenURL = app.Config.BaseURL("open") + "/open-apis/authen/v2/oauth/token"
	}
	return &oauth2.Config{ClientID: app.Config.AppID, ClientSecret: app.Config.AppSecret, Scopes: scopes, RedirectURL: app.Config.RedirectURL,
		// Left to guess the style, the library would send a failed grant twice.
		Endpoint: oauth2.Endpoint{AuthStyle: oauth2.AuthStyleInParams, TokenURL: tokenURL,
			AuthURL: accounts + "/open-apis/authen/v1/authorize", DeviceAuthURL: accounts + "/oauth/v1/device_authorization"}}
}

// withClient gives the library the app's proxy and a deadline.
func (app App) withClient(ctx context.Context) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: deviceAuth(app), Timeout: oauthTimeout})
}

// deviceAuth adds the app's secret to a device request, which the library sends without.
type deviceAuth App

func (app deviceAuth) RoundTrip(req *http.Request) (*http.Response, error) {
	if strings.HasSuffix(req.URL.Path, "/device_authorization") {
		req = req.Clone(req.Context())
		req.SetBasicAuth(app.Config.AppID, app.Config.AppSecret)
	}
	return app.API.HTTP.Transport.RoundTrip(req)
}

// An oauthRefusal is a token endpoint's answer.
type oauthRefusal struct {
	Code        int
	Name        string `json:"error"`
	Description string `json:"error_description"`
	temporary   bool
}

func refusalOf(err error) (r oauthRefusal) {
	var failure *oauth2.RetrieveError
	if !errors.As(err, &failure) {
		return oauthRefusal{Description: outbound.Explain(err), temporary: true}
	}
	_ = json.Unmarshal(failure.Body, &r) // the status is enough to go on
	r.temporary = failure.Response.StatusCode >= 500 || failure.Response.StatusCode == http.StatusTooManyRequests
	if r.Description == "" {
		r.Description = strings.TrimSpace(r.Name + " " + failure.Response.Status)
	}
	return r
}

// take puts a new token in the grant.
func (g *grant) take(token *oauth2.Token) {
	g.Token = token
	if granted, _ := token.Extra("scope").(string); granted != "" {
		g.Scopes = strings.Fields(granted)
	}
	seconds, _ := token.Extra("refresh_token_expires_in").(float64)
	g.Issued = time.Now()
	g.RefreshSeconds = int64(seconds)
}

// accessToken returns the caller's token, refreshed if it has expired or is
// the one just refused. The error is [lacking] if they must be asked.
func (s *Service) accessToken(ctx context.Context, app App, c toolcenter.Caller, scopes []string, refused string) (token string, err error) {
	err = s.grants.Update(ctx, keyOf(c), func(g *grant) (changed bool, err error) {
		if g.Token == nil || len(g.lacks(scopes)) > 0 {
			return false, lacking(scopes)
		}
		if !g.Token.Valid() || g.Token.AccessToken == refused {
			changed, err = g.refresh(ctx, app, scopes)
		}
		if err == nil {
			token = g.Token.AccessToken
			s.options.Redactor.Add(token, g.Token.RefreshToken)
		}
		return changed, err
	})
	return token, err
}

func (g *grant) refresh(ctx context.Context, app App, scopes []string) (changed bool, err error) {
	if g.Token.RefreshToken == "" {
		return false, lacking(scopes)
	}
	// A refresh spends the token, so it is seen through even if the turn is stopped.
	ctx = context.WithoutCancel(ctx)
	token, err := app.oauth(nil, g.Device).TokenSource(app.withClient(ctx), &oauth2.Token{RefreshToken: g.Token.RefreshToken}).Token()
	if err == nil {
		g.take(token)
		return true, nil
	}
	if r := refusalOf(err); r.temporary || !slices.Contains(deadRefreshCodes, r.Code) && r.Name != "invalid_grant" {
		return false, errors.New("the authorisation could not be renewed just now, and is kept; try again later (" + r.Description + ")")
	}
	*g = grant{Scopes: g.Scopes}
	return true, lacking(scopes)
}

// Command runs /auth, which shows the caller's grant, and "/auth revoke".
func (s *Service) Command(ctx context.Context, c toolcenter.Caller, args string) (string, error) {
	if c.Channel != channel {
		return words.AuthElsewhere.In(c.Language), nil
	}
	if strings.EqualFold(args, "revoke") {
		return words.AuthRevoked.In(c.Language), s.grants.Revoke(ctx, keyOf(c))
	}
	g, err := s.grants.Get(ctx, keyOf(c))
	if g.Token == nil {
		return words.AuthNone.In(c.Language), err
	}
	return words.AuthShown.In(c.Language, codeList(g.Scopes)), err
}
