package admin

import (
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/hooks"
)

// Send posts in a chat.
const Send control.Op[hooks.Post, hooks.Progress] = "send"

func (c checkup) checkHooks() {
	for _, f := range c.Hooks.Check(c.ctx) {
		if f.Warning != "" {
			c.report(Check{"hook " + f.Hook, CheckWarn, f.Warning, ""})
			continue
		}
		c.judge("hook "+f.Hook, f.Detail, f.Problem, `Mend "hooks" in connectors.json; saving applies it.`)
	}
}
