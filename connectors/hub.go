package connectors

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

// Store is what the hub needs of the database.
type Store interface {
	Undelivered(ctx context.Context, bot, chat string) ([]store.Outbound, error)
	WaitingChats(ctx context.Context, bot string) ([]string, error)
	MarkSent(ctx context.Context, seq int64, parts int) error
	MarkDelivered(ctx context.Context, seq int64) error
	SetPreview(ctx context.Context, key, preview string) error
	Setting(ctx context.Context, key string) (string, error)
	SetSetting(ctx context.Context, key, value string) error
}

// People decides who is let in.
type People interface {
	agent.People
	ClaimOwner(ctx context.Context, c toolcenter.Caller, message string) (bool, error)
	RequestPairing(ctx context.Context, c toolcenter.Caller) (code string, isNew bool, err error)
}

// HubOptions are a [Hub]'s parts.
type HubOptions struct {
	Store      Store
	People     People
	Workspaces workspace.Dir
	Logger     *slog.Logger
	// Leftovers, if set, lets a restart clear away typing signs and dead buttons.
	Leftovers LeftoverStore
	// GroupLines, if set, keeps what groups say among themselves for the next mention.
	GroupLines *store.Store
	// Undelivered, if set, hears of each reply that its chat refuses for good. It must not block.
	Undelivered func(key string, err error)
	// MaySend, if set, is asked just before each call for a bot's chat.
	MaySend func(bot string) error
	// Delayed, if set, hears of each failed send that will be tried again.
	Delayed func(bot string, err error)
}

// A Hub stands between the bots and the agent. It implements [agent.Chats].
// Sending does not depend on receiving, so a connector's restart interrupts no reply.
type Hub struct {
	options HubOptions
	// run starts the keys of this run's leftovers.
	run string
	// ctx ends calls under way; idling ends only the waits between them.
	ctx, idling    context.Context
	cancel, hurry  context.CancelFunc
	work           sync.WaitGroup
	pendingNotices chan struct{}
	queuedSigns    chan struct{}
	// running holds the keys of the messages whose turns have begun.
	running sync.Map
	// dueSigns holds the timers of the messages that will be marked unless their turn begins.
	dueSigns sync.Map

	mu               sync.Mutex
	closed, draining bool
	bots             map[string]*Bot
	lanes            map[laneKey]*lane
	prompts          map[*prompt]bool
	sweepAt          int
}

const maxPendingNotices = 64

// NewHub returns a hub with no bots.
func NewHub(o HubOptions) *Hub {
	h := &Hub{options: o, run: rand.Text(), prompts: map[*prompt]bool{},
		bots: map[string]*Bot{}, lanes: map[laneKey]*lane{}, pendingNotices: make(chan struct{}, maxPendingNotices),
		queuedSigns: make(chan struct{}, maxQueuedSigns)}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.idling, h.hurry = context.WithCancel(h.ctx)
	return h
}

// Spec returns the connector for a bot. settings are all of the bot's, of
// which chat is the shared part.
func (h *Hub) Spec(name string, settings any, chat config.Chat, platform Platform, a *agent.Agent) Spec {
	bot := &Bot{hub: h, agent: a, name: name, config: chat, platform: platform, overall: rate.NewLimiter(rate.Inf, 0)}
	if limits := platform.Limits(); chat.Pacing {
		bot.overall = rate.NewLimiter(rate.Every(limits.Overall), 5)
	}
	if chat.Problem != "" {
		return Spec{Name: name, Settings: settings, Run: func(context.Context, func(error)) error { return errors.New(chat.Problem) }}
	}
	return Spec{Name: name, Settings: settings,
		Begin: func(ctx context.Context) { h.attach(ctx, bot) },
		Run:   func(ctx context.Context, health func(error)) error { return platform.Receive(ctx, bot, health) },
	}
}

// SpecElsewhere is [Hub.Spec] for a bot that another node runs. This one only fetches files and asks who is in a group.
func (h *Hub) SpecElsewhere(name string, settings any, chat config.Chat, platform Platform) Spec {
	bot := &Bot{hub: h, name: name, config: chat, platform: platform, off: true, elsewhere: true}
	begin := func(context.Context) {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.bots[name] = bot
	}
	return Spec{Name: name, Settings: settings, Begin: begin}
}

// AwaitSends waits a few seconds at most for a bot that has been stopped to end its sends, and to record them.
func (h *Hub) AwaitSends(ctx context.Context, bot string) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	for outbound.Sleep(ctx, 20*time.Millisecond) && h.isDelivering(bot) {
	}
}

func (h *Hub) isDelivering(bot string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, l := range h.lanes {
		if key.bot == bot && l.delivering {
			return true
		}
	}
	return false
}

// attach lets a bot send until ctx ends, and resumes its undelivered replies.
func (h *Hub) attach(ctx context.Context, bot *Bot) {
	h.mu.Lock()
	h.bots[bot.name] = bot
	h.mu.Unlock()
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if !h.draining {
			bot.off = true
		}
	})
	h.spawn(func() { h.trimLines(ctx, bot) })
	h.spawn(func() {
		chats, err := h.options.Store.WaitingChats(h.ctx, bot.name)
		if err != nil {
			h.options.Logger.Error("undelivered replies could not be listed", "connector", bot.name, "err", err)
		}
		for _, chat := range chats {
			h.Wake(bot.name, chat)
		}
		h.sweep(bot)
	})
}

var errBotOff = errors.New("the bot is switched off")

func (h *Hub) bot(name string) (*Bot, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if bot := h.bots[name]; bot != nil && !bot.off {
		return bot, nil
	}
	return nil, errBotOff
}

// spawn runs do in a goroutine that Close waits for, and reports whether it did.
func (h *Hub) spawn(do func()) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.closed {
		h.work.Go(do)
	}
	return !h.closed
}

// Fetch implements [agent.Chats].
func (h *Hub) Fetch(ctx context.Context, m agent.Message, a agent.Attachment, limit int) (agent.Fetched, error) {
	h.mu.Lock()
	bot := h.bots[m.Caller.Bot] // one that was switched off still serves what it accepted
	h.mu.Unlock()
	if bot == nil {
		return agent.Fetched{}, errBotOff
	}
	for failures := 1; ; failures++ {
		fetched, err := bot.platform.Fetch(ctx, a, limit)
		var failure *SendError
		if !errors.As(err, &failure) || failure.Fault != Temporary || failures == 3 || !pause(ctx, failures, failure.RetryAfter) {
			return fetched, err
		}
	}
}

// Drain lets the bots that are on now go on sending after they stop receiving.
func (h *Hub) Drain() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.draining = true
}

// Close delivers what can be delivered without a retry, until ctx ends. The
// rest stays in the outbox.
func (h *Hub) Close(ctx context.Context) {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	h.hurry()
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	defer context.AfterFunc(ctx, h.cancel)()
	h.work.Wait()
	h.cancel()
}
