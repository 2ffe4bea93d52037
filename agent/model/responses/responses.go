// Package responses speaks OpenAI's Responses API, and touches only that service,
// through wire. Nothing is stored there: each request carries the history, with
// its reasoning encrypted.
package responses

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"strings"
	"sync/atomic"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/sessions"
)

type provider struct {
	options model.Options
	schemas wire.Schemas
	// noReasoning is learnt from a model that refuses to be asked for it.
	noReasoning atomic.Bool
}

// New returns a Responses provider.
func New(o model.Options) model.Provider { return &provider{options: o} }

type request struct {
	Model        string   `json:"model"`
	Instructions string   `json:"instructions,omitempty"`
	Input        []item   `json:"input"`
	ToolChoice   string   `json:"tool_choice,omitempty"`
	MaxTokens    int      `json:"max_output_tokens,omitempty"`
	Include      []string `json:"include,omitempty"`
	Stream       bool     `json:"stream"`
	Store        bool     `json:"store"`
}

type tool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict"`
}

// An item is a message, a call, its output, or reasoning.
type item struct {
	Type      string          `json:"type"`
	ID        string          `json:"id,omitempty"`
	Role      string          `json:"role,omitempty"`
	Phase     string          `json:"phase,omitempty"`
	Content   []part          `json:"content,omitempty"`
	CallID    string          `json:"call_id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Output    string          `json:"output,omitempty"`
	Summary   json.RawMessage `json:"summary,omitempty"`
	Encrypted string          `json:"encrypted_content,omitempty"`
}

// A label is what a message or a call must have again when it is sent back.
type label struct {
	// ID ties it to the reasoning before it, and is refused without that.
	ID    string `json:"id,omitempty"`
	Phase string `json:"phase,omitempty"`
}

// replayable reports whether a reasoning item holds its reasoning, and is not just a pointer to a stored one.
func (it item) replayable() bool { return it.Encrypted != "" || len(it.Content) > 0 }

type part struct {
	Type     string `json:"type"`
	Text     string `json:"text,omitempty"`
	Refusal  string `json:"refusal,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	FileName string `json:"filename,omitempty"`
	FileData string `json:"file_data,omitempty"`
}

func (p *provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Response, error) {
	body := request{Model: p.options.Model, Instructions: req.System, MaxTokens: p.options.MaxOutputTokens, Stream: true}
	if !p.noReasoning.Load() {
		body.Include = []string{"reasoning.encrypted_content"}
	}
	tools := wire.EncodeTools(&p.schemas, req.Tools, func(t model.Tool) tool {
		return tool{Type: "function", Name: t.Name, Description: t.Description, Parameters: t.Schema}
	})
	if req.NoCalls && tools != nil {
		body.ToolChoice = "none"
	}
	for _, m := range req.Messages {
		body.Input = append(body.Input, items(m)...)
	}
	r := reply{onText: onText}
	err := wire.Post(ctx, p.options, "/responses", wire.Bearer(p.options.APIKey), body, tools, r.add)
	if refused, ok := errors.AsType[*model.Error](err); ok && strings.Contains(refused.Message, "Encrypted content is not supported") && body.Include != nil {
		p.noReasoning.Store(true)
		return p.Generate(ctx, req, onText)
	}
	if err != nil {
		return r.used(), err
	}
	return r.response()
}

func items(m sessions.Message) (out []item) {
	textType := "input_text"
	if m.Role == sessions.Assistant {
		textType = "output_text"
	}
	say := func(p part, l label) {
		if n := len(out); n == 0 || out[n-1].Type != "message" || l != (label{}) {
			out = append(out, item{Type: "message", Role: m.Role, ID: l.ID, Phase: l.Phase})
		}
		out[len(out)-1].Content = append(out[len(out)-1].Content, p)
	}
	reasoned := false
	for _, b := range m.Content {
		var l label
		_ = json.Unmarshal(b.Opaque, &l) // most blocks have none
		if !reasoned {
			l.ID = ""
		}
		switch b.Type {
		case sessions.BlockText:
			say(part{Type: textType, Text: b.Text}, l)
		case sessions.BlockImage:
			say(part{Type: "input_image", ImageURL: wire.DataURL(b)}, label{})
		case sessions.BlockDocument:
			say(part{Type: "input_file", FileName: path.Base(b.Path), FileData: wire.DataURL(b)}, label{})
		case sessions.BlockToolUse:
			out = append(out, item{Type: "function_call", ID: l.ID, CallID: b.ID, Name: b.Name, Arguments: string(b.Input)})
		case sessions.BlockToolResult:
			out = append(out, item{Type: "function_call_output", CallID: b.ToolUseID, Output: b.Content.Text()})
		case sessions.BlockReasoning:
			var reasoning item
			if json.Unmarshal(b.Opaque, &reasoning) == nil && reasoning.replayable() {
				out = append(out, reasoning)
				reasoned = true
			}
		}
	}
	return out
}
