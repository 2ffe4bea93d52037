package wire

import (
	"encoding/json"
	"slices"
	"strconv"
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
	failed := model.Response{Usage: resp.Usage, Bill: resp.Bill}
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

// Charges are the fields of a reply's usage in which OpenRouter and xAI state its
// cost. They are read late, so that a gateway's other use of a name spoils no reply.
type Charges struct {
	Cost      json.RawMessage `json:"cost"`
	Ticks     json.RawMessage `json:"cost_in_usd_ticks"`
	OwnKey    json.RawMessage `json:"is_byok"`
	Breakdown json.RawMessage `json:"cost_details"`
}

// Bill returns what the charges say.
func (c Charges) Bill(cacheWrites int) model.Bill {
	const ticksPerDollar = 1e10
	bill := model.Bill{CacheWrites: cacheWrites}
	if ticks, ok := Figure(c.Ticks); ok {
		bill.Dollars, bill.Stated = ticks/ticksPerDollar, true
		return bill
	}
	bill.Dollars, bill.Stated = Figure(c.Cost)
	if string(c.OwnKey) == "true" { // the cost is only the router's fee, and the vendor bills the rest
		var breakdown struct {
			Upstream json.RawMessage `json:"upstream_inference_cost"`
		}
		_ = json.Unmarshal(c.Breakdown, &breakdown) // without it the cost is not stated
		upstream, stated := Figure(breakdown.Upstream)
		bill.Dollars, bill.Stated = bill.Dollars+upstream, stated
	}
	return bill
}

// Figure reads a number that could be a cost.
func Figure(field json.RawMessage) (float64, bool) {
	n, err := strconv.ParseFloat(string(field), 64)
	if err != nil || n < 0 {
		return 0, false
	}
	return n, true
}
