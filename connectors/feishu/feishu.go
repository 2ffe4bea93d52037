// Package feishu is the Feishu and Lark connector.
package feishu

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/connectors"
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

	names     cache[string]   // by open_id
	languages cache[string]   // by open_id
	topics    cache[bool]     // those whose first message the model has seen
	fromBot   cache[bool]     // by message id
	sequences cache[int]      // by card id
	modes     cache[chatMode] // by chat id
}

// New returns an app that has not yet called Feishu.
func New(o Options) *Platform { return &Platform{config: o.Config, api: o.API, store: o.Store} }

// Limits implements [connectors.Platform]. Each preview costs a call of the monthly quota.
func (*Platform) Limits() connectors.Limits {
	return connectors.Limits{Private: 500 * time.Millisecond, Group: 500 * time.Millisecond, Overall: 65 * time.Millisecond,
		Preview: time.Second, MaxPreviews: 14}
}

// Receive implements [connectors.Platform].
func (p *Platform) Receive(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	defer p.api.HTTP.CloseIdleConnections()
	for failures := 1; p.botID.Load() == nil; failures++ {
		switch info, err := p.botInfo(ctx); {
		case err == nil:
			p.botID.Store(info.OpenID)
		case feishuapi.Code(err) == 0 && !errors.Is(err, errNoBot):
			return err
		default: // each try costs a call of the monthly quota
			health(err)
			if !outbound.Sleep(ctx, outbound.Backoff(failures, time.Second, time.Hour)) {
				return err
			}
		}
	}
	p.receivingSince.Store(time.Now().UnixMilli())
	if p.config.Mode == "webhook" {
		return p.serveWebhook(ctx, bot, health)
	}
	return p.connect(ctx, bot, health)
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

// A cache is a small map that forgets its older half when it is full.
type cache[V any] struct {
	mu           sync.Mutex
	newer, older map[string]V
}

func (c *cache[V]) get(key string) (V, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if v, ok := c.newer[key]; ok {
		return v, true
	}
	v, ok := c.older[key]
	return v, ok
}

func (c *cache[V]) put(key string, v V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newer == nil || len(c.newer) >= 4096 {
		c.newer, c.older = map[string]V{}, c.newer
	}
	c.newer[key] = v
}
