package platforms

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/connectors/feishu"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/feishuapi"
	feishutools "github.com/parley/parley/toolcenter/feishu"
)

var feishuSetup = Setup{
	Menu: "Feishu or Lark: use an app that I have",
	Fields: []Field{
		{Key: "domain", Flag: "feishu-domain", Help: "feishu, lark or a base URL", Question: "Brand", Choices: []string{"feishu", "lark"}, Optional: true},
		{Key: "appId", Flag: "feishu-app-id", Help: "an existing app's id", Question: "App ID", Leading: true},
		{Key: "appSecret", Flag: "feishu-app-secret", Help: "its secret", Question: "App secret (not shown)", Secret: true},
	},
	Empty: "the app id and secret are empty",
	Noun:  "app",
	Claim: func(_, code string) string {
		return "To become its owner, send it this code in a private chat: " + code
	},
}

// feishuApps makes the API clients of the connectors and the tools, and counts their calls.
type feishuApps struct {
	Host
	options Options
	// toolClients holds a client for each set of credentials.
	toolClients sync.Map

	mu sync.Mutex
	// calls holds each app's API calls of the month, by setting key.
	calls map[string]int
}

func openFeishu(o Options) driver {
	apps := &feishuApps{Host: o.Host, options: o, calls: map[string]int{}}
	tools := feishutools.New(feishutools.Options{Host: apps, Store: o.Store, Box: o.Box, Redactor: o.Redactor, Workspaces: o.Workspaces, Logger: o.Logger})
	register := sync.OnceFunc(func() { o.Tools.Set("feishu", tools.Tools()...) })
	return driver{
		connect:  func(bot config.Bot) connectors.Platform { return apps.platform(bot) },
		check:    apps.check,
		commands: []agent.Command{{Name: "auth", Help: words.HelpAuth, Run: tools.Command}},
		callback: tools,
		configure: func() {
			apps.toolClients.Clear()
			if len(o.Config().Connectors.Feishu) > 0 {
				register()
			}
		},
		serve: func(ctx context.Context) {
			var work sync.WaitGroup
			work.Go(func() { tools.KeepAlive(ctx, o.Host.ScheduledCallers) })
			if err := tools.Resume(ctx); err != nil {
				o.Logger.Error("waiting for consents stopped", "err", err)
			}
			work.Wait()
		},
		close: tools.Close,
	}
}

func (a *feishuApps) platform(bot config.Bot) *feishu.Platform {
	f := bot.(config.Feishu)
	return feishu.New(feishu.Options{Config: f, API: a.client(f), Store: a.options.Store})
}

// App gives the tools the app of a bot that can run.
func (a *feishuApps) App(bot string) (feishutools.App, bool) {
	for _, f := range a.options.Config().Connectors.Feishu {
		if f.Name() == bot && f.Problem == "" {
			client, _ := a.toolClients.LoadOrStore([4]string{f.AppID, f.AppSecret, f.Domain, f.Proxy}, a.client(f))
			return feishutools.App{Config: f, API: client.(*feishuapi.Client)}, true
		}
	}
	return feishutools.App{}, false
}

func (a *feishuApps) client(f config.Feishu) *feishuapi.Client {
	return feishuapi.New(feishuapi.Options{AppID: f.AppID, AppSecret: f.AppSecret, BaseURL: f.BaseURL("open"), Proxy: f.Proxy,
		Secret: a.options.Redactor.Add, Metered: func() { a.countCall(f) }})
}

// countCall warns the owners when an app's calls of the month reach the set number.
func (a *feishuApps) countCall(f config.Feishu) {
	ctx, month := context.Background(), time.Now().UTC().Format("2006-01")
	key := "calls/" + f.Name() + "/" + month
	saved, _ := a.options.Store.Setting(ctx, key) // a count that cannot be read starts again
	byAllNodes, _ := strconv.Atoi(saved)
	a.mu.Lock()
	before := a.calls[key]
	n := max(before, byAllNodes) + 1
	a.calls[key] = n
	a.mu.Unlock()
	a.options.Store.NoteCount(key)
	if before >= f.MonthlyCallWarning || n < f.MonthlyCallWarning {
		return
	}
	if first, _ := a.options.Store.ClaimCostWarning(ctx, fmt.Sprint(key, "/", f.MonthlyCallWarning), month); first {
		a.options.Logger.Warn("a Feishu app is using up its monthly quota", "connector", f.Name(), "calls", n)
		a.TellOwners(words.QuotaWarning.In(f.Language, f.AppID, n))
	}
}

func (a *feishuApps) check(ctx context.Context, bot config.Bot) (Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	found, err := a.platform(bot).Check(ctx)
	report := Report{Name: found.Name}
	if found.ScopesErr != nil {
		report.Findings = []Finding{{Detail: "its scopes could not be listed: " + found.ScopesErr.Error(), Fix: "Compare them with the list in docs/feishu.md."}}
	} else if len(found.MissingScopes) > 0 {
		report.Findings = []Finding{{Fatal: true, Detail: "it lacks the scopes " + strings.Join(found.MissingScopes, ", "),
			Fix: "Enable them as tenant scopes under Permissions & Scopes in the developer console, and publish a new version."}}
	}
	if found.MentionsOnly && bot.Shared().GroupContext > 0 {
		report.Findings = append(report.Findings, Finding{Detail: "it gets only the group messages that mention it, so it cannot follow a discussion",
			Fix: `Enable the tenant scope im:message.group_msg and publish a new version, or set "groupContext" to 0.`})
	}
	return report, err
}
