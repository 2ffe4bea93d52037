package web

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/store"
)

type overview struct {
	connectors       []connectorRow
	nodes            []store.Node
	problems         []string
	troubles         []health.Trouble
	running, waiting int
	model            string
	offline          bool
	ownerCode        string
	days             []store.UsageSum
	// The versions of connectors.json and agent.json.
	version, agentVersion string
}

type connectorRow struct {
	connectors.Status
	title string
	// account tells a bot from the others of its platform.
	account string
	// path leads to its section of connectors.json.
	path []string
	on   bool
}

func (row connectorRow) label() string { return strings.TrimSpace(row.title + " " + row.account) }

// version identifies a file as it is now. A broken file has one too.
func (c *Console) version(file string) string {
	doc, _ := c.options.Admin.Document(file)
	return doc.Version
}

func (c *Console) overview(r request) (_ templ.Component, err error) {
	settings := c.options.Admin.Config().Agent
	first := settings.Models[settings.Assistants[config.DefaultAssistant].Models[0]]
	o := overview{connectors: c.connectorRows(r.Context()), problems: c.options.Admin.ConfigProblems(), model: cmp.Or(first.Model, first.Provider),
		offline: first.Protocol == config.Offline, version: c.version(config.ConnectorsFile), agentVersion: c.version(config.AgentFile)}
	o.running, o.waiting = c.options.Agent.Load()
	if c.options.Troubles != nil {
		o.troubles = c.options.Troubles(r.Context())
	}
	for _, caution := range c.options.Admin.Config().Cautions() {
		o.troubles = append(o.troubles, health.Trouble{Summary: caution})
	}
	o.nodes, _ = c.options.Store.Nodes(r.Context()) // a failure is among the troubles
	o.days, err = c.dailyUsage(r.Context(), "")
	if err == nil {
		o.ownerCode, err = c.options.People.OwnerCode(r.Context())
	}
	return overviewPage(r, o), err
}

func (c *Console) connectorRow(title, name string, path ...string) connectorRow {
	row := connectorRow{Status: connectors.Status{Name: name, State: "off"}, title: title, path: path}
	for _, status := range c.options.Admin.Connectors() {
		if status.Name == name {
			row.Status = status
			row.on = true
		}
	}
	return row
}

func (c *Console) connectorRows(ctx context.Context) (rows []connectorRow) {
	doc, _ := c.options.Admin.Document(config.ConnectorsFile) // a broken file is listed among the problems
	for _, platform := range config.Platforms {
		rows = append(rows, c.botRows(doc, platform)...)
	}
	return append(rows, c.connectorRow(t(ctx, "MCP tools", "MCP 工具"), "mcp", "mcp"), c.connectorRow("MCP Ask", "mcpAsk", "mcpAsk"),
		c.connectorRow(t(ctx, "Web console", "网页控制台"), "web", "web"))
}

func (c *Console) switchConnector(r request) (templ.Component, error) {
	path := strings.Split(r.field("path"), "/")
	if !slices.ContainsFunc(c.connectorRows(r.Context()), func(row connectorRow) bool { return slices.Equal(row.path, path) }) {
		return nil, r.refuse("There is no connector %q.", "没有连接器 %q。", r.field("path"))
	}
	return r.done("/", c.options.Admin.Edit(config.ConnectorsFile, r.field("version"), func(doc *config.Document) error {
		return config.Set(doc, r.field("on") == "true", append(path, "enabled")...)
	}))
}

func (c *Console) setModel(r request) (templ.Component, error) {
	return r.done("/chat", c.options.Admin.SetModel(r.Context(), r.field("provider"), r.setting("baseUrl"), r.setting("key"), r.setting("model"), r.field("version")))
}
