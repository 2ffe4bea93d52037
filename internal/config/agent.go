package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // time zones work on hosts that have none installed

	"github.com/parley/parley/internal/base/text"
)

// DefaultAssistant answers wherever no other is named.
const DefaultAssistant = "default"

// Agent is agent.json.
type Agent struct {
	Models             map[string]Model     `json:"models"`
	Assistants         map[string]Assistant `json:"assistants"`
	MaxConcurrentTurns int                  `json:"maxConcurrentTurns" min:"1"`
	Limits             Limits               `json:"limits"`
	Budgets            Budgets              `json:"budgets"`
	Transcription      *Transcription       `json:"transcription"`
	Retention          Retention            `json:"retention"`
	Embeddings         *Embeddings          `json:"embeddings"`
	// Timezone is for people who have not set their own; empty means the host's.
	Timezone string `json:"timezone"`

	fromEnv map[string]Model
}

// An Assistant is a prompt with its models and tools.
type Assistant struct {
	// Models lists the first choice, then the fallbacks.
	Models      []string `json:"models"`
	Prompt      string   `json:"prompt"`
	PromptFiles []string `json:"promptFiles"`
	Tools       []string `json:"tools"`
	MCPServers  []string `json:"mcpServers"`
	Skills      []string `json:"skills"`
	// Knowledge chooses folders and files of the handbook.
	Knowledge []string `json:"knowledge"`
	Entitlement
}

func (a *Assistant) check([]string) (string, error) {
	a.respellPeople()
	return "", nil
}

func (a *Assistant) setDefaults(Env) {
	a.Tools, a.MCPServers, a.Skills = []string{"*"}, []string{"*"}, []string{"*"}
	a.Knowledge = []string{"*"}
}

// Limits bound what one message, request or turn may cost.
type Limits struct {
	MessageBytes       int `json:"messageBytes" min:"1" max:"4194304"`
	RequestBytes       int `json:"requestBytes" min:"1024"`
	JSONDepth          int `json:"jsonDepth" min:"10" max:"1000"`
	SessionIDBytes     int `json:"sessionIdBytes" min:"36" max:"512"`
	AttachmentBytes    int `json:"attachmentBytes" min:"1"`
	WaitingMessages    int `json:"waitingMessages" min:"1"`
	WaitingBytes       int `json:"waitingBytes" min:"1"`
	OutageSeconds      int `json:"outageSeconds"`
	Steps              int `json:"steps" min:"1"`
	RepeatedCalls      int `json:"repeatedCalls" min:"1"`
	TurnTokens         int `json:"turnTokens" min:"1"`
	ToolResultBytes    int `json:"toolResultBytes" min:"256"`
	ToolsPerServer     int `json:"toolsPerServer" min:"1"`
	PersonalProcesses  int `json:"personalProcesses" min:"1"`
	LoadedTools        int `json:"loadedTools" min:"1" max:"100"`
	CatalogBytes       int `json:"catalogBytes" min:"256"`
	QuestionSeconds    int `json:"questionSeconds" min:"1"`
	ScheduleSeconds    int `json:"scheduleSeconds" min:"1"`
	SchedulesPerPerson int `json:"schedulesPerPerson"`
	DrainSeconds       int `json:"drainSeconds"`
	WorkspaceBytes     int `json:"workspaceBytes" max:"1125899906842624"`
}

// Retention says how long conversations, files and audit rows are kept. Zero keeps them.
type Retention struct {
	Days int `json:"days" max:"36500"`
}

// Budgets cap spending. A person's own budget replaces their role's; a
// token's holds beside either, and the total for all together.
type Budgets struct {
	Roles  map[string]Budget `json:"roles"`
	People map[string]Budget `json:"people"`
	Tokens map[string]Budget `json:"tokens"`
	Total  CostCaps          `json:"total"`
}

// A Budget is one person's or token's allowance. Zero means no cap.
type Budget struct {
	DailyTokens       int `json:"dailyTokens"`
	MessagesPerMinute int `json:"messagesPerMinute"`
	CostCaps
}

func (b *Budgets) check([]string) (string, error) {
	for role := range b.Roles {
		if !slices.Contains([]string{"owner", "member", "guest"}, role) {
			return "roles", fmt.Errorf("%q is not a role; use owner, member or guest", role)
		}
	}
	respell(b.People, PersonName)
	respell(b.Tokens, tokenName)
	return "", nil
}

// Transcription is an OpenAI-compatible endpoint that turns speech into text.
type Transcription struct {
	BaseURL string `json:"baseUrl"`
	APIKey  string `json:"apiKey"`
	Model   string `json:"model"`
	Price   *Price `json:"price"`
}

func (t *Transcription) check([]string) (string, error) {
	if t.Price.lacksTokenRates() && t.Price.PerMinute == nil {
		return "price", errors.New(`"price" needs "perMinute", in US dollars, or "input" and "output", per million tokens`)
	}
	t.BaseURL = cmp.Or(strings.TrimRight(t.BaseURL, "/"), Presets["openai"].BaseURL)
	return "baseUrl", checkURL("baseUrl", t.BaseURL)
}

func (a *Agent) setDefaults(env Env) {
	a.MaxConcurrentTurns = 256
	a.Limits = Limits{
		MessageBytes: 1 << 20, RequestBytes: 4 << 20, JSONDepth: 100, SessionIDBytes: 256, AttachmentBytes: 20 << 20,
		WaitingMessages: 100, WaitingBytes: 32 << 20, OutageSeconds: 1800, Steps: 40, RepeatedCalls: 3, TurnTokens: 2_000_000, ToolResultBytes: 32 << 10,
		PersonalProcesses: 64, ToolsPerServer: 10_000, LoadedTools: 40, CatalogBytes: 3000, QuestionSeconds: 600, DrainSeconds: 20,
		ScheduleSeconds: 300, SchedulesPerPerson: 50,
	}
	a.Budgets.Roles = map[string]Budget{"guest": {DailyTokens: 50_000, MessagesPerMinute: 10}}
	a.fromEnv = modelsFromEnv(env)
}

func (a *Agent) check([]string) (string, error) {
	if _, err := time.LoadLocation(a.Timezone); err != nil {
		return "timezone", fmt.Errorf("%q is not a time zone; use an IANA name such as Asia/Shanghai", a.Timezone)
	}
	if len(a.Models) == 0 {
		a.Models = a.fromEnv
	}
	names := slices.Sorted(maps.Keys(a.Models))
	if a.Assistants == nil {
		a.Assistants = map[string]Assistant{}
	}
	if _, ok := a.Assistants[DefaultAssistant]; !ok {
		var assistant Assistant
		assistant.setDefaults(nil)
		a.Assistants[DefaultAssistant] = assistant
	}
	for name, assistant := range a.Assistants {
		for _, model := range assistant.Models {
			if _, ok := a.Models[model]; !ok {
				return "assistants", fmt.Errorf(`assistant %q names the model %q, which is not in "models"; did you mean %q?`,
					name, model, text.Nearest(model, names))
			}
		}
		if len(assistant.Models) == 0 {
			assistant.Models = names[:1]
			if _, ok := a.Models["main"]; ok {
				assistant.Models = []string{"main"}
			}
			a.Assistants[name] = assistant
		}
	}
	return "", nil
}

// The protocols a model can be reached by.
const (
	OpenAI          = "openai"
	OpenAIResponses = "openai-responses"
	Anthropic       = "anthropic"
	AgentSDK        = "agent-sdk"
	Offline         = "offline"
)

// A Preset is what a provider's name stands for.
type Preset struct {
	Protocol, BaseURL string
	ContextTokens     int
}

// Presets lists the values of a model's "provider".
var Presets = map[string]Preset{
	OpenAI:          {OpenAI, "https://api.openai.com/v1", 128_000},
	OpenAIResponses: {OpenAIResponses, "https://api.openai.com/v1", 128_000},
	Anthropic:       {Anthropic, "https://api.anthropic.com", 200_000},
	AgentSDK:        {AgentSDK, "", 200_000},
	"deepseek":      {OpenAI, "https://api.deepseek.com", 128_000},
	"gemini":        {OpenAI, "https://generativelanguage.googleapis.com/v1beta/openai", 128_000},
	"openrouter":    {OpenAI, "https://openrouter.ai/api/v1", 128_000},
	"qwen":          {OpenAI, "https://dashscope.aliyuncs.com/compatible-mode/v1", 128_000},
	"kimi":          {OpenAI, "https://api.moonshot.cn/v1", 128_000},
	"glm":           {OpenAI, "https://open.bigmodel.cn/api/paas/v4", 128_000},
	"ollama":        {OpenAI, "http://127.0.0.1:11434/v1", 4096},
	"llama.cpp":     {OpenAI, "http://127.0.0.1:8080/v1", 32_768},
}

// A Model is one model at one provider.
type Model struct {
	Provider        string            `json:"provider"`
	BaseURL         string            `json:"baseUrl"`
	APIKey          string            `json:"apiKey"`
	Model           string            `json:"model"`
	ContextTokens   int               `json:"contextTokens"`
	MaxOutputTokens int               `json:"maxOutputTokens"`
	StallSeconds    int               `json:"stallSeconds"`
	Headers         map[string]string `json:"headers"`
	// Extra is added to each request's body as it is.
	Extra map[string]json.RawMessage `json:"extra"`
	// Images and PDF say what the model takes; nil means the protocol's default.
	Images *bool `json:"images"`
	PDF    *bool `json:"pdf"`
	// Command is the claude program, for agent-sdk.
	Command string `json:"command"`
	Price   *Price `json:"price"`
	Entitlement

	Protocol string `json:"-"`
	// KnownContextTokens is the model's real context, if ContextTokens was left at a far smaller default.
	KnownContextTokens int `json:"-"`
	// Problem says why calls will probably fail.
	Problem string `json:"-"`
}

func (m *Model) check(unset []string) (string, error) {
	m.Provider = cmp.Or(strings.ToLower(m.Provider), OpenAI)
	preset, ok := Presets[m.Provider]
	if !ok {
		return "provider", fmt.Errorf("unknown provider %q; use one of %s", m.Provider, strings.Join(slices.Sorted(maps.Keys(Presets)), ", "))
	}
	if m.Price.lacksTokenRates() {
		return "price", errPartPrice
	}
	m.respellPeople()
	m.Protocol = preset.Protocol
	m.BaseURL = cmp.Or(strings.TrimSuffix(strings.TrimRight(m.BaseURL, "/"), "/chat/completions"), preset.BaseURL)
	m.StallSeconds = cmp.Or(m.StallSeconds, 120)
	if m.ContextTokens == 0 {
		m.ContextTokens = preset.ContextTokens
		m.KnownContextTokens = largerContext(m.Model, preset)
	}
	if len(unset) > 0 {
		m.Problem = "a value is empty" + notSet(unset)
	}
	if m.Protocol == AgentSDK {
		return "", nil
	}
	if m.Model == "" && m.Problem == "" && m.Provider != "llama.cpp" {
		return "model", errors.New(`"model" is missing; give the name that the provider knows it by`)
	}
	return "baseUrl", checkURL("baseUrl", m.BaseURL)
}

// modelsFromEnv is the model list of a file that names none.
func modelsFromEnv(env Env) map[string]Model {
	m, name := Model{}, env.get("PARLEY_MODEL")
	openAI := Model{Provider: OpenAI, APIKey: env.get("OPENAI_API_KEY"), BaseURL: env.get("OPENAI_BASE_URL"), Model: cmp.Or(name, "gpt-6.1-terra")}
	if openAI.BaseURL == "" { // OpenAI's own Chat Completions refuses tools together with reasoning
		openAI.Provider = OpenAIResponses
	}
	anthropic := Model{Provider: Anthropic, APIKey: env.get("ANTHROPIC_API_KEY"), BaseURL: env.get("ANTHROPIC_BASE_URL"), Model: cmp.Or(name, "claude-sonnet-4-6")}
	switch hasOpenAI := openAI.APIKey != "" || openAI.BaseURL != ""; {
	case anthropic.APIKey != "" && (!hasOpenAI || strings.HasPrefix(name, "claude")):
		m = anthropic
	case hasOpenAI:
		m = openAI
	default:
		return map[string]Model{Offline: {Provider: Offline, Protocol: Offline, Model: Offline, ContextTokens: 128_000}}
	}
	if _, err := m.check(nil); err != nil {
		m.Problem = "the base URL in the environment must start with http:// or https://"
	}
	return map[string]Model{"main": m}
}
