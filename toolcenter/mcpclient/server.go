package mcpclient

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/transport/outbound"
)

// rediscoverAfter spaces the attempts to read a server that has never worked.
const rediscoverAfter = 30 * time.Second

// A server is one entry, for as long as its settings stay the same.
type server struct {
	serverKey
	manager     *Manager
	settings    config.MCPServer
	prefix      string
	fingerprint string
	stderr      child.Output
	login       *loginState
	// isPattern means that each person gets a server of their own from it. Those
	// have its pattern and their person, and wantedAt under the manager's lock.
	isPattern bool
	pattern   *server
	person    string
	wantedAt  time.Time
	// onTrial means that its settings are only being tested.
	onTrial bool
	// private masks what is kept out of the server's status and log lines.
	private secret.Redactor
	// values masks its person's values, which are kept out of its results too.
	values secret.Redactor
	// isStored is set on a conversation's server once its entry is in the store.
	isStored atomic.Bool

	// ctx ends when the server is retired or the manager closed.
	ctx    context.Context
	cancel context.CancelFunc
	loaded chan struct{} // closed once the stored catalog has been looked for
	// discovered is closed once there is a catalog, or the first attempt has failed.
	discovered     chan struct{}
	markDiscovered func()
	listing        sync.Mutex // orders readings of the catalog

	mu sync.Mutex
	// connections has one entry, under the server's own context, except for a
	// container that lasts one turn: that is under the turn's.
	connections map[context.Context]*connection
	catalogSum  [sha256.Size]byte
	tools       []ToolInfo
	known       bool
	triedAt     time.Time
	lastError   error
	keeping     bool // a goroutine keeps it running
	stopped     bool // by hand
}

func newServer(m *Manager, key serverKey, settings config.MCPServer, prefix string) *server {
	launch, _ := json.Marshal(settings.Launch) // a plain struct
	s := &server{serverKey: key, manager: m, settings: settings, prefix: prefix, fingerprint: fmt.Sprintf("%.12x", sha256.Sum256(launch)),
		login: m.loginFor(key, settings.URL), loaded: make(chan struct{}), discovered: make(chan struct{}), connections: map[context.Context]*connection{}}
	s.isPattern = config.IsPersonal(settings)
	s.stderr.Tail = 4000
	s.private.Add(privateParts(settings)...)
	s.markDiscovered = sync.OnceFunc(func() { close(s.discovered) })
	s.ctx, s.cancel = context.WithCancel(m.ctx)
	return s
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (s *server) source() string { return "mcp/" + s.conversation + "/" + s.person + "/" + s.name }

func (s *server) perTurn() bool { return s.settings.Image != "" && !s.settings.KeepRunning }

// keepLabel marks a container that outlives us. It is empty for any other kind.
func (s *server) keepLabel() string {
	if s.settings.Image == "" || !s.settings.KeepRunning || s.settings.Transport == config.Stdio {
		return ""
	}
	return s.prefix + s.fingerprint
}

// retire takes the server's tools away and ends its connections.
func (s *server) retire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	s.manager.options.Tools.Set(s.source())
}

// activate does what a global server needs without being asked.
func (s *server) activate() {
	<-s.loaded
	if s.settings.KeepRunning {
		s.keepRunning()
	} else {
		s.discover()
	}
}

// discover starts to read the catalog if there is none and no attempt was made lately.
func (s *server) discover() <-chan struct{} {
	<-s.loaded
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.known && !s.isPattern && time.Since(s.triedAt) > rediscoverAfter && s.ctx.Err() == nil {
		s.triedAt = time.Now()
		s.manager.spawn(func() { _ = s.use(s.ctx, nil, func(*connection) error { return nil }) }) // the status has the outcome
	}
	return s.discovered
}

// keepRunning holds a connection open, and opens another with backoff when it ends.
func (s *server) keepRunning() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = false
	if s.keeping || s.ctx.Err() != nil {
		return
	}
	s.keeping = true
	s.triedAt = time.Now()
	s.manager.spawn(func() {
		for try := range outbound.Tries(s.ctx, 500*time.Millisecond, time.Minute) {
			if try > 1 && !s.goOnKeeping() {
				return
			}
			_ = s.use(s.ctx, nil, func(c *connection) error { // the status has the outcome
				<-c.ctx.Done()
				return nil
			})
		}
	})
}

// goOnKeeping reports whether the connection is still to be held open. Once it
// has said no, keepRunning may start anew.
func (s *server) goOnKeeping() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keeping = !s.stopped
	return s.keeping
}

// use runs do on the server's connection, opening it if need be. Concurrent
// first uses share one opening. turn, if nil, is this use alone.
func (s *server) use(ctx, turn context.Context, do func(*connection) error) error {
	scope := s.ctx
	if s.perTurn() {
		scope = turn
		if turn == nil {
			var end context.CancelFunc
			scope, end = context.WithCancel(ctx)
			defer end()
		}
	}
	s.mu.Lock()
	if s.ctx.Err() != nil {
		s.mu.Unlock()
		return errors.New("the server has been removed or changed")
	}
	c := s.connections[scope]
	if c == nil || c.ctx.Err() != nil {
		c = s.open(scope, c)
	}
	c.users++
	c.idle.Stop()
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		c.users--
		c.usedAt = time.Now()
		if c.users == 0 && !s.settings.KeepRunning {
			c.idle.Reset(seconds(s.settings.IdleSeconds))
		}
	}()
	select {
	case <-c.ready:
	case <-ctx.Done():
		return ctx.Err()
	}
	if c.err != nil {
		return c.err
	}
	return do(c)
}

// open starts a connection's life, with s.mu held. It waits for the one it replaces.
func (s *server) open(scope context.Context, previous *connection) *connection {
	c := &connection{server: s, ready: make(chan struct{}), closed: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancel(s.ctx)
	c.idle = time.AfterFunc(time.Hour, c.endIfIdle)
	s.connections[scope] = c
	s.manager.spawn(func() {
		defer context.AfterFunc(scope, c.cancel)()
		if previous != nil {
			<-previous.closed
		}
		c.live()
		s.manager.slots.release(c)
		s.mu.Lock()
		defer s.mu.Unlock()
		c.idle.Stop()
		if s.connections[scope] == c {
			delete(s.connections, scope)
		}
		close(c.closed)
		s.manager.announce()
	})
	return c
}

// note records how an attempt to connect went.
func (s *server) note(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil && s.ctx.Err() == nil && (s.lastError == nil || s.lastError.Error() != err.Error()) {
		s.manager.options.Logger.Warn("an MCP server cannot be used", "server", s.name, "err", s.redact(err.Error()), "stderr", text.Tail(s.redact(s.stderr.String()), 500))
	}
	s.lastError = err
	s.markDiscovered()
}

// disconnect ends the connections and waits for them.
func (s *server) disconnect() {
	s.mu.Lock()
	connections := slices.Collect(maps.Values(s.connections))
	s.mu.Unlock()
	for _, c := range connections {
		c.cancel()
		<-c.closed
	}
}

func (s *server) stop(ctx context.Context) error {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	s.disconnect()
	if s.keepLabel() == "" {
		return nil
	}
	box, err := s.manager.options.Engine.Adopt(ctx, s.keepLabel())
	if box != nil {
		return box.Remove()
	}
	return err
}

// test reads the catalog now, on a new connection if the open one has gone bad.
func (s *server) test(ctx context.Context) error {
	<-s.loaded
	if s.isPattern {
		return s.testPattern(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, 2*seconds(s.settings.StartTimeoutSeconds))
	defer cancel()
	for began := time.Now(); ; {
		stale := false
		err := s.use(ctx, nil, func(c *connection) (err error) {
			if c.openedAt.Before(began) {
				err = c.readCatalog(ctx)
				if err != nil {
					stale = true
					c.cancel()
				}
			}
			return err
		})
		if !stale {
			return err
		}
	}
}
