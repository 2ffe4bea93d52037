package toolcenter

import (
	"bytes"
	"encoding/json"
	"testing"
)

// A server writes the schema and a model the arguments. What is taken is an object
// that is taken again unchanged, so that what a person approves is what runs.
func FuzzArguments(f *testing.F) {
	f.Add(`{"type":"object","properties":{"n":{"type":"integer"},"l":{"type":"array","items":{"enum":[1,true]}}}}`, `{"n":"5","l":"[\"True\"]","n":"6","x":null}`)
	f.Add(`{"$defs":{"a/b":{"anyOf":[{"$ref":"#"},{"type":"null"}]}},"additionalProperties":{"$ref":"#/$defs/a~1b"},"required":["a"]}`, `{"a":{"a":null}}`)
	f.Add(`{"patternProperties":{"^a":{"if":{"const":1},"then":{"$ref":"#"}}},"dependentSchemas":{"a":{"not":{}}}}`, `{"ab":12345678901234567890}`)
	f.Fuzz(func(t *testing.T, schema, input string) {
		compiled := compileSchema(json.RawMessage(schema))
		e := &entry{schema: func() *inputSchema { return compiled }}
		taken, err := e.validate(json.RawMessage(input), 20)
		if err != nil {
			return
		}
		again, err := e.validate(taken, 20)
		if err != nil || !bytes.Equal(again, taken) || !json.Valid(taken) || taken[0] != '{' {
			t.Fatalf("%s is taken, and then gives %s (%v)", taken, again, err)
		}
	})
}
