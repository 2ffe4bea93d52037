package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/connectors/feishu"
	"github.com/parley/parley/connectors/telegram"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/sessions"
)

// What `parley setup` can ask. Each setting is checked live before it is saved.
const (
	ListModels   control.Op[ModelChoice, []string]     = "setup/models"
	SavedBaseURL control.Op[string, string]            = "setup/base-url"
	SetModel     control.Op[ModelChoice, control.None] = "setup/model"
	SetTelegram  control.Op[TelegramChoice, BotReady]  = "setup/telegram"
	SetFeishu    control.Op[FeishuChoice, BotReady]    = "setup/feishu"
)

const checkTimeout = 60 * time.Second

func (a *App) handleSetup(mux *http.ServeMux) {
	ListModels.Handle(mux, a.listModels)
	SavedBaseURL.Handle(mux, a.savedBaseURL)
	SetModel.Handle(mux, func(ctx context.Context, in ModelChoice) (control.None, error) {
		return control.None{}, a.setModel(ctx, in, "")
	})
	SetTelegram.Handle(mux, a.setTelegram)
	SetFeishu.Handle(mux, a.setFeishu)
}

// A ModelChoice is a model's entry as it is written to agent.json.
type ModelChoice struct {
	Provider string `json:"provider"`
	BaseURL  string `json:"baseUrl,omitempty"`
	APIKey   string `json:"apiKey,omitempty"`
	Model    string `json:"model,omitempty"`
}

// try reads a file's would-be content as the config would, ${VAR} and all.
func (a *App) try(file, format string, entry any) (config.Config, error) {
	encoded, err := json.Marshal(entry)
	if err != nil {
		return config.Config{}, err
	}
	c, secrets, err := config.Config{}.With(file, fmt.Appendf(nil, format, encoded), a.options.Env)
	var placed *config.Error
	if a.redactor.Add(secrets...); errors.As(err, &placed) {
		err = errors.New(placed.Problem)
	}
	return c, err
}

func (a *App) resolveModel(choice ModelChoice) (config.Model, error) {
	c, err := a.try(config.AgentFile, `{"models": {"main": %s}}`, choice)
	return c.Agent.Models["main"], err
}

// savedBaseURL returns the main model's base URL as the file has it, if that model has this provider.
func (a *App) savedBaseURL(_ context.Context, provider string) (string, error) {
	var saved ModelChoice
	if doc, err := config.OpenDocument(a.configPath(config.AgentFile), a.options.Env); err == nil {
		_ = json.Unmarshal(doc.Get("models", "main"), &saved) // there may be none
	}
	if cmp.Or(saved.Provider, config.OpenAI) != provider {
		return "", nil
	}
	return saved.BaseURL, nil
}

func (a *App) listModels(ctx context.Context, choice ModelChoice) (names []string, err error) {
	choice.Model = "any"
	m, err := a.resolveModel(choice)
	if err != nil || m.Protocol == config.AgentSDK {
		return []string{"sonnet", "opus", "haiku"}, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	address, header := m.BaseURL+"/models", http.Header{"Authorization": {"Bearer " + m.APIKey}}
	if m.Protocol == config.Anthropic {
		address, header = strings.TrimSuffix(m.BaseURL, "/v1")+"/v1/models?limit=100", http.Header{"X-Api-Key": {m.APIKey}, "Anthropic-Version": {"2023-06-01"}}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header, req.Close = header, true
	resp, err := outbound.Client("").Do(req)
	if err != nil {
		return nil, errors.New("the provider cannot be reached: " + outbound.Explain(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden {
		return nil, errors.New("the provider refuses this key; copy it again")
	}
	var listed struct{ Data []struct{ ID string } }
	_ = json.NewDecoder(io.LimitReader(resp.Body, 16<<20)).Decode(&listed) // some providers have no list
	for _, item := range listed.Data {
		names = append(names, strings.TrimPrefix(item.ID, "models/"))
	}
	return names, nil
}

// checkModel makes one small request.
func (a *App) checkModel(ctx context.Context, m config.Model) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := a.newProvider(m).Generate(ctx, model.Request{System: "Answer with one word.", NoCalls: true,
		Messages: []sessions.Message{{Role: sessions.User, Content: sessions.Text("Say OK.")}}}, func(string) {})
	if err != nil {
		return errors.New(a.redactor.Redact(strings.TrimSuffix(outbound.Explain(err)+"; "+m.Problem, "; ")))
	}
	return nil
}

func (a *App) setModel(ctx context.Context, choice ModelChoice, version string) error {
	if choice.Model == "" && choice.Provider != config.AgentSDK {
		names, err := a.listModels(ctx, choice)
		if err != nil || len(names) != 1 {
			return cmp.Or(err, errors.New("name a model. The provider lists: "+cmp.Or(text.Clip(strings.Join(names, ", "), 2000), "none")))
		}
		choice.Model = names[0]
	}
	m, err := a.resolveModel(choice)
	if err == nil {
		err = a.checkModel(ctx, m)
	}
	if err != nil {
		return fmt.Errorf("the model does not answer, so nothing was saved: %w", err)
	}
	return a.edit(config.AgentFile, version, func(doc *config.Document) error {
		// The entry's other keys, and the comments in it, stay.
		for _, pair := range [][2]string{{"provider", choice.Provider}, {"baseUrl", choice.BaseURL}, {"apiKey", choice.APIKey}, {"model", choice.Model}} {
			if pair[1] == "" {
				doc.Remove("models", "main", pair[0])
			} else if err := config.Set(doc, pair[1], "models", "main", pair[0]); err != nil {
				return err
			}
		}
		var listed []string
		path := []string{"assistants", config.DefaultAssistant, "models"}
		if json.Unmarshal(doc.Get(path...), &listed) != nil || len(listed) == 0 || listed[0] == "main" {
			return nil
		}
		return config.Set(doc, append([]string{"main"}, slices.DeleteFunc(listed, func(name string) bool { return name == "main" })...), path...)
	})
}

// TelegramChoice and FeishuChoice are a bot's keys in connectors.json.
type (
	TelegramChoice struct {
		BotToken string `json:"botToken"`
		APIURL   string `json:"apiUrl,omitempty"`
		Proxy    string `json:"proxy,omitempty"`
	}
	FeishuChoice struct {
		AppID     string   `json:"appId"`
		AppSecret string   `json:"appSecret"`
		Domain    string   `json:"domain,omitempty"`
		Owners    []string `json:"owners,omitempty"`
	}
)

// BotReady names a bot that was saved. OwnerCode is empty if there is an owner.
type BotReady struct{ Name, OwnerCode string }

// botPath leads to the first bot of a kind, which is the one that setup changes.
func botPath(doc *config.Document, kind string) []string {
	if doc.Get(kind, "0") != nil {
		return []string{kind, "0"}
	}
	return []string{kind}
}

// saveBot sets the keys that the choice has, and leaves the bot's others alone.
func (a *App) saveBot(ctx context.Context, kind, name string, choice any) (ready BotReady, err error) {
	var keys map[string]json.RawMessage
	encoded, err := json.Marshal(choice)
	if err = cmp.Or(err, json.Unmarshal(encoded, &keys)); err != nil {
		return ready, err
	}
	keys["enabled"] = json.RawMessage("true")
	err = a.edit(config.ConnectorsFile, "", func(doc *config.Document) (err error) {
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			err = cmp.Or(err, config.Set(doc, keys[key], append(botPath(doc, kind), key)...))
		}
		return err
	})
	if ready.Name = name; err == nil {
		ready.OwnerCode, err = a.people.OwnerCode(ctx)
	}
	return ready, err
}

// current returns the keys of the bot that the file has now.
func current[Choice any](a *App, kind string) (c Choice) {
	if doc, err := config.OpenDocument(a.configPath(config.ConnectorsFile), a.options.Env); err == nil {
		_ = json.Unmarshal(doc.Get(botPath(doc, kind)...), &c) // there may be none
	}
	return c
}

func (a *App) setTelegram(ctx context.Context, choice TelegramChoice) (BotReady, error) {
	old := current[TelegramChoice](a, "telegram")
	choice.APIURL, choice.Proxy = cmp.Or(choice.APIURL, old.APIURL), cmp.Or(choice.Proxy, old.Proxy)
	c, err := a.try(config.ConnectorsFile, `{"telegram": %s}`, choice)
	if err != nil || len(c.Connectors.Telegram) == 0 {
		return BotReady{}, cmp.Or(err, errors.New("the bot token is empty"))
	}
	report, err := checkTelegram(ctx, c.Connectors.Telegram[0])
	if err != nil {
		return BotReady{}, err
	}
	return a.saveBot(ctx, "telegram", report.Username, choice)
}

func checkTelegram(ctx context.Context, t config.Telegram) (telegram.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout/3)
	defer cancel()
	return telegram.New(telegram.Options{Token: t.BotToken, APIURL: t.APIURL, Proxy: t.Proxy}).Check(ctx)
}

func (a *App) setFeishu(ctx context.Context, choice FeishuChoice) (BotReady, error) {
	choice.Domain = cmp.Or(choice.Domain, current[FeishuChoice](a, "feishu").Domain)
	c, err := a.try(config.ConnectorsFile, `{"feishu": %s}`, choice)
	if err != nil || len(c.Connectors.Feishu) == 0 {
		return BotReady{}, cmp.Or(err, errors.New("the app id and secret are empty"))
	}
	name := choice.AppID
	// An app made by QR code is saved unchecked: its secret is shown only once.
	if len(choice.Owners) == 0 {
		report, err := a.checkFeishu(ctx, c.Connectors.Feishu[0])
		if name = report.Name; err != nil {
			return BotReady{}, err
		}
	}
	return a.saveBot(ctx, "feishu", name, choice)
}

func (a *App) checkFeishu(ctx context.Context, f config.Feishu) (feishu.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout/2)
	defer cancel()
	return feishu.New(feishu.Options{Config: f, API: a.feishuClient(f)}).Check(ctx)
}
