package admin

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/people/issuer"
)

func (c checkup) checkModels() {
	for _, name := range slices.Sorted(maps.Keys(c.settings.Agent.Models)) {
		m := c.settings.Agent.Models[name]
		if m.Protocol == config.Offline {
			c.report(Check{"model", CheckWarn, "there is none, so an offline stand-in answers", "Run: parley setup"})
		} else {
			err := c.Prober.checkModel(c.ctx, m)
			c.judge("model "+name, m.Provider+" "+m.Model+" answers", err, "Check its key, model name and base URL in agent.json, or run: parley setup")
			c.checkCalls(name, err == nil)
		}
		if m.KnownContextTokens > 0 {
			c.report(Check{"model " + name, CheckWarn, fmt.Sprintf("it can hold %d tokens, but conversations are compacted to fit %d", m.KnownContextTokens, m.ContextTokens),
				`Set its "contextTokens" in agent.json: more keeps more of a conversation word for word, and costs more.`})
		}
	}
}

// checkCalls reports a model's failures in real turns. That it answers the
// doctor ends an outage or a denial, but not its refusal of real prompts.
func (c checkup) checkCalls(name string, answers bool) {
	const unluckyRefusals = 2 // one person's message can cause this many
	for _, t := range c.troubles {
		if t.Part != health.Model || t.Name != name {
			continue
		}
		check := Check{"model " + name, CheckFailed, t.Summary, t.Fix}
		switch {
		case answers && t.Cause != health.Refused:
			c.Monitor.Store.NoteModelWorks(name)
			check = Check{check.Name, CheckWarn, "until this check, " + t.Summary, ""}
		case answers && t.Count <= unluckyRefusals:
			check.Status = CheckWarn
		}
		c.report(check)
	}
}

func (c checkup) checkEmbeddings() {
	if e := c.settings.Agent.Embeddings; e != nil {
		c.judge("embeddings", e.Model+" answers", c.Meaning.Check(c.ctx), `Check "embeddings" in agent.json. Until it works, search is by words only.`)
	}
}

func (c checkup) checkBots() {
	for _, platform := range config.Platforms {
		for _, bot := range platform.Bots(c.settings.Connectors) {
			c.checkBot(bot)
		}
	}
}

func (c checkup) checkBot(bot config.Bot) {
	const mend = "Mend its entry in connectors.json, or run: parley setup"
	if problem := bot.Shared().Problem; problem != "" {
		c.report(Check{bot.Name(), CheckFailed, problem, mend})
		return
	}
	report, err := c.Platforms.Check(c.ctx, bot)
	c.judge(bot.Name(), report.Name, err, mend)
	for _, finding := range report.Findings {
		status := CheckWarn
		if finding.Fatal {
			status = CheckFailed
		}
		c.report(Check{bot.Name(), status, finding.Detail, finding.Fix})
	}
}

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

func (c checkup) checkHooks() {
	for _, f := range c.Hooks.Check(c.ctx) {
		if f.Warning != "" {
			c.report(Check{"hook " + f.Hook, CheckWarn, f.Warning, ""})
			continue
		}
		c.judge("hook "+f.Hook, f.Detail, f.Problem, `Mend "hooks" in connectors.json; saving applies it.`)
	}
}
