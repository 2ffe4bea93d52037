package slack

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	"github.com/slack-go/slack"
	"github.com/slack-go/slack/socketmode"
	"golang.org/x/sync/errgroup"

	"github.com/parley/parley/connectors"
)

const (
	// maxPending bounds the envelopes that wait for the disk, and the presses under way.
	maxPending = 64
	// lookupTime is the share that names get of the three seconds in which Slack wants its acknowledgement.
	lookupTime = 1500 * time.Millisecond
)

// A session is one run of Receive.
type session struct {
	*Platform
	bot     *connectors.Bot
	me      *slack.AuthTestResponse
	socket  *socketmode.Client
	started time.Time
	pending errgroup.Group
}

// Receive implements [connectors.Platform].
func (p *Platform) Receive(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	defer p.transport.CloseIdleConnections()
	api := p.newAPI(callTimeout)
	me, err := api.AuthTestContext(ctx)
	if err != nil {
		return diagnose(err, botTokenCure)
	}
	dialer := &websocket.Dialer{Proxy: p.transport.Proxy, HandshakeTimeout: callTimeout}
	s := &session{Platform: p, bot: bot, me: me, socket: socketmode.New(api, socketmode.OptionDialer(dialer)), started: time.Now()}
	s.pending.SetLimit(maxPending)

	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return diagnose(s.socket.RunContext(ctx), appTokenCure) })
	running.Go(func() error { return s.listen(ctx, health) })
	err = running.Wait()
	return errors.Join(err, s.pending.Wait())
}

func (s *session) listen(ctx context.Context, health func(error)) error {
	for {
		var e socketmode.Event
		select {
		case <-ctx.Done():
			return nil
		case e = <-s.socket.Events:
		}
		switch data := e.Data.(type) {
		case *slack.ConnectionErrorEvent:
			if _, limited := errors.AsType[*slack.RateLimitedError](data.ErrorObj); !limited {
				return diagnose(data.ErrorObj, appTokenCure) // the library would wait for up to five minutes, and the supervisor tries sooner
			}
			health(classify(data.ErrorObj))
		case *socketmode.ErrorBadMessage: // a part that the library does not know must not cost the message
			e.Request = new(socketmode.Request)
			_ = json.Unmarshal(data.Message, e.Request) // with no envelope there is nothing to do
		}
		if e.Type == socketmode.EventTypeHello {
			health(nil)
		}
		if e.Request != nil && e.Request.EnvelopeID != "" {
			s.take(ctx, e.Request)
		}
	}
}

// take acknowledges an envelope once what it brought is on disk. Otherwise Slack sends it again.
func (s *session) take(ctx context.Context, envelope *socketmode.Request) {
	stored := nothingToStore
	var then func()
	switch envelope.Type {
	case socketmode.RequestTypeEventsAPI:
		stored = s.takeEvent(ctx, decode[callback](s, envelope), envelope.RetryAttempt > 0)
	case socketmode.RequestTypeSlashCommands:
		stored = s.takeCommand(ctx, decode[slashCommand](s, envelope))
	case socketmode.RequestTypeInteractive:
		then = func() { s.press(ctx, decode[interaction](s, envelope)) }
	}
	s.pending.Go(func() error {
		err := stored()
		if err == nil {
			_ = s.socket.AckCtx(ctx, envelope.EnvelopeID, nil) // a repeat is dropped by its key
		}
		if then != nil {
			then()
		}
		return nil
	})
}

func nothingToStore() error { return nil }

// decode returns as much of a payload as fits the type.
func decode[Payload any](s *session, envelope *socketmode.Request) (payload Payload) {
	if err := json.Unmarshal(envelope.Payload, &payload); err != nil {
		s.bot.Logger().Debug("part of an event from Slack was not understood", "err", err)
	}
	return payload
}

// incoming starts a message from a user in a channel.
func (s *session) incoming(ctx context.Context, channel, user string) connectors.Incoming {
	who := s.profileOf(ctx, user)
	in := connectors.Incoming{Chat: channel, Group: true, User: user, Name: who.name, Language: who.language}
	if strings.HasPrefix(channel, "D") { // a direct message
		in.Chat = user
		in.Group = false
	}
	return in
}

type slashCommand struct {
	Channel string `json:"channel_id"`
	User    string `json:"user_id"`
	Trigger string `json:"trigger_id"`
	Text    string `json:"text"`
}

// takeCommand takes the app's one slash command, under any name. What follows it is a command of Parley's, or a question.
func (s *session) takeCommand(ctx context.Context, c slashCommand) (stored func() error) {
	lookups, cancel := context.WithTimeout(ctx, lookupTime)
	defer cancel()
	in := s.incoming(lookups, c.Channel, c.User)
	in.ID = commandID + c.Trigger
	in.Addressed = true
	in.Text = s.readable(lookups, c.Text)
	switch command := "/" + strings.TrimLeft(in.Text, "/!"); {
	case in.Text == "":
		in.Text = "/help"
	case s.bot.IsCommand(command) && !isSentence(in.Text):
		in.Text = command
	}
	return s.bot.Accept(ctx, in)
}

// isSentence reports whether words follow the name of a command that takes none, as in "new ideas for lunch".
func isSentence(typed string) bool {
	words := strings.Fields(strings.ToLower(typed))
	return len(words) > 1 && slices.Contains([]string{"help", "start", "new", "undo", "status", "tools", "usage", "compact"}, words[0])
}

// commandID starts the id of a slash command, which is no message in the chat.
const commandID = "command-"

type interaction struct {
	User, Channel struct{ ID string }
	Message       message
	Actions       []struct{ Value string }
}

// press runs a button's command. A button that opens a link has none.
func (s *session) press(ctx context.Context, click interaction) {
	if len(click.Actions) == 0 || click.Actions[0].Value == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	in := s.incoming(ctx, click.Channel.ID, click.User.ID)
	in.ID = click.Message.TS
	in.Topic = click.Message.topic()
	in.Text = click.Actions[0].Value
	outcome, settled := s.bot.Press(ctx, in)
	var err error
	if settled {
		err = s.bot.Send(ctx, connectors.Post{Chat: in.Chat, Topic: in.Topic, Group: in.Group, Preview: in.ID, Part: outcome})
	} else {
		_, err = s.api.PostEphemeralContext(ctx, click.Channel.ID, in.User, slack.MsgOptionText(summary(outcome.Plain), false), inThread(in.Topic))
		err = classify(err)
	}
	if err != nil {
		s.bot.Logger().Warn("the outcome of a button press could not be shown", "err", err)
	}
}
