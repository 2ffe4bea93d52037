package app

import (
	"context"
	"net/http"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors/web"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/policy"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter"
)

func (a *App) policy() policy.Policy {
	return policy.Policy{Config: a.config, Tools: a.tools, People: a.people}
}

func (a *App) access() admin.Access {
	return admin.Access{Config: a.config, People: a.people, Store: a.store, Servers: a.servers, Workspaces: a.workspaces,
		Post: func(ctx context.Context, to toolcenter.Caller, r agent.Reply) error { return a.agent.Post(ctx, to, r) }}
}

// openAdmin gives each kind of operation its parts, and the console its share of them.
func (a *App) openAdmin(monitor admin.Monitor) {
	prober := admin.Prober{NewProvider: a.newProvider, Redactor: &a.redactor}
	setup := admin.Setup{Config: a.config, Prober: prober, Platforms: a.platforms, People: a.people}
	servers := admin.Servers{Config: a.config, Manager: a.servers}
	eraser := admin.Eraser{Store: a.store, People: a.people, History: a.history, Agent: a.agent,
		Scheduler: a.scheduler, Servers: a.servers, Workspaces: a.workspaces}
	forConsole := admin.Console{Live: a.config, Policy: a.policy(), Monitor: monitor, Servers: servers, Setup: setup, Access: a.access(), Eraser: eraser}
	a.console = web.New(web.Options{
		Admin: forConsole, Operations: forConsole,
		Agent: a.agent, People: a.people, Store: a.store, History: a.history,
		Servers: a.servers, Schedules: a.scheduler, Skills: a.skills, Workspaces: a.workspaces,
		Redact: a.redactor.Redact, Logger: a.logger, Metrics: a.metrics, OwnerMetrics: http.HandlerFunc(a.metrics.ServeWithCosts),
		FeishuCallback: a.platforms.Callback(config.FeishuPlatform),
		Hooks:          a.poster, Troubles: monitor.Troubles, Withdraw: a.disk.Withdraw, Node: a.node})
	a.admin = admin.Operations{
		Overview:  admin.Overview{Dir: a.options.Dir, Config: a.config, Monitor: monitor, Policy: a.policy(), Skills: a.skills, Knowledge: a.knowledge, Agent: a.agent, People: a.people},
		SignIn:    admin.SignIn{Config: a.config, Serving: a.serving.Load, NewLink: a.console.Link, People: a.people, Stopped: a.ctx.Done()},
		Terminal:  admin.Terminal{Agent: a.agent, Config: a.config, People: a.people, History: a.history, Workspaces: a.workspaces, Stopped: a.ctx.Done()},
		Access:    a.access(),
		Accounts:  admin.Accounts{Store: a.store, People: a.people},
		Sessions:  admin.Sessions{History: a.history, People: a.people, Store: a.store},
		Eraser:    eraser,
		Retention: admin.Retention{Config: a.config, Eraser: eraser},
		Exporter:  admin.Exporter{Workspaces: string(a.workspaces), Store: a.store, People: a.people, History: a.history, Scheduler: a.scheduler},
		Schedules: admin.Schedules{Scheduler: a.scheduler, People: a.people},
		Notes:     admin.Notes{Memory: a.host.Memory, People: a.people},
		Servers:   servers,
		Secrets:   admin.Secrets{Servers: a.servers, People: a.people},
		Skills:    admin.Skills{Dir: a.path("skills"), Library: a.skills},
		Setup:     setup,
		Doctor: admin.Doctor{Dir: a.options.Dir, Config: a.config, Monitor: monitor, Policy: a.policy(), Prober: prober, Platforms: a.platforms,
			Servers: a.servers, Skills: a.skills, Knowledge: a.knowledge, Meaning: a.meaning,
			History: a.history, People: a.people, Sandbox: a.sandbox.Load, Hooks: a.poster, Engine: a.engine},
		Disk:   a.disk,
		Poster: a.poster,
	}
}

// Admin returns the operations, for a caller in this process.
func (a *App) Admin() admin.Operations { return a.admin }
