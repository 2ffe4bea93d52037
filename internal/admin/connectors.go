package admin

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/feishu"
	"github.com/parley/parley/connectors/telegram"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/mcpask"
)

// applyConnectors makes the running connectors match the config.
func (a *App) applyConnectors() {
	if !a.serving.Load() {
		return
	}
	c := a.config.Load().Connectors
	var specs []connectors.Spec
	for _, t := range c.Telegram {
		platform := telegram.New(telegram.Options{Token: t.BotToken, APIURL: t.APIURL, Proxy: t.Proxy, FilesDir: t.FilesDir, NoDrafts: !t.Drafts})
		specs = append(specs, a.hub.Spec(t.Name(), t, t.Chat, platform, a.agent))
	}
	for _, f := range c.Feishu {
		platform := feishu.New(feishu.Options{Config: f, API: a.feishuClient(f), Store: a.store})
		specs = append(specs, a.hub.Spec(f.Name(), f, f.Chat, platform, a.agent))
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
		server := mcpask.New(mcpask.Options{Name: a.serverName("-ask"), Agent: a.agent, History: a.history, People: a.people, Logger: a.logger})
		return server.Serve(ctx, l, settings)
	})
}

func (a *App) feishuClient(f config.Feishu) *feishuapi.Client {
	return feishuapi.New(feishuapi.Options{AppID: f.AppID, AppSecret: f.AppSecret, BaseURL: f.BaseURL("open"), Proxy: f.Proxy,
		Secret: a.redactor.Add, Metered: func() { a.countCall(f) }})
}

// callCounts holds each Feishu app's API calls of the month, by setting key.
type callCounts struct {
	mu     sync.Mutex
	counts map[string]int
}

// countCall warns the owners when an app's calls of the month reach the set number.
func (a *App) countCall(f config.Feishu) {
	key := "calls/" + f.Name() + "/" + time.Now().UTC().Format("2006-01")
	a.calls.mu.Lock()
	if _, known := a.calls.counts[key]; !known {
		saved, _ := a.store.Setting(a.ctx, key) // a count that cannot be read starts again
		a.calls.counts[key], _ = strconv.Atoi(saved)
	}
	a.calls.counts[key]++
	n := a.calls.counts[key]
	a.store.NoteSetting(key, strconv.Itoa(n))
	a.calls.mu.Unlock()
	if n == f.MonthlyCallWarning {
		a.logger.Warn("a Feishu app is using up its monthly quota", "connector", f.Name(), "calls", n)
		a.tellOwners(words.QuotaWarning.In(f.Language, f.AppID, n))
	}
}

// tellOwners queues a remark for each owner's private chat.
func (a *App) tellOwners(remark string) {
	owners, err := a.people.Owners(a.ctx)
	for _, owner := range owners {
		if err == nil {
			err = a.agent.Post(a.ctx, owner, agent.Reply{Text: remark})
		}
	}
	if err != nil {
		a.logger.Error("the owners could not be told", "err", err)
	}
}
