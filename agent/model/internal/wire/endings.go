package wire

import (
	"slices"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/sessions"
)

// An ending is how a reply stopped.
type ending int

const (
	complete ending = iota
	outputLimit
	contextFull
	filtered
	brokenOff
)

// endings has the reasons, in any protocol, for which a reply is not whole.
var endings = map[string]ending{
	"length": outputLimit, "max_tokens": outputLimit, "max_output_tokens": outputLimit,

	"model_length": contextFull, "model_context_window_exceeded": contextFull,

	"content_filter": filtered, "content_filtered": filtered, "refusal": filtered, "sensitive": filtered, "safety": filtered,
	"recitation": filtered, "prohibited_content": filtered, "blocklist": filtered, "spii": filtered, "guardrail_intervened": filtered,

	"error": brokenOff, "network_error": brokenOff, "insufficient_system_resource": brokenOff, "abort": brokenOff, "aborted": brokenOff,
	"malformed_function_call": brokenOff, "function_call_filter": brokenOff,
}

func endingOf(reason string) ending {
	reason, _, _ = strings.Cut(strings.ToLower(reason), ":") // Gemini adds a detail
	return endings[reason]
}

// End completes a response with the provider's reason for stopping. A reply
// that left nothing to show is an error, which keeps the usage.
func End(resp model.Response, reason string) (model.Response, error) {
	failed := model.Response{Usage: resp.Usage}
	silent := strings.TrimSpace(resp.Content.Text()) == ""
	switch endingOf(reason) {
	case brokenOff:
		return failed, ErrCutOff
	case filtered:
		if silent {
			return failed, &model.Error{Failure: model.Refused, Message: "the provider's filter withheld the reply"}
		}
		resp.Filtered = true
		resp.Content = slices.DeleteFunc(resp.Content, func(b sessions.Block) bool { return b.Type == sessions.BlockToolUse })
	case contextFull:
		if silent {
			return failed, &model.Error{Failure: model.Overflow, Message: "the context is full"}
		}
		resp.Cut = true
	case outputLimit:
		resp.Cut = true
	case complete:
	}
	return resp, nil
}

// Billed returns a reply's usage. Gemini and xAI leave thinking out of the
// output's count, but not out of the total.
func Billed(input, output, total, cached int) sessions.Usage {
	return sessions.Usage{Input: input, Output: max(output, total-input), Cached: cached}
}
