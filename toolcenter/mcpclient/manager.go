// Package mcpclient gives the ToolCenter the tools of MCP servers. A server's catalog is stored, so once
// that is known, only a server that is to keep running is started or dialled before a tool is called. It
// touches the store, runs processes and containers, and dials through outbound, or netguard for a
// conversation's server.
package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/parley/parley/internal/base/notice"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/grants"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

// discoveryWait is how long a turn waits for a server that has never been seen.
const discoveryWait = 5 * time.Second

// Options are a [Manager]'s parts.
type Options struct {
	Tools      *toolcenter.Center
	Store      *store.Store
	Box        *secret.Box
	Redactor   *secret.Redactor
	Children   child.Family
	Engine     *container.Engine
	Workspaces workspace.Dir
	Logger     *slog.Logger
	// ConfigDir is what relative paths in an entry start from.
	ConfigDir string
	// Config and Sandbox return those now in force.
	Config  func() *config.Config
	Sandbox func() *sandbox.Sandbox
	// OwnNames are what our own MCP servers call themselves.
	OwnNames []string
	// Host reaches the people who are asked to connect an account.
	Host grants.Host
	// Node, if set, must not have been started.
	Node *cluster.Node
}

// A Manager holds the servers of mcp.json and of each conversation. It is safe for concurrent use.
type Manager struct {
	options  Options
	sessions store.Vault[json.RawMessage]
	grants   *grants.Service[grant]
	values   store.Vault[string]
	catalogs store.Vault[ownCatalog]
	slots    slots
	logins   sync.Map // by OAuth state, to chan url.Values
	// loginStates maps a URL to its *loginState.
	loginStates sync.Map
	// sealed hears of changes to what is encrypted, which other nodes make too. following orders the work that they cause.
	sealed    *notice.Listener
	following sync.Mutex

	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	mu      sync.Mutex
	servers map[serverKey]*server
	owned   map[ownKey]*server
	serving bool
}

// A serverKey has no conversation for a global server.
type serverKey struct{ conversation, name string }

// New returns a manager that has the stored session servers, and no global ones yet.
func New(ctx context.Context, o Options) (*Manager, error) {
	m := &Manager{options: o, servers: map[serverKey]*server{}, owned: map[ownKey]*server{},
		sessions: store.Vault[json.RawMessage]{Store: o.Store, Box: o.Box, Kind: "mcp-session"},
		values:   store.Vault[string]{Store: o.Store, Box: o.Box, Kind: "mcp-value"},
		catalogs: store.Vault[ownCatalog]{Store: o.Store, Box: o.Box, Kind: "mcp-catalog"}}
	m.sealed = o.Store.Notices().For("sealed")
	m.openGrants()
	m.ctx, m.cancel = context.WithCancel(context.WithoutCancel(ctx))
	o.Tools.Set("mcp", m.manageTool())
	err := m.loadSessionServers(ctx)
	if o.Node != nil {
		disconnecting.Serve(o.Node, func(_ context.Context, d disconnection) (struct{}, error) {
			m.drop(d.covers)
			return struct{}{}, nil
		})
		m.spawn(m.keepFollowing)
	}
	return m, err
}

// spawn runs do in a goroutine that Close waits for.
func (m *Manager) spawn(do func()) { m.work.Go(do) }

// Configure makes the global servers those of mcp.json. Unchanged ones are left alone.
func (m *Manager) Configure() {
	c := m.options.Config()
	wanted := maps.Clone(c.MCP.Servers)
	maps.DeleteFunc(wanted, func(_ string, s config.MCPServer) bool { return !s.Enabled })
	prefixes := prefixesFor(slices.Collect(maps.Keys(wanted)))
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, s := range m.servers {
		if key.conversation == "" && (!reflect.DeepEqual(s.settings, wanted[key.name]) || s.prefix != prefixes[key.name]) {
			m.removeLocked(s)
		}
		for _, prefix := range prefixes {
			if key.conversation != "" && overlap(prefix, s.prefix) { // or it could pass for the global one
				m.removeLocked(s)
			}
		}
	}
	for name, settings := range wanted {
		if key := (serverKey{name: name}); m.servers[key] == nil {
			m.addLocked(key, settings, prefixes[name])
		}
	}
}

func (m *Manager) addLocked(key serverKey, settings config.MCPServer, prefix string) *server {
	s := newServer(m, key, settings, prefix)
	m.servers[key] = s
	serving := m.serving
	m.spawn(func() {
		s.loadCatalog()
		if serving && key.conversation == "" {
			s.activate()
		}
	})
	return s
}

func (m *Manager) removeLocked(s *server) {
	delete(m.servers, s.serverKey)
	s.retire()
	m.dropLocked(func(own *server) bool { return own.pattern == s })
}

// Serve discovers the servers that were never seen, and starts those that are to keep running.
func (m *Manager) Serve() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.serving = true
	resume := sync.OnceFunc(func() {
		if err := m.grants.Resume(m.ctx); err != nil {
			m.options.Logger.Error("waiting for consents stopped", "err", err)
		}
	})
	for _, s := range m.servers {
		if s.takesLogin() {
			m.spawn(resume)
		}
		if s.conversation == "" {
			m.spawn(s.activate)
		}
	}
}

// in returns the global servers and one conversation's, by name.
func (m *Manager) in(conversation string) (servers []*server) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, s := range m.servers {
		if key.conversation == "" || key.conversation == conversation {
			servers = append(servers, s)
		}
	}
	slices.SortFunc(servers, func(a, b *server) int { return cmp.Compare(a.name, b.name) })
	return servers
}

// Prepare waits a few seconds at most for the caller's servers to have their tools listed.
func (m *Manager) Prepare(ctx context.Context, c toolcenter.Caller) {
	m.followOtherNodes(ctx)
	servers := m.in(c.Conversation)
	if len(servers) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryWait)
	defer cancel()
	assistant, named := m.options.Config().Agent.Assistants[c.Assistant]
	var waits []<-chan struct{}
	for _, s := range servers {
		switch {
		case s.conversation == "" && named && !text.MatchAny(assistant.MCPServers, s.name):
		case s.isPattern:
			waits = append(waits, m.prepareOwn(ctx, s, c))
		default:
			waits = append(waits, s.discover())
		}
	}
	for _, discovered := range waits {
		select {
		case <-discovered:
		case <-ctx.Done():
		}
	}
}

func (m *Manager) global(name string) (*server, error) {
	m.mu.Lock()
	s := m.servers[serverKey{name: name}]
	m.mu.Unlock()
	c := m.options.Config().MCP
	switch _, listed := c.Servers[name]; {
	case s != nil:
		return s, nil
	case listed:
		return nil, fmt.Errorf("the server %q is switched off in mcp.json", name)
	case c.Skipped[name] != "":
		return nil, fmt.Errorf("the entry %q is invalid: %s", name, m.options.Redactor.Redact(c.Skipped[name]))
	}
	return nil, fmt.Errorf("mcp.json has no server named %q; `parley mcp list` shows those it has", name)
}

// Describe returns all that is known of a global server, without starting it.
func (m *Manager) Describe(ctx context.Context, name string) (Status, error) {
	s, err := m.global(name)
	if err != nil {
		return Status{}, err
	}
	return s.detail(ctx), nil
}

// Test connects to a global server and reads its tools again. A failure is in the status.
func (m *Manager) Test(ctx context.Context, name string) (Status, error) {
	s, err := m.global(name)
	if err != nil {
		return Status{}, err
	}
	return s.tested(ctx), nil
}

// Try is [Manager.Test] for settings that are not saved. It gives nobody their tools, and leaves nothing running.
func (m *Manager) Try(ctx context.Context, name string, settings config.MCPServer) Status {
	settings.KeepRunning = false
	s := newServer(m, serverKey{name: name}, settings, prefixOf(name))
	s.onTrial = true
	close(s.loaded)
	defer s.disconnect()
	defer s.cancel()
	return s.tested(ctx)
}

func (s *server) tested(ctx context.Context) Status {
	err := s.test(ctx)
	status := s.detail(ctx)
	if err != nil {
		status.State = "failed"
		status.Error = s.redact(err.Error())
	}
	return status
}

// announce tells the console that a server's status has changed.
func (m *Manager) announce() { m.options.Store.Notices().Post("servers") }

// Stop closes a global server's connections and removes its containers. The
// next call of one of its tools starts it again.
func (m *Manager) Stop(ctx context.Context, name string) error {
	s, err := m.global(name)
	if err != nil {
		return err
	}
	for _, own := range m.ownedFrom(s) {
		own.disconnect()
	}
	return s.stop(ctx)
}

// Keeps reports whether a container with this label belongs to a server that is to keep running.
func (m *Manager) Keeps(label string) bool {
	return slices.ContainsFunc(m.in(""), func(s *server) bool { return s.keepLabel() == label })
}

// Close ends every connection and process. Containers that are to keep running stay.
func (m *Manager) Close() {
	m.cancel()
	m.work.Wait()
	m.grants.Close()
	m.sealed.Close()
}
