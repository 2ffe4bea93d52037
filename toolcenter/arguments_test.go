package toolcenter

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// received returns what a tool with that schema is given for the input.
func received(t *testing.T, schema, input string) string {
	c := New(Options{})
	c.Set("test", Tool{Name: "probe", Schema: json.RawMessage(schema), Run: func(_ context.Context, call Call) (Result, error) {
		return Text("%s", call.Input), nil
	}})
	result := c.Call(t.Context(), Call{Name: "probe", Input: json.RawMessage(input), Caller: Caller{Role: Member}})
	if result.IsError {
		return "refused"
	}
	return result.Text
}

func TestQuotedArgumentsAreConvertedWhereThereIsNoDoubt(t *testing.T) {
	const schema = `{"type":"object","$defs":{"point":{"type":"object","properties":{"x":{"type":"number"}}}},"properties":{
		"n":{"type":"integer"},"b":{"type":"boolean"},"list":{"type":"array","items":{"type":"integer"}},"s":{"type":"string"},
		"either":{"type":["string","number"]},"maybe":{"anyOf":[{"type":"integer"},{"type":"null"}]},"free":{},
		"point":{"$ref":"#/$defs/point"},"level":{"enum":[1,2]}}}`
	for input, want := range map[string]string{
		`{"b":"true","list":"[1]","n":"5"}`:         `{"b":true,"list":[1],"n":5}`,
		`{"b":"False","list":["1"," 2"]}`:           `{"b":false,"list":[1,2]}`,
		`{"n":"7234567890123456789"}`:               `{"n":7234567890123456789}`,
		`{"either":"5","free":"5","n":"5","s":"5"}`: `{"either":"5","free":"5","n":5,"s":"5"}`,
		`{"level":"2","maybe":"3"}`:                 `{"level":2,"maybe":3}`,
		`{"point":"{\"x\":\"1.5\"}"}`:               `{"point":{"x":1.5}}`,
		`{"maybe":null,"n":"5"}`:                    `{"maybe":null,"n":5}`,
		`{"n":"5","s":null}`:                        `{"n":5}`,
		`{"n":"5.5"}`:                               "refused",
		`{"n":"007"}`:                               "refused",
		`{"n":"true"}`:                              "refused",
		`{"b":"1"}`:                                 "refused",
		`{"list":"1,2"}`:                            "refused",
	} {
		if got := received(t, schema, input); got != want {
			t.Errorf("%s became %s, want %s", input, got, want)
		}
	}
}

func TestASchemaWithoutEndIsLeftToItsServer(t *testing.T) {
	var doubling []string
	for i := range 60 {
		doubling = append(doubling, fmt.Sprintf(`"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]}`, i, i+1))
	}
	for _, schema := range []string{
		`{"$ref":"#"}`,
		`{"$REF":"#"}`,
		`{"allOf":[{"not":{"$ref":"#"}}]}`,
		`{"dependentSchemas":{"a":{"$ref":"#"}}}`,
		`{"properties":{"a":{"$ref":"#/properties/a"}}}`,
		`{"$anchor":"me","$ref":"#me"}`,
		`{"$dynamicAnchor":"me","$dynamicRef":"#me"}`,
		`{"properties":{"a":{"$id":"https://example.com/a","$ref":"#"}}}`,
		`{"$ref":"#/$defs/d0","$defs":{` + strings.Join(doubling, ",") + `,"d60":{}}}`,
	} {
		if got := received(t, schema, `{"a":1}`); got != `{"a":1}` {
			t.Errorf("%.60s: got %s", schema, got)
		}
	}
	const tree = `{"type":"object","properties":{"n":{"type":"number"},"child":{"$ref":"#"}}}`
	if got := received(t, tree, `{"child":{"child":{"n":"x"}}}`); got != "refused" {
		t.Errorf("a schema that recurses through a property is not checked: %s", got)
	}
}
