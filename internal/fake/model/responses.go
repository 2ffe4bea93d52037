package modeltest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

func readResponses(_ *http.Request, r *Request) error {
	var body struct {
		Model, Instructions string
		Stream              bool
		Choice              string `json:"tool_choice"`
		Tools               []function
		Input               []struct {
			Type, Role, ID  string
			Name, Arguments string
			Content, Output parts
			Summary         []part
			CallID          string `json:"call_id"`
			Encrypted       string `json:"encrypted_content"`
		}
	}
	if err := json.Unmarshal(r.Body, &body); err != nil || !body.Stream {
		return errors.Join(errors.New("the fake only streams"), err)
	}
	r.Model, r.System, r.NoCalls = body.Model, body.Instructions, len(body.Tools) == 0 || body.Choice == "none"
	for _, t := range body.Tools {
		r.Tools = append(r.Tools, Tool{t.Name, t.Parameters})
	}
	// An assistant's items, which follow one another, make one message.
	assistant := func() *Message {
		if len(r.Messages) == 0 || r.Last().Role != "assistant" {
			r.Messages = append(r.Messages, Message{Role: "assistant"})
		}
		return &r.Messages[len(r.Messages)-1]
	}
	for i, item := range body.Input {
		afterReasoning := i > 0 && body.Input[i-1].Type == "reasoning"
		switch {
		case afterReasoning && body.Input[i-1].ID != "" && item.ID == "":
			return fmt.Errorf("item %s of type reasoning was provided without its required following item", body.Input[i-1].ID)
		case item.Type != "reasoning" && item.ID != "" && (len(r.Messages) == 0 || r.Last().Reasoning == ""):
			return fmt.Errorf("item %s was provided without its required reasoning item", item.ID)
		case item.Type == "reasoning" && (item.Encrypted == "" || item.Summary == nil):
			return fmt.Errorf("item %s not found: items are not persisted when store is false, and summary is required", item.ID)
		case item.Type == "reasoning":
			assistant().Reasoning = strings.TrimPrefix(item.Encrypted, "sealed:")
		case item.Type == "function_call":
			m := assistant()
			m.Calls = append(m.Calls, Call{item.CallID, item.Name, item.Arguments})
		case item.Type == "function_call_output":
			r.Messages = append(r.Messages, Message{Role: "tool", CallID: item.CallID, Text: item.Output.message("").Text})
		case item.Role == "assistant" && len(item.Content) > 0 && item.Content[0].Type == "input_text":
			return errors.New("an assistant's text must have the type output_text")
		case item.Role == "assistant":
			assistant().Text += item.Content.message("").Text
		default:
			r.Messages = append(r.Messages, item.Content.message(item.Role))
		}
	}
	return nil
}

func writeResponses(s *stream) {
	var output []object
	done := func(item object) {
		s.send(object{"type": "response.output_item.done", "output_index": len(output), "item": item})
		output = append(output, item)
	}
	s.send(object{"type": "response.created", "response": object{"status": "in_progress"}})
	if s.Reasoning != "" {
		s.send(object{"type": "response.reasoning_summary_text.delta", "delta": s.Reasoning})
		done(object{"type": "reasoning", "id": "rs_1", "summary": []object{}, "encrypted_content": "sealed:" + s.Reasoning})
	}
	s.text(func(piece string) { s.send(object{"type": "response.output_text.delta", "delta": piece}) })
	if s.Text != "" {
		done(object{"type": "message", "id": "msg_1", "role": "assistant", "content": []object{{"type": "output_text", "text": s.Text}}})
	}
	for _, c := range s.Calls {
		s.send(object{"type": "response.function_call_arguments.delta", "delta": c.Arguments})
		done(object{"type": "function_call", "id": "fc_" + c.ID, "call_id": c.ID, "name": c.Name, "arguments": c.Arguments})
	}
	response := object{"status": "completed", "output": output, "usage": s.usage(object{"input_tokens": s.input, "output_tokens": outputTokens, "total_tokens": s.input + outputTokens + s.Thought})}
	if s.Cut {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "max_output_tokens"}
	} else if s.Filtered {
		response["status"], response["incomplete_details"] = "incomplete", object{"reason": "content_filter"}
	}
	s.send(object{"type": fmt.Sprint("response.", response["status"]), "response": response})
}
