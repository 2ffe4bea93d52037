package feishu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	larkevent "github.com/larksuite/oapi-sdk-go/v3/event"
	"github.com/larksuite/oapi-sdk-go/v3/event/dispatcher"
	"github.com/larksuite/oapi-sdk-go/v3/event/dispatcher/callback"
	larkws "github.com/larksuite/oapi-sdk-go/v3/ws"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	connectTimeout = 10 * time.Second
	codeWrongBrand = 1000040351
)

// ignoredEvents are commonly subscribed to. Feishu sends an event again and
// again unless it has a handler.
var ignoredEvents = []string{"im.message.message_read_v1", "im.message.reaction.created_v1",
	"im.message.reaction.deleted_v1", "im.chat.access_event.bot_p2p_chat_entered_v1", "im.chat.member.bot.added_v1",
	"im.chat.member.bot.deleted_v1", "p2p_chat_create"}

// connect holds one long connection, which the SDK mends when it drops.
func (p *Platform) connect(ctx context.Context, bot *connectors.Bot, health func(error)) error {
	// Each SDK client leaks a goroutine, so none is made while the endpoint refuses us.
	if err := p.checkEndpoint(ctx); err != nil {
		return err
	}
	frames := newTurnstile()
	events := dispatcher.NewEventDispatcher("", "")
	events.Config.Logger = feishuapi.Silent{}
	events.OnCustomizedEvent(messageEvent, func(ctx context.Context, req *larkevent.EventReq) error {
		return p.onMessage(ctx, bot, req.Body, frames.pass)
	})
	events.OnCustomizedEvent(recallEvent, func(ctx context.Context, req *larkevent.EventReq) error {
		return p.onRecall(ctx, bot, req.Body, frames.pass)
	})
	events.OnP2CardActionTrigger(func(ctx context.Context, e *callback.CardActionTriggerEvent) (*callback.CardActionTriggerResponse, error) {
		frames.pass()
		return p.onClick(ctx, bot, e.Body), nil
	})
	for _, event := range ignoredEvents {
		events.OnCustomizedEvent(event, func(context.Context, *larkevent.EventReq) error {
			frames.pass()
			return nil
		})
	}
	client := larkws.NewClient(p.config.AppID, p.config.AppSecret,
		larkws.WithDomain(p.config.BaseURL("open")),
		larkws.WithEventHandler(events),
		larkws.WithLogger(frames),
		larkws.WithHttpClient(endpointClient{p.api.HTTP}),
		larkws.WithWebSocketDialer(&websocket.Dialer{Proxy: outbound.Transport(p.config.Proxy).Proxy, NetDialContext: frames.dial, HandshakeTimeout: connectTimeout}),
		larkws.WithOnReady(func() { health(nil) }),
		larkws.WithOnReconnected(func() { health(nil) }),
		larkws.WithOnDisconnected(func() { health(errors.New("the long connection dropped")) }),
		larkws.WithOnError(func(err error) { health(diagnose(err)) }),
	)
	return diagnose(client.Start(ctx))
}

func diagnose(err error) error {
	var refusal *larkws.ClientError
	switch {
	case err == nil:
		return nil
	case errors.As(err, &refusal) && refusal.Code == codeWrongBrand:
		return fmt.Errorf(`the app belongs to the other brand; set "domain" to "lark" or "feishu" (%w)`, err)
	case errors.As(err, &refusal):
		return fmt.Errorf("the long connection is refused; check that the app is a custom app with events set to long connection (%w)", err)
	}
	return errors.New("the long connection failed: " + outbound.Explain(err))
}

// checkEndpoint asks for a socket address without using it, which takes no events from a running bot.
func (p *Platform) checkEndpoint(ctx context.Context) error {
	body := text.JSON(larkws.BootstrapRequest{AppID: p.config.AppID, AppSecret: p.config.AppSecret})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.config.BaseURL("open")+larkws.GenEndpointUri, bytes.NewBufferString(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	_, reply, err := endpointClient{p.api.HTTP}.ask(req)
	if err == nil && reply.Code != 0 {
		err = larkws.NewClientError(reply.Code, reply.Msg)
	}
	return diagnose(err)
}

// An endpointClient gives the SDK's endpoint request a deadline, and replaces
// the reconnection settings in its reply: the SDK takes a missing one for zero,
// and Feishu's own would leave the bot deaf for minutes.
type endpointClient struct{ client *http.Client }

func (c endpointClient) ask(req *http.Request) (status int, reply larkws.EndpointResp, err error) {
	ctx, cancel := context.WithTimeout(req.Context(), connectTimeout)
	defer cancel()
	resp, err := c.client.Do(req.WithContext(ctx))
	if err != nil {
		return 0, reply, err
	}
	defer resp.Body.Close()
	if json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply) != nil {
		err = fmt.Errorf("the endpoint answered HTTP %d, and not in JSON", resp.StatusCode)
	}
	return resp.StatusCode, reply, err
}

func (c endpointClient) Do(req *http.Request) (*http.Response, error) {
	status, reply, err := c.ask(req)
	if err != nil {
		return nil, err
	}
	if reply.Data != nil {
		given := cmp.Or(reply.Data.ClientConfig, &larkws.ClientConfig{})
		reply.Data.ClientConfig = &larkws.ClientConfig{PingInterval: min(cmp.Or(given.PingInterval, 30), 30),
			ReconnectCount: -1, ReconnectNonce: 1, ReconnectInterval: min(cmp.Or(given.ReconnectInterval, 5), 5)}
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(bytes.NewBufferString(text.JSON(reply)))}, nil
}
