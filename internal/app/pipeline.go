package app

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/metrics"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/hooks"
	"github.com/parley/parley/internal/host"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/mcpserver"
	"github.com/parley/parley/sessions"
	"github.com/parley/parley/toolcenter"
)

func (a *App) startPipeline(ctx context.Context) (err error) {
	a.openChildren()
	a.ownChildren.Store(&a.children)
	a.supervisor = connectors.NewSupervisor(connectors.SupervisorOptions{Logger: a.logger, Notices: a.store.Notices()})
	monitor := admin.Monitor{Config: a.config, Store: a.store, Supervisor: a.supervisor, Redactor: &a.redactor, Serving: a.serving.Load}
	a.hub = connectors.NewHub(connectors.HubOptions{Store: a.store, Leftovers: a.store, GroupLines: a.store, People: a.people, Workspaces: a.workspaces, Logger: a.logger,
		MaySend: a.maySend, Delayed: monitor.SendDelayed, Undelivered: func(key string, err error) {
			a.scheduler.Undelivered(key, err)
			a.poster.Undelivered(key, err)
		}})
	a.tools = toolcenter.New(toolcenter.Options{Logger: a.logger, Redact: a.redactor.Redact, Audit: a.audit, Resolve: a.people.Resolve,
		Ask: func(ctx context.Context, q toolcenter.Question) (toolcenter.Answer, error) {
			return a.agent.Ask(ctx, q)
		}})
	a.tools.Set("workspace", a.workspaces.Tools()...)
	a.mcp = mcpserver.New(mcpserver.Options{Name: a.serverName(""), Tools: a.tools, People: people.Bearers{People: a.people}, OneOfSeveral: a.node != nil,
		Prepare: func(ctx context.Context, c toolcenter.Caller) { a.servers.Prepare(ctx, c) },
		Limits:  func() config.Limits { return a.config.Load().Agent.Limits }})
	a.host = &host.Host{Lifetime: a.ctx, Config: a.config, Store: a.store, People: a.people, Tools: a.tools, Hub: a.hub, Logger: a.logger}
	if err := a.openServers(ctx); err != nil {
		return err
	}
	a.platforms = platforms.Open(platforms.Options{Config: a.config.Load, Host: a.host, Store: a.store, Tools: a.tools,
		Workspaces: a.workspaces, Box: &a.box, Redactor: &a.redactor, Logger: a.logger})
	a.closers = append(a.closers, func() error { a.platforms.Close(); return nil })
	if err := a.openAssistant(); err != nil {
		return err
	}
	commands := slices.Concat([]agent.Command{a.access().PairCommand(), {Name: "connect", Help: words.HelpConnect, Run: a.servers.Command}}, a.host.Commands(), a.platforms.Commands())
	a.agent, err = agent.New(ctx, agent.Options{
		Store: a.store, People: a.people, Chats: a.hub, Logs: a.history.Logs, Tools: a.tools, Workspaces: a.workspaces,
		Logger: a.logger, Redact: a.redactor.Redact, Meter: a.meter(), Node: a.node,
		Prepare: a.servers.Prepare, Zone: a.host.Zone,
		Commands: commands, Notes: a.host.Notes, Conversations: a.history.List, Instructions: a.instructions, Finished: a.turnFinished,
		Called:  monitor.ModelCalled,
		Observe: func(m agent.Message, e agent.Event) { a.console.Observe(m, e) },
		Spent:   func(model string, u sessions.Usage) { a.metrics.Tokens(model, u) },
	}, a.agentSettings())
	if err != nil {
		return err
	}
	a.host.Agent = a.agent
	a.poster = hooks.New(hooks.Options{Config: a.config.Load, Store: a.store, People: a.people, Agent: a.agent, Tools: a.tools, Hub: a.hub,
		Workspaces: a.workspaces, Redact: a.redactor.Redact, Logger: a.logger, Node: a.node, Offline: a.options.brief && !a.node.OthersServe()})
	a.metrics = metrics.New(metrics.Sources{Load: a.agent.Load, Connectors: a.supervisor.Statuses, Troubles: monitor.Troubles,
		FreeBytes: func() (uint64, error) { return durable.Free(a.path()) },
		Models:    func() []string { return slices.Collect(maps.Keys(a.config.Load().Agent.Models)) }})
	a.openAdmin(monitor)
	a.apply(config.Files...)
	a.node.Start()
	return nil
}

// serverName is what our MCP servers call themselves. The id lets us know
// them again behind a proxy, so all nodes have the same.
func (a *App) serverName(suffix string) string {
	id := a.children.Installation
	if a.node != nil {
		id = fmt.Sprintf("%x", sha256.Sum256([]byte(a.store.Installation())))
	}
	return "parley" + suffix + "-" + id[:8]
}

func (a *App) audit(r toolcenter.Record) {
	c := r.Caller
	a.metrics.Call(r.Tool, r.Outcome)
	a.store.AddAudit(store.AuditRecord{At: store.Time{Time: r.At}, Person: c.Person, Identity: c.Identity, Channel: c.Channel,
		Conversation: c.Conversation, Tool: r.Tool, Input: r.Input, Decision: string(r.Decision), Approver: r.Approver,
		Outcome: r.Outcome, Millis: r.Duration.Milliseconds()})
}

func (a *App) turnFinished(m agent.Message, answer agent.Answer, took time.Duration) {
	a.metrics.Turn(m.Caller.Channel, string(answer.Status), took)
	problem := ""
	if answer.Status == agent.Failed {
		problem = answer.Text
	}
	a.scheduler.Finished(m.Key, problem)
}
