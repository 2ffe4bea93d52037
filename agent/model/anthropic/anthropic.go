// Package anthropic speaks Anthropic's Messages API, with prompt caching. It
// touches only the model's service, through wire.
package anthropic

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
)

const (
	// defaultOutputTokens has to hold the model's thinking as well as its answer.
	defaultOutputTokens = 32_000
	// oldOutputTokens is the most that older models, and some copies of the API, take.
	oldOutputTokens = 8192
)

var cached = json.RawMessage(`{"type":"ephemeral"}`)

type provider struct {
	options model.Options
	schemas wire.Schemas
	// shortOutput is learnt from a model that refuses more than oldOutputTokens.
	shortOutput atomic.Bool
}

// New returns a Messages provider. The base URL may end with /v1 or not.
func New(o model.Options) model.Provider {
	o.BaseURL = strings.TrimSuffix(o.BaseURL, "/v1")
	return &provider{options: o, schemas: wire.Schemas{PlainNames: true}}
}

type request struct {
	Model      string          `json:"model"`
	MaxTokens  int             `json:"max_tokens"`
	Stream     bool            `json:"stream"`
	ToolChoice json.RawMessage `json:"tool_choice,omitempty"`
	System     []wire.Block    `json:"system,omitempty"`
	Messages   []message       `json:"messages"`
}

type tool struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema"`
}

type message struct {
	Role    string       `json:"role"`
	Content []wire.Block `json:"content"`
}

func (p *provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Response, error) {
	limit := cmp.Or(p.options.MaxOutputTokens, defaultOutputTokens)
	if p.shortOutput.Load() {
		limit = oldOutputTokens
	}
	resp, err := p.attempt(ctx, req, limit, onText)
	refused, ok := errors.AsType[*model.Error](err)
	if !ok || refused.Failure != model.Refused || !strings.Contains(refused.Message, "max_tokens") || limit <= oldOutputTokens {
		return resp, err
	}
	resp, err = p.attempt(ctx, req, oldOutputTokens, onText)
	p.shortOutput.Store(err == nil)
	return resp, err
}

func (p *provider) attempt(ctx context.Context, req model.Request, limit int, onText func(string)) (model.Response, error) {
	body := request{Model: p.options.Model, MaxTokens: limit, Stream: true}
	tools := wire.EncodeTools(&p.schemas, req.Tools, func(t model.Tool) tool { return tool(t) })
	if req.NoCalls && tools != nil { // the tools stay, since the cache and thinking are bound to them
		body.ToolChoice = json.RawMessage(`{"type":"none"}`)
	}
	// One breakpoint covers what all conversations share, and one this conversation so far.
	if req.System != "" {
		body.System = []wire.Block{{Type: "text", Text: req.System, CacheControl: cached}}
	}
	for _, m := range req.Messages {
		body.Messages = append(body.Messages, message{m.Role, wire.Blocks(m.Content)})
	}
	if last := body.Messages[len(body.Messages)-1].Content; req.Turn != nil {
		last[len(last)-1].CacheControl = cached
	}

	reply := wire.Message{OnText: onText}
	header := http.Header{"X-Api-Key": {p.options.APIKey}, "Anthropic-Version": {"2023-06-01"}}
	if err := wire.Post(ctx, p.options, "/v1/messages", header, body, tools, reply.Add); err != nil {
		return reply.Unfinished(), err
	}
	return reply.Response()
}
