package web

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/store"
)

const daysPlotted = 30

type overview struct {
	connectors       []connectorRow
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
	// path leads to its section of connectors.json.
	path string
	on   bool
}

// version identifies a file as it is now. A broken file has one too.
func (c *Console) version(file string) string {
	doc, _ := c.options.Admin.Document(file)
	return doc.Version
}

func (c *Console) overview(r request) (templ.Component, error) {
	settings := c.options.Admin.Config().Agent
	first := settings.Models[settings.Assistants[config.DefaultAssistant].Models[0]]
	o := overview{connectors: c.connectorRows(), problems: c.options.Admin.ConfigProblems(), model: cmp.Or(first.Model, first.Provider),
		offline: first.Protocol == config.Offline, version: c.version(config.ConnectorsFile), agentVersion: c.version(config.AgentFile)}
	o.running, o.waiting = c.options.Agent.Load()
	if c.options.Troubles != nil {
		o.troubles = c.options.Troubles(r.Context())
	}
	sums, err := c.options.Store.Usage(r.Context(), store.UsageQuery{Days: daysPlotted, By: "day"})
	for ago := daysPlotted - 1; ago >= 0; ago-- {
		day := store.UsageSum{Key: time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly)}
		if i := slices.IndexFunc(sums, func(s store.UsageSum) bool { return s.Key == day.Key }); i >= 0 {
			day = sums[i]
		}
		o.days = append(o.days, day)
	}
	if err == nil {
		o.ownerCode, err = c.options.People.OwnerCode(r.Context())
	}
	return overviewPage(r, o), err
}

func (c *Console) connectorRows() (rows []connectorRow) {
	statuses := c.options.Admin.Connectors()
	add := func(title, name, path string) {
		row := connectorRow{Status: connectors.Status{Name: name, State: "off"}, title: title, path: path}
		if i := slices.IndexFunc(statuses, func(s connectors.Status) bool { return s.Name == name }); i >= 0 {
			row.Status, row.on = statuses[i], true
		}
		rows = append(rows, row)
	}
	doc, _ := c.options.Admin.Document(config.ConnectorsFile) // a broken file is listed among the problems
	all := c.options.Admin.Config().Connectors.Listed
	for _, platform := range config.Platforms {
		kind := platform.Name
		var list []json.RawMessage
		isList := json.Unmarshal(doc.Get(kind), &list) == nil && list != nil
		for i, name := range slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !strings.HasPrefix(name, kind+":") }) {
			path := kind
			if isList {
				path += "/" + strconv.Itoa(i)
			}
			add(platform.Title, name, path)
		}
	}
	add("MCP tools", "mcp", "mcp")
	add("MCP Ask", "mcpAsk", "mcpAsk")
	add("Web console", "web", "web")
	return rows
}

func (c *Console) switchConnector(r request) (templ.Component, error) {
	path := r.field("path")
	if !slices.ContainsFunc(c.connectorRows(), func(row connectorRow) bool { return row.path == path }) {
		return nil, fmt.Errorf("there is no connector %q", path)
	}
	return r.done("/", c.options.Admin.Edit(config.ConnectorsFile, r.field("version"), func(doc *config.Document) error {
		return config.Set(doc, r.field("on") == "true", append(strings.Split(path, "/"), "enabled")...)
	}))
}

func (c *Console) setModel(r request) (templ.Component, error) {
	return r.done("/chat", c.options.Admin.SetModel(r.Context(), r.field("provider"), r.field("baseUrl"), r.field("key"), r.field("model"), r.field("version")))
}

// A bar is one day of a plot, in a box 100 high.
type bar struct {
	x, y, height int
	label        string
}

func bars(days []store.UsageSum, value func(store.Spend) int) (plot []bar, total, peak int) {
	for _, day := range days {
		total, peak = total+value(day.Spend), max(peak, value(day.Spend))
	}
	for i, day := range days {
		height := max(1, 100*value(day.Spend)/max(peak, 1))
		plot = append(plot, bar{10 * i, 100 - height, height, day.Key + ": " + count(value(day.Spend))})
	}
	return plot, total, peak
}

func turnsOf(s store.Spend) int  { return s.Turns }
func tokensOf(s store.Spend) int { return s.Input + s.Output }
