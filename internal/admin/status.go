package admin

import (
	"context"
	"slices"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/admin/policy"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/knowledge"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter/skills"
)

// A Status describes the running app.
type Status struct {
	Dir     string `json:"dataDir"`
	Serving bool   `json:"serving"`
	// Model is the default assistant's first; Offline means that it is only the stand-in.
	Model          string              `json:"model"`
	Offline        bool                `json:"offline"`
	URLs           URLs                `json:"urls"`
	Connectors     []connectors.Status `json:"connectors"`
	ConfigProblems []string            `json:"configProblems,omitempty"`
	ConfigCautions []string            `json:"configCautions,omitempty"`
	Running        int                 `json:"runningTurns"`
	Waiting        int                 `json:"waitingMessages"`
	Troubles       []health.Trouble    `json:"troubles,omitempty"`
	Nodes          []store.Node        `json:"nodes,omitempty"`
	// OwnerCode is set while no bot has an owner.
	OwnerCode string `json:"-"`
}

// URLs are where the listeners are, or empty for those that are off.
type URLs struct {
	Web    string `json:"web,omitempty"`
	MCP    string `json:"mcp,omitempty"`
	MCPAsk string `json:"mcpAsk,omitempty"`
}

func urlsOf(c config.Connectors) (urls URLs) {
	if c.Web.On() {
		urls.Web = c.Web.URL()
	}
	if c.MCP.On() {
		urls.MCP = c.MCP.URL() + "/mcp"
	}
	if c.MCPAsk.On() {
		urls.MCPAsk = c.MCPAsk.URL() + "/mcp"
	}
	return urls
}

// An Overview says how the running app is.
type Overview struct {
	Dir       string
	Config    *config.Live
	Monitor   Monitor
	Policy    policy.Policy
	Skills    *skills.Library
	Knowledge *knowledge.Library
	Agent     *agent.Agent
	People    *people.People
}

// Summary is [Overview.Status] without what is wrong, which takes longer to find.
func (o Overview) Summary(ctx context.Context) (s Status, err error) {
	c := o.Config.Load().Agent
	first := c.Models[c.Assistants[config.DefaultAssistant].Models[0]]
	s = Status{Dir: o.Dir, Serving: o.Monitor.Serving(), Model: first.Provider + " " + first.Model, Offline: first.Protocol == config.Offline,
		URLs: urlsOf(o.Config.Load().Connectors), Connectors: o.Monitor.Connectors()}
	s.Running, s.Waiting = o.Agent.Load()
	s.OwnerCode, err = o.People.OwnerCode(ctx)
	return s, err
}

// Status describes the app.
func (o Overview) Status(ctx context.Context) (Status, error) {
	s, err := o.Summary(ctx)
	_, skipped := o.Skills.All()
	s.ConfigProblems = slices.Concat(o.Config.Problems(), o.Policy.Idle(ctx), o.Knowledge.Problems(ctx), skipped)
	s.ConfigCautions = o.Config.Load().Cautions()
	s.Troubles = o.Monitor.Troubles(ctx)
	s.Nodes, _ = o.Monitor.Store.Nodes(ctx) // a failure is among the troubles
	return s, err
}
