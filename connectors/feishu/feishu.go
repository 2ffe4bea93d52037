// Package feishu is the Feishu and Lark connector. It calls Feishu through feishuapi,
// and takes events from a long connection or on a port of its own. Of the store it
// touches only the settings that lead into topics.
package feishu

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/cache"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/internal/transport/outbound"
)

// Options configure an app.
type Options struct {
	Config config.Feishu
	API    *feishuapi.Client
	// Store, if set, keeps the way into each topic.
	Store *store.Store
}

// A Platform is one Feishu or Lark app. It implements [connectors.Platform].
type Platform struct {
	config config.Feishu
	api    *feishuapi.Client
	store  *store.Store
	// botID is the bot's open_id. Receive sets it before any event is handled,
	// while a resumed turn may already be reading it.
	botID atomic.Value
	// receivingSince is when Receive last began, in Unix milliseconds.
	receivingSince atomic.Int64
	order          order
	allMessages    atomic.Pointer[scopeAnswer]

	names     *lru.Cache[string, string]   // by open_id
	languages *lru.Cache[string, string]   // by open_id
	topics    *lru.Cache[string, bool]     // those whose first message the model has seen
	threads   *lru.Cache[string, string]   // by the id of their first message
	fromBot   *lru.Cache[string, bool]     // by message id
	sequences *lru.Cache[string, int]      // by card id
	modes     *lru.Cache[string, chatMode] // by chat id
}

// New returns an app that has not yet called Feishu.
func New(o Options) *Platform {
	return &Platform{
		config:    o.Config,
		api:       o.API,
		store:     o.Store,
		names:     cache.New[string, string](cacheSize),
		languages: cache.New[string, string](cacheSize),
		topics:    cache.New[string, bool](cacheSize),
		threads:   cache.New[string, string](cacheSize),
		fromBot:   cache.New[string, bool](cacheSize),
		sequences: cache.New[string, int](cacheSize),
		modes:     cache.New[string, chatMode](cacheSize),
	}
}

// Limits implements [connectors.Platform]. Each preview costs a call of the monthly quota.
func (*Platform) Limits() connectors.Limits {
	return connectors.Limits{Private: 500 * time.Millisecond, Group: 500 * time.Millisecond, Overall: 65 * time.Millisecond,
		Preview: time.Second, MaxPreviews: 14}
}

// Receive implements [connectors.Platform].
func (p *Platform) Receive(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	defer p.api.HTTP.CloseIdleConnections()
	if p.botID.Load() == nil {
		if err := p.identify(ctx, health); err != nil {
			return err
		}
	}
	p.receivingSince.Store(time.Now().UnixMilli())
	if p.config.Mode == "webhook" {
		return p.serveWebhook(ctx, bot, health)
	}
	return p.connect(ctx, bot, health)
}

// identify learns the bot's open_id. While Feishu refuses, it asks again ever
// more rarely, since each try costs a call of the monthly quota.
func (p *Platform) identify(ctx context.Context, health func(error)) (err error) {
	for range outbound.Tries(ctx, time.Second, time.Hour) {
		var info botInfo
		info, err = p.botInfo(ctx)
		if err == nil {
			p.botID.Store(info.OpenID)
			return nil
		}
		if feishuapi.Code(err) == 0 && !errors.Is(err, errNoBot) {
			return err
		}
		health(err)
	}
	return err
}

var errNoBot = errors.New("the app has no bot; add the Bot feature in the developer console and publish a version")

type botInfo struct {
	OpenID string `json:"open_id"`
	Name   string `json:"app_name"`
}

func (p *Platform) botInfo(ctx context.Context) (botInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	var reply struct{ Bot botInfo }
	body, err := p.api.Do(ctx, feishuapi.Request{Method: http.MethodGet, Path: "bot/v3/info"})
	if err == nil && (json.Unmarshal(body, &reply) != nil || reply.Bot.OpenID == "") {
		err = errNoBot
	}
	return reply.Bot, err
}

// cacheSize bounds each thing that a Platform remembers.
const cacheSize = 8192
