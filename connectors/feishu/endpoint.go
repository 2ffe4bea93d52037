package feishu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/gorilla/websocket"
	larkcore "github.com/larksuite/oapi-sdk-go/v3/core"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/transport/outbound"
)

const (
	connectTimeout = 10 * time.Second
	// maxPingSeconds overrides Feishu's own interval, with which a dead connection would go unnoticed for minutes.
	maxPingSeconds = 30

	codeBusy           = 1
	codeWrongBrand     = 1000040351
	codeInternal       = 1000040343
	codeTooManySockets = 1000040350
)

// A socketRefusal is a failure to connect that a quick retry would not mend.
type socketRefusal struct {
	code    int
	message string
}

func (r socketRefusal) Error() string { return fmt.Sprintf("%d: %s", r.code, r.message) }

func diagnose(err error) error {
	refusal, refused := errors.AsType[socketRefusal](err)
	switch {
	case err == nil:
		return nil
	case refused && refusal.code == codeWrongBrand:
		return fmt.Errorf(`the app belongs to the other brand; set "domain" to "lark" or "feishu" (%w)`, err)
	case refused && refusal.code == codeTooManySockets:
		return fmt.Errorf("the app has all the long connections that Feishu allows; stop some of the other programs that use it (%w)", err)
	case refused:
		return fmt.Errorf("the long connection is refused; check that the app is a custom app with events set to long connection (%w)", err)
	}
	return errors.New("the long connection failed: " + outbound.Explain(err))
}

// An endpoint is where one long connection may be opened.
type endpoint struct {
	URL          string
	ClientConfig clientConfig
}

// A clientConfig comes with an endpoint, and may come again with each pong.
type clientConfig struct{ PingInterval int }

func (c clientConfig) pingEvery() time.Duration {
	seconds := c.PingInterval
	if seconds <= 0 || seconds > maxPingSeconds {
		seconds = maxPingSeconds
	}
	return time.Duration(seconds) * time.Second
}

// service returns the number that pings must carry.
func (e endpoint) service() uint64 {
	address, err := url.Parse(e.URL)
	if err != nil {
		return 0
	}
	id, _ := strconv.ParseInt(address.Query().Get("service_id"), 10, 32) // it is 0 if there is none
	return uint64(id)
}

// askEndpoint takes no events from a running bot, as long as the answer is not used.
func (p *Platform) askEndpoint(ctx context.Context) (endpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	body := text.JSON(struct{ AppID, AppSecret, ClientAssertion string }{AppID: p.config.AppID, AppSecret: p.config.AppSecret})
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, p.config.BaseURL("open")+"/callback/ws/endpoint", strings.NewReader(body))
	if err != nil {
		return endpoint{}, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Locale": {"zh"}, "User-Agent": {larkcore.UserAgent("")}}
	resp, err := p.api.HTTP.Do(req)
	if err != nil {
		return endpoint{}, err
	}
	defer resp.Body.Close()
	var reply struct {
		Code int
		Msg  string
		Data endpoint
	}
	err = json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&reply)
	passing := resp.StatusCode != http.StatusOK || reply.Code == codeBusy || reply.Code == codeInternal
	switch {
	case err != nil:
		return endpoint{}, fmt.Errorf("the endpoint answered HTTP %d, and not in JSON", resp.StatusCode)
	case reply.Code == codeWrongBrand, reply.Code != 0 && !passing:
		return endpoint{}, socketRefusal{reply.Code, reply.Msg}
	case reply.Data.URL == "":
		return endpoint{}, fmt.Errorf("the endpoint answered HTTP %d with no address (%d: %s)", resp.StatusCode, reply.Code, reply.Msg)
	}
	return reply.Data, nil
}

// dial returns a connection that is closed when ctx ends.
func (p *Platform) dial(ctx context.Context, e endpoint) (*websocket.Conn, error) {
	dialer := websocket.Dialer{Proxy: outbound.Transport(p.config.Proxy).Proxy, HandshakeTimeout: connectTimeout}
	dialer.NetDialContext = func(dialling context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(dialling, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() }) // it may have dropped already
		}
		return conn, err
	}
	conn, resp, err := dialer.DialContext(ctx, e.URL, nil)
	if resp == nil {
		return conn, err
	}
	defer resp.Body.Close()
	if err != nil {
		return nil, handshakeError(resp)
	}
	return conn, nil
}

func handshakeError(resp *http.Response) error {
	status, _ := strconv.Atoi(resp.Header.Get("Handshake-Status")) // a proxy's answer has none
	status = cmp.Or(status, resp.StatusCode)
	message := cmp.Or(resp.Header.Get("Handshake-Msg"), http.StatusText(resp.StatusCode))
	switch {
	case resp.Header.Get("Handshake-Autherrcode") == strconv.Itoa(codeTooManySockets):
		return socketRefusal{codeTooManySockets, message}
	case status == http.StatusForbidden:
		return socketRefusal{status, message}
	}
	return fmt.Errorf("the handshake was answered with %d: %s", status, message)
}
