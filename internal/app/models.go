package app

import (
	"cmp"
	"context"
	"maps"
	"net"
	"reflect"
	"slices"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/anthropic"
	"github.com/parley/parley/agent/model/claudecli"
	"github.com/parley/parley/agent/model/offline"
	"github.com/parley/parley/agent/model/openai"
	"github.com/parley/parley/agent/model/responses"
	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/listen"
	"github.com/parley/parley/toolcenter"
)

// A builtProvider is kept while its settings stay, with what it has learnt of its service.
type builtProvider struct {
	settings config.Model
	model.Provider
}

func (a *App) agentSettings() agent.Settings {
	s := agent.Settings{Agent: a.config.Load().Agent, Providers: map[string]model.Provider{}}
	built := map[string]builtProvider{}
	for name, m := range s.Models {
		built[name] = a.providers[name]
		if !reflect.DeepEqual(built[name].settings, m) {
			built[name] = builtProvider{m, a.newProvider(m)}
		}
		s.Providers[name] = built[name].Provider
	}
	if t := s.Transcription; t != nil {
		s.Transcribe = func(ctx context.Context, name string, audio []byte) (string, error) {
			return openai.Transcribe(ctx, model.Options{BaseURL: t.BaseURL, APIKey: t.APIKey, Model: t.Model}, name, audio)
		}
	}
	a.providers = built
	s.Assistants = maps.Clone(s.Assistants)
	for name, assistant := range s.Assistants {
		assistant.PromptFiles = assistant.PromptPaths(a.config.Dir())
		s.Assistants[name] = assistant
	}
	return s
}

func (a *App) newProvider(m config.Model) model.Provider {
	o := model.Options{BaseURL: m.BaseURL, APIKey: m.APIKey, Model: m.Model, Vendor: m.Provider, MaxOutputTokens: m.MaxOutputTokens,
		Stall: time.Duration(m.StallSeconds) * time.Second, Headers: m.Headers, Extra: m.Extra}
	switch m.Protocol {
	case config.Offline:
		return offline.New()
	case config.Anthropic:
		o.MaxOutputTokens = cmp.Or(o.MaxOutputTokens, min(32_000, m.ContextTokens/5))
		return anthropic.New(o)
	case config.OpenAIResponses:
		return responses.New(o)
	case config.AgentSDK:
		return claudecli.New(claudecli.Options{Options: o, Command: m.Command, Lend: a.lendTools, Children: a.children})
	}
	return openai.New(o)
}

// lendTools gives a turn its token for the main MCP server. A command that runs
// with no server opens a private port for it.
func (a *App) lendTools(ctx context.Context, tools []*toolcenter.Tool, call func(context.Context, toolcenter.Call) toolcenter.Result) (url, token string, err error) {
	settings := a.config.Load().Connectors.MCP
	if !settings.On() {
		return "", "", config.ErrMCPOff
	}
	if !slices.ContainsFunc(a.supervisor.Statuses(), func(s connectors.Status) bool { return s.Name == "mcp" && s.State == connectors.Running }) {
		l, err := listen.Bind("127.0.0.1:0")
		if err != nil {
			return "", "", err
		}
		settings = config.Listener{Host: "127.0.0.1", Port: l.Addr().(*net.TCPAddr).Port}
		a.run("a turn's MCP port", func(context.Context) error { return a.mcp.Serve(ctx, l, settings) })
	}
	return settings.URL() + "/mcp", a.mcp.Lend(ctx, tools, call), nil
}

// assistant returns the default one for a name that is unknown.
func (a *App) assistant(name string) config.Assistant {
	assistants := a.config.Load().Agent.Assistants
	if assistant, ok := assistants[name]; ok {
		return assistant
	}
	return assistants[config.DefaultAssistant]
}
