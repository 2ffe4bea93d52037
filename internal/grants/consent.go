package grants

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	// Lifetime is how long a link lasts, unless its provider says otherwise.
	Lifetime        = 10 * time.Minute
	maxWaiting      = 20
	concludeTimeout = time.Minute
)

// A Consent is a person's open invitation to authorise, and the requests that wait for it.
type Consent struct {
	// State identifies it. In the redirect flow it is also the OAuth state.
	State   string    `json:"state"`
	Scopes  []string  `json:"scopes"`
	Expires time.Time `json:"expires"`
	Waiting []Request `json:"waiting"`
	// Link is where the person agrees, and Subject what they connect.
	Link    string `json:"link,omitempty"`
	Subject string `json:"subject,omitempty"`
	// Client is set if the provider had to be discovered.
	Client *Client `json:"client,omitempty"`
	// One of DeviceCode and Verifier is set until the person has agreed.
	DeviceCode string `json:"deviceCode,omitempty"`
	Interval   int64  `json:"interval,omitempty"`
	Verifier   string `json:"verifier,omitempty"`
	Granted    bool   `json:"granted,omitempty"`
}

// A Client is what an authorization server knows us as.
type Client struct {
	Config   oauth2.Config `json:"config"`
	Resource string        `json:"resource"`
	Issuer   string        `json:"issuer"`
	// NamesIssuer means that the server says who it is in each redirect (RFC 9207).
	NamesIssuer bool `json:"namesIssuer,omitempty"`
}

// A Request is what a person wanted when their consent was needed.
type Request struct {
	Caller toolcenter.Caller `json:"caller"`
	Text   string            `json:"text"`
	Needs  []string          `json:"needs"`
	// NoTurn means that there is no turn to go on with.
	NoTurn bool `json:"noTurn,omitempty"`
}

// Asker is the caller of the first request.
func (c Consent) Asker() toolcenter.Caller { return c.Waiting[0].Caller }

// Open returns the consent that still waits for the person, or the zero value.
func (s *Service[G]) Open(ctx context.Context, key Key) Consent {
	c, err := s.consents.Get(ctx, key)
	if err != nil || c.Granted || time.Now().After(c.Expires) { // one that cannot be read is replaced
		return Consent{}
	}
	return c
}

// Ask records a request to go on with. It joins the open consent if that covers
// its needs. Otherwise begin makes another, given the open one with the request added.
func (s *Service[G]) Ask(ctx context.Context, key Key, r Request, begin func(open Consent) (Consent, error)) (Consent, error) {
	unlock, err := s.lock(ctx, key)
	if err != nil {
		return Consent{}, err
	}
	defer unlock()
	open := s.Open(ctx, key)
	waiting := slices.DeleteFunc(open.Waiting, func(other Request) bool {
		return other.Caller.Conversation == r.Caller.Conversation && other.Text == r.Text
	})
	open.Waiting = append(waiting[max(0, len(waiting)+1-maxWaiting):], r)
	uncovered := slices.ContainsFunc(r.Needs, func(scope string) bool { return !slices.Contains(open.Scopes, scope) })
	if open.State != "" && !uncovered {
		return open, s.consents.Put(ctx, key, open)
	}
	next, err := begin(open)
	if err != nil {
		return Consent{}, err
	}
	next.Waiting = open.Waiting
	if err := s.consents.Put(ctx, key, next); err != nil {
		return Consent{}, err
	}
	s.stopWaiting(open.State)
	s.await(key, next)
	return next, nil
}

// Tell reaches a caller's private chat, with a button for the link if there is
// one. It does nothing for a caller who came by no bot.
func (s *Service[G]) Tell(ctx context.Context, who toolcenter.Caller, remark, link string) error {
	if who.Bot == "" {
		return nil
	}
	label := ""
	if link != "" {
		label = words.Authorise.In(who.Language)
	}
	return s.options.Host.TellPrivately(ctx, who.Bot, who.User, remark, label, link)
}

// Resume takes up the consents that an earlier run was waiting for, and from now on those of any node that goes.
func (s *Service[G]) Resume(ctx context.Context) error {
	s.mu.Lock()
	if s.options.Store.OnPostgres() && s.ctx.Err() == nil {
		s.watching.Do(func() { s.waiting.Go(s.resumeForOthers) })
	}
	s.mu.Unlock()
	return s.awaitAll(ctx)
}

func (s *Service[G]) resumeForOthers() {
	nodes := s.options.Store.Notices().For(store.TopicNodes)
	defer nodes.Close()
	for {
		select {
		case <-nodes.Ready():
		case <-s.ctx.Done():
			return
		}
		if err := s.awaitAll(s.ctx); err != nil && s.ctx.Err() == nil {
			s.options.Logger.Error("another node's consents could not be taken up", "err", err)
		}
	}
}

func (s *Service[G]) awaitAll(ctx context.Context) error {
	keys, err := s.consents.Keys(ctx)
	for _, key := range keys {
		if c, err := s.consents.Get(ctx, key); err != nil {
			s.options.Logger.Warn("a pending consent cannot be read", "person", key.Owner, "err", err)
		} else {
			s.await(key, c)
		}
	}
	return err
}

func (s *Service[G]) stopWaiting(state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stop := s.waits[state]; stop != nil {
		stop()
		delete(s.waits, state)
	}
}

// await waits in the background for a consent's end.
func (s *Service[G]) await(key Key, c Consent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waits[c.State] != nil || s.ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(s.ctx)
	s.waits[c.State] = stop
	s.waiting.Go(func() {
		defer s.stopWaiting(c.State)
		unlock, err := s.options.Store.Lock(ctx, fmt.Sprintf("consent/%x", sha256.Sum256([]byte(c.State)))) // one node waits at a time
		if err != nil {
			return
		}
		defer unlock()
		_, c, err := s.find(ctx, c.State)
		if err != nil {
			return
		}
		var token *oauth2.Token
		problem := ErrExpired
		switch {
		case c.Granted:
		case c.DeviceCode != "":
			token, problem = s.flow.Poll(ctx, c)
		default:
			outbound.Sleep(ctx, time.Until(c.Expires))
		}
		if token != nil || ctx.Err() == nil {
			_ = s.conclude(key, c.State, token, problem) // the person has been told
		}
	})
}

// ErrExpired ends a consent that the person never answered.
var ErrExpired = errors.New("the link has expired")

// conclude ends a consent: with a token it stores the grant and lets the
// requests go on, and otherwise it tells the person why not.
func (s *Service[G]) conclude(key Key, state string, token *oauth2.Token, problem error) error {
	ctx, cancel := context.WithTimeout(context.Background(), concludeTimeout)
	defer cancel()
	if moved, _, err := s.find(ctx, state); err == nil { // its person may have been linked to another
		key = moved
	}
	unlock, err := s.lock(ctx, key)
	if err != nil {
		return err
	}
	defer unlock()
	c, err := s.consents.Get(ctx, key) // more requests may have joined
	if err != nil || c.State != state {
		return errors.New("this authorisation has been withdrawn or replaced")
	}
	defer s.stopWaiting(state)
	if token != nil {
		problem = s.accept(ctx, key, &c, token)
	}
	if c.Granted {
		problem = nil
		err = s.carryOn(ctx, key, c)
	} else {
		err = s.tellFailure(ctx, c.Asker(), problem)
	}
	if err == nil { // otherwise the next start tries again
		err = s.consents.Delete(ctx, key)
	}
	if err != nil {
		s.options.Logger.Error("a consent could not be concluded", "identity", c.Asker().Identity, "err", err)
	}
	return problem
}

func (s *Service[G]) tellFailure(ctx context.Context, who toolcenter.Caller, problem error) error {
	return s.Tell(ctx, who, words.ConsentFailed.In(who.Language, problem), "")
}

func (s *Service[G]) accept(ctx context.Context, key Key, c *Consent, token *oauth2.Token) error {
	s.options.Redactor.Add(token.AccessToken, token.RefreshToken)
	g, err := s.flow.Accept(ctx, *c, token)
	if err != nil {
		return err
	}
	if err := s.grants.Put(ctx, key, g); err != nil {
		return err
	}
	if s.flow.Granted != nil {
		s.flow.Granted()
	}
	c.Granted = true
	return s.consents.Put(ctx, key, *c)
}

// carryOn may run again after a crash: the host takes each key once.
func (s *Service[G]) carryOn(ctx context.Context, key Key, c Consent) error {
	g, err := s.Get(ctx, key)
	for i, r := range c.Waiting {
		who := r.Caller
		lead, problem := s.flow.Lead(c, g, r)
		switch {
		case problem != nil:
			err = errors.Join(err, s.tellFailure(ctx, who, problem))
		case r.NoTurn:
			err = errors.Join(err, s.Tell(ctx, who, words.AccountConnected.In(who.Language, text.Code(c.Subject)), ""))
		default:
			lead += "\n"
			message := lead + text.Clip(strings.TrimPrefix(r.Text, lead), 4000)
			err = errors.Join(err, s.options.Host.Continue(ctx, fmt.Sprintf("consent/%s/%d", c.State, i), who, message))
		}
	}
	return err
}
