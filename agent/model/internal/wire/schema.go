package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/internal/base/cache"
	"github.com/parley/parley/internal/base/text"
)

const (
	maxSchemaDepth = 24
	maxSchemaNodes = 20_000
	// maxNesting also counts references and unions, which add no depth.
	maxNesting = 200
	// maxSchemaBytes bounds the keywords, which each use of a definition copies.
	maxSchemaBytes = 4 << 20
	maxCached      = 512
	maxCachedLists = 64
)

// Schemas adapts tool schemas to what providers accept: an object at the root,
// no references, and items on every array. The zero value is ready to use.
type Schemas struct {
	// Narrow also removes unions, untyped values and all but the basic
	// keywords, which Gemini, Kimi and llama.cpp's grammars refuse.
	Narrow bool
	// PlainNames sets aside tools with an argument name that Anthropic refuses.
	PlainNames bool

	once    sync.Once
	adapted *lru.Cache[string, json.RawMessage] // nil for a schema that cannot be adapted
	lists   *lru.Cache[uint64, json.RawMessage]
}

func (s *Schemas) open() {
	s.adapted = cache.New[string, json.RawMessage](maxCached)
	s.lists = cache.New[uint64, json.RawMessage](maxCachedLists)
}

// Adapt returns the tools with adapted schemas. One that cannot be adapted is
// left out, so that it does not fail the whole request.
func (s *Schemas) Adapt(tools []model.Tool) []model.Tool {
	s.once.Do(s.open)
	usable := make([]model.Tool, 0, len(tools))
	for _, t := range tools {
		schema, known := s.adapted.Get(string(t.Schema))
		if !known {
			var err error
			schema, err = s.adapt(t.Schema)
			if err != nil {
				slog.Warn("a tool is set aside because its schema cannot be adapted", "tool", t.Name, "err", err)
			}
			s.adapted.Add(string(t.Schema), schema)
		}
		if schema != nil {
			t.Schema = schema
			usable = append(usable, t)
		}
	}
	return usable
}

var listSeed = maphash.MakeSeed()

// EncodeTools returns the adapted tools as a JSON list in a protocol's shape, or
// nil for none. Most requests have the same tools as an earlier one, and cost only a hash.
func EncodeTools[Shape any](s *Schemas, tools []model.Tool, shape func(model.Tool) Shape) json.RawMessage {
	s.once.Do(s.open)
	var hash maphash.Hash
	hash.SetSeed(listSeed)
	for _, t := range tools {
		maphash.WriteComparable(&hash, [2]string{t.Name, t.Description})
		_, _ = hash.Write(t.Schema) // which never fails
	}
	list, known := s.lists.Get(hash.Sum64())
	if known {
		return list
	}
	var shaped []Shape
	for _, t := range s.Adapt(tools) {
		shaped = append(shaped, shape(t))
	}
	if len(shaped) > 0 {
		list = json.RawMessage(text.JSON(shaped))
	}
	s.lists.Add(hash.Sum64(), list)
	return list
}

// A node is one schema. Foreign schemas follow every draft and none, so they
// are walked as plain JSON.
type node = map[string]any

type adapter struct {
	root                  node
	narrow                bool
	open                  []string // the references being expanded
	nodes, nesting, bytes int
	err                   error
}

var plainName = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)

func (s *Schemas) adapt(raw json.RawMessage) (json.RawMessage, error) {
	a := &adapter{narrow: s.Narrow}
	if err := json.Unmarshal(raw, &a.root); err != nil && len(raw) > 0 {
		return nil, err
	}
	root := a.convert(a.root, 0)
	if kind, typed := root["type"]; typed && kind != "object" {
		return nil, fmt.Errorf("its input is a %v, not an object", kind)
	}
	if a.err != nil {
		return nil, a.err
	}
	root["type"] = "object"
	if root["properties"] == nil {
		root["properties"] = node{}
	}
	for name := range root["properties"].(node) {
		if s.PlainNames && !plainName.MatchString(name) {
			return nil, fmt.Errorf("this provider takes no argument named %q", text.Clip(name, 100))
		}
	}
	delete(root, "enum")
	return json.Marshal(root)
}

var (
	basicKeywords  = []string{"type", "description", "enum", "required", "minimum", "maximum"}
	wideKeywords   = slices.Concat(basicKeywords, []string{"default", "format", "pattern", "minLength", "maxLength", "minItems", "maxItems"})
	copiedKeywords = slices.Concat(wideKeywords, []string{"const"})
	jsonTypes      = []string{"object", "array", "string", "number", "integer", "boolean", "null"}
)

func (a *adapter) convert(value any, depth int) node {
	in, _ := value.(node)
	a.nodes++
	a.nesting++
	defer func() { a.nesting-- }()
	if a.nodes > maxSchemaNodes || a.nesting > maxNesting || a.bytes > maxSchemaBytes {
		a.err = errors.New("it is too large once its references are expanded")
	}
	if a.err != nil || depth > maxSchemaDepth {
		return node{"type": "object", "properties": node{}}
	}
	out := node{}
	if ref, ok := in["$ref"].(string); ok {
		out = a.expand(ref, depth)
	}
	keywords := wideKeywords
	if a.narrow {
		keywords = basicKeywords
	}
	for _, keyword := range keywords {
		if v, ok := in[keyword]; ok && wellFormed(keyword, v) {
			out[keyword] = v
		}
	}
	if v, ok := in["const"]; ok {
		out["enum"] = []any{v}
	}
	for _, keyword := range copiedKeywords {
		if v, ok := in[keyword]; ok {
			a.bytes += len(text.JSON(v))
		}
	}
	a.children(in, out, depth)
	for _, part := range list(in["allOf"]) {
		merge(out, a.convert(part, depth), true)
		own, _ := part.(node) // it may require what another part defines
		merge(out, node{"required": own["required"]}, true)
	}
	a.union(slices.Concat(list(in["anyOf"]), list(in["oneOf"])), out, depth)
	a.settle(out, depth)
	return out
}

// wellFormed reports whether a provider that checks schemas would take a keyword's value.
func wellFormed(keyword string, value any) bool {
	number, isNumber := value.(float64)
	s, isString := value.(string)
	switch keyword {
	case "minimum", "maximum":
		return isNumber
	case "minLength", "maxLength", "minItems", "maxItems":
		return isNumber && number >= 0 && number == math.Trunc(number)
	case "format":
		return isString
	case "pattern": // only what the dialects of regular expression share
		_, err := regexp.Compile(s)
		return isString && err == nil && !strings.Contains(strings.ToLower(s), `\p`) && !strings.Contains(s, "(?<")
	}
	return value != nil
}

func (a *adapter) children(in, out node, depth int) {
	if properties, ok := in["properties"].(node); ok {
		converted := node{}
		for name, property := range properties {
			a.bytes += len(name)
			converted[name] = a.convert(property, depth+1)
		}
		merge(out, node{"properties": converted}, false)
	}
	if tuple := slices.Concat(list(in["prefixItems"]), list(in["items"])); len(tuple) > 0 {
		out["items"] = a.convert(node{"anyOf": tuple}, depth+1)
	} else if items, ok := in["items"].(node); ok {
		out["items"] = a.convert(items, depth+1)
	}
	if extra, ok := in["additionalProperties"].(node); ok && !a.narrow && len(extra) > 0 {
		out["additionalProperties"] = a.convert(extra, depth+1)
	}
}

// expand inlines a local reference. One that is already open is cut short.
func (a *adapter) expand(ref string, depth int) node {
	if slices.Contains(a.open, ref) {
		return node{"type": "object"}
	}
	pointer, local := strings.CutPrefix(ref, "#")
	var target any = a.root
	for _, step := range strings.Split(pointer, "/")[1:] {
		if unescaped, err := url.PathUnescape(step); err == nil {
			step = strings.NewReplacer("~1", "/", "~0", "~").Replace(unescaped)
		}
		var index int
		if _, err := fmt.Sscan(step, &index); err == nil && index >= 0 && index < len(list(target)) {
			target = list(target)[index]
		} else {
			object, _ := target.(node)
			target = object[step]
		}
	}
	if !local || target == nil {
		a.err = fmt.Errorf("the reference %q leads nowhere", text.Clip(ref, 100))
		return node{}
	}
	a.open = append(a.open, ref)
	defer func() { a.open = a.open[:len(a.open)-1] }()
	return a.convert(target, depth)
}

func (a *adapter) union(variants []any, out node, depth int) {
	var kept []any
	objects := true
	for _, variant := range variants {
		if v, _ := variant.(node); v["type"] != "null" {
			converted := a.convert(v, depth)
			kept = append(kept, converted)
			objects = objects && converted["type"] == "object"
		}
	}
	switch {
	case len(kept) == 0:
	case len(kept) == 1:
		merge(out, kept[0].(node), true)
	case depth == 0, out["type"] == "object", a.narrow && objects:
		for _, variant := range kept {
			merge(out, variant.(node), false)
		}
	case a.narrow:
		merge(out, kept[0].(node), true)
		for _, variant := range kept[1:] {
			widen(out, variant.(node))
		}
	default:
		out["anyOf"] = kept
		delete(out, "type")
	}
}

// merge adds to out what it lacks of from. Alternatives do not bring their required names.
func merge(out, from node, binding bool) {
	for key, value := range from {
		switch have, exists := out[key]; {
		case key == "required":
			if binding {
				out[key] = slices.Concat(list(have), list(value))
			}
		case key == "properties" && exists:
			for name, property := range value.(node) {
				if first, ok := have.(node)[name]; ok {
					widen(first.(node), property.(node))
				} else {
					have.(node)[name] = property
				}
			}
		case !exists:
			out[key] = value
		}
	}
}

// widen lets an enum take another alternative's values too.
func widen(out, other node) {
	if out["enum"] == nil || fmt.Sprint(out["type"]) != fmt.Sprint(other["type"]) {
		return
	}
	out["enum"] = slices.Concat(list(out["enum"]), list(other["enum"]))
	if other["enum"] == nil {
		delete(out, "enum")
	}
}

// settle gives a node one valid type and what that type needs.
func (a *adapter) settle(out node, depth int) {
	kinds := list(out["type"])
	if kind, ok := out["type"].(string); ok {
		kinds = []any{strings.ToLower(kind)}
	}
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(k any) bool { return k == "null" || !slices.Contains(jsonTypes, fmt.Sprint(k)) })
	values := list(out["enum"])
	notString := func(v any) bool { _, ok := v.(string); return !ok }
	delete(out, "type")
	switch {
	case len(kinds) == 1, len(kinds) > 1 && (a.narrow || depth == 0):
		out["type"] = kinds[0]
	case len(kinds) > 1:
		out["type"] = kinds
	case out["properties"] != nil:
		out["type"] = "object"
	case out["items"] != nil:
		out["type"] = "array"
	case !a.narrow || depth == 0:
	case len(values) > 0 && notString(values[0]):
		out["type"] = map[bool]string{true: "boolean", false: "number"}[values[0] == true || values[0] == false]
	default:
		out["type"] = "string"
	}
	if out["items"] == nil && slices.ContainsFunc(kinds, func(k any) bool { return k == "array" }) {
		out["items"] = a.convert(nil, depth+1)
	}
	description, _ := out["description"].(string)
	if a.narrow && slices.ContainsFunc(values, notString) {
		listed, _ := json.Marshal(values) // it came from JSON
		description, values = strings.TrimSpace(description+" One of "+string(listed)+"."), nil
	}
	properties, _ := out["properties"].(node)
	required := slices.DeleteFunc(slices.Sorted(maps.Keys(properties)), func(name string) bool {
		return !slices.ContainsFunc(list(out["required"]), func(r any) bool { return r == name })
	})
	put(out, "description", description, description != "")
	put(out, "enum", values, len(values) > 0)
	put(out, "required", anys(required), len(required) > 0)
}

func put(out node, key string, value any, keep bool) {
	out[key] = value
	if !keep {
		delete(out, key)
	}
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}

func anys(names []string) []any {
	items := make([]any, len(names))
	for i, name := range names {
		items[i] = name
	}
	return items
}
