package app

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/mcpclient"
	"github.com/parley/parley/toolcenter/schedule"
	"github.com/parley/parley/toolcenter/shell"
	"github.com/parley/parley/toolcenter/skills"
	"github.com/parley/parley/toolcenter/web"
)

// openChildren prepares for child processes and containers. A copy of a data
// directory is another installation, and must not clean up after this one. Nor must
// another node, whose directory may have the same path in a container of its own.
func (a *App) openChildren() {
	place := a.options.Dir
	if a.node != nil {
		place = a.options.nodeName()
	}
	sum := sha256.Sum256([]byte(a.store.Installation() + place))
	a.children = child.NewFamily(fmt.Sprintf("%x", sum[:8]))
	a.engine = &container.Engine{Children: a.children, Creating: func() { a.sweeper.Note(a.ctx) }}
	a.sweeper = admin.NewSweeper(a.store, a.engine, a.logger)
}

func (a *App) openServers(ctx context.Context) (err error) {
	a.servers, err = mcpclient.New(ctx, mcpclient.Options{Tools: a.tools, Store: a.store, Box: &a.box, Redactor: &a.redactor,
		Children: a.children, Engine: a.engine, Workspaces: a.workspaces, Logger: a.logger, ConfigDir: a.path("config"),
		Host: a.host, Node: a.node, Config: a.config.Load, Sandbox: a.sandbox.Load, OwnNames: []string{a.serverName(""), a.serverName("-ask")}})
	a.closers = append(a.closers, func() error { a.servers.Close(); return nil })
	return err
}

// openAssistant sets up memory, schedules and skills.
func (a *App) openAssistant() (err error) {
	a.scheduler = schedule.New(schedule.Options{Host: a.host, Store: a.store, Logger: a.logger, Roster: a.host, Node: a.node})
	a.host.Scheduler = a.scheduler
	a.openKnowledge()
	a.tools.Set("assistant", append(a.host.Memory.Tools(), a.scheduler.Tool())...)
	a.skills, err = skills.Open(skills.Options{Dir: a.path("skills"), Tools: a.tools, Logger: a.logger,
		Confined: func() bool { return a.sandbox.Load().Mode() != sandbox.None },
		Missing: func(ctx context.Context, programs []string) ([]string, error) {
			return a.sandbox.Load().Missing(ctx, programs)
		},
		Variables: func(skill string, role toolcenter.Role) map[string]string {
			if given := a.config.Load().Tools.Skills[skill]; slices.Contains(given.Roles, string(role)) {
				return given.Env
			}
			return nil
		},
		Chosen: func(name string) []string { return a.assistant(name).Skills }})
	return err
}

// applyBuiltins sets up the built-in tools that tools.json configures.
func (a *App) applyBuiltins() {
	c := a.config.Load().Tools
	if old := a.sandbox.Load(); old == nil || !reflect.DeepEqual(old.Config, c.Sandbox) {
		home, _ := os.UserHomeDir() // without one there is none to hide
		a.sandbox.Store(sandbox.New(sandbox.Options{Config: c.Sandbox, Hidden: []string{home, a.options.Dir, string(a.workspaces)},
			Children: a.children, Engine: a.engine, Logger: a.logger}))
		a.checkSandbox()
	}
	tools := []toolcenter.Tool{web.Fetch(c.WebFetch.Allow), shell.Tool(shell.Options{Sandbox: a.sandbox.Load(), Workspaces: a.workspaces, ReadOnly: a.skills.Mounts, Env: a.skills.Env})}
	if s := c.WebSearch; s.Provider != "" {
		tools = append(tools, web.Search(web.SearchOptions{Provider: s.Provider, URL: s.URL, APIKey: s.APIKey}))
	}
	a.tools.Set("builtin", tools...)
}

// instructions tell the model of the caller's shell and skills.
func (a *App) instructions(c toolcenter.Caller) string {
	list := a.skills.Instructions(c)
	if _, ok := a.tools.Find(c, "shell"); ok {
		return strings.TrimSpace(a.sandbox.Load().Describe() + "\n\n" + list)
	}
	return list
}

// checkSandbox makes a server say which mode it has, or why that does not work.
func (a *App) checkSandbox() {
	if box := a.sandbox.Load(); a.serving.Load() {
		a.background.Go(func() {
			if err := box.Check(a.ctx); err != nil && context.Cause(a.ctx) == nil {
				a.logger.Error("the sandbox does not work, so shell commands will fail", "mode", box.Mode(), "err", err)
			}
		})
	}
}
