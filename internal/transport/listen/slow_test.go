package listen

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// A pipeListener connects in memory, so that a test's clock can be a fake one.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// A noticedConn says when the server has let go of it.
type noticedConn struct {
	net.Conn
	notice context.CancelFunc
}

func (c noticedConn) Close() error {
	c.notice()
	return c.Conn.Close()
}

// dial waits until the server takes the connection.
func (l *pipeListener) dial() (client net.Conn, dropped context.Context) {
	client, server := net.Pipe()
	dropped, notice := context.WithCancel(context.Background())
	l.conns <- noticedConn{server, notice}
	return client, dropped
}

func servePipes(t *testing.T) *pipeListener {
	l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	served := make(chan error)
	go func() {
		served <- Serve(t.Context(), l, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, err := io.Copy(io.Discard, r.Body); err == nil && r.URL.Path == "/long" {
				time.Sleep(time.Hour)
			}
			if r.Context().Err() == nil {
				_, _ = io.WriteString(w, "ok")
			}
		}))
	}()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return l
}

func wantOK(t *testing.T, c net.Conn, path string) {
	t.Helper()
	_, _ = io.WriteString(c, "POST "+path+" HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}")
	resp, err := http.ReadResponse(bufio.NewReader(c), nil)
	if err != nil {
		t.Fatal(err)
	}
	if body, _ := io.ReadAll(resp.Body); string(body) != "ok" {
		t.Errorf("got %s, %q", resp.Status, body)
	}
}

func TestSlowClientsAreDropped(t *testing.T) {
	for name, try := range map[string]struct {
		atOnce, bytePerSecond string
		reads                 bool
		within                time.Duration
	}{
		"says nothing":        {"", "", true, 10 * time.Second},
		"drips its headers":   {"GET / HTTP/1.1\r\n", "X: " + strings.Repeat("x", 1000), true, 10 * time.Second},
		"drips its body":      {"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n", strings.Repeat("x", 1000), true, readTimeout},
		"never reads":         {"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "", false, writeTimeout},
		"stays after its use": {"GET / HTTP/1.1\r\nHost: x\r\n\r\n", "", true, time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, dropped := servePipes(t).dial()
				var client sync.WaitGroup
				defer client.Wait()
				defer c.Close()
				if try.reads {
					client.Go(func() { _, _ = io.Copy(io.Discard, c) })
				}
				client.Go(func() {
					_, err := io.WriteString(c, try.atOnce)
					for i := 0; err == nil && i < len(try.bytePerSecond); i++ {
						time.Sleep(time.Second)
						_, err = io.WriteString(c, try.bytePerSecond[i:i+1])
					}
				})
				if time.Sleep(try.within - time.Second); dropped.Err() != nil {
					t.Error("dropped before its time")
				}
				if time.Sleep(2 * time.Second); dropped.Err() == nil {
					t.Errorf("still connected after %v", try.within)
				}
			})
		})
	}
}

func TestFullListenerRecoversFromSilentClients(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := servePipes(t)
		_, first := l.dial()
		time.Sleep(time.Second)
		for range maxConnections - 1 {
			l.dial()
		}
		if first.Err() != nil {
			t.Fatal("the listener was full before its limit")
		}
		c, _ := l.dial()
		if first.Err() == nil {
			t.Error("a connection past the limit was taken")
		}
		wantOK(t, c, "/")
	})
}

func TestLongAnswerOutlastsTheDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := servePipes(t).dial()
		wantOK(t, c, "/long")
	})
}

func TestAnOperatorsPagerIsWaitedForUntilTheStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
		ctx, stop := context.WithCancel(t.Context())
		served := make(chan error)
		go func() {
			served <- ServeOperator(ctx, l, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
		}()
		client, dropped := l.dial()
		_, _ = io.WriteString(client, "GET / HTTP/1.1\r\nHost: x\r\n\r\n")
		time.Sleep(time.Hour)
		if dropped.Err() != nil {
			t.Error("a reader that paused was dropped")
		}
		stop()
		time.Sleep(writeTimeout + time.Second)
		if dropped.Err() == nil {
			t.Error("a reader that paused holds up the stop")
		}
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
}
