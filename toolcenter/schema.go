package toolcenter

import (
	"bytes"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/parley/parley/internal/base/text"
)

// maxApplied bounds the schemas that may apply to one value. References that
// loop, or that double at each step, would otherwise never let validation end.
const maxApplied = 5000

// An inputSchema is a tool's schema, ready to judge arguments.
type inputSchema struct {
	validator *jsonschema.Resolved
	root      node
	refers    bool // it has a reference, and so may recur
}

// A node is one schema. It is plain JSON, since a reference may point anywhere in it.
type node = map[string]any

// compileSchema returns nil for a schema that cannot be used safely. The tool's
// own server then judges the input.
func compileSchema(raw json.RawMessage) *inputSchema {
	var parsed jsonschema.Schema
	if json.Unmarshal(raw, &parsed) != nil {
		return nil
	}
	s := &inputSchema{}
	understood, err := json.Marshal(&parsed) // what the validator will see, however the keys were spelt
	if err != nil || json.Unmarshal(understood, &s.root) != nil || !s.terminates(s.root, true) {
		return nil
	}
	s.refers = bytes.Contains(understood, []byte(`"$ref"`))
	s.validator, err = parsed.Resolve(nil)
	if err != nil {
		return nil
	}
	return s
}

// terminates reports whether every reference below a value can be followed to an end.
func (s *inputSchema) terminates(value any, isRoot bool) bool {
	switch v := value.(type) {
	case []any:
		return !slices.ContainsFunc(v, func(inner any) bool { return !s.terminates(inner, false) })
	case node:
		_, dynamic := v["$dynamicRef"].(string)
		_, rebased := v["$id"].(string)
		ref, refers := v["$ref"].(string)
		if dynamic || refers && (s.target(ref) == nil || len(s.applied(v, allApplicators)) > maxApplied) {
			return false
		}
		if rebased && !isRoot && strings.Contains(text.JSON(v), `"$ref"`) { // they would mean something else
			return false
		}
		for _, inner := range v {
			if !s.terminates(inner, false) {
				return false
			}
		}
	}
	return true
}

// affordable reports whether few enough schemas apply to each part of a value.
// A schema that recurs through two alternatives doubles them at every level.
func (s *inputSchema) affordable(value any, schemas []any) bool {
	options := s.applied(schemas, allApplicators)
	if len(options) > maxApplied {
		return false
	}
	switch v := value.(type) {
	case map[string]any:
		forAny := subschemasOf(options, "patternProperties", "unevaluatedProperties", "propertyNames")
		for key, inner := range v {
			if !s.affordable(inner, append(propertySchemas(options, key), forAny...)) {
				return false
			}
		}
	case []any:
		forAny := subschemasOf(options, "items", "prefixItems", "additionalItems", "unevaluatedItems", "contains")
		return !slices.ContainsFunc(v, func(inner any) bool { return !s.affordable(inner, forAny) })
	}
	return true
}

func subschemasOf(schemas []node, keywords ...string) (list []any) {
	for _, schema := range schemas {
		for _, keyword := range keywords {
			list = append(list, subschemas(schema, keyword)...)
		}
	}
	return list
}

// Applicators are the keywords whose schemas apply to the same value as their parent.
var (
	unions         = []string{"allOf", "anyOf", "oneOf"}
	allApplicators = slices.Concat(unions, []string{"not", "if", "then", "else", "dependentSchemas", "dependencies"})
)

// applied returns a schema and those that its references and the keywords bring
// in. It stops once there are more than maxApplied.
func (s *inputSchema) applied(schema any, keywords []string) (found []node) {
	for queue := []any{schema}; len(queue) > 0 && len(found) <= maxApplied; queue = queue[1:] {
		switch v := queue[0].(type) {
		case []any:
			queue = append(queue, v...)
		case node:
			found = append(found, v)
			if ref, ok := v["$ref"].(string); ok {
				queue = append(queue, s.target(ref))
			}
			for _, keyword := range keywords {
				queue = append(queue, subschemas(v, keyword)...)
			}
		}
	}
	return found
}

func subschemas(schema node, keyword string) (list []any) {
	byProperty, isMap := schema[keyword].(node)
	if !isMap || !strings.HasPrefix(keyword, "dependen") && keyword != "patternProperties" {
		return []any{schema[keyword]}
	}
	for _, inner := range byProperty {
		list = append(list, inner)
	}
	return list
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

// target follows a JSON pointer into the schema. It returns nil for any other reference.
func (s *inputSchema) target(ref string) any {
	pointer, err := url.PathUnescape(ref)
	steps := strings.Split(pointer, "/")
	if err != nil || steps[0] != "#" {
		return nil
	}
	var at any = s.root
	for _, step := range steps[1:] {
		switch v := at.(type) {
		case node:
			at = v[pointerEscapes.Replace(step)]
		case []any:
			i, err := strconv.Atoi(step)
			if err != nil || i < 0 || i >= len(v) {
				return nil
			}
			at = v[i]
		default:
			return nil
		}
	}
	return at
}
