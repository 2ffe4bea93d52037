// Package slack is the Slack connector, over Socket Mode. It reaches Slack through
// outbound, and stores nothing itself. To the rest of Parley a direct message's
// chat has its user's id, and a thread is a topic named by its root's ts.
package slack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/slack-go/slack"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/cache"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	maxConnections = 64
	cacheSize      = 1024
	// callTimeout bounds the calls that the hub does not.
	callTimeout = 20 * time.Second
)

// Options configure a bot.
type Options struct {
	BotToken, AppToken string
	// APIURL is the Web API's address, with no final slash.
	APIURL string
	Proxy  string
}

// A Platform is one Slack app. It implements [connectors.Platform].
type Platform struct {
	options   Options
	transport *http.Transport
	api       *slack.Client

	profiles *lru.Cache[string, profile]   // by user
	directs  *lru.Cache[string, string]    // a direct message's channel, by user
	askers   *lru.Cache[string, recipient] // by chat and ts
	streamed *lru.Cache[string, string]    // what an open stream holds, by chat and ts
}

// New returns a bot that has not yet called Slack.
func New(o Options) *Platform {
	transport := outbound.Transport(o.Proxy)
	transport.MaxConnsPerHost = maxConnections
	p := &Platform{options: o, transport: transport,
		profiles: cache.New[string, profile](cacheSize), directs: cache.New[string, string](cacheSize), askers: cache.New[string, recipient](cacheSize), streamed: cache.New[string, string](cacheSize)}
	p.api = p.newAPI(0)
	return p
}

func (p *Platform) newAPI(timeout time.Duration) *slack.Client {
	return slack.New(p.options.BotToken, slack.OptionAppLevelToken(p.options.AppToken), slack.OptionAPIURL(p.options.APIURL+"/"),
		slack.OptionHTTPClient(&http.Client{Transport: p.transport, Timeout: timeout}))
}

// Limits implements [connectors.Platform]. A workspace has about 50 edits a minute, so previews thin out.
func (*Platform) Limits() connectors.Limits {
	return connectors.Limits{Private: time.Second, Group: time.Second, Overall: 200 * time.Millisecond, Preview: 1200 * time.Millisecond, MaxPreviews: 60}
}

// says reports whether Slack refused a call with one of the codes.
func says(err error, codes ...string) bool {
	refusal, ok := errors.AsType[slack.SlackErrorResponse](err)
	return ok && slices.Contains(codes, refusal.Err)
}

func isBadToken(err error) bool {
	return says(err, "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "not_allowed_token_type")
}

// classify makes a [*connectors.SendError] of the library's error. It holds no address, since a socket's has a ticket.
func classify(err error) error {
	if err == nil {
		return nil
	}
	if limited, ok := errors.AsType[*slack.RateLimitedError](err); ok {
		return &connectors.SendError{RetryAfter: limited.RetryAfter, Err: errors.New("the rate limit at Slack was reached")}
	}
	if status, ok := errors.AsType[slack.StatusCodeError](err); ok {
		failure := &connectors.SendError{Err: fmt.Errorf("the answer from Slack was HTTP %d", status.Code)}
		if status.Code == http.StatusRequestEntityTooLarge {
			failure.Fault = connectors.Rejected
			failure.Reason = words.PlatformTooBig
		}
		return failure
	}
	refusal, refused := errors.AsType[slack.SlackErrorResponse](err)
	if !refused {
		return &connectors.SendError{Err: errors.New("cannot reach Slack: " + outbound.Explain(err))}
	}
	failure := &connectors.SendError{Fault: connectors.Rejected, Err: fmt.Errorf("refused by Slack: %w", refusal)}
	switch {
	case isBadToken(err): // replies wait for a new token
		failure.Fault = connectors.Temporary
	case says(err, "ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org"):
		failure.Fault = connectors.Temporary
	case says(err, "missing_scope"):
		failure.Reason = words.PlatformScope
		failure.Err = fmt.Errorf("%w; add %s to the app and reinstall it", failure.Err, cmp.Or(refusal.Needed, "the manifest's scopes"))
	case says(err, "not_in_channel", "channel_not_found"):
		failure.Fault = connectors.Permanent
		failure.Err = fmt.Errorf("%w; invite the bot to the channel", failure.Err)
	case says(err, "is_archived", "user_not_found", "user_disabled", "cannot_dm_bot", "messages_tab_disabled", "ekm_access_denied"),
		strings.HasPrefix(refusal.Err, "restricted_action"):
		failure.Fault = connectors.Permanent
	}
	return failure
}

const (
	botTokenCure = `"botToken" must be the xoxb- token on the app's Install App page`
	appTokenCure = `"appToken" must be an xapp- token with connections:write, from the app's Basic Information page`
)

// diagnose is classify for a call that proves a token.
func diagnose(err error, cure string) error {
	if isBadToken(err) || says(err, "missing_scope") {
		return fmt.Errorf("a token was refused by Slack (%w); %s", err, cure)
	}
	return classify(err)
}

// channelOf returns Slack's id for a chat, and opens a direct message if need be.
func (p *Platform) channelOf(ctx context.Context, chat string) (string, error) {
	if !strings.HasPrefix(chat, "U") && !strings.HasPrefix(chat, "W") {
		return chat, nil
	}
	if id, known := p.directs.Get(chat); known {
		return id, nil
	}
	channel, _, _, err := p.api.OpenConversationContext(ctx, &slack.OpenConversationParameters{Users: []string{chat}})
	if err != nil || channel == nil {
		return "", classify(cmp.Or(err, errors.New("no direct message was opened")))
	}
	p.directs.Add(chat, channel.ID)
	return channel.ID, nil
}

// isRefusal reports whether the same call would fail again.
func isRefusal(err error) bool {
	return connectors.IsFinal(classify(err))
}
