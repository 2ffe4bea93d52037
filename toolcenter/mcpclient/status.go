package mcpclient

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
)

// A Status describes a server. It holds no header or variable values.
type Status struct {
	Name string `json:"name"`
	// Target is the command, image or URL.
	Target string `json:"target"`
	// State is one of connected, starting, idle, failed, disabled and invalid.
	State     string `json:"state"`
	Error     string `json:"error,omitempty"`
	Session   bool   `json:"session,omitempty"`
	ToolCount int    `json:"toolCount"`

	// The rest is filled in for a single server only.
	Tools     []ToolInfo `json:"tools,omitempty"`
	Stderr    string     `json:"stderr,omitempty"`
	Container string     `json:"container,omitempty"`
}

// ToolInfo names a tool as the model sees it.
type ToolInfo struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
}

// List describes every entry of mcp.json, and a conversation's own servers.
func (m *Manager) List(conversation string) (list []Status) {
	for _, s := range m.in(conversation) {
		list = append(list, s.status())
	}
	c := m.options.Config().MCP
	for name, settings := range c.Servers {
		if !settings.Enabled {
			list = append(list, Status{Name: name, Target: m.target(settings), State: "disabled"})
		}
	}
	for name, problem := range c.Skipped {
		list = append(list, Status{Name: name, State: "invalid", Error: m.options.Redactor.Redact(problem)})
	}
	slices.SortStableFunc(list, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

func (s *server) status() Status {
	<-s.loaded
	s.mu.Lock()
	defer s.mu.Unlock()
	status := Status{Name: s.name, Target: s.manager.target(s.settings), State: "idle", Session: s.conversation != "", ToolCount: len(s.tools)}
	if s.lastError != nil {
		status.State = "failed"
		status.Error = s.redact(s.lastError.Error())
	}
	for _, c := range s.connections {
		select {
		case <-c.ctx.Done():
		default:
			status.State = "starting"
			if c.isReady() {
				status.State = "connected"
			}
		}
	}
	return status
}

func (s *server) detail(ctx context.Context) Status {
	status := s.status()
	s.mu.Lock()
	status.Tools = s.tools
	s.mu.Unlock()
	status.Stderr = s.redact(strings.TrimSpace(s.stderr.String()))
	if s.settings.Image != "" {
		status.Container = "none"
	}
	if s.keepLabel() != "" {
		listed, _ := s.manager.options.Engine.List(ctx) // with no engine there is none
		for _, l := range listed {
			if l.Keep == s.keepLabel() {
				status.Container = l.State + " " + text.Head(l.ID, 12)
			}
		}
	} else if s.settings.Image != "" && status.State == "connected" {
		status.Container = "running"
	}
	return status
}

// target is the command line, image or URL, without what may be a secret.
func (m *Manager) target(s config.MCPServer) string {
	words := []string{s.Image, s.Command}
	for i, arg := range s.Args {
		if secret.IsArg(s.Args, i) { // however short
			arg = secret.Mask
		}
		words = append(words, arg)
	}
	target := strings.Join(words, " ")
	if u, err := url.Parse(s.URL); err == nil && s.URL != "" {
		target = u.Scheme + "://" + u.Host + u.Path
	}
	var private secret.Redactor
	private.Add(privateParts(s)...)
	return text.Line(private.Redact(m.options.Redactor.Redact(target)), 200)
}

// redact masks the server's own values as well as every known secret. Those
// values stay in tool results, where the id of a project or a page is needed.
func (s *server) redact(output string) string {
	return s.private.Redact(s.manager.options.Redactor.Redact(output))
}

// privateParts returns all in an entry that may be a secret, whatever it is called.
func privateParts(s config.MCPServer) []string {
	parts := privateValues(slices.Concat(s.FromEnv, slices.Collect(maps.Values(s.Env)), slices.Collect(maps.Values(s.Headers))))
	for i, arg := range s.Args {
		if secret.IsArg(s.Args, i) {
			parts = append(parts, arg)
		}
	}
	for _, word := range append([]string{s.URL, s.Command}, s.Args...) {
		parts = append(parts, secret.Within(word)...)
	}
	return parts
}

// privateValues leaves paths readable, since a wrong one is a common cause of failure.
func privateValues(values []string) (parts []string) {
	for _, value := range values {
		parts = append(parts, secret.Within(value)...)
		if !filepath.IsAbs(value) {
			parts = append(parts, value, strings.TrimPrefix(value, "Bearer "))
		}
	}
	return parts
}
