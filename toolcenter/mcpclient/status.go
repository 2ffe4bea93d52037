package mcpclient

import (
	"cmp"
	"context"
	"maps"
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
	// PerPerson means that each person has their own connection and tools, which are not shown.
	PerPerson bool `json:"perPerson,omitempty"`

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
	status := Status{Name: s.name, Target: s.manager.target(s.settings), State: "idle", Session: s.conversation != "", ToolCount: len(s.tools), PerPerson: s.isPattern}
	if s.lastError != nil {
		status.State = "failed"
		status.Error = s.redact(s.lastError.Error())
	}
	for _, c := range s.connections {
		if c.ctx.Err() != nil {
			continue
		}
		select {
		case <-c.ready:
			status.State = "connected"
		default:
			status.State = "starting"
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

// target is the outline of the command line, image or URL.
func (m *Manager) target(s config.MCPServer) string {
	var words []string
	for _, part := range outline(s) {
		if part.shown != part.whole {
			part.shown += "…"
		}
		words = append(words, part.shown)
	}
	var private secret.Redactor
	private.Add(privateValues(s.FromEnv)...)
	return text.Line(private.Redact(m.options.Redactor.Redact(strings.Join(words, " "))), 200)
}

// An outlined is one word of what reaches a server, and the start of it that may be shown.
type outlined struct{ whole, shown string }

func outline(s config.MCPServer) []outlined {
	parts := []outlined{{s.URL, secret.OutlineURL(s.URL)}, {s.Image, secret.OutlineProgram(s.Image)}, {s.Command, secret.OutlineProgram(s.Command)}}
	for i, shown := range secret.OutlineArgs(s.Args) {
		parts = append(parts, outlined{s.Args[i], shown})
	}
	return parts
}

// redact masks the server's own values as well as every known secret. Those
// values stay in tool results, where the id of a project or a page is needed.
func (s *server) redact(output string) string {
	return s.private.Redact(s.manager.options.Redactor.Redact(output))
}

// assigned finds the values within a word such as NAME=value, "Name: value" or some JSON.
var assigned = text.Pattern(`[=:]\s*["']?(?:Bearer )?([^\s"',}/][^\s"',}]*)`)

// privateParts returns all in an entry that is not its outline.
func privateParts(s config.MCPServer) []string {
	values := slices.Concat(s.FromEnv, slices.Collect(maps.Values(s.Env)), slices.Collect(maps.Values(s.Headers)))
	parts := secret.Within(s.URL)
	for _, part := range outline(s)[1:] {
		hidden := part.whole[len(part.shown):]
		values = append(values, hidden)
		for _, match := range assigned().FindAllStringSubmatch(hidden, -1) {
			values = append(values, match[1])
		}
	}
	return append(parts, privateValues(values)...)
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
