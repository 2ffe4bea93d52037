package app

import (
	"maps"
	"slices"

	"github.com/parley/parley/internal/admin"

	"github.com/parley/parley/internal/config"
)

func (a *App) watchedPaths() (paths []string) {
	for _, name := range config.Files {
		paths = append(paths, a.config.Path(name))
	}
	return append(paths, a.skills.Paths()...)
}

// apply hands the config to the parts that the changed files concern.
func (a *App) apply(changed ...string) {
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(changed, name) })
	}
	if a.serving.Load() {
		admin.RecordConfig(a.ctx, a.store, a.config, changed...)
	}
	if has(config.AgentFile) {
		a.agent.Configure(a.agentSettings())
		a.meaning.Wake()
		a.workspaces.SetLimit(int64(a.config.Load().Agent.Limits.WorkspaceBytes))
	}
	if has(config.AgentFile, config.ToolsFile) {
		a.tools.Configure(a.policy().Settings())
	}
	if has(config.ToolsFile) {
		a.applyBuiltins()
	}
	if has(config.MCPFile) {
		a.applyServers()
	}
	if has(config.ConnectorsFile) {
		a.people.Configure(a.config.Load().Connectors)
		a.platforms.Configure()
		a.applyConnectors()
	}
	if has(config.AgentFile, config.ConnectorsFile, config.ToolsFile) {
		c := a.config.Load()
		for _, warning := range slices.Concat(c.Warnings(a.config.Dir()), c.MissingAssistants(), c.Cautions()) {
			a.logger.Warn(warning)
		}
	}
}

func (a *App) applyServers() {
	c := a.config.Load().MCP
	for _, name := range slices.Sorted(maps.Keys(c.Skipped)) {
		a.logger.Error("the MCP server " + name + " is skipped: " + c.Skipped[name])
	}
	for _, note := range c.Notes {
		a.logger.Warn(note)
	}
	a.servers.Configure()
}
