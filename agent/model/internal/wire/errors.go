package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/base/text"
)

// A class is one kind of failure, and the ways in which providers name it.
type class struct {
	failure model.Failure
	cause   model.Cause
	codes   []string
	words   *regexp.Regexp
}

// classes is searched by code first, then by words, each time from the top.
// Codes that cover many kinds, such as invalid_request_error, are not in it.
var classes = sync.OnceValue(func() []class {
	row := func(failure model.Failure, cause model.Cause, codes string, words ...string) class {
		return class{failure, cause, strings.Fields(codes), regexp.MustCompile(strings.Join(words, "|"))}
	}
	return []class{
		// Qwen calls its limit on tokens a minute insufficient_quota, and links to this code.
		row(model.Transient, "", "token-limit throttling.allocationquota", `allocated quota exceeded`),
		row(model.Denied, model.WrongKey, "invalid_api_key api_key_invalid authentication_error invalid_authentication_error",
			`(incorrect|invalid|missing|expired) (x-)?api[ _-]?key`, `api[ _-]?key (is )?(not valid|invalid|expired|missing)`),
		row(model.Denied, model.NoCredit, "insufficient_quota insufficient_user_quota exceeded_current_quota_error billing_error "+
			"billing_hard_limit_reached billing_not_active budget_exceeded arrearage 1113 1304 1308 1309 1310",
			`credit balance`, `insufficient[ _](account )?(balance|credits?|funds|quota)`, `(all available|out of|purchase more|requires more) credits`,
			`credits are depleted`, `spend(ing)? (limit|cap)`, `api usage limits`, `余额不足`, `欠费`),
		row(model.Denied, model.UnknownModel, "model_not_found invalid_model unknown_model model_decommissioned deploymentnotfound 1211",
			`\bmodels?[:/]? ?(\S+ )?(was |is )?(not found|(does )?not exist)`, `(unknown|invalid|unsupported|no such) model( name| id)?([:.]|$| ['"\x60])`,
			`not a valid model`, `model identifier is invalid`, `supported api model names`, `模型不存在`),
		row(model.Denied, model.NoTools, "",
			`(not|n't) support (tools|tool[ -](use|call)|function[ -]call)`, `no endpoints found that support tool use`,
			`(tools?|tool[ -](use|calling|calls)|function[ -]call(ing|s)?)\W? (is |are )?(not supported|unsupported|not enabled)`,
			`function tools .*not supported`, `enable-auto-tool-choice`, `requires --jinja`),
		row(model.Overflow, "", "context_length_exceeded context_window_exceeded exceed_context_size_error request_too_large too_many_prompt_tokens "+
			"model_max_prompt_tokens_exceeded 1261",
			`context[ _](length|window|size|limit)`, `(prompt|input|messages?)( is| was| are)? too long`, `(input|prompt) token count`,
			`max(imum)? (prompt|model|input) length`, `prompt exceeds max`, `reduce the length`, `model token limit`, `range of input length`),
		row(model.Refused, "", "content_filter content_policy_violation data_inspection_failed invalid_prompt tool_use_failed 1301",
			`requires moderation`, `content violates`),
	}
})

// Classify makes the error for a failed reply. The status is 0 for an error
// that arrived inside a stream.
func Classify(status int, header http.Header, body []byte) *model.Error {
	var r report
	r.read(body, 0)
	e := &model.Error{Status: status, RetryAfter: retryAfter(header)}
	e.Message = cmp.Or(text.Line(strings.Join(r.sentences, ": "), 400), http.StatusText(status), text.Line(string(body), 400))
	c, known := r.class()
	switch {
	case status == http.StatusRequestEntityTooLarge:
		e.Failure = model.Overflow
	case status == http.StatusTooManyRequests && c.failure == model.Overflow: // a limit on tokens a minute
		e.Failure = model.Transient
	case known:
		e.Failure = c.failure
		e.Cause = c.cause
	default:
		e.Failure, e.Cause = byStatus(status, header.Get("X-Should-Retry"), r.codes)
	}
	return e
}

func byStatus(status int, shouldRetry string, codes []string) (model.Failure, model.Cause) {
	invalid := slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(code, "invalid") })
	switch {
	case shouldRetry == "true":
		return model.Transient, ""
	case status == http.StatusUnauthorized:
		return model.Denied, model.WrongKey
	case status == http.StatusPaymentRequired:
		return model.Denied, model.NoCredit
	case status == http.StatusBadRequest, status == http.StatusUnprocessableEntity, status == http.StatusUnsupportedMediaType, status == 0 && invalid:
		return model.Refused, ""
	case shouldRetry == "false":
		return model.Denied, ""
	case status == 0, status >= 500, status == http.StatusRequestTimeout, status == http.StatusConflict, status == http.StatusTooManyRequests:
		return model.Transient, ""
	}
	return model.Denied, ""
}

// A report is what an error's body says. It leaves out the fields in which
// providers echo the request or the reply, whose words could be anyone's.
type report struct {
	codes     []string // in lower case
	sentences []string
}

func (r *report) class() (class, bool) {
	for _, c := range classes() {
		if slices.ContainsFunc(r.codes, func(code string) bool { return slices.Contains(c.codes, code) }) {
			return c, true
		}
	}
	said := strings.ToLower(text.Head(strings.Join(r.sentences, ": "), 4096))
	for _, c := range classes() {
		if c.words.MatchString(said) {
			return c, true
		}
	}
	return class{}, false
}

// read gathers from the many shapes of body, which gateways nest in one another.
func (r *report) read(body []byte, depth int) {
	const maxDepth = 8
	body = bytes.TrimSpace(body)
	if len(body) == 0 || depth > maxDepth || body[0] == '<' { // a proxy's HTML page
		return
	}
	var (
		sentence string
		list     []json.RawMessage
		object   struct {
			Code, Type, Reason                                  json.RawMessage
			Message, Msg, Error, Detail, Details, Metadata, Raw json.RawMessage
		}
	)
	switch {
	case json.Unmarshal(body, &sentence) == nil:
		r.read([]byte(sentence), depth+1)
	case json.Unmarshal(body, &list) == nil:
		for _, inner := range list[:min(len(list), 4)] {
			r.read(inner, depth+1)
		}
	case json.Unmarshal(body, &object) == nil:
		for _, code := range []json.RawMessage{object.Code, object.Type, object.Reason} {
			r.codes = append(r.codes, strings.ToLower(strings.Trim(string(code), `"`)))
		}
		for _, inner := range []json.RawMessage{object.Message, object.Msg, object.Error, object.Detail, object.Details, object.Metadata, object.Raw} {
			r.read(inner, depth+1)
		}
	case !slices.Contains(r.sentences, string(body)):
		r.sentences = append(r.sentences, string(body))
		_, linkedCode, _ := strings.Cut(string(body), "error-code#")
		r.codes = append(r.codes, strings.TrimRight(linkedCode, ". "))
	}
}

func retryAfter(header http.Header) time.Duration {
	const longest = 24 * 60 * 60
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil && ms > 0 {
		return time.Duration(min(ms, longest*1000) * float64(time.Millisecond))
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, longest) * float64(time.Second))
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
