package modeltest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// parts is content that may be a string or a list, in any of the protocols.
type parts []part

type part struct {
	Type, Text          string
	Thinking, Signature string
	ID, Name            string
	Input               json.RawMessage
	ToolUseID           string `json:"tool_use_id"`
	Content             parts
}

func (p *parts) UnmarshalJSON(data []byte) error {
	var s string
	if json.Unmarshal(data, &s) != nil {
		return json.Unmarshal(data, (*[]part)(p))
	}
	if s != "" {
		*p = parts{{Type: "text", Text: s}}
	}
	return nil
}

func (p parts) message(role string) Message {
	m := Message{Role: role}
	var texts []string
	for _, piece := range p {
		switch piece.Type {
		case "text", "input_text", "output_text":
			texts = append(texts, piece.Text)
		case "image", "image_url", "input_image", "document", "file", "input_file":
			m.Media++
		}
	}
	m.Text = strings.Join(texts, "\n")
	return m
}

type function struct {
	Name, Arguments string
	Parameters      json.RawMessage
}

// errOnlyResponses is how OpenAI's newest models refuse tools here. A client is meant to meet it once.
var errOnlyResponses = errors.New("function tools are not supported for this model in /v1/chat/completions; please use /v1/responses instead")

func readChat(_ *http.Request, r *Request) error {
	var body struct {
		Model    string
		Stream   bool
		Choice   string `json:"tool_choice"`
		Tools    []struct{ Function function }
		Messages []struct {
			Role      string
			Content   parts
			Reasoning string `json:"reasoning_content"`
			CallID    string `json:"tool_call_id"`
			Calls     []struct {
				ID, Type string
				Function function
			} `json:"tool_calls"`
		}
	}
	if err := json.Unmarshal(r.Body, &body); err != nil || !body.Stream || body.Tools != nil && len(body.Tools) == 0 {
		return errors.Join(errors.New("the fake only streams, and tools may not be an empty list"), err)
	}
	if strings.HasPrefix(body.Model, "gpt-6.1") && len(body.Tools) > 0 {
		return errOnlyResponses
	}
	r.Model, r.NoCalls = body.Model, len(body.Tools) == 0 || body.Choice == "none"
	for _, t := range body.Tools {
		r.Tools = append(r.Tools, Tool{t.Function.Name, t.Function.Parameters})
	}
	for _, in := range body.Messages {
		m := in.Content.message(in.Role)
		m.CallID, m.Reasoning = in.CallID, in.Reasoning
		for _, c := range in.Calls {
			m.Calls = append(m.Calls, Call{c.ID, c.Function.Name, c.Function.Arguments})
			if c.Type != "function" {
				return errors.New("a tool call's type must be function")
			}
		}
		switch {
		case m.Media > 0 && m.Role != "user":
			return fmt.Errorf("images are not allowed in a %s message", m.Role)
		case m.Role == "system":
			r.System = m.Text
		default:
			r.Messages = append(r.Messages, m)
		}
	}
	return nil
}

func writeChat(s *stream) {
	delta := func(d object) { s.send(object{"choices": []object{{"index": 0, "delta": d}}}) }
	delta(object{"role": "assistant", "content": nil})
	if s.Reasoning != "" {
		for _, piece := range halves(s.Reasoning) {
			delta(object{"reasoning_content": piece})
		}
	}
	s.text(func(piece string) { delta(object{"content": piece}) })
	finish := "stop"
	for i, c := range s.Calls {
		finish = "tool_calls"
		delta(object{"tool_calls": []object{{"index": i, "id": c.ID, "type": "function", "function": object{"name": c.Name, "arguments": ""}}}})
		for _, piece := range halves(c.Arguments) {
			delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}})
		}
	}
	if s.Cut {
		finish = "length"
	} else if s.Filtered {
		finish = "content_filter"
	}
	s.send(object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": finish}}})
	s.send(object{"choices": []object{}, "usage": s.usage(object{"prompt_tokens": s.input, "completion_tokens": outputTokens, "total_tokens": s.input + outputTokens + s.Thought})})
	fmt.Fprint(s.w, "data: [DONE]\n\n")
}
