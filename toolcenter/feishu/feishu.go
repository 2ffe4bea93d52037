// Package feishu has the tools that work in a Feishu workspace. Each acts as the person who asked, with
// that person's own grant, and never as the app or as anyone else. It touches Feishu through the app's
// client, the grants in the store, and the caller's workspace.
package feishu

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/grants"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/feishuapi"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/workspace"
)

const channel = "feishu"

// An App is a Feishu app that is switched on.
type App struct {
	Config config.Feishu
	API    *feishuapi.Client
}

// Host is what the tools need from above.
type Host interface {
	// App finds an app by its bot's name.
	App(bot string) (App, bool)
	// TellPrivately queues a remark for a user's private chat, with a button if url is set.
	TellPrivately(ctx context.Context, bot, user, remark, label, url string) error
	TellOwners(remark string)
	// Continue queues a turn, once for each key.
	Continue(ctx context.Context, key string, c toolcenter.Caller, message string) error
	Zone(ctx context.Context, person string) *time.Location
}

// Options are a [Service]'s parts.
type Options struct {
	Host       Host
	Store      *store.Store
	Box        *secret.Box
	Redactor   *secret.Redactor
	Workspaces workspace.Dir
	Logger     *slog.Logger
}

// A Service holds people's grants and the consents they are being asked for.
type Service struct {
	options Options
	grants  *grants.Service[grant]
	// newGrant wakes KeepAlive.
	newGrant chan struct{}

	mu   sync.Mutex
	told map[string]time.Time // when the owners last heard of a missing scope
}

// New returns a service that is waiting for no consent yet.
func New(o Options) *Service {
	s := &Service{options: o, told: map[string]time.Time{}, newGrant: make(chan struct{}, 1)}
	s.grants = grants.New(grants.Options{GrantKind: "feishu-grant", ConsentKind: "feishu-consent", Host: o.Host, Store: o.Store, Box: o.Box, Redactor: o.Redactor, Logger: o.Logger},
		grants.Flow[grant]{Poll: s.poll, Exchange: s.exchange, Accept: s.accept, Lead: lead, Granted: s.wakeKeepAlive})
	return s
}

// Close stops waiting for consents. [Service.Resume] takes them up again.
func (s *Service) Close() { s.grants.Close() }

// A spec is what the manual says of a tool, and the way to make it.
type spec struct {
	Name, Area string
	Scopes     []string
	Confirm    bool
	build      func(*Service) toolcenter.Tool
}

// An effect is what a tool does to the workspace.
type effect int

const (
	reads effect = iota
	writes
	deletesOrShares
)

// define describes a tool. Its name is "feishu_", its area, "_" and the action.
func define[In any](area, action, description string, e effect, scopes string, run func(*user, In) (string, error)) spec {
	spec := spec{Name: "feishu_" + area + "_" + action, Area: area, Scopes: strings.Fields(scopes), Confirm: e == deletesOrShares}
	spec.build = func(s *Service) toolcenter.Tool {
		t := toolcenter.Tool{Name: spec.Name, Description: description, ReadOnly: e == reads, Personal: true, Listing: toolcenter.Stub,
			Channels: []string{channel}, Timeout: 5 * time.Minute}
		if spec.Confirm {
			t.Risk = toolcenter.Destructive
		}
		return toolcenter.Typed(t, func(ctx context.Context, call toolcenter.Call, in In) (toolcenter.Result, error) {
			return s.run(ctx, call, spec, func(u *user) (string, error) { return run(u, in) })
		})
	}
	return spec
}

func specs() []spec {
	return slices.Concat(wikiTools(), docTools(), bitableTools(), driveTools(), sheetTools(), calendarTools(), taskTools())
}

// Scopes lists every scope that the tools may ask a person for.
func Scopes() []string {
	scopes := []string{offlineAccess, scopeFindPeople}
	for _, spec := range specs() {
		scopes = union(scopes, spec.Scopes)
	}
	return scopes
}

// Tools returns the tools.
func (s *Service) Tools() (tools []toolcenter.Tool) {
	for _, spec := range specs() {
		tools = append(tools, spec.build(s))
	}
	return tools
}

func union(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

func codeList(scopes []string) string { return "`" + strings.Join(scopes, "`, `") + "`" }

func areaScopes(areas ...string) (scopes []string) {
	for _, spec := range specs() {
		if !slices.Contains(areas, spec.Area) {
			continue
		}
		scopes = union(scopes, spec.Scopes)
		if spec.Area != "calendar" && spec.Area != "task" { // any link may lead into a wiki
			scopes = union(scopes, []string{scopeWikiNode})
		}
	}
	return scopes
}

// likely returns the scopes that a request which begins with the tool may come
// to need, so that one consent serves it to the end.
func (spec spec) likely() []string {
	if content := []string{"doc", "bitable", "sheet"}; slices.Contains(content, spec.Area) || slices.Contains(spec.Scopes, scopeSearch) {
		return union(areaScopes(append(content, spec.Area)...), []string{scopeSearch, scopeFindPeople})
	}
	if spec.Area == "wiki" {
		return areaScopes(spec.Area)
	}
	return union(areaScopes(spec.Area), []string{scopeFindPeople})
}

// lacking is a call that needs the person's consent to these scopes.
type lacking []string

func (lacking) Error() string { return "the person's consent is needed" }

// run does a tool's work as the caller, or asks for their consent and ends the turn.
func (s *Service) run(ctx context.Context, call toolcenter.Call, spec spec, do func(*user) (string, error)) (toolcenter.Result, error) {
	app, ok := s.options.Host.App(call.Caller.Bot)
	if !ok {
		return toolcenter.Result{}, errors.New("this Feishu app is switched off")
	}
	u := &user{Service: s, ctx: ctx, app: app, caller: call.Caller, zone: s.options.Host.Zone(ctx, call.Caller.Person), scopes: spec.Scopes}
	var out string
	_, err := s.accessToken(ctx, app, call.Caller, spec.Scopes, "")
	if err == nil {
		out, err = do(u)
	}
	var (
		missing lacking
		refusal *feishuapi.Error
	)
	switch {
	case errors.As(err, &missing):
		done := err.Error() // it says what was done before, if anything was
		if err := s.askConsent(ctx, app, call, missing, spec); err != nil {
			return toolcenter.Result{}, err
		}
		return toolcenter.Result{Text: done + ". They have been asked in private, and will say when they have agreed.", IsError: true,
			EndTurn: words.ConsentAsked.In(call.Caller.Language)}, nil
	case errors.As(err, &refusal) && refusal.Code == feishuapi.CodeAppLacksScope:
		s.reportScopes(app, call.Caller.Language, refusal.Scopes)
		return toolcenter.Result{}, fmt.Errorf("%w. The owner has been told", err)
	}
	return toolcenter.Result{Text: out}, err
}

// reportScopes tells the owners, once an hour, what to enable.
func (s *Service) reportScopes(app App, language string, scopes []string) {
	list := codeList(scopes)
	s.mu.Lock()
	due := time.Since(s.told[app.Config.AppID+list]) > time.Hour
	if due {
		s.told[app.Config.AppID+list] = time.Now()
	}
	s.mu.Unlock()
	if due {
		s.options.Logger.Warn("a Feishu app lacks a scope", "connector", app.Config.Name(), "scopes", scopes)
		s.options.Host.TellOwners(words.AppLacksScope.In(language, app.Config.AppID, list))
	}
}
