package app

import (
	"context"
	"fmt"
	"net"
	"slices"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/mcpask"
)

// applyConnectors makes the running connectors match the config.
func (a *App) applyConnectors() {
	if !a.serving.Load() {
		return
	}
	a.takeFreeLeases()
	c := a.config.Load().Connectors
	var specs []connectors.Spec
	for _, platform := range config.Platforms {
		for _, bot := range platform.Bots(c) {
			specs = append(specs, a.botSpec(bot))
		}
	}
	if c.MCP.On() {
		specs = append(specs, a.mcpSpec(c.MCP))
	}
	if c.MCPAsk.On() {
		specs = append(specs, a.askSpec(c.MCPAsk))
	}
	if c.Web.On() {
		specs = append(specs, listener("web", c.Web, c.Web.Listener, func(ctx context.Context, l net.Listener) error {
			return a.console.Serve(ctx, l, c.Web)
		}))
	}
	a.supervisor.Apply(specs...)
}

func (a *App) botSpec(bot config.Bot) connectors.Spec {
	if a.node.Holds(bot.Name()) || bot.Shared().Problem != "" {
		return a.hub.Spec(bot.Name(), bot, bot.Shared(), a.platforms.Connect(bot), a.agent)
	}
	return a.hub.SpecElsewhere(bot.Name(), bot, bot.Shared(), a.platforms.Connect(bot))
}

func listener[Settings any](name string, settings Settings, at config.Listener, serve func(context.Context, net.Listener) error) connectors.Spec {
	return connectors.Spec{Name: name, Settings: settings, Run: func(ctx context.Context, health func(error)) error {
		l, err := listen.Bind(at.Addr())
		if err != nil {
			return err
		}
		health(nil)
		return serve(ctx, l)
	}}
}

func (a *App) mcpSpec(settings config.Listener) connectors.Spec {
	return listener("mcp", settings, settings, func(ctx context.Context, l net.Listener) error { return a.mcp.Serve(ctx, l, settings) })
}

// neededToDrain keeps the main MCP server up for turns that get their tools from it.
func (a *App) neededToDrain() []connectors.Spec {
	if slices.ContainsFunc(a.supervisor.Statuses(), func(s connectors.Status) bool { return s.Name == "mcp" }) {
		return []connectors.Spec{a.mcpSpec(a.config.Load().Connectors.MCP)}
	}
	return nil
}

func (a *App) askSpec(settings config.MCPAsk) connectors.Spec {
	return listener("mcpAsk", settings, settings.Listener, func(ctx context.Context, l net.Listener) error {
		a.logger.Info("MCP Ask is on", "url", settings.URL()+"/mcp", "makeToken", "parley token create NAME",
			"connect", fmt.Sprintf("claude mcp add --transport http parley-ask %s/mcp --header 'Authorization: Bearer TOKEN'", settings.URL()))
		server := mcpask.New(mcpask.Options{Name: a.serverName("-ask"), Agent: a.agent, History: a.history, People: people.Bearers{People: a.people}, Logger: a.logger, Files: a.workspaces, Store: a.store})
		return server.Serve(ctx, l, settings)
	})
}
