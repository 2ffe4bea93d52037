// Package model is the contract between the agent and a language model. It does
// no I/O; each provider has a package below it.
package model

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/parley/parley/sessions"
)

// A Provider is one model. It is safe for concurrent use.
type Provider interface {
	// Generate makes one attempt at the next assistant message; the caller
	// retries. It passes the reply's text so far to onText as it grows. Apart
	// from ctx's own, its errors are of type [*Error]. An attempt that failed
	// may still have a Usage.
	Generate(ctx context.Context, req Request, onText func(soFar string)) (Response, error)
}

// A Request is a prompt. Messages alternate, starting and ending with the
// user's, and each tool call has its result at the start of the next message.
type Request struct {
	System   string
	Messages []sessions.Message
	Tools    []Tool
	// NoCalls asks for an answer that uses none of the tools.
	NoCalls bool
	// Turn is the same for every request of a turn, and ends with it. It is
	// nil for a request that stands alone.
	Turn context.Context
}

// A Tool is what the model is told about a tool.
type Tool struct {
	Name, Description string
	Schema            json.RawMessage
}

// A Response is the assistant's message. A tool call's Input is as the model
// wrote it, and may not be valid JSON.
type Response struct {
	Content sessions.Content
	Usage   sessions.Usage
	// Cut means that the output limit ended the message.
	Cut bool
	// Filtered means that the provider's content filter ended it.
	Filtered bool
	// Prepaid means that it is the rest of an earlier response, whose Usage covered it.
	Prepaid bool
	Bill    Bill
}

// A Bill is what a provider says of a call's cost, beyond its Usage.
type Bill struct {
	// CacheWrites is the part of the input that was written to a cache.
	CacheWrites int
	// Dollars is the provider's own figure, if Stated.
	Dollars float64
	Stated  bool
	// Continued means that the call goes on from the turn's last one, and that a stated figure covers both.
	Continued bool
	// Model is the one that answered, where an alias was asked for.
	Model string
}

// Options configure a provider that is reached over HTTP.
type Options struct {
	BaseURL, APIKey, Model string
	// Vendor is the name of a preset, which selects its quirks.
	Vendor          string
	MaxOutputTokens int
	// Stall is how long the provider may be silent. The default is two minutes.
	Stall   time.Duration
	Headers map[string]string
	// Extra is added to each request's body.
	Extra map[string]json.RawMessage
}

// A Failure says what might mend an [Error].
type Failure int

// The kinds of failure.
const (
	Transient Failure = iota // waiting: an outage, a rate limit or a stall
	Overflow                 // a shorter prompt
	Refused                  // a different prompt
	Denied                   // the operator: a wrong key, model name or address, or no credit
)

// A Cause says why a request was [Denied].
type Cause string

// The causes that providers name.
const (
	WrongKey     Cause = "wrong key"
	NoCredit     Cause = "no credit"
	UnknownModel Cause = "unknown model"
	NoTools      Cause = "no tools" // the same request without tools may work
)

// An Error is a failed attempt.
type Error struct {
	Failure Failure
	// Cause is set if the failure is Denied and the provider said why.
	Cause Cause
	// Status is the HTTP status, if there was one.
	Status  int
	Message string
	// RetryAfter is the wait that the provider asked for, if it did.
	RetryAfter time.Duration
}

func (e *Error) Error() string {
	if e.Status == 0 {
		return e.Message
	}
	return fmt.Sprintf("HTTP %d: %s", e.Status, e.Message)
}
