package telegram

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	tgbotapi "github.com/go-telegram-bot-api/telegram-bot-api/v5"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	shortCall = 15 * time.Second
	// pollSeconds is how long one poll waits for a message. One that outlasts
	// that by pollGrace has hung.
	pollSeconds = 20
	pollGrace   = 10 * time.Second
	// fullPoll is the most updates that one poll brings.
	fullPoll = 100
	// idlePoll is the least time for a poll that brings nothing new, on a server that does not wait.
	idlePoll = time.Second

	allowedUpdates = `["message","edited_message","callback_query","stopped_message_generation"]`
)

// Receive implements [connectors.Platform] by long polling.
func (p *Platform) Receive(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	defer p.client.CloseIdleConnections() // after a hang, start on a new connection
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if p.me.ID == 0 {
		if err := p.identify(ctx); err != nil {
			return err
		}
		helpers.Go(func() { p.setMenu(ctx, bot) })
	}
	seconds := 0 // the first poll does not wait, so that health is known at once
	backlog := true
	for {
		began := time.Now()
		offset := p.offset
		updates, err := p.poll(ctx, seconds)
		var failure *connectors.SendError
		if errors.As(err, &failure) {
			health(diagnose(err))
			outbound.Sleep(ctx, failure.RetryAfter)
			return diagnose(err)
		}
		health(nil)
		if err := p.handle(ctx, bot, updates, backlog, &helpers); err != nil {
			return fmt.Errorf("a message could not be stored, so Telegram keeps it: %w", err)
		}
		backlog = backlog && len(updates) == fullPoll
		if seconds > 0 && (len(updates) == 0 || p.offset == offset) {
			outbound.Sleep(ctx, idlePoll-time.Since(began))
		}
		seconds = pollSeconds
	}
}

func (p *Platform) identify(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, shortCall)
	defer cancel()
	p.me, err = call[user](ctx, p, "getMe", nil)
	if !p.me.ReadsGroups {
		p.privateID.Store(p.me.ID)
	}
	return diagnose(err)
}

// diagnose adds the fix to the faults that an operator must mend.
func diagnose(err error) error {
	var refusal *apiError
	switch {
	case !errors.As(err, &refusal):
		return err
	case refusal.code == http.StatusUnauthorized, refusal.code == http.StatusNotFound:
		return fmt.Errorf(`the bot token is refused; copy it again from @BotFather into "botToken" (%w)`, err)
	case says(err, "webhook"):
		return errors.New("the bot has a webhook, which takes its messages; remove it with the Bot API's deleteWebhook, or make a bot for Parley alone")
	case refusal.code == http.StatusConflict:
		return errors.New("another program is polling with this bot token; stop it, or make a bot for Parley alone")
	}
	return err
}

func (p *Platform) setMenu(ctx context.Context, bot *connectors.Bot) {
	ctx, cancel := context.WithTimeout(ctx, shortCall)
	defer cancel()
	for _, language := range []string{"", "zh"} {
		var commands []tgbotapi.BotCommand
		for _, item := range bot.Menu(language) {
			commands = append(commands, tgbotapi.BotCommand(item))
		}
		params := tgbotapi.Params{"commands": text.JSON(commands)}
		params.AddNonEmpty("language_code", language)
		if _, err := call[bool](ctx, p, "setMyCommands", params); err != nil && ctx.Err() == nil {
			bot.Logger().Warn("the command menu could not be set", "err", err)
		}
	}
}

func (p *Platform) poll(ctx context.Context, seconds int) ([]json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+pollGrace)
	defer cancel()
	params := tgbotapi.Params{"timeout": strconv.Itoa(seconds), "allowed_updates": allowedUpdates}
	params.AddNonZero64("offset", p.offset)
	updates, err := call[[]json.RawMessage](ctx, p, "getUpdates", params)
	if err == nil && len(updates) == 0 && seconds > 0 {
		// All is confirmed. After a quiet week ids start anew, perhaps below the offset.
		p.offset = 0
	}
	return updates, err
}

// decode reads a poll's updates, and beside each what the bot is to accept of it, or nil.
func (p *Platform) decode(bot *connectors.Bot, batch []json.RawMessage) ([]update, []*connectors.Incoming) {
	updates := make([]update, len(batch))
	for i, raw := range batch {
		// What does not fit our types is left at its zero value, and the rest is used.
		if err := json.Unmarshal(raw, &updates[i]); err != nil {
			bot.Logger().Warn("an update was only partly understood", "err", err)
		}
		if m := updates[i].Message; m != nil && m.MediaGroup != "" && p.addressed(bot, m, m.body()) {
			p.albums.Add(m.MediaGroup, true)
		}
	}
	messages := make([]*connectors.Incoming, len(updates))
	for i, u := range updates {
		m := cmp.Or(u.Message, u.Edited)
		if m == nil || u.Edited != nil && m.Location != nil { // a live location is edited at each move
			continue
		}
		in, ok := p.incoming(bot, m)
		if !ok {
			continue
		}
		if u.Edited != nil {
			in.Edit = strconv.FormatInt(u.ID, 10)
		} else {
			p.relate(m, &in, messages[:i])
		}
		messages[i] = &in
	}
	return updates, messages
}

// handle stores a batch, and moves the offset past what is safe to confirm.
func (p *Platform) handle(ctx context.Context, bot *connectors.Bot, batch []json.RawMessage, backlog bool, helpers *sync.WaitGroup) error {
	updates, messages := p.decode(bot, batch)
	ctx = store.InOrder(ctx) // Telegram sends all again from the first that fails
	waits := make([]func() error, len(updates))
	for i, u := range updates {
		waits[i] = func() error { return nil }
		switch m := u.Message; {
		case u.Callback != nil:
			in := u.Callback.incoming()
			outcome, settled := bot.Press(ctx, in)
			helpers.Go(func() { p.showOutcome(ctx, bot, u.Callback.ID, in, outcome, settled) })
		case u.Stop != nil:
			bot.Press(ctx, u.Stop.incoming()) // the stopped turn tells the chat
		case m != nil && (m.MovedTo != 0 || m.MovedFrom != 0):
			err := bot.Moved(ctx, id(cmp.Or(m.MovedFrom, m.Chat.ID)), id(cmp.Or(m.MovedTo, m.Chat.ID)))
			waits[i] = func() error { return err }
		case messages[i] != nil:
			messages[i].Backlog = backlog
			waits[i] = bot.Accept(ctx, *messages[i])
		}
	}
	var failed error
	for i, wait := range waits {
		failed = cmp.Or(failed, wait())
		if failed == nil {
			p.offset = updates[i].ID + 1
		}
	}
	return failed
}

func (p *Platform) showOutcome(ctx context.Context, bot *connectors.Bot, pressID string, in connectors.Incoming, outcome connectors.Part, settled bool) {
	answering, cancel := context.WithTimeout(ctx, shortCall)
	defer cancel()
	_, err := call[bool](answering, p, "answerCallbackQuery", tgbotapi.Params{"callback_query_id": pressID, "text": text.Clip(outcome.Plain, 190)})
	if settled && in.ID != "" {
		err = errors.Join(err, bot.Send(ctx, connectors.Post{Chat: in.Chat, Topic: in.Topic, Group: in.Group, Preview: in.ID, Part: outcome}))
	}
	if err != nil {
		bot.Logger().Warn("the outcome of a button press could not be shown", "err", err)
	}
}
