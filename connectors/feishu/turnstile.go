package feishu

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/parley/parley/internal/transport/feishuapi"
)

// turnstileTimeout is the delay after a frame that no handler of ours sees.
const turnstileTimeout = 300 * time.Millisecond

// A turnstile keeps a socket's frames in order. The SDK starts a goroutine for
// each, and offers no hook; but just before, it renews the read deadline. There
// the frame waits until the previous one has passed.
type turnstile struct {
	feishuapi.Silent
	occupied chan struct{}
}

func newTurnstile() turnstile { return turnstile{occupied: make(chan struct{}, 1)} }

// pass lets the next frame through.
func (t turnstile) pass() {
	select {
	case <-t.occupied:
	default:
	}
}

// Debug hears of pongs, which reach no handler.
func (t turnstile) Debug(_ context.Context, args ...any) {
	if len(args) > 0 && strings.HasPrefix(fmt.Sprint(args[0]), "receive pong") {
		t.pass()
	}
}

func (t turnstile) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &turnstileConn{Conn: conn, turnstile: t}, nil
}

type turnstileConn struct {
	net.Conn
	turnstile
	reading bool // the first deadline comes before any frame
}

func (c *turnstileConn) SetReadDeadline(deadline time.Time) error {
	if c.reading {
		select {
		case c.occupied <- struct{}{}:
		case <-time.After(turnstileTimeout):
		}
	}
	c.reading = true
	return c.Conn.SetReadDeadline(deadline)
}
