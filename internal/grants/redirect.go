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

var (
	errSpent         = errors.New("this link has been used or has expired")
	errOthersBrowser = errors.New("the browser is someone else's")
)

// ServeCallback is the page that a provider sends the browser back to. visitor
// is the person whom the browser is known to belong to, if anyone.
func (s *Service[G]) ServeCallback(w http.ResponseWriter, r *http.Request, visitor string) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'")
	w.Header().Set("Cache-Control", "no-store")
	if r.URL.Query().Has("error") { // anyone may decline
		visitor = ""
	}
	key, c, err := s.spend(r.Context(), r.URL.Query().Get("state"), visitor)
	var asker Request
	if len(c.Waiting) > 0 {
		asker = c.Waiting[len(c.Waiting)-1]
	}
	if err == nil {
		err = s.redeem(r, key, c)
	}
	language := asker.Caller.Language
	outcome := words.ConsentPage.In(language)
	switch {
	case errors.Is(err, errOthersBrowser):
		w.WriteHeader(http.StatusBadRequest)
		outcome = words.ConsentInOthersBrowser.In(language)
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
		outcome = words.ConsentFailed.In(language, err)
	case asker.NoTurn:
		outcome = words.AccountConnectedPage.In(language, c.Subject)
	}
	fmt.Fprintf(w, `<!doctype html><meta name="viewport" content="width=device-width"><title>Parley</title><p>%s</p>`, html.EscapeString(outcome))
}

func (s *Service[G]) redeem(r *http.Request, key Key, c Consent) error {
	query := r.URL.Query()
	if query.Has("error") {
		return s.conclude(key, c.State, nil, errors.New(text.Code(text.Line(query.Get("error"), 200))))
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

// spend returns the consent that has a state, once. A visitor who is not its owner leaves it unspent.
func (s *Service[G]) spend(ctx context.Context, state, visitor string) (Key, Consent, error) {
	key, _, err := s.find(ctx, state)
	if err != nil {
		return key, Consent{}, err
	}
	unlock, err := s.lock(ctx, key)
	if err != nil {
		return key, Consent{}, err
	}
	defer unlock()
	c, err := s.consents.Get(ctx, key)
	if err != nil || c.State != state || c.Verifier == "" || time.Now().After(c.Expires) {
		return key, Consent{}, errSpent
	}
	if visitor != "" && visitor != key.Owner {
		return key, c, errOthersBrowser
	}
	spent := c
	spent.Verifier = ""
	return key, c, s.consents.Put(ctx, key, spent)
}
