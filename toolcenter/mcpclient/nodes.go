package mcpclient

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/parley/parley/internal/cluster"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
)

// A disconnection ends some people's own connections to one server, or with no name to all.
type disconnection struct {
	People []string
	Server string
}

func (d disconnection) covers(s *server) bool {
	return slices.Contains(d.People, s.person) && (d.Server == "" || d.Server == s.name)
}

const disconnecting cluster.Procedure[disconnection, struct{}] = "disconnect"

func (m *Manager) disconnectEverywhere(ctx context.Context, d disconnection) {
	m.drop(d.covers)
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for _, node := range m.options.Node.Peers() {
		_, _ = disconnecting.Call(ctx, m.options.Node, node, d) // a node that has gone has ended its children
	}
}

func (m *Manager) keepFollowing() {
	for {
		select {
		case <-m.sealed.Ready():
			m.followOtherNodes(m.ctx)
		case <-m.ctx.Done():
			return
		}
	}
}

// followOtherNodes takes up the conversations' servers and the logins that have changed elsewhere.
func (m *Manager) followOtherNodes(ctx context.Context) {
	if m.options.Node == nil {
		return
	}
	m.following.Lock()
	defer m.following.Unlock()
	if len(m.sealed.Take()) == 0 {
		return
	}
	for _, state := range m.loginStates.Range {
		state.(*loginState).absent.Store(false)
	}
	if err := m.loadSessionServers(context.WithoutCancel(ctx)); err != nil {
		m.options.Logger.Error("the conversations' MCP servers could not be listed", "err", err)
	}
}

// loadSessionServers makes the conversations' servers those of the store. One that is being added is left alone.
func (m *Manager) loadSessionServers(ctx context.Context) error {
	m.mu.Lock()
	present := maps.Clone(m.servers)
	m.mu.Unlock()
	outdated := maps.Clone(present)
	maps.DeleteFunc(outdated, func(_ serverKey, s *server) bool { return !s.isStored.Load() })
	keys, err := m.sessions.Keys(ctx)
	if err != nil {
		return err
	}
	fresh := map[serverKey]config.MCPServer{}
	for _, k := range keys {
		key := serverKey{k.Owner, k.Name}
		settings, err := m.storedEntry(ctx, k)
		switch known := outdated[key]; {
		case err != nil:
			m.reportSkipped(key, err)
		case known != nil && reflect.DeepEqual(known.settings, settings):
			delete(outdated, key)
		case known != nil || present[key] == nil:
			fresh[key] = settings
		}
	}
	m.mu.Lock()
	for _, s := range outdated {
		m.removeLocked(s)
	}
	m.mu.Unlock()
	for key, settings := range fresh {
		s, err := m.reserve(key, settings)
		if err != nil {
			m.reportSkipped(key, err)
			continue
		}
		s.isStored.Store(true)
	}
	return nil
}

func (m *Manager) storedEntry(ctx context.Context, k store.VaultKey) (config.MCPServer, error) {
	entry, err := m.sessions.Get(ctx, k)
	if err != nil {
		return config.MCPServer{}, err
	}
	return m.parseSessionEntry(k.Name, entry)
}

func (m *Manager) reportSkipped(key serverKey, err error) {
	m.options.Logger.Warn("a conversation's MCP server is skipped", "session", key.conversation, "server", key.name, "err", err)
}
