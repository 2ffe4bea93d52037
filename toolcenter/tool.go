// Package toolcenter is the registry of tools and the one path by which any of them is called: visibility,
// validation, policy, approval, timeout, size cap and audit. It does no I/O but through its tools and its
// [Options].
package toolcenter

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
)

// Risk selects the default decision for a tool; see [Center.Decide].
type Risk int

// The kinds of risk.
const (
	Ordinary    Risk = iota
	Destructive      // deletes or shares
	Unconfined       // runs commands on the host
	Privileged       // needs an owner's approval
	Plumbing         // only serves other tools, so whoever has those has it
)

// Listing says how a tool is first shown to the model.
type Listing int

// The kinds of listing.
const (
	Loaded   Listing = iota // with its full schema
	Stub                    // by name, until load_tools brings it in
	Unlisted                // not at all, until something loads it
)

// A Tool is something a model or an MCP client can call.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of the input object.
	Schema  json.RawMessage
	Risk    Risk
	Listing Listing
	// ReadOnly tools may run side by side. Built-in ones are also repeated after a crash.
	ReadOnly bool
	// Personal tools use the caller's own credentials, so their results are
	// kept from other people's turns.
	Personal bool
	// Server is the MCP server that the tool comes from, or "" if it is built in.
	Server string
	// Instructions are what that server says about using its tools. The model
	// has them for as long as it has the schema of one.
	Instructions string
	// StandsFor, if set with Person, is the prefix of their tools that are not known yet. It gets those calls.
	StandsFor string
	// Timeout, if set, replaces the default.
	Timeout time.Duration

	// Channels, Conversation, Person and Offered narrow who sees the tool, if set.
	// Offered must not block.
	Channels     []string
	Conversation string
	Person       string
	Offered      func(Caller) bool
	// RiskOf, if set, replaces Risk. It gets one call's valid input, or nil to
	// decide whether the tool is listed.
	RiskOf func(input json.RawMessage) Risk
	// Subject, if set, says what a call would act on where its input is only an
	// id, for whoever is asked to agree. An error stops the call.
	Subject func(ctx context.Context, call Call) (string, error)

	// Run may be called concurrently, and must return soon after ctx ends. An
	// error or a panic becomes a result that the model can read.
	Run func(ctx context.Context, call Call) (Result, error)
}

// RiskFor returns the risk of a call with that input, or of the tool as such for nil.
func (t *Tool) RiskFor(input json.RawMessage) Risk {
	if t.RiskOf != nil {
		return t.RiskOf(input)
	}
	return t.Risk
}

// A Call is one use of a tool.
type Call struct {
	Name   string
	Input  json.RawMessage
	Caller Caller

	// Unreadable, if set, says why the arguments could not be read. The call is audited and not run.
	Unreadable string
	// Request is the message that the turn is answering, if there is one.
	Request string
	// Turn ends when the turn that made the call does. It defaults to the call itself.
	Turn context.Context
	// Begin, if set, runs when all checks have passed. An error stops the call.
	Begin func() error
	// Progress shows the caller a short line. Tools always find it set.
	Progress func(line string)
	// Ask puts a question to the caller, and stops the tool's clock meanwhile.
	// The center sets it.
	Ask func(ctx context.Context, text string, options []string) (answer string, err error)
}

// A Result is what a call gave.
type Result struct {
	Text    string
	IsError bool
	// Structured is the result as JSON, if the tool has one. The model gets it
	// after Text, unless Text repeats it.
	Structured json.RawMessage
	// Media are images and other files that came with the result.
	Media []Media

	// Send lists workspace files to give to the person.
	Send []string
	// Load lists tools whose schemas the model should have from now on.
	Load []string
	// EndTurn, if set, ends the turn with these words.
	EndTurn string
	// Personal keeps the result from other people's turns. A personal tool's always is.
	Personal bool
}

// Media is a file in a result.
type Media struct {
	Type string
	// URI is set if the file is an MCP resource.
	URI  string
	Data []byte
}

// Text makes a result of formatted text.
func Text(format string, args ...any) Result { return Result{Text: fmt.Sprintf(format, args...)} }

func failure(format string, args ...any) Result {
	return Result{Text: fmt.Sprintf(format, args...), IsError: true}
}

// Typed completes a tool from a function: the schema is derived from the
// struct In, and run gets the input decoded. A field's `jsonschema` tag is its
// description and its `enum` tag a space-separated list of values; fields
// without omitempty are required. It panics if In has no schema.
func Typed[In any](t Tool, run func(ctx context.Context, call Call, in In) (Result, error)) Tool {
	if t.Schema == nil {
		t.Schema = schemaOf(t.Name, reflect.TypeFor[In]())
	}
	t.Run = func(ctx context.Context, call Call) (Result, error) {
		var in In
		if err := json.Unmarshal(call.Input, &in); err != nil {
			return Result{}, fmt.Errorf("the arguments do not fit the schema: %w", err)
		}
		return run(ctx, call, in)
	}
	return t
}

func schemaOf(tool string, input reflect.Type) json.RawMessage {
	var encoded []byte
	schema, err := jsonschema.ForType(input, &jsonschema.ForOptions{
		TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[json.RawMessage](): {}},
	})
	if err == nil {
		tidy(schema)
		for _, f := range reflect.VisibleFields(input) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			for value := range strings.FieldsSeq(f.Tag.Get("enum")) {
				schema.Properties[name].Enum = append(schema.Properties[name].Enum, value)
			}
		}
		encoded, err = json.Marshal(schema)
	}
	if err != nil {
		panic(fmt.Sprintf("toolcenter: the input of %s has no schema: %v", tool, err))
	}
	return encoded
}

// tidy drops the "null" that Go's slices and pointers bring into a schema.
func tidy(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	if len(s.Types) == 2 && s.Types[0] == "null" {
		s.Type = s.Types[1]
		s.Types = nil
	}
	tidy(s.Items)
	for _, property := range s.Properties {
		tidy(property)
	}
}
