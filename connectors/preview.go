package connectors

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	// An answer quicker than signalAfter costs one call; one quicker than
	// previewAfter is still a single message.
	signalAfter  = 300 * time.Millisecond
	previewAfter = 900 * time.Millisecond
	viewTick     = 200 * time.Millisecond
	// A preview is renewed this often even if unchanged, since drafts expire.
	previewLasts = 20 * time.Second
	previewBytes = 32 << 10
)

// A view shows a running turn in its chat.
type view struct {
	hub  *Hub
	key  string
	post Post // where to show it

	mu           sync.Mutex
	answer, tool string
	asking       bool // or waiting for something else that the chat has been told of

	// Owned by run.
	shown          string
	shownAt        time.Time
	previews       int
	broken         bool
	signalledAt    time.Time
	withdrawSignal func(context.Context) error
	forgetSignal   func()
}

// Watch implements [agent.Chats].
func (h *Hub) Watch(m agent.Message, preview string) (observe func(agent.Event), finish func() string) {
	c := m.Caller
	v := &view{hub: h, key: m.Key, post: Post{Chat: c.Chat, Topic: c.Topic, Group: c.Group, ReplyTo: m.PlatformID, Key: m.Key, Preview: preview}}
	if c.Scheduled { // it may turn out to have nothing to say
		return nil, func() string { return preview }
	}
	ctx, stop := context.WithCancel(h.ctx)
	bot, ended := c.Bot, make(chan struct{})
	turnEnded := h.noteRunning(m.Key)
	timer := time.AfterFunc(signalAfter, func() {
		if !h.spawn(func() { v.run(ctx, bot, ended) }) {
			close(ended)
		}
	})
	return v.observe, func() string {
		defer turnEnded()
		stop()
		if !timer.Stop() {
			<-ended
		}
		return v.post.Preview
	}
}

func (v *view) observe(e agent.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.asking = e.Kind == agent.EventQuestion || e.Kind == agent.EventNotice
	switch e.Kind {
	case agent.EventText:
		v.answer = e.Text
		v.tool = ""
	case agent.EventToolStarted, agent.EventToolProgress:
		v.tool = "⚙ " + text.Code(strings.TrimSpace(e.Tool+" "+text.Line(e.Text, 80)))
	}
}

func (v *view) run(ctx context.Context, botName string, ended chan<- struct{}) {
	l := v.hub.openLane(botName, v.post.Chat)
	defer v.hub.closeLane(l)
	started := time.Now()
	for ctx.Err() == nil {
		v.refresh(ctx, l, botName, started)
		outbound.Sleep(ctx, viewTick)
	}
	close(ended)
	bot, err := v.hub.bot(botName)
	if err == nil && v.withdrawSignal != nil {
		outbound.Sleep(v.hub.idling, viewTick) // the answer goes first
		err = v.hub.pass(v.hub.ctx, l, bot, Post{Group: v.post.Group}, essential, v.withdrawSignal)
	}
	if err == nil && v.forgetSignal != nil {
		v.forgetSignal()
	}
}

// refresh shows the chat how far the turn has come, unless a question is open.
func (v *view) refresh(ctx context.Context, l *lane, botName string, started time.Time) {
	bot, err := v.hub.bot(botName)
	v.mu.Lock()
	content := text.Head(v.answer, previewBytes)
	tool := v.tool
	asking := v.asking
	v.mu.Unlock()
	if err != nil || asking {
		return
	}
	if !bot.config.Quiet && tool != "" {
		content = strings.TrimSpace(content + "\n\n" + tool)
	}
	v.signal(ctx, l, bot)
	if bot.config.Streaming && content != "" && time.Since(started) >= previewAfter-signalAfter {
		v.preview(ctx, l, bot, content)
	}
}

func (v *view) signal(ctx context.Context, l *lane, bot *Bot) {
	renew := bot.platform.Limits().Signal
	if !v.signalledAt.IsZero() && (renew == 0 || time.Since(v.signalledAt) < renew || v.previews > 0) {
		return
	}
	err := v.hub.pass(ctx, l, bot, v.post, unmetered, func(ctx context.Context) (err error) {
		if renew == 0 && v.post.ReplyTo != "" { // it will not lapse by itself
			v.forgetSignal = v.hub.remember(bot.name, leftover{Chat: v.post.Chat, Group: v.post.Group, ReplyTo: v.post.ReplyTo})
		}
		v.withdrawSignal, err = bot.platform.Signal(ctx, v.post)
		return err
	})
	if !errors.Is(err, errDropped) {
		v.signalledAt = time.Now()
	}
}

func (v *view) preview(ctx context.Context, l *lane, bot *Bot, content string) {
	limits := bot.platform.Limits()
	interval := limits.Preview
	if limits.MaxPreviews > 0 {
		interval += interval * time.Duration(v.previews) / 3
	}
	since := time.Since(v.shownAt)
	v.hub.mu.Lock()
	behind := l.delivering // an earlier answer goes first
	v.hub.mu.Unlock()
	if v.broken || behind || since < interval || content == v.shown && (since < previewLasts || limits.MaxPreviews > 0) ||
		limits.MaxPreviews > 0 && v.previews >= limits.MaxPreviews {
		return
	}
	parts := bot.platform.Split(content)
	if len(parts) == 0 {
		return
	}
	p := v.post
	p.Part = parts[0]
	err := v.hub.pass(ctx, l, bot, p, droppable, func(ctx context.Context) error {
		p.Keep = func(handle string) {
			if handle != v.post.Preview {
				v.post.Preview = handle
				// Without this, a crash would leave the preview in the chat.
				_ = v.hub.options.Store.SetPreview(ctx, v.key, handle)
			}
		}
		preview, err := bot.platform.Preview(ctx, p)
		if err == nil {
			p.Keep(preview)
		}
		return err
	})
	if errors.Is(err, errDropped) {
		return
	}
	if err != nil && ctx.Err() == nil && v.previews == 0 {
		bot.Logger().Warn("a preview could not be shown", "err", err)
	}
	// Once the first message is full there is nothing more to show in it.
	v.broken = IsFinal(err) || len(parts) > 1 && v.post.Preview != ""
	v.shown = content
	v.shownAt = time.Now()
	v.previews++
}
