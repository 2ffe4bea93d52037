package admin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"reflect"

	"github.com/parley/parley/internal/proc/child"
	"github.com/parley/parley/internal/proc/container"
	"github.com/parley/parley/internal/proc/sandbox"
	"github.com/parley/parley/toolcenter"
	"github.com/parley/parley/toolcenter/shell"
	"github.com/parley/parley/toolcenter/web"
)

// openChildren prepares for child processes and containers. A copy of a data
// directory is another installation, and must not clean up after this one.
func (a *App) openChildren() {
	sum := sha256.Sum256([]byte(a.store.Installation() + a.options.Dir))
	a.children = child.NewFamily(fmt.Sprintf("%x", sum[:8]))
	a.engine = &container.Engine{Children: a.children, Creating: a.noteContainer}
	a.containerMade = make(chan struct{}, 1)
}

// applyBuiltins sets up the built-in tools that tools.json configures.
func (a *App) applyBuiltins() {
	c := a.config.Load().Tools
	if old := a.sandbox.Load(); old == nil || !reflect.DeepEqual(old.Config, c.Sandbox) {
		home, _ := os.UserHomeDir() // without one there is none to hide
		a.sandbox.Store(sandbox.New(sandbox.Options{Config: c.Sandbox, Hidden: []string{home, a.options.Dir},
			Children: a.children, Engine: a.engine, Logger: a.logger}))
		a.checkSandbox()
	}
	tools := []toolcenter.Tool{web.Fetch(c.WebFetch.Allow), shell.Tool(shell.Options{Sandbox: a.sandbox.Load(), Workspaces: a.workspaces, ReadOnly: a.skills.Mounts})}
	if s := c.WebSearch; s.Provider != "" {
		tools = append(tools, web.Search(web.SearchOptions{Provider: s.Provider, URL: s.URL, APIKey: s.APIKey}))
	}
	a.tools.Set("builtin", tools...)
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
