package admin

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/admin/policy"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter/mcpclient"
)

// Console is the operations in the form that the console's interfaces ask for.
type Console struct {
	Live    *config.Live
	Policy  policy.Policy
	Monitor Monitor
	Servers Servers
	Setup   Setup
	Access  Access
	Eraser  Eraser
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
	added, err := c.Servers.addServers(NewServers{Source: "the JSON", Name: name, JSON: entries, Replace: replace, Version: version, fromForm: true})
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

func (c Console) ConfigProblem(file string) string { return c.Live.Problem(file) }

func (c Console) CreateToken(ctx context.Context, name, role, expires string, newPerson bool) (string, error) {
	token, err := c.Access.CreateToken(ctx, TokenRequest{name, role, newPerson, expires})
	return token.Secret, err
}

func (c Console) DeleteSession(ctx context.Context, name string) error {
	_, err := c.Eraser.deleteSession(ctx, name)
	return err
}

func (c Console) TryModel(ctx context.Context, name string, entry json.RawMessage) error {
	return c.Setup.tryModel(ctx, name, entry, c.Monitor)
}

func (c Console) TryBot(ctx context.Context, platform string, entry json.RawMessage) (platforms.Report, error) {
	bot, err := c.Setup.resolveBot(platform, entry)
	if err != nil {
		return platforms.Report{}, err
	}
	return c.Setup.Platforms.Check(ctx, bot)
}

func (c Console) TryServer(ctx context.Context, name string, entry json.RawMessage) (mcpclient.Status, error) {
	tried, err := c.Setup.try(config.MCPFile, `{"mcpServers": %s}`, map[string]json.RawMessage{name: entry})
	if err != nil {
		return mcpclient.Status{}, err
	}
	settings, valid := tried.MCP.Servers[name]
	switch {
	case !valid:
		return mcpclient.Status{}, errors.New(config.WithoutPlace(tried.MCP.Skipped[name]))
	case settings.Enabled && reflect.DeepEqual(settings, c.Config().MCP.Servers[name]):
		return c.Servers.Manager.Test(ctx, name)
	}
	return c.Servers.Manager.Try(ctx, name, settings), nil
}
