package responses

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/sessions"
)

type response struct {
	Status     string
	Output     []item
	Error      json.RawMessage
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Usage      struct {
		Input   int `json:"input_tokens"`
		Output  int `json:"output_tokens"`
		Total   int `json:"total_tokens"`
		Details struct {
			Cached  int `json:"cached_tokens"`
			Written int `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
		wire.Charges
	}
}

// A reply gathers a stream's events.
type reply struct {
	onText func(string)
	text   strings.Builder
	items  []item
	final  response
}

func (r *reply) add(data []byte) error {
	var e struct {
		Type     string
		Delta    string
		Item     item
		Response *response
		response // from a service that does not stream
	}
	_ = json.Unmarshal(data, &e) // events that we do not use have fields of other types
	switch e.Type {
	case "response.output_text.delta", "response.refusal.delta":
		r.text.WriteString(e.Delta)
		r.onText(r.text.String())
	case "response.output_item.done":
		r.items = append(r.items, e.Item)
	case "response.completed", "response.incomplete", "response.failed", "":
		if e.Type == "" && r.final.Status != "" { // a gateway's "[DONE]"
			return nil
		}
		r.final = *cmp.Or(e.Response, &e.response)
		if len(r.final.Error) > len("null") {
			return wire.Classify(0, nil, r.final.Error)
		}
	case "error":
		return wire.Classify(0, nil, data)
	}
	return nil
}

// used returns a response that has only what the reply has cost.
func (r *reply) used() model.Response {
	u := r.final.Usage
	return model.Response{Usage: wire.Billed(u.Input, u.Output, u.Total, u.Details.Cached), Bill: u.Bill(u.Details.Written)}
}

func (r *reply) response() (model.Response, error) {
	resp := r.used()
	if r.final.Status != "completed" && r.final.Status != "incomplete" {
		return resp, wire.ErrCutOff
	}
	if len(r.final.Output) > 0 {
		r.items = r.final.Output
	}
	resp.Content = blocks(r.items)
	if resp.Content.Text() == "" && r.text.Len() > 0 {
		resp.Content = append(resp.Content, sessions.Text(r.text.String())...)
	}
	resp, err := wire.End(resp, r.final.Incomplete.Reason)
	if err == nil && r.final.Status == "incomplete" && !resp.Filtered { // whatever its reason
		resp.Cut = true
	}
	return resp, err
}

func blocks(items []item) (content sessions.Content) {
	reasoned := false
	for _, it := range items {
		l := label{Phase: it.Phase}
		if reasoned {
			l.ID = it.ID
		}
		var opaque json.RawMessage
		if l != (label{}) {
			opaque, _ = json.Marshal(l) // two strings always can be
		}
		switch {
		case it.Type == "message":
			var said []string
			for _, p := range it.Content {
				said = append(said, p.Text+p.Refusal)
			}
			content = append(content, sessions.Block{Type: sessions.BlockText, Text: strings.Join(said, "\n"), Opaque: opaque})
		case it.Type == "function_call":
			content = append(content, sessions.Block{Type: sessions.BlockToolUse, ID: it.CallID, Name: it.Name, Input: json.RawMessage(it.Arguments), Opaque: opaque})
		case it.Type == "reasoning" && it.replayable():
			kept := item{Type: it.Type, ID: it.ID, Summary: json.RawMessage(cmp.Or(string(it.Summary), "[]")), Encrypted: it.Encrypted}
			if it.Encrypted == "" {
				kept.Content = it.Content
			}
			opaque, _ = json.Marshal(kept) // it came from JSON
			content = append(content, sessions.Block{Type: sessions.BlockReasoning, Opaque: opaque})
			reasoned = true
		}
	}
	return content
}
