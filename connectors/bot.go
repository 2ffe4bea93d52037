package connectors

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/toolcenter"
)

// A Bot is where a [Platform] hands in what it receives.
type Bot struct {
	hub      *Hub
	agent    *agent.Agent
	name     string
	config   config.Chat
	platform Platform
	overall  *rate.Limiter
	calls    atomic.Int32 // in flight
	off      bool         // guarded by hub.mu
	// elsewhere means that another node runs it.
	elsewhere bool
}

// Logger returns a logger that names the bot.
func (b *Bot) Logger() *slog.Logger { return b.hub.options.Logger.With("connector", b.name) }

// A MenuItem is a command for the platform's menu.
type MenuItem struct{ Command, Description string }

// Menu lists the commands in a language.
func (b *Bot) Menu(language string) (menu []MenuItem) {
	for _, command := range b.agent.Commands() {
		menu = append(menu, MenuItem{command.Name, command.Help.In(b.language(language))})
	}
	return menu
}

func (b *Bot) language(users string) string {
	if b.config.Language == "" || b.config.Language == "auto" {
		return users
	}
	return b.config.Language
}

// Moved records that a group has a new id, so that it keeps its history and admission.
func (b *Bot) Moved(ctx context.Context, from, to string) error {
	return b.hub.options.Store.SetSetting(ctx, movedKey(b.name, to), from)
}

// identify returns who sent something, with an empty role for a stranger, and
// the id of their session. wanted is false for a group's own talk.
func (b *Bot) identify(ctx context.Context, in Incoming) (c toolcenter.Caller, sessionID string, wanted bool, err error) {
	c = people.PrivateChat(b.name, in.User)
	c.Chat = in.Chat
	c.Topic = in.Topic
	c.Group = in.Group
	c.InTenant = in.InTenant
	c.Present = true
	c.Name = text.Line(in.Name, 64)
	c.Language = b.language(in.Language)
	c, sessionID, err = b.hub.Place(ctx, c, b.config)
	if err != nil {
		return c, "", false, err
	}
	here := b.config.InMoved(in.Chat, c.FormerChat, in.Topic)
	unasked := in.Group && !in.Addressed && here.RespondTo != "all" && !b.agent.Expects(c.Identity, c.Conversation, in.Text)
	if unasked {
		following, err := b.following(ctx, in)
		if following == "" || in.Aside {
			return c, "", false, err
		}
	}
	if b.opensThread(in, c) {
		c.Topic = in.Thread
		c, sessionID, err = b.hub.Place(ctx, c, b.config)
		if err != nil {
			return c, "", false, err
		}
	}
	c, err = b.hub.options.People.Resolve(ctx, c)
	return c, sessionID, !unasked || c.Role != "", err
}

// Accept admits or refuses a message and starts to store it. Messages keep the
// order of the calls. The platform may acknowledge the message once wait
// returns nil, and must otherwise have it sent again.
func (b *Bot) Accept(ctx context.Context, in Incoming) (wait func() error) {
	if in.Edit != "" {
		return b.acceptEdit(ctx, in)
	}
	c, sessionID, wanted, err := b.identify(ctx, in)
	if err != nil {
		return func() error { return err }
	}
	if request, isJoin := b.joinIn(in); isJoin {
		err = b.answerJoin(ctx, in, c, request)
		return func() error { return err }
	}
	if !wanted {
		return b.overhear(ctx, in, c)
	}
	if in.Group && b.keepsLines() {
		_, _ = b.mayAnswerIn(ctx, c) // it notes a host; the next message tries again
	}
	claimed := false
	if !in.Group {
		claimed, err = b.hub.options.People.ClaimOwner(ctx, c, in.Text)
	}
	switch {
	case err != nil:
	case claimed:
		err = b.agent.Post(ctx, c, agent.Reply{Text: words.Welcome.In(c.Language, toolcenter.Owner, config.PlatformOf(b.name).Command("help"))})
	case c.Role == "" && !in.Group:
		err = b.offerPairing(ctx, c)
	case c.Role != "":
		return b.submit(ctx, in, c, sessionID)
	}
	return func() error { return err }
}

// An inbox is a [Store] that can tell which messages it has accepted.
type inbox interface {
	Received(ctx context.Context, key string) (bool, error)
}

// acceptEdit passes on the edits of people who are admitted, and gives the rest nothing.
func (b *Bot) acceptEdit(ctx context.Context, in Incoming) (wait func() error) {
	accepted, canTell := b.hub.options.Store.(inbox)
	if in.Group && !in.Addressed && canTell { // an earlier version may have been addressed
		received, err := accepted.Received(ctx, b.key(in.Chat, in.ID))
		if err != nil {
			return func() error { return err }
		}
		in.Addressed = received
	}
	c, sessionID, wanted, err := b.identify(ctx, in)
	if err == nil && wanted && in.Group { // its earlier version may be kept as the group's own talk
		err = b.Recalled(ctx, in.Chat, in.ID)()
	}
	switch {
	case err != nil:
	case !wanted:
		return b.overhear(ctx, in, c)
	case c.Role == "":
	case b.IsCommand(in.Text):
		b.hub.notice(c, in.ID, words.EditedCommand.In(c.Language))
	default:
		return b.submit(ctx, in, c, sessionID)
	}
	return func() error { return err }
}

func (b *Bot) key(chat, messageID string) string { return b.name + "/" + chat + "/" + messageID }

func (b *Bot) submit(ctx context.Context, in Incoming, c toolcenter.Caller, sessionID string) (wait func() error) {
	if err := b.follow(ctx, in, c); err != nil {
		b.hub.notice(c, in.ID, agent.Explain(err, c.Language))
		return func() error { return err }
	}
	m := agent.Message{Key: b.key(in.Chat, in.ID), Caller: c, SessionID: sessionID,
		Text: in.Text, Quote: in.Quote, Attachments: in.Attachments, PlatformID: in.ID, Backlog: in.Backlog, Overheard: in.Group && !in.Addressed}
	m.Steers = b.config.Busy != "queue"
	if in.Batch != "" {
		m.Batch = in.User + "/" + in.Batch
	}
	if in.Completes != "" {
		m.Completes = b.key(in.Chat, in.Completes)
	}
	if in.Edit != "" {
		m.Edits = m.Key
		m.Key += "/edit" + in.Edit
	}
	ticket := b.agent.Submit(ctx, m, nil)
	return func() error {
		err := ticket.Accepted()
		if err == nil {
			b.signIfQueued(m, ticket)
		}
		if err == nil || errors.Is(err, agent.ErrRepeat) {
			return nil
		}
		b.hub.notice(c, in.ID, agent.Explain(err, c.Language))
		if errors.As(err, new(agent.Refusal)) {
			return nil
		}
		return err
	}
}

func (b *Bot) offerPairing(ctx context.Context, c toolcenter.Caller) error {
	people := b.hub.options.People
	code, isNew, err := people.RequestPairing(ctx, c)
	if err != nil || code == "" {
		return err
	}
	b.hub.notice(c, "", words.PairingCode.In(c.Language, code, c.User))
	if !isNew {
		return nil
	}
	b.Logger().Info("a stranger asks to be let in", "identity", c.Identity, "approve", "parley pair approve "+code)
	owners, err := people.Owners(ctx)
	for _, owner := range owners {
		owner.Language = c.Language
		err = errors.Join(err, b.agent.Post(ctx, owner, agent.Reply{
			Text: config.Hint(owner.Bot, words.PairingRequest).In(c.Language, text.Code(cmp.Or(c.Name, c.User)), text.Code(c.Identity), code),
			Buttons: []agent.Button{
				{Label: words.Approve.In(c.Language), Command: "/pair " + code},
				{Label: words.Deny.In(c.Language), Command: "/pair " + code + " deny"},
			}}))
	}
	return err
}

// Press runs a button's command, in.Text, as the person who pressed it. If the
// press settled the matter the message should now show the outcome; otherwise
// only that person should see it.
func (b *Bot) Press(ctx context.Context, in Incoming) (outcome Part, settled bool) {
	in.Addressed = true
	c, _, _, err := b.identify(ctx, in)
	if err != nil {
		b.Logger().Error("a button press could not be checked", "err", err)
		c.Role = ""
	}
	b.hub.countPress(b.name, in, 1)
	said, err := b.agent.Command(ctx, c, in.Text)
	if err != nil {
		b.hub.countPress(b.name, in, -1)
		said = err.Error()
	}
	if parts := b.platform.Split(said); len(parts) > 0 {
		outcome = parts[0]
	}
	return outcome, err == nil
}

// notice sends Parley's own remark without the database, which may be what
// failed. The same remark goes to one person in a chat once a minute at most.
func (h *Hub) notice(to toolcenter.Caller, replyTo, remark string) {
	l := h.openLane(to.Bot, to.Chat)
	defer h.closeLane(l)
	h.mu.Lock()
	repeated := l.lastNotice == to.User+remark && time.Since(l.noticedAt) < time.Minute
	if !repeated {
		l.lastNotice = to.User + remark
		l.noticedAt = time.Now()
	}
	h.mu.Unlock()
	if repeated {
		return
	}
	select {
	case h.pendingNotices <- struct{}{}:
	default:
		h.options.Logger.Warn("too many notices are waiting, so one was dropped", "connector", to.Bot)
		return
	}
	h.spawn(func() {
		defer func() { <-h.pendingNotices }()
		ctx, cancel := context.WithTimeout(h.ctx, time.Minute)
		defer cancel()
		reply := agent.Reply{Key: rand.Text(), Text: remark, Topic: to.Topic, Group: to.Group, ReplyTo: replyTo}
		if err := h.Tell(ctx, to, reply); err != nil {
			h.options.Logger.Warn("a notice could not be sent", "connector", to.Bot, "err", err)
		}
	})
}

// IsCommand reports whether a text is one of Parley's commands.
func (b *Bot) IsCommand(line string) bool {
	_, isJoin := b.joinIn(Incoming{Text: line})
	return isJoin || b.agent.IsCommand(line)
}

// Wants reports whether Accept would queue the message, so that a platform can
// spare itself look-ups for the rest.
func (b *Bot) Wants(ctx context.Context, in Incoming) bool {
	c, _, wanted, err := b.identify(ctx, in)
	_, isJoin := b.joinIn(in) // the console shows the sender's name
	return err == nil && wanted && (c.Role != "" || isJoin)
}
