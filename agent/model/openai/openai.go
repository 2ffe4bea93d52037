// Package openai speaks Chat Completions, to OpenAI and to the many services
// that copy it. It touches only the network, through wire.
package openai

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/agent/model/internal/wire"
	"github.com/parley/parley/agent/model/responses"
)

// Quirks are where services differ. The known ones are set from the vendor,
// and the rest are learnt when a refusal names the field.
const (
	alwaysReasoning uint32 = 1 << iota // wants reasoning_content even when there was none
	neverReasoning                     // refuses reasoning_content
	bareReasoning                      // wants the field "reasoning" back, which others refuse
	alwaysSignature                    // wants a thought signature on foreign tool calls
	noStreamOptions
	noReasoningWithTools
	newTokenLimit // knows max_completion_tokens
	cacheOnRequest
	onlyResponses // the model takes tools through the Responses API, and the service has that
)

type provider struct {
	options   model.Options
	schemas   wire.Schemas
	quirks    atomic.Uint32
	responses model.Provider
}

// New returns a Chat Completions provider. It moves to the Responses API of the
// same service if the model's refusal asks for that.
func New(o model.Options) model.Provider {
	p := &provider{options: o, responses: responses.New(o)}
	is := func(name string) bool { return strings.Contains(strings.ToLower(o.Vendor+" "+o.BaseURL), name) }
	family := strings.ToLower(o.Model)
	gemini := is("gemini") || is("generativelanguage")
	p.schemas.Narrow = gemini || is("kimi") || is("moonshot") || is("llama") || strings.Contains(family, "gemini") || strings.Contains(family, "kimi")
	switch {
	case gemini:
		p.quirks.Store(alwaysSignature)
	case is("deepseek"), is("kimi"), is("moonshot"):
		p.quirks.Store(alwaysReasoning)
	case is("ollama"):
		p.quirks.Store(bareReasoning)
	case is("openrouter") && strings.Contains(family, "claude"):
		p.quirks.Store(cacheOnRequest)
	case is("api.openai.com"):
		p.quirks.Store(newTokenLimit)
	}
	return p
}

func (p *provider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Response, error) {
	triedResponses := false
	for {
		quirks := p.quirks.Load()
		if quirks&onlyResponses != 0 {
			return p.responses.Generate(ctx, req, onText)
		}
		r := reply{onText: onText, keepsBareReasoning: quirks&bareReasoning != 0}
		body, tools := p.request(req, quirks)
		err := wire.Post(ctx, p.options, "/chat/completions", wire.Bearer(p.options.APIKey), body, tools, r.add)
		if err == nil {
			return r.response()
		}
		refusal, ok := errors.AsType[*model.Error](err)
		if !ok || refusal.Failure != model.Refused && refusal.Failure != model.Denied {
			return model.Response{Usage: r.usage, Bill: r.bill}, err
		}
		mustReason := body.ReasoningEffort != "" && says(refusal, "reasoning_effort", "reasoning.effort", "reasoning effort")
		if !triedResponses && (mustReason || p.pointsToResponses(refusal)) {
			triedResponses = true
			resp, err := p.responses.Generate(ctx, req, onText)
			if err == nil {
				p.quirks.Or(onlyResponses)
			}
			if !mayLackRoute(err) {
				return resp, err
			}
		}
		if mustReason {
			return model.Response{}, &model.Error{Failure: model.Denied, Cause: model.NoTools, Status: refusal.Status, Message: refusal.Message}
		}
		learnt := quirkNamedBy(refusal) &^ quirks
		if learnt == 0 {
			return model.Response{Usage: r.usage, Bill: r.bill}, err
		}
		p.quirks.Or(learnt)
	}
}

func says(e *model.Error, anyOf ...string) bool {
	for _, words := range anyOf {
		if strings.Contains(strings.ToLower(e.Message), words) {
			return true
		}
	}
	return false
}

func (p *provider) pointsToResponses(refusal *model.Error) bool {
	toolsElsewhere := refusal.Cause == model.NoTools && strings.Contains(p.options.Model, "gpt-")
	return toolsElsewhere || says(refusal, "/responses", "responses api", "responses endpoint")
}

// mayLackRoute reports whether a failure could be a gateway's way to say that it has no such API.
func mayLackRoute(err error) bool {
	e, ok := errors.AsType[*model.Error](err)
	if !ok {
		return false
	}
	unimplemented := e.Status == http.StatusInternalServerError || e.Status == http.StatusNotImplemented
	return unimplemented || e.Failure == model.Refused || e.Failure == model.Denied
}

func quirkNamedBy(refusal *model.Error) uint32 {
	switch {
	case says(refusal, "reasoning_content") && says(refusal, "missing", "must", "required"):
		return alwaysReasoning
	case says(refusal, "reasoning_content"):
		return neverReasoning
	case says(refusal, "thought_signature", "thought signature"):
		return alwaysSignature
	case says(refusal, "stream_options"):
		return noStreamOptions
	case says(refusal, "reasoning_effort") && says(refusal, "tool"):
		return noReasoningWithTools
	case says(refusal, "max_completion_tokens"):
		return newTokenLimit
	}
	return 0
}
