package toolcenter

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

// validate returns the input in the one form that is shown, approved and run: no
// repeated keys, and none of the slips that the schema leaves no doubt about.
func (e *entry) validate(input json.RawMessage, maxDepth int) (json.RawMessage, error) {
	if text.JSONDepth(input) > maxDepth {
		return nil, fmt.Errorf("the arguments nest deeper than the limit of %d (limits.jsonDepth)", maxDepth)
	}
	arguments := map[string]any{}
	if s := string(bytes.TrimSpace(input)); s != "" && s != "null" {
		value, _ := decodeExactly(s)
		object, isObject := value.(map[string]any)
		if !isObject {
			return nil, errors.New("the arguments are not a JSON object")
		}
		arguments = object
	}
	schema := e.schema()
	canonical, err := schema.check(arguments)
	if err == nil || schema == nil {
		return canonical, err
	}
	schema.unquote(arguments, []any{schema.root}, maxDepth)
	canonical, err = schema.check(arguments)
	if err == nil {
		return canonical, nil
	}
	// Models write null for what they leave out.
	maps.DeleteFunc(arguments, func(_ string, value any) bool { return value == nil })
	return schema.check(arguments)
}

// decodeExactly reads JSON whose numbers keep their digits.
func decodeExactly(s string) (value any, ok bool) {
	decoder := json.NewDecoder(strings.NewReader(s))
	decoder.UseNumber()
	if !json.Valid([]byte(s)) || decoder.Decode(&value) != nil {
		return nil, false
	}
	return value, true
}

// check encodes the arguments, if they are valid. A nil schema takes any,
// and so does one that would take too long over them.
func (s *inputSchema) check(arguments map[string]any) (json.RawMessage, error) {
	encoded := json.RawMessage(text.ReadableJSON(arguments, ""))
	if s == nil || s.refers && !s.affordable(arguments, []any{s.root}) {
		return encoded, nil
	}
	var plain any // the validator knows no json.Number
	if err := json.Unmarshal(encoded, &plain); err != nil {
		return nil, err
	}
	if err := s.validator.Validate(plain); err != nil {
		return nil, fmt.Errorf("the arguments are invalid: %w", err)
	}
	return encoded, nil
}

// unquote turns "5", "true" and "[1]" into what they spell, wherever the
// schemas take that and no string. It changes lists and objects in place.
func (s *inputSchema) unquote(value any, schemas []any, depth int) any {
	options := s.applied(schemas, unions)
	if quoted, ok := value.(string); ok {
		value = spelt(quoted, options, depth)
	}
	switch v := value.(type) {
	case map[string]any:
		for key := range v {
			v[key] = s.unquote(v[key], propertySchemas(options, key), depth-1)
		}
	case []any:
		var items []any
		for _, option := range options {
			items = append(items, option["items"], option["prefixItems"])
		}
		for i := range v {
			v[i] = s.unquote(v[i], items, depth-1)
		}
	}
	return value
}

func propertySchemas(options []node, key string) (schemas []any) {
	for _, option := range options {
		properties, _ := option["properties"].(node)
		schema, named := properties[key]
		if !named {
			schema = option["additionalProperties"]
		}
		schemas = append(schemas, schema)
	}
	return schemas
}

// spelt returns the value that a string spells, or the string if it may be meant as one.
func spelt(quoted string, options []node, depth int) any {
	var allowed []string
	for _, option := range options {
		allowed = append(allowed, typesOf(option)...)
	}
	spelling := strings.TrimSpace(quoted)
	if lower := strings.ToLower(spelling); lower == "true" || lower == "false" {
		spelling = lower
	}
	if slices.Contains(allowed, "string") || text.JSONDepth([]byte(spelling)) > depth {
		return quoted
	}
	value, ok := decodeExactly(spelling)
	if !ok || !slices.Contains(allowed, typeName(value)) {
		return quoted
	}
	return value
}

// typesOf returns the types that one schema names itself. An integer counts as a number.
func typesOf(schema node) (types []string) {
	named, _ := schema["type"].([]any)
	for _, kind := range append(slices.Clip(named), schema["type"]) {
		if name, ok := kind.(string); ok {
			types = append(types, strings.Replace(name, "integer", "number", 1))
		}
	}
	values, _ := schema["enum"].([]any)
	if constant, ok := schema["const"]; ok {
		values = []any{constant}
	}
	for _, value := range values {
		types = append(types, typeName(value))
	}
	delegates := slices.ContainsFunc([]string{"$ref", "allOf", "anyOf", "oneOf"}, func(keyword string) bool { return schema[keyword] != nil })
	if len(types) == 0 && !delegates {
		return []string{"string"} // it takes anything
	}
	return types
}

func typeName(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case float64, json.Number:
		return "number"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "string"
}
