package openai

import (
	"encoding/json"
	"maps"
	"path"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/sessions"
)

type request struct {
	Model               string          `json:"model"`
	Messages            []message       `json:"messages"`
	Stream              bool            `json:"stream"`
	StreamOptions       json.RawMessage `json:"stream_options,omitempty"`
	MaxTokens           int             `json:"max_tokens,omitempty"`
	MaxCompletionTokens int             `json:"max_completion_tokens,omitempty"`
	ReasoningEffort     string          `json:"reasoning_effort,omitempty"`
	CacheControl        json.RawMessage `json:"cache_control,omitempty"`
}

type tool struct {
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type function struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Arguments   string          `json:"arguments,omitempty"`
}

type message struct {
	Role string `json:"role"`
	// Content is a string, or a list of parts when there is media.
	Content    any        `json:"content"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	reasoning
}

// reasoning is what a service wants back with an assistant message.
type reasoning struct {
	Text    *string           `json:"reasoning_content,omitempty"`
	Bare    string            `json:"reasoning,omitempty"`
	Details []json.RawMessage `json:"reasoning_details,omitempty"`
}

// keptReasoning is what the log holds of it. Mistral wants its Chunk back as a part of the content.
type keptReasoning struct {
	reasoning
	Chunk string `json:"thinking_chunk,omitempty"`
}

// A toolCall is kept by field, since signatures arrive in fields we do not know.
type toolCall map[string]json.RawMessage

type parts []part

type part struct {
	Type     string    `json:"type"`
	Text     string    `json:"text,omitempty"`
	Image    *imageURL `json:"image_url,omitempty"`
	File     *file     `json:"file,omitempty"`
	Thinking parts     `json:"thinking,omitempty"`
}

type imageURL struct {
	URL string `json:"url"`
}

type file struct {
	Name string `json:"filename"`
	Data string `json:"file_data"`
}

func (p *provider) request(req model.Request, quirks uint32) (body request, tools json.RawMessage) {
	body = request{Model: p.options.Model, Stream: true, MaxTokens: p.options.MaxOutputTokens}
	if quirks&newTokenLimit != 0 {
		body.MaxTokens, body.MaxCompletionTokens = 0, body.MaxTokens
	}
	if quirks&noStreamOptions == 0 {
		body.StreamOptions = json.RawMessage(`{"include_usage":true}`)
	}
	if quirks&cacheOnRequest != 0 && req.Turn != nil {
		body.CacheControl = json.RawMessage(`{"type":"ephemeral"}`)
	}
	if !req.NoCalls { // some services ignore "tool_choice": "none"
		tools = wire.EncodeTools(&p.schemas, req.Tools, func(t model.Tool) tool {
			return tool{"function", function{Name: t.Name, Description: t.Description, Parameters: t.Schema}}
		})
	}
	if tools != nil && quirks&noReasoningWithTools != 0 {
		body.ReasoningEffort = "none"
	}
	body.Messages = make([]message, 0, 1+len(req.Messages))
	if req.System != "" {
		body.Messages = append(body.Messages, message{Role: "system", Content: req.System})
	}
	for _, m := range req.Messages {
		if m.Role == sessions.Assistant {
			body.Messages = append(body.Messages, assistantMessage(m.Content, quirks))
		} else {
			body.Messages = append(body.Messages, userMessages(m.Content)...)
		}
	}
	return body, tools
}

func userMessages(content sessions.Content) (messages []message) {
	hasText, hasMedia := false, false
	for _, b := range content {
		switch b.Type {
		case sessions.BlockToolResult:
			messages = append(messages, message{Role: "tool", ToolCallID: b.ToolUseID, Content: b.Content.Text()})
		case sessions.BlockText:
			hasText = true
		case sessions.BlockImage, sessions.BlockDocument:
			hasMedia = true
		}
	}
	if hasMedia {
		return append(messages, message{Role: "user", Content: partsOf(content)})
	}
	if hasText {
		return append(messages, message{Role: "user", Content: content.Text()})
	}
	return messages
}

func partsOf(content sessions.Content) (said parts) {
	for _, b := range content {
		switch b.Type {
		case sessions.BlockText:
			said = append(said, part{Type: "text", Text: b.Text})
		case sessions.BlockImage:
			said = append(said, part{Type: "image_url", Image: &imageURL{wire.DataURL(b)}})
		case sessions.BlockDocument:
			said = append(said, part{Type: "file", File: &file{path.Base(b.Path), wire.DataURL(b)}})
		}
	}
	return said
}

func assistantMessage(content sessions.Content, quirks uint32) message {
	m := message{Role: "assistant", Content: content.Text()}
	var kept keptReasoning
	for _, b := range content {
		switch b.Type {
		case sessions.BlockReasoning:
			_ = json.Unmarshal(b.Opaque, &kept) // what cannot be read is left out
		case sessions.BlockToolUse:
			call := toolCall{}
			_ = json.Unmarshal(b.Opaque, &call) // most calls have none
			if quirks&alwaysSignature != 0 && len(call) == 0 && len(m.ToolCalls) == 0 {
				call = toolCall{"extra_content": json.RawMessage(`{"google":{"thought_signature":"skip_thought_signature_validator"}}`)}
			}
			known := toolCall{"id": raw(b.ID), "type": raw("function"), "function": raw(function{Name: b.Name, Arguments: string(b.Input)})}
			maps.Copy(call, known)
			m.ToolCalls = append(m.ToolCalls, call)
		}
	}
	m.reasoning = kept.reasoning
	thinking := part{Type: "thinking", Thinking: parts{{Type: "text", Text: kept.Chunk}}}
	switch said := content.Text(); {
	case kept.Chunk != "" && said != "":
		m.Content = parts{thinking, {Type: "text", Text: said}}
	case kept.Chunk != "":
		m.Content = parts{thinking}
	case said == "" && len(m.ToolCalls) > 0:
		m.Content = nil
	}
	if quirks&neverReasoning != 0 {
		m.Text = nil
	} else if quirks&alwaysReasoning != 0 && m.Text == nil {
		m.Text = new(string)
	}
	return m
}

// raw encodes a value that always can be.
func raw[T string | function | keptReasoning | toolCall | detail](v T) json.RawMessage {
	data, _ := json.Marshal(v)
	return data
}
