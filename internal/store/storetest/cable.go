package storetest

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
)

// A Cable leads to a database, and can be pulled.
type Cable struct {
	// URL names the database at the cable's near end.
	URL string
	// LoseAnswers is how many of the next commits reach the server and get no answer.
	LoseAnswers atomic.Int32

	mu     sync.Mutex
	pulled bool
	open   []net.Conn
}

// NewCable returns one that lasts as long as the test.
func NewCable(t testing.TB, database string) *Cable {
	t.Helper()
	to, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := to.Host
	to.Host = l.Addr().String()
	c := &Cable{URL: to.String()}
	var work sync.WaitGroup
	work.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			work.Go(func() { c.carry(near, server) })
		}
	})
	t.Cleanup(func() {
		_ = l.Close()
		c.Pull()
		work.Wait()
	})
	return c
}

func (c *Cable) carry(near net.Conn, server string) {
	defer near.Close()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer far.Close()
	if !c.note(near) {
		return
	}
	go func() {
		_, _ = io.Copy(near, far)
		_ = near.Close()
	}()
	request := make([]byte, 64<<10)
	for {
		n, err := near.Read(request)
		if bytes.Contains(request[:n], []byte("COMMIT\x00")) && c.LoseAnswers.Load() > 0 {
			c.LoseAnswers.Add(-1)
			_ = near.Close()
		}
		if _, unsent := far.Write(request[:n]); err != nil || unsent != nil {
			return
		}
	}
}

func (c *Cable) note(conn net.Conn) (plugged bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open = append(c.open, conn)
	return !c.pulled
}

// Pull ends every connection, and each new one until [Cable.Plug].
func (c *Cable) Pull() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pulled = true
	for _, conn := range c.open {
		_ = conn.Close()
	}
	c.open = nil
}

// Plug lets connections through again.
func (c *Cable) Plug() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pulled = false
}
