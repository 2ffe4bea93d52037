package grants

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"html"
	"net/http"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
)

var errSpent = errors.New("this link has been used or has expired")

// ServeCallback is the page that a provider sends the browser back to. visitor
// is the person whom the browser is known to belong to, if anyone.
func (s *Service[G]) ServeCallback(w http.ResponseWriter, r *http.Request, visitor string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'")
	w.Header().Set("Cache-Control", "no-store")
	key, c, err := s.spend(r.Context(), r.URL.Query().Get("state"))
	var asker Request
	if err == nil {
		asker = c.Waiting[len(c.Waiting)-1]
		err = s.redeem(r, key, c, visitor)
	}
	language := asker.Caller.Language
	outcome := words.ConsentPage.In(language)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		outcome = words.ConsentFailed.In(language, err)
	} else if asker.NoTurn {
		outcome = words.AccountConnectedPage.In(language, c.Subject)
	}
	fmt.Fprintf(w, `<!doctype html><meta name="viewport" content="width=device-width"><title>Parley</title><p>%s</p>`, html.EscapeString(outcome))
}

func (s *Service[G]) redeem(r *http.Request, key Key, c Consent, visitor string) error {
	query := r.URL.Query()
	switch {
	case query.Has("error"):
		return s.conclude(key, c.State, nil, errors.New(text.Code(text.Line(query.Get("error"), 200))))
	case visitor != "" && visitor != key.Owner:
		return s.conclude(key, c.State, nil, errors.New(words.ConsentInOthersBrowser.In(c.Asker().Language)))
	}
	token, err := s.flow.Exchange(s.ctx, c, query)
	return s.conclude(key, c.State, token, err)
}

// find returns the consent that has a state.
func (s *Service[G]) find(ctx context.Context, state string) (Key, Consent, error) {
	keys, err := s.consents.Keys(ctx)
	if err != nil {
		return Key{}, Consent{}, errors.New("the server's storage failed")
	}
	for _, key := range keys {
		c, err := s.consents.Get(ctx, key)
		if err == nil && subtle.ConstantTimeCompare([]byte(c.State), []byte(state)) == 1 {
			return key, c, nil
		}
	}
	return Key{}, Consent{}, errSpent
}

// spend returns the consent that has a state, once.
func (s *Service[G]) spend(ctx context.Context, state string) (Key, Consent, error) {
	key, _, err := s.find(ctx, state)
	if err != nil {
		return key, Consent{}, err
	}
	defer s.lock(key)()
	c, err := s.consents.Get(ctx, key)
	if err != nil || c.State != state || c.Verifier == "" || time.Now().After(c.Expires) {
		return key, Consent{}, errSpent
	}
	spent := c
	spent.Verifier = ""
	return key, c, s.consents.Put(ctx, key, spent)
}
