// Package embedding gives notes and passages their vectors, from an OpenAI-compatible service, and compares
// queries with them. Nothing waits long for that service or fails with it. It touches only the store, and
// that service through outbound.
package embedding

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/spending"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
)

const (
	// usageName is the model under which the tokens are recorded.
	usageName = "embeddings"
	// batchSize is the most that every service takes at once.
	batchSize    = 10
	batchTimeout = time.Minute
	queryTimeout = 2 * time.Second
	queryBytes   = 1000
	// After a query has run out of time, the next ones do not try for this long.
	restAfterTimeout = 30 * time.Second
	// A search first embeds what has no vector yet, if that is no more than this.
	catchUp                 = 3 * batchSize
	firstRetry, latestRetry = time.Second, 5 * time.Minute
)

// Options are a [Service]'s parts.
type Options struct {
	Store *store.Store
	Meter *spending.Meter
	// Config returns nil while no service is configured.
	Config func() *config.Embeddings
	Logger *slog.Logger
	// Node, if set, must not have been started.
	Node *cluster.Node
}

// A Service is the embedding service of the moment. It is safe for concurrent use. A nil one is never configured.
type Service struct {
	options   Options
	wake      chan struct{}
	failing   atomic.Bool
	restUntil atomic.Int64 // in Unix milliseconds
	edition   atomic.Int64
}

// New returns a service. [Service.Run] fills in the vectors.
func New(o Options) *Service {
	s := &Service{options: o, wake: make(chan struct{}, 1)}
	o.Node.OnChange(s.Wake, "notes", "passages")
	o.Node.OnChange(func() { s.edition.Add(1) }, "passage_vectors")
	return s
}

// modelOf names the space that a service's vectors are in. Some servers ignore the model's name, so the address counts too.
func modelOf(c *config.Embeddings) string { return c.Model + " " + c.BaseURL }

// Wake says that there are new texts, or that the config has changed. It does not block.
func (s *Service) Wake() {
	if s == nil {
		return
	}
	notice.Ring(s.wake)
}

// Edition changes whenever passages get vectors.
func (s *Service) Edition() int64 { return s.edition.Load() }

// Run embeds whatever lacks a vector of the configured model, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	for failures := 0; ; {
		var retry <-chan time.Time
		if s.fillAll(ctx) == nil {
			failures = 0
		} else {
			failures++
			retry = time.After(outbound.Backoff(failures, firstRetry, latestRetry))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
		case <-retry:
		}
	}
}

// fillAll takes notes and passages by turns, so that a large handbook keeps no note waiting.
func (s *Service) fillAll(ctx context.Context) error {
	for busy := true; busy; {
		busy = false
		for _, vectors := range []store.Vectors{s.options.Store.NoteVectors(), s.options.Store.PassageVectors()} {
			c := s.options.Config()
			if c == nil {
				return nil
			}
			batch, err := vectors.Lacking(ctx, modelOf(c), batchSize)
			if err == nil && len(batch) > 0 {
				busy = true
				err = s.fill(ctx, c, vectors, batch)
				s.noteOutcome(ctx, err)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Service) fill(ctx context.Context, c *config.Embeddings, vectors store.Vectors, batch []store.Embedded) error {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	texts := make([]string, len(batch))
	for i, item := range batch {
		texts[i] = item.Text
	}
	made, err := s.embed(ctx, c, toolcenter.Caller{}, texts...)
	if mayBeTheText(err) {
		made, err = s.embedSingly(ctx, c, texts)
	}
	if err != nil {
		return err
	}
	for i := range batch {
		batch[i].Vector = made[i]
	}
	err = vectors.Put(ctx, modelOf(c), batch)
	if vectors == s.options.Store.PassageVectors() {
		s.edition.Add(1)
	}
	return err
}

// embedSingly keeps one text that the service refuses from holding up the rest.
// Such a text is tried shorter, and at last gets no vector.
func (s *Service) embedSingly(ctx context.Context, c *config.Embeddings, texts []string) ([]Vector, error) {
	const shortest = 200
	vectors := make([]Vector, len(texts))
	for i, rest := range texts {
		made, err := s.embed(ctx, c, toolcenter.Caller{}, rest)
		for mayBeTheText(err) && len(rest) > shortest {
			if err := s.probe(ctx, c); err != nil {
				return nil, err
			}
			rest = text.Head(rest, len(rest)/2)
			made, err = s.embed(ctx, c, toolcenter.Caller{}, rest)
		}
		if err == nil {
			vectors[i] = made[0]
		} else if !mayBeTheText(err) || s.probe(ctx, c) != nil {
			return nil, err
		}
	}
	return vectors, nil
}

// probe asks for what any working service gives.
func (s *Service) probe(ctx context.Context, c *config.Embeddings) error {
	_, err := s.embed(ctx, c, toolcenter.Caller{}, "hello")
	return err
}

// Check asks the configured service for one vector.
func (s *Service) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	c := s.options.Config()
	if c == nil {
		return nil
	}
	return s.probe(ctx, c)
}

// embed charges the payer, who is the zero caller for the server's own work.
func (s *Service) embed(ctx context.Context, c *config.Embeddings, payer toolcenter.Caller, texts ...string) ([]Vector, error) {
	if err := s.options.Meter.Check(ctx, payer, func() bool { return c.Price != nil }); err != nil {
		return nil, err
	}
	vectors, tokens, err := post(ctx, c, texts)
	if tokens == 0 && err == nil { // the service does not count
		tokens = 1 + len(strings.Join(texts, ""))/4
	}
	if tokens > 0 {
		spend := spending.Priced(c.Price, money.Use{Input: tokens})
		s.options.Store.AddUsage(store.UsageKey{Person: payer.Person, Identity: payer.Identity, Conversation: payer.Conversation, Model: usageName}, spend)
		s.options.Meter.Charged(ctx, usageName, spend)
	}
	return vectors, err
}

// noteOutcome logs the start and the end of an outage.
func (s *Service) noteOutcome(ctx context.Context, err error) {
	if errors.Is(ctx.Err(), context.Canceled) {
		return
	}
	wasFailing := s.failing.Swap(err != nil)
	switch {
	case err != nil && !wasFailing:
		s.options.Logger.Warn("the embedding service fails, so search is by words only", "err", err)
	case err == nil && wasFailing:
		s.options.Logger.Info("the embedding service works again")
		s.restUntil.Store(0)
		s.Wake()
	}
}

// A Query is what a search means. It can be compared only with vectors of its Model.
type Query struct {
	Vector
	Model string
}

// Query embeds the words of a search through some vectors, at the caller's
// cost. It reports false if there is no service, or no answer in time.
func (s *Service) Query(ctx context.Context, caller toolcenter.Caller, words string, through store.Vectors) (Query, bool) {
	if s == nil {
		return Query{}, false
	}
	c := s.options.Config()
	if c == nil || strings.TrimSpace(words) == "" || time.Now().UnixMilli() < s.restUntil.Load() {
		return Query{}, false
	}
	if len(words) > queryBytes {
		words = text.Head(words, queryBytes/2) + " " + text.Tail(words, queryBytes/2)
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	made, err := s.embed(ctx, c, caller, words)
	if errors.As(err, new(spending.OverCap)) || errors.Is(err, spending.ErrUnpriced) { // which is no outage
		return Query{}, false
	}
	s.noteOutcome(ctx, err)
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.restUntil.Store(time.Now().Add(restAfterTimeout).UnixMilli())
		}
		return Query{}, false
	}
	// What fails here is left to Run.
	if lacking, err := through.Lacking(ctx, modelOf(c), catchUp+1); err == nil && len(lacking) <= catchUp {
		for batch := range slices.Chunk(lacking, batchSize) {
			_ = s.fill(ctx, c, through, batch)
		}
	}
	return Query{made[0], modelOf(c)}, true
}
