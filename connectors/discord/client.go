// Package discord is the Discord connector. It reaches Discord through outbound, and
// of the store touches only settings: how far it has read, and each thread's first message.
//
// It takes types, uploads and the reckoning of permissions from discordgo, and holds the connections
// itself: the library's gateway moves past a message before it is stored, and retries a refused token for ever.
package discord

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bwmarrin/discordgo"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/cache"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	callTimeout      = 15 * time.Second
	maxConnections   = 64
	maxResponseBytes = 32 << 20
	cacheSize        = 1024
	userAgent        = "DiscordBot (https://github.com/parley/parley, 1)"
)

var errToken = errors.New(`the bot token is refused, and is not tried again; reset it on the Bot page at https://discord.com/developers/applications and put it in "botToken"`)

// A Store keeps how far a bot has read.
type Store interface {
	Setting(ctx context.Context, key string) (string, error)
	SetSetting(ctx context.Context, key, value string) error
}

// Options configure a bot.
type Options struct {
	Config config.Discord
	// Store is needed only by Receive.
	Store Store
}

// A Platform is one Discord bot. It implements [connectors.Platform].
type Platform struct {
	config config.Discord
	store  Store
	client *http.Client

	privateChannels *lru.Cache[string, string] // by user
	channels        *lru.Cache[string, discordgo.Channel]
	ownRoles        *lru.Cache[string, string] // by server

	// tokenRefused ends all calls, since Discord bans those who keep trying. A new token makes a new Platform.
	tokenRefused atomic.Bool
	// closedUntil is when a rate limit on all routes ends, in Unix milliseconds.
	closedUntil  atomic.Int64
	readsContent atomic.Bool

	// Owned by Receive.
	fatal          error
	contentRefused bool
	// historyFailed has the chats whose history has ended a Receive since the bot last caught up.
	historyFailed []string
	menuSet       atomic.Bool
}

// New returns a bot that has not yet called Discord.
func New(o Options) *Platform {
	transport := outbound.Transport(o.Config.Proxy)
	transport.MaxConnsPerHost = maxConnections
	p := &Platform{config: o.Config, store: o.Store, client: &http.Client{Transport: transport}}
	p.privateChannels = cache.New[string, string](cacheSize)
	p.channels = cache.New[string, discordgo.Channel](cacheSize)
	p.ownRoles = cache.New[string, string](cacheSize)
	return p
}

// Limits implements [connectors.Platform]. A channel takes about five messages in five seconds.
func (*Platform) Limits() connectors.Limits {
	return connectors.Limits{Private: 1200 * time.Millisecond, Group: 1200 * time.Millisecond, Overall: 25 * time.Millisecond,
		Preview: 1200 * time.Millisecond, Signal: 8 * time.Second}
}

// An apiError is Discord's refusal.
type apiError struct {
	status  int
	Code    int    `json:"code"`
	Message string `json:"message"`
	// RetryAfter is in seconds.
	RetryAfter float64 `json:"retry_after"`
	Global     bool    `json:"global"`
}

func (e *apiError) Error() string {
	return fmt.Sprintf("Discord answered %d: %s (code %d)", e.status, e.Message, e.Code)
}

// codeOf returns the code of a refusal, and 0 for any other error.
func codeOf(err error) int {
	if refusal, ok := errors.AsType[*apiError](err); ok {
		return refusal.Code
	}
	return 0
}

// request makes one call, and never waits or repeats it. Its errors are [*connectors.SendError].
func (p *Platform) request(ctx context.Context, method, path, contentType string, body []byte) ([]byte, error) {
	if p.tokenRefused.Load() {
		return nil, &connectors.SendError{Err: errToken}
	}
	if wait := time.Until(time.UnixMilli(p.closedUntil.Load())); wait > 0 {
		return nil, &connectors.SendError{RetryAfter: wait, Err: errors.New("the bot is over Discord's overall rate limit")}
	}
	req, err := http.NewRequestWithContext(ctx, method, p.config.APIURL+"/v10"+path, bytes.NewReader(body))
	if err != nil {
		return nil, unreachable(err)
	}
	req.Header.Set("Authorization", "Bot "+p.config.BotToken)
	req.Header.Set("User-Agent", userAgent)
	if body != nil {
		req.Header.Set("Content-Type", contentType)
	}
	answer, err := p.do(req, maxResponseBytes)
	refusal, refused := errors.AsType[*apiError](err)
	// An interaction's routes go by a token of their own.
	if refused && refusal.status == http.StatusUnauthorized && !strings.HasPrefix(path, "/webhooks/") && !strings.HasPrefix(path, "/interactions/") {
		p.tokenRefused.Store(true)
		return nil, &connectors.SendError{Err: errToken}
	}
	return answer, err
}

// do returns at most limit bytes of the answer to a request.
func (p *Platform) do(req *http.Request, limit int) ([]byte, error) {
	resp, err := p.client.Do(req)
	if err != nil {
		return nil, unreachable(err)
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, int64(limit)))
	if err != nil {
		return nil, unreachable(err)
	}
	if resp.StatusCode < http.StatusMultipleChoices {
		return answer, nil
	}
	refusal := &apiError{status: resp.StatusCode, Message: http.StatusText(resp.StatusCode)}
	refusal.RetryAfter, _ = strconv.ParseFloat(resp.Header.Get("Retry-After"), 64)
	_ = json.Unmarshal(answer, refusal) // a proxy's page has only its status and headers
	return nil, p.classify(refusal)
}

func unreachable(err error) error {
	return &connectors.SendError{Err: errors.New("cannot reach Discord: " + outbound.Explain(err))}
}

func (p *Platform) classify(refusal *apiError) error {
	const noSharedServer = 50278
	failure := &connectors.SendError{Err: refusal}
	switch code := refusal.Code; {
	case refusal.status == http.StatusTooManyRequests:
		failure.RetryAfter = time.Duration(refusal.RetryAfter * float64(time.Second))
		if refusal.Global {
			p.closedUntil.Store(time.Now().Add(failure.RetryAfter).UnixMilli())
		}
	case code == discordgo.ErrCodeCannotSendMessagesToThisUser, code == noSharedServer, code == discordgo.ErrCodeThreadIsLocked,
		code != 0 && (refusal.status == http.StatusForbidden || refusal.status == http.StatusNotFound): // with no code it is a proxy's
		failure.Fault = connectors.Permanent
	case refusal.status == http.StatusBadRequest, refusal.status == http.StatusRequestEntityTooLarge:
		failure.Fault = connectors.Rejected
	}
	if refusal.status == http.StatusRequestEntityTooLarge {
		failure.Reason = words.PlatformTooBig
	}
	return failure
}

// decode leaves at its zero value a field that does not fit our types, and uses the rest.
func decode[Result any](answer []byte, err error) (result Result, _ error) {
	if err != nil {
		return result, err
	}
	err = json.Unmarshal(answer, &result)
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); err == nil || ok && misfit.Field != "" {
		return result, nil
	}
	return result, &connectors.SendError{Err: errors.New(`the answer is not that of Discord's API; check "apiUrl" and any proxy`)}
}

// call makes a request whose body is JSON, or nil.
func (p *Platform) call(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return p.request(ctx, method, path, "application/json", body)
}

func get[Result any](ctx context.Context, p *Platform, path string) (Result, error) {
	return decode[Result](p.call(ctx, http.MethodGet, path, nil))
}

func submit[Body any](ctx context.Context, p *Platform, method, path string, body Body) ([]byte, error) {
	return p.call(ctx, method, path, []byte(text.JSON(body)))
}
