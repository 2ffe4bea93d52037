package feishu

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/toolcenter"
)

// usualLifetime is that of a refresh token whose own is not known.
const usualLifetime = 7 * 24 * time.Hour

func (g grant) lifetime() time.Duration {
	return cmp.Or(time.Duration(g.RefreshSeconds)*time.Second, usualLifetime)
}

func (g grant) halfSpent() bool {
	return time.Since(cmp.Or(g.Issued, g.Token.Expiry)) > g.lifetime()/2
}

// KeepAlive renews the grants of the callers that scheduled returns before they
// lapse, until ctx ends. Other grants are left to lapse, and cost no call.
func (s *Service) KeepAlive(ctx context.Context, scheduled func(context.Context) ([]toolcenter.Caller, error)) {
	for {
		wait, err := s.renewAgeing(ctx, scheduled)
		if err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("a Feishu grant that a schedule needs was not renewed", "err", err)
		}
		select {
		case <-time.After(wait):
		case <-s.newGrant:
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) wakeKeepAlive() { notice.Ring(s.newGrant) }

// renewAgeing returns how long to wait, so that each grant has several tries in the second half of its life.
func (s *Service) renewAgeing(ctx context.Context, scheduled func(context.Context) ([]toolcenter.Caller, error)) (time.Duration, error) {
	wait := time.Hour
	keys, err := s.grants.Keys(ctx)
	if len(keys) == 0 {
		return wait, err
	}
	callers, err := scheduled(ctx)
	for _, key := range keys {
		g, unreadable := s.grants.Get(ctx, key)
		if unreadable != nil || g.Token == nil || g.Token.RefreshToken == "" || ctx.Err() != nil {
			continue
		}
		wait = min(wait, g.lifetime()/8)
		i := slices.IndexFunc(callers, func(c toolcenter.Caller) bool { return keyOf(c) == key })
		if i < 0 || !g.halfSpent() {
			continue
		}
		if app, on := s.options.Host.App(callers[i].Bot); on {
			_, failure := s.accessToken(ctx, app, callers[i], nil, g.Token.AccessToken)
			err = errors.Join(err, failure)
		}
	}
	return wait, err
}
