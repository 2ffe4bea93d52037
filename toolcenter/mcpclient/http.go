package mcpclient

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/transport/netguard"
	"github.com/parley/parley/internal/transport/outbound"
)

// transport reaches a global server anywhere, and a session's server only through the address guard.
func (s *server) transport() (*http.Transport, error) {
	if s.conversation != "" {
		return netguard.Transport(s.manager.options.Config().Tools.WebFetch.Allow), nil
	}
	t := outbound.Transport("")
	if s.settings.CAFile != "" {
		pem, err := os.ReadFile(s.path(s.settings.CAFile))
		roots, poolErr := x509.SystemCertPool()
		if poolErr != nil {
			roots = x509.NewCertPool()
		}
		if err != nil || !roots.AppendCertsFromPEM(pem) {
			return nil, errors.Join(errors.New(`"caFile" must name a file of PEM certificates`), err)
		}
		t.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return t, nil
}

func (c *connection) httpClient(address string, streamable bool) (*http.Client, *webTransport, error) {
	origin, err := url.Parse(address)
	if err != nil {
		return nil, nil, err
	}
	base, err := c.transport()
	if err != nil {
		return nil, nil, err
	}
	c.cleanUps = append(c.cleanUps, base.CloseIdleConnections)
	t := &webTransport{connection: c, base: base, origin: origin, streamable: streamable}
	return &http.Client{Transport: t}, t, nil
}

// unreachable is a failure to reach the server at all.
type unreachable struct{ error }

// A webTransport adds the server's headers and token, and sends them to no other origin.
type webTransport struct {
	*connection
	base       *http.Transport
	origin     *url.URL
	streamable bool
	lastCause  atomic.Pointer[error]
}

// cause returns the latest failure in our own words, if it is one we have words for.
func (t *webTransport) cause() error {
	if cause := t.lastCause.Load(); cause != nil {
		return *cause
	}
	return nil
}

func (t *webTransport) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	if req.URL.Scheme != t.origin.Scheme || req.URL.Host != t.origin.Host {
		err = fmt.Errorf("the server sends us on to %s; if that is its right address, put it in the entry", req.URL.Host)
	} else if t.streamable && req.Method == http.MethodGet && req.Header.Get("Last-Event-ID") == "" {
		return t.optionalStream(req), nil
	} else {
		resp, err = t.send(req)
	}
	t.lastCause.Store(&err)
	if err != nil {
		if call := callIn(req.Context()); call != nil {
			call.cause.Store(&err)
		}
	}
	return resp, err
}

func (t *webTransport) send(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodDelete { // the goodbye must not hold up a stop
		ctx, cancel := context.WithTimeout(req.Context(), 2*time.Second)
		defer cancel()
		req = req.WithContext(ctx)
	}
	req = req.Clone(req.Context())
	for name, value := range t.settings.Headers {
		req.Header.Set(name, value)
	}
	call := callIn(req.Context())
	if call != nil && t.settings.IdentityHeaders {
		for name, value := range map[string]string{"Person": call.Caller.Person, "Identity": call.Caller.Identity, "Name": call.Caller.Name, "Role": string(call.Caller.Role)} {
			req.Header.Set("X-Parley-"+name, url.PathEscape(value))
		}
	}
	for refused := ""; ; {
		token, err := t.accessToken(req.Context(), refused)
		if err != nil {
			return nil, err
		}
		if token != "" {
			req.Header.Set("Authorization", "Bearer "+token)
		}
		resp, err := t.base.RoundTrip(req)
		if call != nil && mayHaveRun(req, resp, err) {
			call.mayHaveRun.Store(true)
		}
		switch {
		case errors.As(err, new(netguard.Refusal)):
			return nil, err
		case err != nil:
			return nil, unreachable{errors.New("the server cannot be reached: " + outbound.Explain(err))}
		case resp.StatusCode != http.StatusUnauthorized && !strings.Contains(resp.Header.Get("WWW-Authenticate"), "insufficient_scope"):
			return shieldBody(resp), nil
		}
		_ = resp.Body.Close()
		if token == "" || refused != "" || resp.StatusCode != http.StatusUnauthorized {
			return nil, t.needLogin(resp)
		}
		refused = token
		if req.GetBody != nil {
			req = req.Clone(req.Context())
			req.Body, _ = req.GetBody() // it is a copy of bytes
		}
	}
}

// mayHaveRun reports whether a request may have reached the server's handler.
// A server that has forgotten a session answers 404, or in some SDKs 400.
func mayHaveRun(req *http.Request, resp *http.Response, err error) bool {
	if err != nil {
		var op *net.OpError
		return !errors.As(err, &op) || op.Op != "dial"
	}
	forgotten := req.Header.Get("Mcp-Session-Id") != "" && resp.StatusCode == http.StatusBadRequest || resp.StatusCode == http.StatusNotFound
	return !forgotten && resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden
}

// optionalStream answers the SDK's request for the server's own messages within
// a second, and feeds it from the real stream for as long as that can be had. The
// SDK would otherwise wait for the stream's headers without end, and end a
// working session when it fails.
func (t *webTransport) optionalStream(req *http.Request) *http.Response {
	events, sink := io.Pipe()
	ctx, cancel := context.WithCancel(req.Context())
	context.AfterFunc(t.ctx, cancel)
	context.AfterFunc(ctx, func() { _ = sink.CloseWithError(ctx.Err()) })
	opening, opened := context.WithTimeout(ctx, time.Second)
	defer opened()
	t.manager.spawn(func() {
		for range outbound.Tries(ctx, time.Second, time.Minute) {
			resp, err := t.send(req.WithContext(ctx))
			opened()
			if err == nil {
				offered := resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
				if offered {
					copyEvents(sink, resp.Body)
				}
				_ = resp.Body.Close()
				if !offered && resp.StatusCode < 500 {
					return
				}
			}
		}
	})
	<-opening.Done() // a call that overtook the stream would miss what the server sends on it
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: events, Request: req}
}

// copyEvents passes on the whole events that hold a JSON-RPC message.
func copyEvents(w io.Writer, r io.Reader) {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, maxMessageBytes)
	var data []byte
	for lines.Scan() && len(data) < maxMessageBytes {
		if more, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			data = append(data, more...)
		} else if len(lines.Bytes()) == 0 {
			if isMessage(data) {
				fmt.Fprintf(w, "data:%s\n\n", data)
			}
			data = nil
		}
	}
}
