package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people/issuer"
)

func (c checkup) checkSignOn() {
	const name = "sign-on"
	all := c.settings.Connectors
	settings := all.OIDC
	if settings.Problem != "" {
		c.report(Check{name, CheckFailed, settings.Problem, `Mend "oidc" in connectors.json.`})
		return
	}
	if settings.Issuer == "" {
		return
	}
	well := settings.Issuer + " answers"
	if settings.InConsole() {
		well += "; it must allow the redirect URI " + cmp.Or(all.Web.PublicURL, all.Web.URL()) + config.SignOnCallbackPath
	}
	c.judge(name, well, issuer.Check(c.ctx, settings.Issuer), `Check "issuer" under "oidc" in connectors.json, and that this machine can reach it.`)
	if strings.Join(slices.Concat(settings.Owners, settings.AllowFrom), "") == "" {
		c.report(Check{name, CheckWarn, "it admits nobody", `List addresses, domains or groups in its "owners" or "allowFrom".`})
	}
	if settings.InConsole() && all.Web.PublicURL == "" && !all.Web.Loopback() {
		c.report(Check{name, CheckWarn, "the console's own address is not known", `Set "publicUrl" under "web".`})
	}
	if len(settings.Audience) == 1 && strings.HasPrefix(settings.Audience[0], "http") && all.MCP.On() && all.MCPAsk.On() {
		c.report(Check{name, CheckWarn, "both MCP ports call themselves " + settings.Audience[0] + ", and a client signs in only where that is the address it uses",
			`If clients use both, give "audience" two addresses: the main port's, then the Ask port's.`})
	}
}
