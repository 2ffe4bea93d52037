package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/connectors/platforms"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/transport/outbound"
	"github.com/parley/parley/sessions"
)

// What `parley setup` can ask. Each setting is checked live before it is saved.
const (
	ListModels   control.Op[ModelChoice, []string]     = "setup/models"
	SavedBaseURL control.Op[string, string]            = "setup/base-url"
	SetModel     control.Op[ModelChoice, control.None] = "setup/model"
	SetBot       control.Op[BotChoice, BotReady]       = "setup/bot"
)

const checkTimeout = 60 * time.Second

// Setup checks a model or a bot, and saves it.
type Setup struct {
	Config    *config.Live
	Prober    Prober
	Platforms *platforms.Set
	People    *people.People
}

// A Prober finds out whether a model answers.
type Prober struct {
	NewProvider func(config.Model) model.Provider
	Redactor    *secret.Redactor
}

// checkModel makes one small request.
func (p Prober) checkModel(ctx context.Context, m config.Model) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	_, err := p.NewProvider(m).Generate(ctx, model.Request{System: "Answer with one word.", NoCalls: true,
		Messages: []sessions.Message{{Role: sessions.User, Content: sessions.Text("Say OK.")}}}, func(string) {})
	if err != nil {
		return errors.New(p.Redactor.Redact(strings.TrimSuffix(outbound.Explain(err)+"; "+m.Problem, "; ")))
	}
	return nil
}

func (s Setup) handle(mux *http.ServeMux) {
	ListModels.Handle(mux, s.listModels)
	SavedBaseURL.Handle(mux, s.savedBaseURL)
	SetModel.Handle(mux, func(ctx context.Context, in ModelChoice) (control.None, error) {
		return control.None{}, s.setModel(ctx, in, "")
	})
	SetBot.Handle(mux, s.setBot)
}

// A ModelChoice is a model's entry as it is written to agent.json.
type ModelChoice struct {
	Provider string `json:"provider"`
	BaseURL  string `json:"baseUrl,omitempty"`
	APIKey   string `json:"apiKey,omitempty"`
	Model    string `json:"model,omitempty"`
}

// try reads an entry as the config would, in the place that format gives it.
func (s Setup) try(file, format string, entry any) (config.Config, error) {
	encoded, err := json.Marshal(entry)
	if err != nil {
		return config.Config{}, err
	}
	return s.Config.Try(file, fmt.Appendf(nil, format, encoded))
}

func (s Setup) resolveModel(entry json.RawMessage) (config.Model, error) {
	c, err := s.try(config.AgentFile, `{"models": {"main": %s}}`, entry)
	return c.Agent.Models["main"], err
}

// tryModel checks an entry. If it is the model as saved, the outcome is that model's health.
func (s Setup) tryModel(ctx context.Context, name string, entry json.RawMessage, monitor Monitor) (err error) {
	saved := s.Config.Load().Agent.Models[name]
	m := saved
	if entry != nil { // the environment's has none
		m, err = s.resolveModel(entry)
		if err != nil {
			return err
		}
	}
	err = s.Prober.checkModel(ctx, m)
	if reflect.DeepEqual(m, saved) && ctx.Err() == nil {
		monitor.modelChecked(name, err)
	}
	return err
}

// savedBaseURL returns the main model's base URL as the file has it, if that model has this provider.
func (s Setup) savedBaseURL(_ context.Context, provider string) (string, error) {
	var saved ModelChoice
	if doc, err := s.Config.Document(config.AgentFile); err == nil {
		_ = json.Unmarshal(doc.Get("models", "main"), &saved) // there may be none
	}
	if cmp.Or(saved.Provider, config.OpenAI) != provider {
		return "", nil
	}
	return saved.BaseURL, nil
}

func (s Setup) listModels(ctx context.Context, choice ModelChoice) (names []string, err error) {
	choice.Model = "any"
	m, err := s.resolveModel(json.RawMessage(text.JSON(choice)))
	if err != nil || m.Protocol == config.AgentSDK {
		return []string{"sonnet", "opus", "haiku"}, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	address := m.BaseURL + "/models"
	header := http.Header{"Authorization": {"Bearer " + m.APIKey}}
	if m.Protocol == config.Anthropic {
		address = strings.TrimSuffix(m.BaseURL, "/v1") + "/v1/models?limit=100"
		header = http.Header{"X-Api-Key": {m.APIKey}, "Anthropic-Version": {"2023-06-01"}}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header = header
	req.Close = true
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

func (s Setup) setModel(ctx context.Context, choice ModelChoice, version string) error {
	if choice.Model == "" && choice.Provider != config.AgentSDK {
		names, err := s.listModels(ctx, choice)
		if err != nil || len(names) != 1 {
			return cmp.Or(err, errors.New("name a model. The provider lists: "+cmp.Or(text.Clip(strings.Join(names, ", "), 2000), "none")))
		}
		choice.Model = names[0]
	}
	m, err := s.resolveModel(json.RawMessage(text.JSON(choice)))
	if err == nil {
		err = s.Prober.checkModel(ctx, m)
	}
	if err != nil {
		return fmt.Errorf("the model does not answer, so nothing was saved: %w", err)
	}
	return s.Config.Edit(config.AgentFile, version, func(doc *config.Document) error {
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
