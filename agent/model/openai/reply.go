package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/sessions"
)

type chunk struct {
	Error       json.RawMessage `json:"error"`
	Fingerprint string          `json:"system_fingerprint"`
	Choices     []struct {
		Delta        *delta `json:"delta"`
		Message      *delta `json:"message"` // from a service that does not stream
		FinishReason string `json:"finish_reason"`
	} `json:"choices"`
	Usage *struct {
		Prompt     int `json:"prompt_tokens"`
		Completion int `json:"completion_tokens"`
		Total      int `json:"total_tokens"`
		CacheHit   int `json:"prompt_cache_hit_tokens"`
		Details    struct {
			Cached  int `json:"cached_tokens"`
			Written int `json:"cache_write_tokens"`
		} `json:"prompt_tokens_details"`
		wire.Charges
	} `json:"usage"`
}

type delta struct {
	Content          json.RawMessage `json:"content"`
	Reasoning        json.RawMessage `json:"reasoning"`
	Refusal          string          `json:"refusal"`
	ReasoningContent *string         `json:"reasoning_content"`
	ReasoningDetails []detail        `json:"reasoning_details"`
	ToolCalls        []toolCall      `json:"tool_calls"`
}

// A detail is one of OpenRouter's reasoning items, kept by field.
type detail map[string]json.RawMessage

// A reply gathers a stream's chunks.
type reply struct {
	onText             func(string)
	text               strings.Builder
	reasoning          *strings.Builder
	bare, thinking     strings.Builder // reasoning, as Ollama and as Mistral send it
	keepsBareReasoning bool
	details            []partialDetail
	calls              []*partialCall
	usage              sessions.Usage
	bill               model.Bill
	finish             string
	done               bool
}

// A partialDetail has the fields that grow apart from the rest, until the reply ends.
type partialDetail struct {
	fields detail
	texts  map[string][]byte
}

func (d partialDetail) add(piece detail) {
	for key, value := range piece {
		grows := key == "text" || key == "summary"
		switch {
		case grows && d.texts[key] == nil:
			d.texts[key] = []byte(unquote(d.fields[key]) + unquote(value))
		case grows:
			d.texts[key] = append(d.texts[key], unquote(value)...)
		case unquote(value) != "":
			d.fields[key] = value
		}
	}
}

func (d partialDetail) whole() json.RawMessage {
	for key, text := range d.texts {
		d.fields[key] = raw(string(text))
	}
	return raw(d.fields)
}

type partialCall struct {
	index     string
	id, name  string
	arguments []byte
	opaque    toolCall
}

func (r *reply) add(data []byte) error {
	if string(data) == "[DONE]" {
		r.done = true
		return nil
	}
	var c chunk
	if err := json.Unmarshal(data, &c); err != nil {
		if data[0] != '{' { // a gateway's keep-alive
			return nil
		}
		return &model.Error{Message: "the reply could not be read"}
	}
	if len(c.Error) > 0 && string(c.Error) != "null" {
		var inner struct{ Code int }
		if json.Unmarshal(c.Error, &inner) != nil || inner.Code < 400 || inner.Code > 599 {
			inner.Code = 0
		}
		return wire.Classify(inner.Code, nil, data)
	}
	if u := c.Usage; u != nil && u.Prompt+u.Completion > 0 {
		r.usage = wire.Billed(u.Prompt, u.Completion, u.Total, max(u.CacheHit, u.Details.Cached))
		r.bill = u.Bill(u.Details.Written)
	}
	r.keepsBareReasoning = r.keepsBareReasoning || c.Fingerprint == "fp_ollama"
	if len(c.Choices) == 0 {
		return nil
	}
	choice := c.Choices[0]
	r.finish = cmp.Or(choice.FinishReason, r.finish)
	if choice.Delta != nil {
		r.addDelta(choice.Delta)
	} else if choice.Message != nil && r.text.Len() == 0 && len(r.calls) == 0 { // else it repeats the deltas
		r.addDelta(choice.Message)
		r.done = true
	}
	return nil
}

func (r *reply) addDelta(d *delta) {
	said, thought := splitContent(d.Content)
	r.thinking.WriteString(thought)
	if r.keepsBareReasoning {
		r.bare.WriteString(unquote(d.Reasoning))
	}
	if more := said + d.Refusal; more != "" {
		r.text.WriteString(more)
		r.onText(r.text.String())
	}
	if d.ReasoningContent != nil {
		r.reasoning = cmp.Or(r.reasoning, &strings.Builder{})
		r.reasoning.WriteString(*d.ReasoningContent)
	}
	for _, piece := range d.ReasoningDetails {
		r.addDetail(piece)
	}
	for _, call := range d.ToolCalls {
		r.addCall(call)
	}
}

// splitContent reads a delta's content: a string, or a list of text and thinking.
func splitContent(content json.RawMessage) (said, thought string) {
	if !bytes.HasPrefix(content, []byte("[")) {
		return unquote(content), ""
	}
	var list []struct {
		Type, Text string
		Thinking   []struct{ Text string }
	}
	_ = json.Unmarshal(content, &list) // parts of other shapes are passed over
	for _, piece := range list {
		if piece.Type == "text" {
			said += piece.Text
		}
		for _, inner := range piece.Thinking {
			thought += inner.Text
		}
	}
	return said, thought
}

// addDetail joins the pieces of one reasoning item, whose signature covers the whole.
func (r *reply) addDetail(piece detail) {
	if len(piece) == 0 {
		return
	}
	var last detail
	if len(r.details) > 0 {
		last = r.details[len(r.details)-1].fields
	}
	goesOn := last != nil && piece["data"] == nil && bytes.Equal(last["type"], piece["type"]) && bytes.Equal(last["index"], piece["index"])
	if goesOn {
		r.details[len(r.details)-1].add(piece)
	} else {
		r.details = append(r.details, partialDetail{piece, map[string][]byte{}})
	}
}

// unquote returns a JSON string's text, "" for null, and any other value as written.
func unquote(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) != nil {
		return string(value)
	}
	return s
}

// addCall copes with the ways services number, cut and repeat a call's pieces.
func (r *reply) addCall(piece toolCall) {
	var f struct{ Name, Arguments json.RawMessage }
	_ = json.Unmarshal(piece["function"], &f) // a piece may hold only an id or a signature
	name, arguments := unquote(f.Name), unquote(f.Arguments)
	call := r.callFor(unquote(piece["index"]), unquote(piece["id"]), name, arguments)

	if strings.HasPrefix(name, call.name) {
		call.name = name
	} else {
		call.name += name
	}
	// A piece that starts with all we have repeats it, unless it could be a nested value.
	have := bytes.TrimSpace(call.arguments)
	mayNest := bytes.HasSuffix(have, []byte(":")) || bytes.HasSuffix(have, []byte("["))
	repeats := len(have) > 0 && !mayNest && bytes.HasPrefix([]byte(arguments), call.arguments)
	switch {
	case arguments == "":
	case repeats, strings.HasPrefix(arguments, "{") && json.Valid(have):
		if arguments != "{}" {
			call.arguments = []byte(arguments)
		}
	default:
		call.arguments = append(call.arguments, arguments...)
	}
	for key, value := range piece {
		if key != "index" && key != "id" && key != "type" && key != "function" && string(value) != "null" {
			call.opaque[key] = value
		}
	}
}

func (r *reply) callFor(index, id, name, arguments string) *partialCall {
	for i := len(r.calls) - 1; i >= 0; i-- {
		call := r.calls[i]
		sameIndex := index == "" || call.index == "" || call.index == index
		if id != "" && id == call.id && sameIndex {
			if name != "" && call.name != "" && name != call.name && json.Valid(call.arguments) { // one id for every call
				break
			}
			return call
		}
		if !sameIndex {
			continue
		}
		// A name starts a new call if it comes with another id, or if this call is complete.
		named := name != "" && call.name != ""
		another := id != "" && call.id != ""
		complete := named && id == "" && (name != call.name || index == "" && arguments != "") && json.Valid(call.arguments)
		if !named || !another && !complete {
			call.id = cmp.Or(call.id, id)
			return call
		}
		if id == "" {
			break
		}
	}
	call := &partialCall{index: index, id: id, opaque: toolCall{}}
	r.calls = append(r.calls, call)
	return call
}

func (r *reply) response() (model.Response, error) {
	resp := model.Response{Usage: r.usage, Bill: r.bill}
	if !r.done && r.finish == "" {
		return resp, wire.ErrCutOff
	}
	if r.reasoning != nil || len(r.details)+r.bare.Len()+r.thinking.Len() > 0 {
		kept := keptReasoning{reasoning{Bare: r.bare.String()}, r.thinking.String()}
		if r.reasoning != nil {
			kept.Text = new(r.reasoning.String())
		}
		for _, d := range r.details {
			kept.Details = append(kept.Details, d.whole())
		}
		resp.Content = append(resp.Content, sessions.Block{Type: sessions.BlockReasoning, Opaque: raw(kept)})
	}
	if r.text.Len() > 0 {
		resp.Content = append(resp.Content, sessions.Text(r.text.String())...)
	}
	for _, call := range r.calls {
		block := sessions.Block{Type: sessions.BlockToolUse, ID: call.id, Name: call.name, Input: call.arguments}
		if len(call.opaque) > 0 {
			block.Opaque = raw(call.opaque)
		}
		resp.Content = append(resp.Content, block)
	}
	return wire.End(resp, r.finish)
}
