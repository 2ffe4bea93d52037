package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const maxSessionServers = 10

type manageInput struct {
	Action string          `json:"action"`
	Name   string          `json:"name,omitempty"`
	Config json.RawMessage `json:"mcp_config,omitempty"`
}

const manageSchema = `{"type":"object","required":["action"],"additionalProperties":false,"properties":{` +
	`"action":{"type":"string","enum":["add_mcp","remove_mcp","list_mcp","reload"]},"name":{"type":"string"},` +
	`"mcp_config":{"type":["string","object"],"description":"JSON: {command, args, env} or {url, headers}"}}}`

func (m *Manager) manageTool() toolcenter.Tool {
	return toolcenter.Typed(toolcenter.Tool{
		Name: "ManageTools", Description: "Add, remove, list or reload this conversation's MCP servers.",
		Schema: json.RawMessage(manageSchema), Timeout: 5 * time.Minute,
		RiskOf: func(input json.RawMessage) toolcenter.Risk {
			var in manageInput
			if json.Unmarshal(input, &in) == nil && in.Action == "add_mcp" {
				return toolcenter.Privileged
			}
			return toolcenter.Ordinary
		},
	}, m.manage)
}

func (m *Manager) manage(ctx context.Context, call toolcenter.Call, in manageInput) (toolcenter.Result, error) {
	key := serverKey{call.Caller.Conversation, strings.TrimSpace(in.Name)}
	var err error
	switch in.Action {
	case "add_mcp":
		return m.addSessionServer(ctx, key, in.Config)
	case "remove_mcp":
		err = m.removeSessionServer(ctx, key)
		if err == nil {
			return toolcenter.Text("Removed %s.", key.name), nil
		}
	case "reload":
		for _, s := range m.in(key.conversation) {
			if s.conversation != "" && (key.name == "" || key.name == s.name) {
				s.disconnect()
				_ = s.test(ctx) // the list shows the outcome
			}
		}
	}
	usable := map[string]bool{}
	for _, t := range m.options.Tools.List(call.Caller) {
		usable[t.Server] = true
	}
	var lines []string
	for _, s := range m.in(key.conversation) {
		if status := s.status(); status.Session {
			lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s (this conversation's): %s, %d tools, %s %s", s.name, status.Target, status.ToolCount, status.State, status.Error)))
		} else if usable[s.name] && s.isPattern {
			lines = append(lines, s.name+" (global): uses each person's own account")
		} else if usable[s.name] {
			lines = append(lines, fmt.Sprintf("%s (global): %d tools", s.name, status.ToolCount))
		}
	}
	return toolcenter.Result{Text: cmp.Or(strings.Join(lines, "\n"), "There are no MCP servers here.")}, err
}

// parseSessionEntry allows only what an owner can judge from the approval, and
// nothing that reaches into the host.
func (m *Manager) parseSessionEntry(name string, entry json.RawMessage) (config.MCPServer, error) {
	s, secrets, err := config.ParseEntry("mcp_config", entry)
	if err != nil {
		return s, err
	}
	allowed := config.Launch{Transport: s.Transport, Command: s.Command, Args: s.Args, Env: s.Env, URL: s.URL, Headers: s.Headers, Sandbox: s.Sandbox}
	if !reflect.DeepEqual(s.Launch, allowed) || s.KeepRunning || s.IdentityHeaders || config.IsPersonal(s) || !s.Enabled {
		return s, fmt.Errorf("%s may have only command, args and env, or url and headers; anything more belongs in the owner's mcp.json", name)
	}
	m.options.Redactor.Add(secrets...)
	s.IdleSeconds = min(s.IdleSeconds, 30*60)
	return s, nil
}

func (m *Manager) addSessionServer(ctx context.Context, key serverKey, given json.RawMessage) (result toolcenter.Result, err error) {
	var inString string
	if json.Unmarshal(given, &inString) == nil {
		given = json.RawMessage(inString)
	}
	entries, err := config.ReadEntries("mcp_config", given)
	if err != nil || len(entries) != 1 {
		return result, errors.Join(errors.New("mcp_config must describe one server"), err)
	}
	written := slices.Collect(maps.Keys(entries))[0]
	key.name = cmp.Or(key.name, written)
	if key.name == "" || key.name != text.Line(key.name, 64) {
		return result, errors.New("give a name of at most 64 bytes")
	}
	settings, err := m.parseSessionEntry(key.name, entries[written])
	if err != nil {
		return result, err
	}
	s, err := m.reserve(key, settings)
	if err != nil {
		return result, err
	}
	err = s.test(ctx)
	if err == nil {
		err = m.sessions.Put(ctx, store.VaultKey{Owner: key.conversation, Name: key.name}, entries[written])
		s.isStored.Store(err == nil)
	}
	status := s.detail(ctx)
	if err != nil {
		err = errors.Join(fmt.Errorf("%w\n%s", err, text.Tail(status.Stderr, 1000)), m.removeSessionServer(context.WithoutCancel(ctx), key))
		return result, err
	}
	return listTools("Added "+key.name, status.Tools), nil
}

// listTools tells the model of a server's tools, and loads them if they are few.
func listTools(lead string, tools []ToolInfo) (result toolcenter.Result) {
	const loadedAtOnce = 10
	lines := []string{fmt.Sprintf("%s, with %d tools:", lead, len(tools))}
	for _, t := range tools[:min(len(tools), 50)] {
		lines = append(lines, t.Name+": "+t.Summary)
		if len(tools) <= loadedAtOnce {
			result.Load = append(result.Load, t.Name)
		}
	}
	result.Text = strings.Join(lines, "\n")
	return result
}

// reserve adds a session's server, unless its tools could be taken for another's.
func (m *Manager) reserve(key serverKey, settings config.MCPServer) (*server, error) {
	global := m.options.Config().MCP
	taken := slices.Concat(slices.Collect(maps.Keys(global.Servers)), slices.Collect(maps.Keys(global.Skipped)))
	globals := len(taken)
	m.mu.Lock()
	defer m.mu.Unlock()
	for other := range m.servers {
		if other.conversation == key.conversation {
			taken = append(taken, other.name)
		}
	}
	switch i := slices.IndexFunc(taken, func(name string) bool { return overlap(prefixOf(name), prefixOf(key.name)) }); {
	case i >= globals:
		return nil, fmt.Errorf("this conversation has a server named %s; remove it first", taken[i])
	case i >= 0:
		return nil, fmt.Errorf("%s is a global server, which cannot be changed or shadowed from here; choose another name", taken[i])
	case len(taken)-globals >= maxSessionServers:
		return nil, fmt.Errorf("a conversation may have %d servers at most", maxSessionServers)
	}
	return m.addLocked(key, settings, prefixOf(key.name)), nil
}

func (m *Manager) removeSessionServer(ctx context.Context, key serverKey) error {
	m.following.Lock()
	defer m.following.Unlock()
	m.mu.Lock()
	s := m.servers[key]
	if s != nil && key.conversation != "" {
		m.removeLocked(s)
	}
	m.mu.Unlock()
	if s == nil || key.conversation == "" {
		return fmt.Errorf("this conversation has no server named %q; global ones are the owner's, in mcp.json", key.name)
	}
	s.disconnect()
	return errors.Join(m.sessions.Delete(ctx, store.VaultKey{Owner: key.conversation, Name: key.name}),
		m.options.Store.SetCatalog(ctx, key.conversation, key.name, "", nil))
}

// Forget removes a conversation's servers.
func (m *Manager) Forget(ctx context.Context, conversation string) (err error) {
	m.followOtherNodes(ctx)
	for _, s := range m.in(conversation) {
		if s.conversation != "" {
			err = errors.Join(err, m.removeSessionServer(ctx, s.serverKey))
		}
	}
	return err
}
