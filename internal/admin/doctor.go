package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/admin/policy"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/embedding"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/hooks"
	"github.com/parley/parley/internal/knowledge"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/toolcenter/mcpclient"
	"github.com/parley/parley/toolcenter/skills"
)

// RunChecks streams the doctor's findings. They are made in the server's own
// process if it runs, so they hold for its environment.
const RunChecks control.Op[control.None, Check] = "doctor"

// The outcomes of a check.
const (
	CheckOK     = "ok"
	CheckWarn   = "warn"
	CheckFailed = "fail"
)

// A Check is one finding. Fix is set unless all is well, or Detail says what to do.
type Check struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// A Doctor checks everything, and says how to mend what is wrong.
type Doctor struct {
	Dir       string
	Config    *config.Live
	Monitor   Monitor
	Policy    policy.Policy
	Prober    Prober
	Platforms *platforms.Set
	Servers   *mcpclient.Manager
	Skills    *skills.Library
	Knowledge *knowledge.Library
	Meaning   *embedding.Service
	History   *history.Index
	People    *people.People
	Sandbox   func() *sandbox.Sandbox
	Engine    *container.Engine
	Hooks     *hooks.Poster
}

// A checkup is one run of the doctor.
type checkup struct {
	Doctor
	ctx      context.Context
	settings *config.Config
	troubles []health.Trouble
	report   func(Check)
}

func (c checkup) path(name ...string) string {
	return filepath.Join(append([]string{c.Dir}, name...)...)
}

// judge reports a failure with its fix, or else that all is well.
func (c checkup) judge(name, well string, err error, fix string) {
	if err != nil {
		c.report(Check{name, CheckFailed, err.Error(), fix})
	} else {
		c.report(Check{name, CheckOK, well, ""})
	}
}

func (d Doctor) runChecks(ctx context.Context, _ control.None, send func(Check) error) error {
	d.Config.Reload()
	c := checkup{d, ctx, d.Config.Load(), d.Monitor.Troubles(ctx), func(check Check) {
		check.Detail = d.Monitor.Redactor.Redact(check.Detail)
		_ = send(check) // a command that has gone ends the context
	}}
	for _, check := range []func(){c.checkConfig, c.checkFiles, c.checkDatabase, c.checkPorts, c.checkOutbox, c.checkModels, c.checkEmbeddings, c.checkKnowledge,
		c.checkBots, c.checkSignOn, c.checkHooks, c.checkServers, c.checkConfinement, c.checkMaking, c.checkSkills} {
		check()
		if ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

func (c checkup) checkConfig() {
	problems := c.Config.Problems()
	for _, problem := range problems {
		c.report(Check{"config", CheckFailed, problem, "Mend the file; saving applies it."})
	}
	_, skipped := c.Skills.All()
	for _, warning := range slices.Concat(c.settings.Warnings(c.path("config")), c.settings.Cautions(), c.Policy.Idle(c.ctx), c.settings.MCP.Notes, skipped) {
		c.report(Check{"config", CheckWarn, warning, ""})
	}
	if len(problems) == 0 {
		c.report(Check{"config", CheckOK, c.path("config"), ""})
	}
}

func (c checkup) checkFiles() {
	var open []string
	paths := []string{c.path(), c.path(DatabaseName), c.path("secret.key"), c.path("sessions"), c.path("workspaces")}
	for _, file := range config.Files {
		paths = append(paths, c.Config.Path(file))
	}
	for _, path := range paths {
		if stat, err := os.Stat(path); err == nil && stat.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			open = append(open, path)
		}
	}
	check := Check{"file modes", CheckOK, "private", ""}
	if len(open) > 0 {
		check = Check{check.Name, CheckWarn, "open to other users: " + strings.Join(open, ", "), "Run: chmod -R go-rwx " + c.path()}
	}
	if len(open) > 1 && open[0] == c.path() { // and nothing above keeps them out
		check.Status = CheckFailed
	}
	c.report(check)

	const least = 200 << 20
	free, err := durable.Free(c.path())
	if err == nil && free < least {
		err = fmt.Errorf("only %d MiB are free", free>>20)
	}
	c.judge("disk", fmt.Sprintf("%d MiB free", free>>20), err, "Free some space; no message is accepted while the disk is full.")
}

// reportTroubles reports those of one part, or else that all is well.
func (c checkup) reportTroubles(part, well string) {
	found := false
	for _, t := range c.troubles {
		if t.Part == part {
			found = true
			c.report(Check{part, CheckFailed, t.Summary, t.Fix})
		}
	}
	if !found {
		c.report(Check{part, CheckOK, well, ""})
	}
}

func (c checkup) checkOutbox() { c.reportTroubles(health.Outbox, "no reply is stuck") }

func (c checkup) checkDatabase() {
	if c.Monitor.Store.OnPostgres() {
		c.checkNodes()
	} else {
		c.reportTroubles(health.Database, c.path(DatabaseName))
	}
	if names, err := unclaimedSessions(c.ctx, c.History, c.People); err != nil {
		c.report(Check{"sessions", CheckFailed, err.Error(), "Check the disk, and the folder " + c.path("sessions")})
	} else if len(names) > 0 {
		c.report(Check{"sessions", CheckWarn, fmt.Sprintf("the database does not know the owners of %s, such as %s, so `parley forget` cannot find them",
			text.Count(len(names), "private conversation"), names[0]), "If parley.db was lost or replaced, put it back. Otherwise remove them with: parley sessions delete NAME"})
	}
}

func (c checkup) checkPorts() {
	if c.Monitor.Serving() {
		for _, s := range c.Monitor.Connectors() {
			var err error
			if s.State == connectors.Failing {
				err = errors.New(s.LastError)
			}
			c.judge("connector "+s.Name, s.State, err, "It is retried by itself once the cause is gone.")
		}
		return
	}
	all := c.settings.Connectors
	ports := map[string]config.Listener{"web": all.Web.Listener, "mcp": all.MCP, "mcpAsk": all.MCPAsk.Listener}
	for _, platform := range config.Platforms {
		for _, bot := range platform.Bots(all) {
			ports[bot.Name()] = bot.Webhook()
		}
	}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		if ports[name].On() {
			l, err := listen.Bind(ports[name].Addr())
			if err == nil {
				defer l.Close() // held, so that two on one port are noticed
			}
			c.judge("port "+name, ports[name].Addr()+" is free", err, `Set another "host" or "port" in connectors.json.`)
		}
	}
}

// checkNodes is the check of the database on PostgreSQL.
func (c checkup) checkNodes() {
	nodes, _ := c.Monitor.Store.Nodes(c.ctx) // a failure is among the troubles
	c.reportTroubles(health.Database, "PostgreSQL, with "+text.Count(len(nodes), "node"))
	serving := slices.DeleteFunc(slices.Clone(nodes), func(n store.Node) bool { return !n.Serving })
	if i := slices.IndexFunc(serving, func(n store.Node) bool { return n.Rules != serving[0].Rules }); i >= 0 {
		c.report(Check{"nodes", CheckWarn, serving[0].Name + " and " + serving[i].Name + " differ in their bots or whom those admit, so they share no chats",
			"Give every node the same config, or mount one config folder on all."})
	}
	var unset []string
	for _, name := range []string{"PARLEY_SECRET_KEY", "PARLEY_WORKSPACES"} {
		if os.Getenv(name) == "" {
			unset = append(unset, name)
		}
	}
	if len(nodes) > 1 && len(unset) > 0 {
		c.report(Check{"nodes", CheckWarn, "without " + strings.Join(unset, " and ") + ", the other nodes lack this one's logins or files",
			"Give every node the same PARLEY_SECRET_KEY, and a folder that all mount as PARLEY_WORKSPACES."})
	}
}
