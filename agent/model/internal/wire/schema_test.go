package wire

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/parley/parley/agent/model"
)

func object(property string) string { return `{"properties":{"a":` + property + `},"type":"object"}` }

// An empty wide means that the tool is set aside, and an empty narrow the same as wide.
var schemas = []struct{ name, in, wide, narrow string }{
	{"none", ``, `{"properties":{},"type":"object"}`, ""},
	{"no properties", `{"$schema":"x","type":"object","additionalProperties":false}`, `{"properties":{},"type":"object"}`, ""},
	{"a union at the root", `{"oneOf":[{"properties":{"a":{"type":"string","const":"x"}},"required":["a"]},{"properties":{"a":{"type":"string","const":"y"}}}]}`,
		object(`{"enum":["x","y"],"type":"string"}`), ""},
	{"allOf", `{"allOf":[{"properties":{"a":{"type":"string"}}},{"required":["a","gone"]}]}`,
		`{"properties":{"a":{"type":"string"}},"required":["a"],"type":"object"}`, ""},
	{"items by reference", `{"properties":{"a":{"type":"array","items":{"$ref":"#/$defs/n~1m"}}},"$defs":{"n/m":{"type":"integer"}}}`,
		object(`{"items":{"type":"integer"},"type":"array"}`), ""},
	{"recursion", `{"properties":{"a":{"$ref":"#/$defs/n"}},"$defs":{"n":{"properties":{"a":{"$ref":"#/$defs/n"}}}}}`, object(object(`{"type":"object"}`)), ""},
	{"no items", object(`{"type":"array"}`), object(`{"items":{},"type":"array"}`), object(`{"items":{"type":"string"},"type":"array"}`)},
	{"nullable", object(`{"anyOf":[{"type":["string","null"]},{"type":"null"}]}`), object(`{"type":"string"}`), ""},
	{"a union", object(`{"oneOf":[{"type":"string"},{"type":"number"}]}`), object(`{"anyOf":[{"type":"string"},{"type":"number"}]}`), object(`{"type":"string"}`)},
	{"an enum of numbers", object(`{"enum":[1,2]}`), object(`{"enum":[1,2]}`), object(`{"description":"One of [1,2].","type":"number"}`)},
	{"malformed keywords", object(`{"type":"String","minimum":"0","maxLength":-1,"required":true,"pattern":"\\p{L}","format":1}`), object(`{"type":"string"}`), ""},
	{"a pattern", object(`{"type":"string","pattern":"^a+$"}`), object(`{"pattern":"^a+$","type":"string"}`), object(`{"type":"string"}`)},
	{"not an object", `{"type":"string"}`, "", ""},
	{"not JSON", `{`, "", ""},
	{"a remote reference", object(`{"$ref":"other.json"}`), "", ""},
	{"a long text that references repeat", `{"properties":{"a":{"anyOf":[` + strings.Repeat(`{"$ref":"#/$defs/d"},`, 9000) +
		`{}]}},"$defs":{"d":{"description":"` + strings.Repeat("x", 1<<20) + `"}}}`, "", ""},
	{"unions without end", strings.Repeat(`{"allOf":[`, 4000) + `{}` + strings.Repeat(`]}`, 4000), "", ""},
	{"references that multiply", multiplying(), "", ""},
}

func multiplying() string {
	var defs strings.Builder
	for i := range 40 {
		fmt.Fprintf(&defs, `"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	return `{"$ref":"#/$defs/d0","$defs":{` + defs.String() + `"d40":{}}}`
}

func TestSchemasAreAdaptedOrSetAsideAlone(t *testing.T) {
	for _, c := range schemas {
		if c.narrow == "" {
			c.narrow = c.wide
		}
		for narrow, want := range map[bool]string{false: c.wide, true: c.narrow} {
			tools := (&Schemas{Narrow: narrow}).Adapt([]model.Tool{{Name: "good"}, {Name: "t", Schema: []byte(c.in)}})
			got := ""
			if len(tools) == 2 {
				got = string(tools[1].Schema)
			}
			if got != want || tools[0].Name != "good" {
				t.Errorf("%s, narrow %v:\ngot  %s\nwant %s", c.name, narrow, got, want)
			}
		}
	}
}

func TestOddArgumentNamesAreSetAsideOnlyWhereRefused(t *testing.T) {
	tools := []model.Tool{{Name: "t", Schema: []byte(`{"properties":{"$filter":{"type":"string"}}}`)}}
	if kept, strict := new(Schemas).Adapt(tools), (&Schemas{PlainNames: true}).Adapt(tools); len(kept) != 1 || len(strict) != 0 {
		t.Errorf("kept %v, and with plain names %v", kept, strict)
	}
}

func FuzzSchemas(f *testing.F) {
	for _, c := range schemas {
		f.Add(c.in, false)
		f.Add(c.in, true)
	}
	f.Fuzz(func(t *testing.T, in string, narrow bool) {
		out, err := (&Schemas{Narrow: narrow}).adapt([]byte(in))
		if err != nil {
			return
		}
		var root node
		if json.Unmarshal(out, &root) != nil || root["type"] != "object" || root["properties"] == nil || root["anyOf"] != nil {
			t.Fatalf("the root of %s is no plain object", out)
		}
		var check func(value any)
		check = func(value any) {
			n, ok := value.(node)
			if !ok {
				return
			}
			_, typed := n["type"].(string)
			if n["$ref"] != nil || n["oneOf"] != nil || n["allOf"] != nil || n["type"] == "array" && n["items"] == nil || narrow && (!typed || n["anyOf"] != nil) {
				t.Fatalf("%v in %s would be refused", n, out)
			}
			properties, _ := n["properties"].(node)
			for _, property := range properties {
				check(property)
			}
			for _, child := range append(list(n["anyOf"]), n["items"], n["additionalProperties"]) {
				check(child)
			}
		}
		check(root)
	})
}
