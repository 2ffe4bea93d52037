package admin

import (
	"context"
	"errors"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/admin/policy"
	"github.com/parley/parley/internal/config"
)

// ConsoleLink asks for a one-time sign-in link.
const ConsoleLink control.Op[control.None, string] = "console"

// SignIn lets the operator into the console.
type SignIn struct {
	Config  *config.Live
	Serving func() bool
	NewLink func() string
}

// Link returns an address that signs the operator in once.
func (s SignIn) Link() (string, error) {
	if !s.Serving() {
		return "", errors.New("the server is not running; start it with `parley`, which prints a link")
	}
	if !s.Config.Load().Connectors.Web.On() {
		return "", errors.New(`the console is off; switch "web" on in connectors.json`)
	}
	return s.NewLink(), nil
}

// Console is the operations in the form that the console's Admin interface asks for.
type Console struct {
	Live    *config.Live
	Policy  policy.Policy
	Monitor Monitor
	Servers Servers
	Setup   Setup
	Access  Access
}

func (c Console) Config() *config.Config { return c.Live.Load() }

func (c Console) ConfigProblems() []string {
	return append(c.Live.Problems(), c.Policy.Idle(context.Background())...)
}

func (c Console) Connectors() []connectors.Status { return c.Monitor.Connectors() }

func (c Console) Document(file string) (*config.Document, error) { return c.Live.Document(file) }

func (c Console) Edit(file, version string, change func(*config.Document) error) error {
	return c.Live.Edit(file, version, change)
}

func (c Console) AddServers(name string, entries []byte, replace bool, version string) ([]string, error) {
	added, err := c.Servers.addServers(NewServers{Source: "the JSON", Name: name, JSON: entries, Replace: replace, Version: version})
	return added.Problems, err
}

func (c Console) RemoveServer(ctx context.Context, name, version string) error {
	return c.Servers.removeServer(ctx, name, version)
}

func (c Console) SetModel(ctx context.Context, provider, baseURL, key, name, version string) error {
	return c.Setup.setModel(ctx, ModelChoice{Provider: provider, BaseURL: baseURL, APIKey: key, Model: name}, version)
}

func (c Console) SettlePairing(ctx context.Context, code, role string) error {
	_, err := c.Access.settlePairing(ctx, Grant{code, role})
	return err
}
