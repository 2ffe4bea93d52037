// Package outbound makes the HTTP clients for outside services, and words their failures.
// It makes no request itself, and reads only the environment's proxy settings.
package outbound

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"iter"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"
)

// Transport returns a transport that goes through the proxy, or through the
// environment's if that is empty. Callers set their own deadlines.
func Transport(proxy string) *http.Transport {
	t := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 15 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		TLSHandshakeTimeout: 15 * time.Second,
		IdleConnTimeout:     60 * time.Second,
		MaxIdleConnsPerHost: 2048,
		// Each running turn holds a connection, and long bodies pass these buffers by.
		ReadBufferSize:  2 << 10,
		WriteBufferSize: 1 << 10,
		// Pings find a dead HTTP/2 connection, which every request would otherwise share.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	if u, err := url.Parse(proxy); err == nil && proxy != "" {
		t.Proxy = http.ProxyURL(u)
	}
	return t
}

// Client returns a client on a [Transport] of its own.
func Client(proxy string) *http.Client { return &http.Client{Transport: Transport(proxy)} }

// Explain words a network error for a person. It leaves out the URL, which may
// hold a token.
func Explain(err error) string {
	var (
		urlErr  *url.Error
		dnsErr  *net.DNSError
		certErr *tls.CertificateVerificationError
		netErr  net.Error
	)
	switch {
	case errors.As(err, &dnsErr):
		return "the host name " + dnsErr.Name + " could not be resolved"
	case errors.As(err, &certErr):
		return "the server's certificate is not trusted: " + certErr.Err.Error()
	case errors.Is(err, syscall.ECONNREFUSED):
		return "the connection was refused; check the address, and that the server is running"
	case errors.Is(err, context.DeadlineExceeded), errors.As(err, &netErr) && netErr.Timeout():
		return "there was no answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return "the connection was closed early"
	case errors.As(err, &urlErr):
		return Explain(urlErr.Err)
	}
	return err.Error()
}

// Backoff returns the wait after a number of failures in a row: it doubles
// from first up to most, less a little jitter.
func Backoff(failures int, first, most time.Duration) time.Duration {
	wait := min(first<<min(max(failures-1, 0), 20), most)
	return wait - rand.N(wait/4+1)
}

// Tries counts from 1, with a [Backoff] between two tries, until ctx ends. The
// first try is always made. After one that lasted over a minute, as a
// connection that worked does, the waits start over from first.
func Tries(ctx context.Context, first, most time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		failures := 0
		for try := 1; ; try++ {
			started := time.Now()
			if !yield(try) {
				return
			}
			if time.Since(started) > time.Minute {
				failures = 0
			}
			failures++
			if !Sleep(ctx, Backoff(failures, first, most)) {
				return
			}
		}
	}
}

// Sleep waits, and reports whether ctx outlasted the wait.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
