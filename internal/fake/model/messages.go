package modeltest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

func signature(thinking string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(thinking))) }

func readMessages(req *http.Request, r *Request) error {
	var body struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		Stream    bool
		System    parts
		Choice    struct{ Type string } `json:"tool_choice"`
		Tools     []struct {
			Name   string
			Schema json.RawMessage `json:"input_schema"`
		}
		Messages []struct {
			Role    string
			Content parts
		}
	}
	if err := json.Unmarshal(r.Body, &body); err != nil || body.MaxTokens == 0 || !body.Stream || req.Header.Get("Anthropic-Version") == "" {
		return errors.Join(errors.New("max_tokens and the anthropic-version header are required, and the fake only streams"), err)
	}
	if strings.Count(string(r.Body), `"cache_control":`) > 4 {
		return errors.New("a maximum of 4 blocks with cache_control may be provided")
	}
	r.Model, r.System, r.NoCalls = body.Model, body.System.message("").Text, len(body.Tools) == 0 || body.Choice.Type == "none"
	for _, t := range body.Tools {
		r.Tools = append(r.Tools, Tool(t))
	}
	for _, in := range body.Messages {
		m, results := in.Content.message(in.Role), 0
		for i, b := range in.Content {
			switch {
			case b.Type == "text" && strings.TrimSpace(b.Text) == "":
				return errors.New("text content blocks must be non-empty")
			case b.Type == "thinking" && b.Signature != signature(b.Thinking):
				return errors.New("invalid signature in thinking block")
			case b.Type == "thinking":
				m.Reasoning = b.Thinking
			case b.Type == "tool_use":
				m.Calls = append(m.Calls, Call{b.ID, b.Name, string(b.Input)})
			case b.Type == "tool_result" && i != results:
				return errors.New("tool_result blocks must come first in their message")
			case b.Type == "tool_result":
				result := b.Content.message("tool")
				result.CallID = b.ToolUseID
				r.Messages, results = append(r.Messages, result), results+1
			}
		}
		if in.Role != "system" && (results == 0 || results < len(in.Content)) {
			r.Messages = append(r.Messages, m)
		}
	}
	return nil
}

func writeMessages(s *stream) {
	s.send(object{"type": "message_start", "message": object{"id": "msg_" + signature(fmt.Sprint(s.Calls, s.input))[:8], "type": "message", "role": "assistant", "model": "fake", "content": []object{},
		"usage": object{"input_tokens": s.input - s.input/2, "cache_read_input_tokens": s.input / 2, "output_tokens": 1}}})
	index := 0
	block := func(start object, deltas func(send func(object))) {
		s.send(object{"type": "content_block_start", "index": index, "content_block": start})
		deltas(func(delta object) { s.send(object{"type": "content_block_delta", "index": index, "delta": delta}) })
		s.send(object{"type": "content_block_stop", "index": index})
		index++
	}
	if s.Reasoning != "" {
		block(object{"type": "thinking", "thinking": "", "signature": ""}, func(send func(object)) {
			send(object{"type": "thinking_delta", "thinking": s.Reasoning})
			send(object{"type": "signature_delta", "signature": signature(s.Reasoning)})
		})
	}
	s.send(object{"type": "ping"})
	if s.Text != "" || s.Hold != nil {
		block(object{"type": "text", "text": ""}, func(send func(object)) {
			s.text(func(piece string) { send(object{"type": "text_delta", "text": piece}) })
		})
	}
	var stop string
	for _, c := range s.Calls {
		stop = "tool_use"
		block(object{"type": "tool_use", "id": c.ID, "name": c.Name, "input": object{}}, func(send func(object)) {
			for _, piece := range halves(c.Arguments) {
				send(object{"type": "input_json_delta", "partial_json": piece})
			}
		})
	}
	if s.Cut {
		stop = "max_tokens"
	} else if s.Filtered {
		stop = "refusal"
	}
	s.send(object{"type": "message_delta", "delta": object{"stop_reason": cmp.Or(stop, "end_turn")}, "usage": s.usage(object{"output_tokens": outputTokens + s.Thought})})
	s.send(object{"type": "message_stop"})
}
