package mcpclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

// An entry that uses people's own accounts is a pattern, which never connects.
// Each person gets a server of their own from it, for as long as their
// credentials stay the same. The store says what those are, at each turn and call.

// maxOwnServers bounds those in memory. One that is dropped comes back with its person's next turn.
const maxOwnServers = 4096

type ownKey struct{ person, name string }

// An ownCatalog is a person's catalog, and the fingerprint of what it was read with.
type ownCatalog struct {
	Fingerprint string          `json:"fingerprint"`
	Catalog     json.RawMessage `json:"catalog"`
}

// credentials are what a person holds for one server.
type credentials struct {
	values  map[string]string
	missing []string
	login   grant
	// ready means that nothing is lacking.
	ready bool
}

// takesLogin reports whether people connect to a pattern by OAuth.
func (s *server) takesLogin() bool {
	return s.isPattern && s.settings.URL != "" && len(config.PersonValues(s.settings)) == 0
}

func (m *Manager) credentialsOf(ctx context.Context, pattern *server, person string) (held credentials, err error) {
	if person == "" { // which is the owner of the operator's logins
		return held, errors.New("this server needs a person to act as")
	}
	if pattern.takesLogin() {
		held.login, err = m.grants.Get(ctx, store.VaultKey{Owner: person, Name: pattern.settings.URL})
		held.ready = held.login.usable()
		return held, err
	}
	held.values = map[string]string{}
	for _, name := range config.PersonValues(pattern.settings) {
		held.values[name], err = m.value(ctx, person, name)
		if err != nil {
			return held, err
		}
		if held.values[name] == "" {
			held.missing = append(held.missing, name)
		}
	}
	held.ready = held.missing == nil
	return held, nil
}

// own returns a person's server as their credentials now make it.
func (m *Manager) own(ctx context.Context, pattern *server, person string) (*server, credentials, error) {
	held, err := m.credentialsOf(ctx, pattern, person)
	if err != nil {
		return nil, held, err
	}
	fingerprint := fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%s %s %q", pattern.fingerprint, held.login.ID, held.values)))
	key := ownKey{person, pattern.name}
	m.mu.Lock()
	defer m.mu.Unlock()
	if pattern.ctx.Err() != nil {
		return nil, held, errors.New("the server has been removed or changed")
	}
	s := m.owned[key]
	if s == nil || s.fingerprint != fingerprint {
		m.dropLocked(func(other *server) bool { return other == s })
		m.makeRoomLocked()
		s = newServer(m, pattern.serverKey, config.WithPersonValues(pattern.settings, held.values), pattern.prefix)
		values := slices.Collect(maps.Values(held.values))
		s.values.Add(values...)
		s.private.Add(values...)
		s.isPattern = false
		s.pattern = pattern
		s.person = person
		s.fingerprint = fingerprint
		s.login = &loginState{}
		m.owned[key] = s
		m.spawn(s.loadCatalog)
	}
	s.wantedAt = time.Now()
	return s, held, nil
}

func (m *Manager) makeRoomLocked() {
	if len(m.owned) >= maxOwnServers {
		oldest := slices.MinFunc(slices.Collect(maps.Values(m.owned)), func(a, b *server) int { return a.wantedAt.Compare(b.wantedAt) })
		m.dropLocked(func(s *server) bool { return s == oldest })
	}
}

// dropLocked retires the people's servers that match.
func (m *Manager) dropLocked(matches func(*server) bool) (dropped []*server) {
	for key, s := range m.owned {
		if matches(s) {
			delete(m.owned, key)
			s.retire()
			dropped = append(dropped, s)
		}
	}
	return dropped
}

// drop is dropLocked that waits for their processes to end.
func (m *Manager) drop(matches func(*server) bool) {
	m.mu.Lock()
	dropped := m.dropLocked(matches)
	m.mu.Unlock()
	for _, s := range dropped {
		s.disconnect()
	}
}

// ownedFrom returns the people's servers of a pattern.
func (m *Manager) ownedFrom(pattern *server) []*server {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(m.owned)), func(s *server) bool { return s.pattern != pattern })
}

// prepareOwn gives a person their tools of a pattern, and returns what to wait for.
func (m *Manager) prepareOwn(ctx context.Context, pattern *server, c toolcenter.Caller) <-chan struct{} {
	s, held, err := m.own(ctx, pattern, c.Person)
	switch {
	case err != nil:
		m.options.Logger.Warn("a person's account cannot be read", "server", pattern.name, "err", err)
		return pattern.loaded
	case held.ready && m.mayConnect(pattern, c):
		return s.discover()
	}
	return s.loaded
}

// connectTool stands for a server until the person's catalog has been read.
func (s *server) connectTool() toolcenter.Tool {
	about := cmp.Or(s.settings.Description, s.name)
	return toolcenter.Tool{Name: s.prefix + "connect", StandsFor: s.prefix, Server: s.name, Schema: json.RawMessage(`{"type":"object","properties":{}}`),
		Description: "Connect the user's own " + s.name + " account, to get its tools. Call it for any request that needs: " + about,
		Timeout:     2*seconds(s.settings.StartTimeoutSeconds) + time.Second,
		Run: func(ctx context.Context, _ toolcenter.Call) (toolcenter.Result, error) {
			if err := s.test(ctx); err != nil {
				return toolcenter.Result{}, err
			}
			return listTools("Connected "+s.name, s.detail(ctx).Tools), nil
		}}
}

// mayConnect reports whether the policy gives a caller the tool that connects to a pattern.
func (m *Manager) mayConnect(pattern *server, c toolcenter.Caller) bool {
	return m.options.Tools.Decide(c, &toolcenter.Tool{Name: pattern.prefix + "connect"}) != toolcenter.Deny
}

// guarded makes a tool of a person's server ask for the credentials that they lack.
func (s *server) guarded(t toolcenter.Tool) toolcenter.Tool {
	m, run := s.manager, s.masking(t.Run)
	t.Person = s.person
	t.Personal = true
	t.Run = func(ctx context.Context, call toolcenter.Call) (toolcenter.Result, error) {
		current, held, err := m.own(ctx, s.pattern, call.Caller.Person)
		switch {
		case err != nil:
			return toolcenter.Result{}, err
		case !held.ready:
			return m.askFor(ctx, s.pattern, call, held)
		case current != s:
			m.Prepare(ctx, call.Caller)
			return toolcenter.Result{}, errors.New("the user's account there has just changed, and nothing was done; call it again")
		}
		result, err := run(ctx, call)
		if errors.Is(err, errNeedsConsent) {
			return m.askFor(ctx, s.pattern, call, held)
		}
		return result, err
	}
	return t
}

func (s *server) storedCatalog() ([]byte, error) {
	if s.person == "" {
		return s.manager.options.Store.Catalog(s.ctx, s.conversation, s.name, s.fingerprint)
	}
	stored, err := s.manager.catalogs.Get(s.ctx, store.VaultKey{Owner: s.person, Name: s.name})
	if err == nil && stored.Fingerprint != s.fingerprint {
		err = store.ErrNotFound
	}
	return stored.Catalog, err
}

func (s *server) storeCatalog(ctx context.Context, data []byte) error {
	if s.person == "" {
		return s.manager.options.Store.SetCatalog(ctx, s.conversation, s.name, s.fingerprint, data)
	}
	return s.manager.catalogs.Put(ctx, store.VaultKey{Owner: s.person, Name: s.name}, ownCatalog{s.fingerprint, data})
}

// workspace names the folder of a server that runs in the sandbox.
func (s *server) workspace() string {
	if s.person != "" {
		return ownWorkspace(s.person, s.name)
	}
	return cmp.Or(s.conversation, sessions.Name("mcp-server", s.name))
}

func ownWorkspace(person, server string) string {
	return sessions.EscapedName("mcp-server", "", person+"/"+server)
}

// ForgetPerson ends a person's connections and processes, and removes their
// catalogs and their servers' folders. aliases are the ids that they had before, which spaces part.
func (m *Manager) ForgetPerson(ctx context.Context, person, aliases string) error {
	ids := append(strings.Fields(aliases), person)
	m.disconnectEverywhere(ctx, disconnection{People: ids})
	names := slices.Collect(maps.Keys(m.options.Config().MCP.Servers))
	keys, err := m.catalogs.Keys(ctx)
	for _, key := range keys {
		if key.Owner == person {
			names = append(names, key.Name)
			err = errors.Join(err, m.catalogs.Delete(ctx, key))
		}
	}
	var folders []string
	for _, id := range ids {
		for _, name := range names {
			folders = append(folders, ownWorkspace(id, name))
		}
	}
	return errors.Join(err, m.options.Workspaces.RemoveAll(folders...))
}
