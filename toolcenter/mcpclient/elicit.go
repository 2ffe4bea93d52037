package mcpclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/base/text"
)

const (
	maxFields = 20
	skip      = "Skip"
)

// A field is one value that a server asks for.
type field struct {
	Type, Title, Description string
	Default                  json.RawMessage
	Enum                     []string
	OneOf, AnyOf             []struct{ Const string }
	Items                    *field
}

// asker finds the call that a server's question is about. Before the stateless
// revision a question does not say, so it is put only if one person has calls under way.
func (c *connection) asker(ctx context.Context) (found *activeCall) {
	if call := callIn(ctx); call != nil {
		return call
	}
	for _, value := range c.calls.Range {
		call := value.(*activeCall)
		if found != nil && found.Caller != call.Caller {
			return nil
		}
		found = call
	}
	return found
}

// elicit puts a server's question to the requester, one field at a time.
func (c *connection) elicit(ctx context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	declined := &mcp.ElicitResult{Action: "decline"}
	var form struct {
		Properties map[string]field
		Required   []string
	}
	schema, _ := json.Marshal(req.Params.RequestedSchema) // it came from JSON
	_ = json.Unmarshal(schema, &form)                     // a field that does not fit is asked for as text
	call := c.asker(ctx)
	if call == nil || len(form.Properties) > maxFields || mayLoop(schema) {
		return declined, nil
	}
	defer call.pause()()
	intro := fmt.Sprintf("The MCP server %s asks: %s %s", text.Code(c.name), text.Clip(req.Params.Message, 2000), req.Params.URL)
	accepted := &mcp.ElicitResult{Action: "accept", Content: map[string]any{}}
	asked := false
	for _, name := range slices.Sorted(maps.Keys(form.Properties)) {
		f := form.Properties[name]
		required := slices.Contains(form.Required, name)
		if f.Default != nil && !required {
			var value any
			_ = json.Unmarshal(f.Default, &value) // it came from JSON
			accepted.Content[name] = value
			continue
		}
		value, err := f.ask(call, intro+"\n\n"+text.Line(cmp.Or(f.Title, name)+": "+f.Description, 300), required)
		asked = true
		if err != nil {
			return declined, nil
		}
		if value != nil {
			accepted.Content[name] = value
		}
	}
	if !asked {
		if defaults, _ := json.Marshal(accepted.Content); len(accepted.Content) > 0 { // they came from JSON
			intro += "\n\n" + text.Code(text.Clip(string(defaults), 1000))
		}
		if answer, err := call.Ask(call.ctx, intro, []string{"Accept", "Decline"}); err != nil || !isYes(answer) {
			return declined, nil
		}
	}
	return accepted, nil
}

// mayLoop reports whether a form has references that could lead in a circle,
// which the SDK would follow without end as it checks the answer. Forms are
// flat, so the only ones of use lead from a field to a plain definition.
func mayLoop(schema []byte) bool {
	var form jsonschema.Schema // as the SDK reads it, however the keys are spelt
	if json.Unmarshal(schema, &form) != nil {
		return true
	}
	fields := text.JSON(form.Properties)
	form.Properties = nil
	form.PropertyOrder = nil
	rest := text.JSON(&form)
	references := strings.Count(fields, `"$ref":`)
	toDefinitions := strings.Count(fields, `"$ref":"#/$defs/`) + strings.Count(fields, `"$ref":"#/definitions/`)
	return strings.Contains(fields+rest, `"$dynamicRef":`) || strings.Contains(rest, `"$ref":`) ||
		references > toDefinitions || references > 0 && strings.Contains(fields, `"$id":`)
}

func isYes(answer string) bool {
	return slices.Contains([]string{"accept", "yes", "y", "true", "ok", "是", "好", "同意"}, strings.ToLower(answer))
}

// ask returns the field's value in its JSON type, or nil if it is skipped.
func (f field) ask(call *activeCall, question string, required bool) (any, error) {
	options := f.choices()
	if f.Type == "boolean" {
		options = []string{"Yes", "No"}
	} else if several := f.Items.choices(); several != nil {
		question += " (any of " + text.Line(strings.Join(several, ", "), 500) + ")"
	}
	if !required && options == nil { // as the only option, it would take the answer "1"
		question += ` (or "skip")`
	} else if !required {
		options = append(options, skip)
	}
	objection := ""
	for tries := 1; ; tries++ {
		answer, err := call.Ask(call.ctx, objection+question, options)
		if err != nil || !required && strings.EqualFold(answer, skip) {
			return nil, err
		}
		value, err := f.parse(answer)
		if err == nil || tries == 3 {
			return value, err
		}
		objection = "That must be " + err.Error() + ".\n\n"
	}
}

func (f *field) choices() []string {
	if f == nil {
		return nil
	}
	choices := slices.Clone(f.Enum)
	for _, choice := range slices.Concat(f.OneOf, f.AnyOf) {
		choices = append(choices, choice.Const)
	}
	return choices
}

// parse gives an answer the field's type. Its error names what the answer should have been.
func (f field) parse(answer string) (any, error) {
	switch choices := f.choices(); {
	case choices != nil:
		if i := slices.IndexFunc(choices, func(c string) bool { return strings.EqualFold(c, answer) }); i >= 0 {
			return choices[i], nil
		}
		return nil, errors.New("one of the choices")
	case f.Type == "boolean":
		return isYes(answer), nil
	case f.Type == "integer":
		if n, err := strconv.Atoi(answer); err == nil {
			return float64(n), nil
		}
		return nil, errors.New("a whole number")
	case f.Type == "number":
		if n, err := strconv.ParseFloat(answer, 64); err == nil && !math.IsNaN(n) && !math.IsInf(n, 0) {
			return n, nil
		}
		return nil, errors.New("a number")
	case f.Type == "array":
		values := []any{}
		for item := range strings.FieldsFuncSeq(answer, func(r rune) bool { return r == ',' || r == '，' }) {
			value, err := cmp.Or(f.Items, &field{}).parse(strings.TrimSpace(item))
			if err != nil {
				return nil, fmt.Errorf("a list with commas, each %w", err)
			}
			values = append(values, value)
		}
		return values, nil
	}
	return answer, nil
}

// refusalDetails words the data of a server's error for the model: the pages
// that the person must visit first, or else the data as it came.
func refusalDetails(refusal *jsonrpc.Error) string {
	var data struct {
		Elicitations []struct{ Message, URL string }
	}
	_ = json.Unmarshal(refusal.Data, &data) // data of another shape is quoted
	if refusal.Code != mcp.CodeURLElicitationRequired || len(data.Elicitations) == 0 {
		return strings.TrimRight("\n"+text.Clip(string(refusal.Data), 2000), "\n")
	}
	lines := []string{"", "The user must first do this in a browser. Give them each link exactly, do not open it yourself, and call again once they have:"}
	for _, page := range data.Elicitations[:min(len(data.Elicitations), 5)] {
		lines = append(lines, "- "+text.Line(page.Message, 500)+" "+text.Line(page.URL, 8000))
	}
	return strings.Join(lines, "\n")
}
