package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/durable"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/internal/transport/listen"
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

type doctor struct {
	*App
	ctx      context.Context
	config   *config.Config
	troubles []health.Trouble
	report   func(Check)
}

// judge reports a failure with its fix, or else that all is well.
func (d doctor) judge(name, well string, err error, fix string) {
	if err != nil {
		d.report(Check{name, CheckFailed, err.Error(), fix})
	} else {
		d.report(Check{name, CheckOK, well, ""})
	}
}

func (a *App) runChecks(ctx context.Context, _ control.None, send func(Check) error) error {
	a.reload()
	d := doctor{a, ctx, a.config.Load(), a.troubles(ctx), func(c Check) {
		c.Detail = a.redactor.Redact(c.Detail)
		_ = send(c) // a command that has gone ends the context
	}}
	for _, check := range []func(){d.checkConfig, d.checkFiles, d.checkDatabase, d.checkPorts, d.checkOutbox, d.checkModels, d.checkBots, d.checkServers, d.checkConfinement} {
		if check(); ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

func (d doctor) checkConfig() {
	problems := d.configProblems()
	for _, problem := range problems {
		d.report(Check{"config", CheckFailed, problem, "Mend the file; saving applies it."})
	}
	_, skipped := d.skills.All()
	for _, warning := range slices.Concat(Warnings(*d.config, d.path("config")), d.idleRules(d.ctx), d.config.MCP.Notes, skipped) {
		d.report(Check{"config", CheckWarn, warning, ""})
	}
	if len(problems) == 0 {
		d.report(Check{"config", CheckOK, d.path("config"), ""})
	}
}

func (d doctor) checkFiles() {
	var open []string
	paths := []string{d.path(), d.path(databaseName), d.path("secret.key"), d.path("sessions"), d.path("workspaces")}
	for _, file := range config.Files {
		paths = append(paths, d.configPath(file))
	}
	for _, path := range paths {
		if stat, err := os.Stat(path); err == nil && stat.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			open = append(open, path)
		}
	}
	check := Check{"file modes", CheckOK, "private", ""}
	if len(open) > 0 {
		check = Check{check.Name, CheckWarn, "open to other users: " + strings.Join(open, ", "), "Run: chmod -R go-rwx " + d.path()}
	}
	if len(open) > 1 && open[0] == d.path() { // and nothing above keeps them out
		check.Status = CheckFailed
	}
	d.report(check)

	const least = 200 << 20
	free, err := durable.Free(d.path())
	if err == nil && free < least {
		err = fmt.Errorf("only %d MiB are free", free>>20)
	}
	d.judge("disk", fmt.Sprintf("%d MiB free", free>>20), err, "Free some space; no message is accepted while the disk is full.")
}

// blameDisk names a full disk, which SQLite may report as any I/O error.
func (a *App) blameDisk(err error) error {
	if free, unknown := durable.Free(a.path()); unknown == nil && free < 1<<20 {
		return fmt.Errorf("the disk that holds %s is full; free some space (%w)", a.path(), err)
	}
	return err
}

// reportTroubles reports those of one part, or else that all is well.
func (d doctor) reportTroubles(part, well string) {
	found := false
	for _, t := range d.troubles {
		if t.Part == part {
			found = true
			d.report(Check{part, CheckFailed, t.Summary, t.Fix})
		}
	}
	if !found {
		d.report(Check{part, CheckOK, well, ""})
	}
}

func (d doctor) checkOutbox() { d.reportTroubles(health.Outbox, "no reply is stuck") }

func (d doctor) checkDatabase() {
	d.reportTroubles(health.Database, d.path(databaseName))
	if names, err := d.unclaimedSessions(d.ctx); err != nil {
		d.report(Check{"sessions", CheckFailed, err.Error(), "Check the disk, and the folder " + d.path("sessions")})
	} else if len(names) > 0 {
		d.report(Check{"sessions", CheckWarn, fmt.Sprintf("the database does not know the owners of %s, such as %s, so `parley forget` cannot find them",
			text.Count(len(names), "private conversation"), names[0]), "If parley.db was lost or replaced, put it back. Otherwise remove them with: parley sessions delete NAME"})
	}
}

// checkCalls reports a model's failures in real turns. That it answers the
// doctor ends an outage or a denial, but not its refusal of real prompts.
func (d doctor) checkCalls(name string, answers bool) {
	const unluckyRefusals = 2 // one person's message can cause this many
	for _, t := range d.troubles {
		if t.Part != health.Model || t.Name != name {
			continue
		}
		check := Check{"model " + name, CheckFailed, t.Summary, t.Fix}
		switch {
		case answers && t.Cause != health.Refused:
			d.store.NoteModelWorks(name)
			check = Check{check.Name, CheckWarn, "until this check, " + t.Summary, ""}
		case answers && t.Count <= unluckyRefusals:
			check.Status = CheckWarn
		}
		d.report(check)
	}
}

func (d doctor) checkPorts() {
	if d.serving.Load() {
		for _, s := range d.supervisor.Statuses() {
			var err error
			if s.State == connectors.Failing {
				err = errors.New(s.LastError)
			}
			d.judge("connector "+s.Name, s.State, err, "It is retried by itself once the cause is gone.")
		}
		return
	}
	c := d.config.Connectors
	ports := map[string]config.Listener{"web": c.Web.Listener, "mcp": c.MCP, "mcpAsk": c.MCPAsk.Listener}
	for _, f := range c.Feishu {
		ports[f.Name()] = config.Listener{Enabled: f.Mode == "webhook", Host: f.Host, Port: f.Port}
	}
	for _, name := range slices.Sorted(maps.Keys(ports)) {
		if ports[name].On() {
			l, err := listen.Bind(ports[name].Addr())
			if err == nil {
				defer l.Close() // held, so that two on one port are noticed
			}
			d.judge("port "+name, ports[name].Addr()+" is free", err, `Set another "host" or "port" in connectors.json.`)
		}
	}
}

func (d doctor) checkModels() {
	for _, name := range slices.Sorted(maps.Keys(d.config.Agent.Models)) {
		if m := d.config.Agent.Models[name]; m.Protocol == config.Offline {
			d.report(Check{"model", CheckWarn, "there is none, so an offline stand-in answers", "Run: parley setup"})
		} else {
			err := d.checkModel(d.ctx, m)
			d.judge("model "+name, m.Provider+" "+m.Model+" answers", err, "Check its key, model name and base URL in agent.json, or run: parley setup")
			d.checkCalls(name, err == nil)
		}
		if m := d.config.Agent.Models[name]; m.KnownContextTokens > 0 {
			d.report(Check{"model " + name, CheckWarn, fmt.Sprintf("it can hold %d tokens, but conversations are compacted to fit %d", m.KnownContextTokens, m.ContextTokens),
				`Set its "contextTokens" in agent.json: more keeps more of a conversation word for word, and costs more.`})
		}
	}
}

func (d doctor) checkBots() {
	const mend = "Mend its entry in connectors.json, or run: parley setup"
	for _, t := range d.config.Connectors.Telegram {
		if t.Problem != "" {
			d.report(Check{t.Name(), CheckFailed, t.Problem, mend})
			continue
		}
		report, err := checkTelegram(d.ctx, t)
		if d.judge(t.Name(), "@"+report.Username, err, mend); report.HasWebhook {
			d.report(Check{t.Name(), CheckFailed, "the bot has a webhook, which takes its messages", "Remove it with the Bot API's deleteWebhook, or make a bot for Parley alone."})
		}
		if err == nil && !report.ReadsGroups {
			d.report(Check{t.Name(), CheckWarn, "privacy mode is on, so a plain @mention in a group does not arrive",
				"For groups, make the bot an admin; or send /setprivacy to @BotFather, choose Disable, and remove and re-add the bot."})
		}
	}
	for _, f := range d.config.Connectors.Feishu {
		if f.Problem != "" {
			d.report(Check{f.Name(), CheckFailed, f.Problem, mend})
			continue
		}
		report, err := d.checkFeishu(d.ctx, f)
		if d.judge(f.Name(), report.Name, err, mend); report.ScopesErr != nil {
			d.report(Check{f.Name(), CheckWarn, "its scopes could not be listed: " + report.ScopesErr.Error(), "Compare them with the list in docs/feishu.md."})
		} else if len(report.MissingScopes) > 0 {
			d.report(Check{f.Name(), CheckFailed, "it lacks the scopes " + strings.Join(report.MissingScopes, ", "),
				"Enable them as tenant scopes under Permissions & Scopes in the developer console, and publish a new version."})
		}
	}
}

func (d doctor) checkServers() {
	for _, listed := range d.servers.List("") {
		if listed.State == "disabled" {
			continue
		}
		status, err := d.servers.Test(d.ctx, listed.Name)
		if err == nil && status.Error != "" {
			err = errors.New(strings.TrimSpace(status.Error + "\n" + text.Tail(status.Stderr, 500)))
		}
		d.judge("MCP server "+listed.Name, text.Count(status.ToolCount, "tool"), err,
			fmt.Sprintf("Mend that, or its entry in mcp.json, and try it with: parley mcp test %q", listed.Name))
	}
}

func (d doctor) checkConfinement() {
	box := d.sandbox.Load()
	switch {
	case box.Config.Mode == sandbox.None:
		d.report(Check{"sandbox", CheckWarn, "it is switched off, so only owners have the shell", `To give members one, set the sandbox mode to "auto" in tools.json.`})
	case box.Mode() == sandbox.None:
		d.report(Check{"sandbox", CheckWarn, "there is none, so only owners have the shell: " + box.WhyNotBubblewrap().Error(),
			`Mend that, or set the sandbox mode to "docker" in tools.json. If Parley is itself in a container, see docs/operations.md.`})
	default:
		d.judge("sandbox", box.Mode(), box.Check(d.ctx), "Install what it needs, or choose another sandbox mode in tools.json.")
	}
	needed := box.Mode() == sandbox.Docker
	for _, s := range d.config.MCP.Servers {
		needed = needed || s.Enabled && s.Image != ""
	}
	if !needed {
		d.report(Check{"docker", CheckOK, "not needed", ""})
		return
	}
	version, err := d.engine.Version(d.ctx)
	d.judge("docker", "engine "+version, err, "Docker or Podman must be installed and running, and Parley's user must reach its socket.")
}
