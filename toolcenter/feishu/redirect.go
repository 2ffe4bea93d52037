package feishu

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"html"
	"net/http"
	"time"

	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
)

// ServeHTTP is the page that Feishu sends the browser back to in the redirect flow.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'")
	w.Header().Set("Cache-Control", "no-store")
	language, err := s.redeem(r)
	outcome := words.ConsentPage.In(language)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		outcome = words.ConsentFailed.In(language, err)
	}
	fmt.Fprintf(w, `<!doctype html><meta name="viewport" content="width=device-width"><title>Parley</title><p>%s</p>`, html.EscapeString(outcome))
}

func (s *Service) redeem(r *http.Request) (language string, err error) {
	query := r.URL.Query()
	keys, err := s.consents.Keys(r.Context())
	if err != nil {
		return "", errors.New("the server's storage failed")
	}
	for _, key := range keys {
		c, ok := s.spend(r.Context(), key, query.Get("state"))
		var app App
		on := false
		if ok {
			app, on = s.options.Host.App(c.asker().Bot)
		}
		switch {
		case !on:
			continue
		case query.Has("error"):
			return c.asker().Language, s.conclude(c, nil, errors.New(text.Code(query.Get("error"))))
		}
		token, err := app.oauth(nil, false).Exchange(app.withClient(s.ctx), query.Get("code"), oauth2.VerifierOption(c.Verifier))
		if err != nil {
			err = errors.New(refusalOf(err).Description)
		}
		return c.asker().Language, s.conclude(c, token, err)
	}
	return "", errors.New("this link has been used or has expired")
}

// spend returns the consent if the state is its own, once.
func (s *Service) spend(ctx context.Context, key store.VaultKey, state string) (consent, bool) {
	defer s.lock(key.Name)()
	c, err := s.consents.Get(ctx, key)
	if err != nil || c.Verifier == "" || time.Now().After(c.Expires) || subtle.ConstantTimeCompare([]byte(c.State), []byte(state)) != 1 {
		return c, false
	}
	spent := c
	spent.Verifier = ""
	return c, s.consents.Put(ctx, key, spent) == nil
}
