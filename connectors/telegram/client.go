// Package telegram is the Telegram connector. It uses tgbotapi as its
// transport only, since that library's types predate topics and drafts.
// It calls the Bot API, and the rest of Parley through [connectors.Bot].
package telegram

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	tgbotapi "github.com/go-telegram-bot-api/telegram-bot-api/v5"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/cache"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/transport/outbound"
)

// maxConnections bounds what a burst of answers opens over HTTP/1.1.
const maxConnections = 64

// Options configure a bot.
type Options struct {
	Token string
	// APIURL is the Bot API server, for calls and downloads.
	APIURL string
	Proxy  string
	// FilesDir is where the folder of a self-hosted server is on this machine.
	FilesDir string
	// NoDrafts streams by edits in private chats too.
	NoDrafts bool
}

// cacheSize bounds the albums, senders and groups that a Platform remembers.
const cacheSize = 1024

// A Platform is one Telegram bot. It implements [connectors.Platform].
type Platform struct {
	options  Options
	client   *http.Client
	noDrafts atomic.Bool
	// privateID is the bot's id if it is in privacy mode, and otherwise 0.
	privateID atomic.Int64
	standings *lru.Cache[string, standing] // by group

	// Owned by Receive.
	me     user
	offset int64
	albums *lru.Cache[string, bool]        // those addressed to the bot
	latest *lru.Cache[string, lastMessage] // by sender
}

// New returns a bot that has not yet called Telegram.
func New(o Options) *Platform {
	transport := outbound.Transport(o.Proxy)
	transport.MaxConnsPerHost = maxConnections
	return &Platform{options: o, client: &http.Client{Transport: transport}, albums: cache.New[string, bool](cacheSize),
		latest: cache.New[string, lastMessage](cacheSize), standings: cache.New[string, standing](cacheSize)}
}

// Limits implements [connectors.Platform].
func (*Platform) Limits() connectors.Limits {
	return connectors.Limits{Private: time.Second, Group: 3600 * time.Millisecond, Overall: 40 * time.Millisecond,
		Preview: time.Second, Signal: 4 * time.Second}
}

// withContext gives the library's requests the context it has no place for.
type withContext struct {
	ctx    context.Context
	client *http.Client
}

func (c withContext) Do(req *http.Request) (*http.Response, error) {
	const maxResponseBytes = 32 << 20
	resp, err := c.client.Do(req.WithContext(c.ctx))
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxResponseBytes)
	}
	return resp, err
}

// An apiError is Telegram's refusal.
type apiError struct {
	code        int
	description string
	movedTo     int64
}

func (e *apiError) Error() string {
	return fmt.Sprintf("Telegram answered %d: %s", e.code, e.description)
}

// says reports whether err is a refusal that contains one of the phrases.
func says(err error, phrases ...string) bool {
	var refusal *apiError
	if !errors.As(err, &refusal) {
		return false
	}
	for _, phrase := range phrases {
		if strings.Contains(strings.ToLower(refusal.description), phrase) {
			return true
		}
	}
	return false
}

// call runs a method. Its errors are [*connectors.SendError], and never hold the token.
func call[Result any](ctx context.Context, p *Platform, method string, params tgbotapi.Params, files ...tgbotapi.RequestFile) (result Result, err error) {
	api := &tgbotapi.BotAPI{Token: p.options.Token, Client: withContext{ctx, p.client}}
	api.SetAPIEndpoint(strings.ReplaceAll(p.options.APIURL, "%", "%%") + "/bot%s/%s")
	var resp *tgbotapi.APIResponse
	if len(files) > 0 {
		resp, err = api.UploadFiles(method, params, files)
	} else {
		resp, err = api.MakeRequest(method, params)
	}
	var refusal *tgbotapi.Error
	switch {
	case errors.As(err, &refusal):
		return result, classify(&apiError{resp.ErrorCode, p.scrub(refusal.Message), refusal.MigrateToChatID}, refusal.RetryAfter)
	case err != nil && resp != nil, err == nil && json.Unmarshal(resp.Result, &result) != nil:
		return result, &connectors.SendError{Err: errors.New(`the answer is not the Bot API's; check "apiUrl" and any proxy`)}
	case err != nil:
		return result, p.unreachable(err)
	}
	return result, nil
}

func (p *Platform) scrub(s string) string {
	const mask = "[token]"
	return strings.NewReplacer(p.options.Token, mask, strings.ReplaceAll(p.options.Token, ":", "~"), mask).Replace(s)
}

func (p *Platform) unreachable(err error) error {
	return &connectors.SendError{Err: errors.New("cannot reach Telegram: " + p.scrub(outbound.Explain(err)))}
}

func classify(refusal *apiError, retryAfter int) error {
	e := &connectors.SendError{Err: refusal, RetryAfter: time.Duration(retryAfter) * time.Second}
	switch {
	case refusal.code == http.StatusForbidden, says(refusal, "chat not found", "not enough rights", "have no rights", "topic_closed", "peer_id_invalid"):
		e.Fault = connectors.Permanent
	case refusal.code == http.StatusBadRequest, refusal.code == http.StatusRequestEntityTooLarge:
		e.Fault = connectors.Rejected
	}
	if refusal.code == http.StatusRequestEntityTooLarge || says(refusal, "too long", "too big") {
		e.Reason = words.PlatformTooBig
	}
	return e
}
