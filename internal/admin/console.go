package admin

import (
	"context"
	"errors"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/web"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/config"
)

// ConsoleLink asks for a one-time sign-in link.
const ConsoleLink control.Op[control.None, string] = "console"

func (a *App) openConsole() {
	a.console = web.New(web.Options{Admin: admin{a}, Agent: a.agent, People: a.people, Store: a.store, History: a.history,
		Servers: a.servers, Schedules: a.scheduler, Skills: a.skills, Workspaces: a.workspaces,
		Redact: a.redactor.Redact, Logger: a.logger, Metrics: a.metrics, FeishuCallback: a.feishu,
		Troubles: a.troubles, Withdraw: a.withdraw})
}

// ConsoleLink returns an address that signs the operator in once.
func (a *App) ConsoleLink() (string, error) {
	if !a.serving.Load() {
		return "", errors.New("the server is not running; start it with `parley`, which prints a link")
	}
	if !a.config.Load().Connectors.Web.On() {
		return "", errors.New(`the console is off; switch "web" on in connectors.json`)
	}
	return a.console.Link(), nil
}

// admin is the console's way to change the app.
type admin struct{ app *App }

func (m admin) Config() *config.Config { return m.app.config.Load() }
func (m admin) ConfigProblems() []string {
	return append(m.app.configProblems(), m.app.idleRules(m.app.ctx)...)
}

func (m admin) Connectors() []connectors.Status {
	statuses := m.app.supervisor.Statuses()
	for i := range statuses {
		statuses[i].LastError = m.app.redactor.Redact(statuses[i].LastError)
	}
	return statuses
}

func (m admin) Document(file string) (*config.Document, error) {
	return config.OpenDocument(m.app.configPath(file), m.app.options.Env)
}

func (m admin) Edit(file, version string, change func(*config.Document) error) error {
	return m.app.edit(file, version, change)
}

func (m admin) AddServers(name string, entries []byte, replace bool, version string) ([]string, error) {
	added, err := m.app.addServers(NewServers{Source: "the JSON", Name: name, JSON: entries, Replace: replace, Version: version})
	return added.Problems, err
}

func (m admin) RemoveServer(ctx context.Context, name, version string) error {
	return m.app.removeServer(ctx, name, version)
}

func (m admin) SetModel(ctx context.Context, provider, baseURL, key, name, version string) error {
	return m.app.setModel(ctx, ModelChoice{Provider: provider, BaseURL: baseURL, APIKey: key, Model: name}, version)
}

func (m admin) SettlePairing(ctx context.Context, code, role string) error {
	_, err := m.app.settlePairing(ctx, Grant{code, role})
	return err
}
