package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"

	"github.com/parley/parley/internal/base/money"
	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
)

const maxDepth = 100

// Env looks up an environment variable, like [os.LookupEnv].
type Env func(name string) (string, bool)

func (e Env) get(name string) string {
	value, _ := e(name)
	return strings.TrimSpace(value)
}

// An Error is a fault at a place in a config file.
type Error struct {
	File         string
	Line, Column int
	Problem      string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: line %d, column %d: %s", e.File, e.Line, e.Column, e.Problem)
}

var place = regexp.MustCompile(`^.*?: line \d+, column \d+: `)

// WithoutPlace cuts the file, line and column from the text of an [Error].
func WithoutPlace(problem string) string { return place.ReplaceAllString(problem, "") }

// A section is a struct that takes part in its own decoding. Both are optional.
type (
	// defaulter fills in defaults before the file's keys are read.
	defaulter interface{ setDefaults(Env) }
	// checker runs afterwards, given the unset variables its values named. It
	// returns a problem, and the key to point at.
	checker interface {
		check(unset []string) (key string, problem error)
	}
)

// A decoder fills structs from a file's syntax tree. Unlike encoding/json it
// knows where each value stands, expands variables, and takes the forms people
// type: a quoted number, a number for an id, one item for a list.
type decoder struct {
	file    string
	data    []byte
	env     Env // nil leaves ${VAR} as it is
	unset   []string
	secrets []string
	fromEnv []string // the values that variables gave
	// lenient turns unknown keys into notes, for entries written for other programs.
	lenient bool
	notes   []string
	// misplaced names each ${person:NAME} outside mcp.json.
	misplaced []string
}

// parse reads JSON with comments and trailing commas, in any encoding an editor uses.
func (d *decoder) parse(data []byte) (hujson.Value, error) {
	d.data = text.Decode(data)
	if !bytes.Contains(d.data, []byte("\n")) {
		d.data = bytes.ReplaceAll(d.data, []byte("\r"), []byte("\n"))
	}
	if len(bytes.TrimSpace(d.data)) == 0 {
		return hujson.Value{}, d.errorAt(0, "the file is empty; write {} for the defaults")
	}
	for offset, r := range string(d.data) {
		if r == utf8.RuneError && !bytes.HasPrefix(d.data[offset:], []byte("\ufffd")) {
			return hujson.Value{}, d.errorAt(offset, "this is not UTF-8; save the file as UTF-8")
		}
	}
	// The parser recurses without a limit of its own.
	if bytes.Count(d.data, []byte("{"))+bytes.Count(d.data, []byte("[")) > maxDepth && text.JSONDepth(comments.ReplaceAll(d.data, []byte("$1"))) > maxDepth {
		return hujson.Value{}, d.errorAt(0, "values nest deeper than the limit of %d", maxDepth)
	}
	if !bytes.HasSuffix(d.data, []byte("\n")) { // a comment must end with one
		d.data = append(slices.Clip(d.data), '\n')
	}
	root, err := hujson.Parse(d.data)
	if err != nil {
		return root, d.syntaxError(err)
	}
	return root, nil
}

// comments matches a string, which it captures, or a comment.
var comments = regexp.MustCompile(`("(?:[^"\\]|\\.)*")|//[^\n]*|/\*(?s:.*?)\*/`)

func (d *decoder) syntaxError(err error) error {
	e := &Error{File: d.file, Line: 1, Column: 1}
	_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &e.Line, &e.Column) // else 1:1 stands
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	// The parser quotes a bad literal whole, and that may be a key.
	e.Problem, _, _ = strings.Cut(err.Error(), "invalid literal")
	if e.Problem != err.Error() {
		e.Problem = `invalid value; text goes in "double quotes" on one line, with \\ for a backslash`
	}
	lines := strings.Split(string(d.data), "\n")
	switch line := lines[min(e.Line, len(lines))-1]; {
	case strings.Contains(e.Problem, "EOF"):
		e.Problem = "the file ends too soon; a closing quote or bracket is missing"
	case strings.ContainsAny(line, "“”‘’，：\u00a0\u3000"):
		e.Problem += "; the line has curly quotes, full-width punctuation or a no-break space, and JSON needs the plain ones"
	}
	return e
}

func (d *decoder) errorAt(offset int, format string, args ...any) error {
	before := d.data[:min(offset, len(d.data))]
	return &Error{
		File:    d.file,
		Line:    1 + bytes.Count(before, []byte("\n")),
		Column:  1 + utf8.RuneCount(before[bytes.LastIndexByte(before, '\n')+1:]),
		Problem: fmt.Sprintf(format, args...),
	}
}

// decode reads a whole file into the struct that out points to.
func decode[T any](d *decoder, data []byte, out *T) error {
	root, err := d.parse(data)
	if err != nil {
		return err
	}
	if root.Value.Kind() == 'n' { // what a script such as jq leaves when it goes wrong
		return d.errorAt(root.StartOffset, "the file must be an object: { ... }")
	}
	return d.value(root, reflect.ValueOf(out).Elem(), "the file", "")
}

func (d *decoder) value(v hujson.Value, out reflect.Value, name string, tag reflect.StructTag) error {
	if v.Value.Kind() == 'n' && out.Kind() != reflect.Struct {
		return nil
	}
	if out.Type() == reflect.TypeFor[json.RawMessage]() {
		out.SetBytes(plainJSON(v))
		return nil
	}
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		return d.value(v, out.Elem(), name, tag)
	case reflect.Slice:
		return d.list(v, out, name, tag)
	case reflect.Struct, reflect.Map:
		object, ok := v.Value.(*hujson.Object)
		if v.Value.Kind() == 'n' {
			object, ok = &hujson.Object{}, true
		}
		if !ok {
			return d.errorAt(v.StartOffset, "%s must be an object: { ... }", name)
		}
		if out.Kind() == reflect.Map {
			return d.table(object, out)
		}
		return d.section(v.StartOffset, object, out)
	}
	literal, ok := v.Value.(hujson.Literal)
	if !ok {
		return d.errorAt(v.StartOffset, "%s must be a single value, not a list or object", name)
	}
	firstUnset := len(d.unset)
	if err := d.scalar(literal, out, name, tag); err != nil {
		return d.errorAt(v.StartOffset, "%s %v%s", name, err, notSet(d.unset[firstUnset:]))
	}
	if !d.lenient && likePersonValue.Match(literal) {
		d.misplaced = append(d.misplaced, d.errorAt(v.StartOffset, "%s is taken as it is written, since %v", name, errMisplacedValue).Error())
	}
	return nil
}

func (d *decoder) list(v hujson.Value, out reflect.Value, name string, tag reflect.StructTag) error {
	items := []hujson.Value{v}
	if array, ok := v.Value.(*hujson.Array); ok {
		items = array.Elements
	}
	out.Set(reflect.MakeSlice(out.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.value(item, out.Index(i), name, tag); err != nil {
			return err
		}
	}
	return nil
}

// members calls visit for each member of an object, refusing repeated keys.
func (d *decoder) members(object *hujson.Object, visit func(key string, m hujson.ObjectMember) error) error {
	seen := map[string]bool{}
	for _, m := range object.Members {
		key := keyOf(m)
		if seen[key] {
			return d.errorAt(m.Name.StartOffset, "%q appears twice; keep one", key)
		}
		seen[key] = true
		if err := visit(key, m); err != nil {
			return err
		}
	}
	return nil
}

// plainJSON returns a value without comments, spaces or trailing commas.
func plainJSON(v hujson.Value) json.RawMessage {
	v = v.Clone()
	v.Minimize()
	return v.Pack()
}

func keyOf(m hujson.ObjectMember) string { return m.Name.Value.(hujson.Literal).String() }

func (d *decoder) table(object *hujson.Object, out reflect.Value) error {
	if out.IsNil() {
		out.Set(reflect.MakeMap(out.Type()))
	}
	return d.members(object, func(key string, m hujson.ObjectMember) error {
		item := reflect.New(out.Type().Elem()).Elem()
		err := d.value(m.Value, item, strconv.Quote(key), "")
		out.SetMapIndex(reflect.ValueOf(key).Convert(out.Type().Key()), item)
		return err
	})
}

func (d *decoder) section(offset int, object *hujson.Object, out reflect.Value) error {
	fields := map[string]reflect.StructField{}
	for _, f := range reflect.VisibleFields(out.Type()) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			fields[key] = f
		}
	}
	if s, ok := out.Addr().Interface().(defaulter); ok && d.env != nil {
		s.setDefaults(d.env)
	}
	firstUnset, offsets := len(d.unset), map[string]int{"": offset}
	err := d.members(object, func(key string, m hujson.ObjectMember) error {
		f, known := fields[key]
		switch {
		case key == "$schema", d.lenient && slices.Contains(ignoredKeys, key):
			return nil
		case !known:
			err := d.errorAt(m.Name.StartOffset, "unknown key %q; did you mean %q?", key, text.Nearest(key, slices.Sorted(maps.Keys(fields))))
			if !d.lenient {
				return err
			}
			if problem := checkUnknownKey(key, m.Value.String()); problem != nil {
				return d.errorAt(m.Name.StartOffset, "%v", problem)
			}
			d.notes = append(d.notes, err.Error())
			return nil
		}
		offsets[key] = m.Value.StartOffset
		return d.value(m.Value, out.FieldByIndex(f.Index), strconv.Quote(key), f.Tag)
	})
	if s, ok := out.Addr().Interface().(checker); ok && err == nil {
		if key, problem := s.check(d.unset[firstUnset:]); problem != nil {
			return d.errorAt(max(offsets[key], offset), "%v", problem)
		}
	}
	return err
}

// scalar honours the tags oneof:"a b", min:"1", max:"9" and trim:"no".
func (d *decoder) scalar(literal hujson.Literal, out reflect.Value, name string, tag reflect.StructTag) error {
	s := literal.String()
	if literal.Kind() == '"' {
		s = d.expand(s)
	}
	if tag.Get("trim") != "no" {
		s = strings.Trim(s, " \t\r\n\u00a0\u200b\u3000\ufeff")
	}
	switch out.Kind() {
	case reflect.Bool:
		b, err := strconv.ParseBool(s)
		if err != nil {
			return errors.New("must be true or false")
		}
		out.SetBool(b)
	case reflect.Int:
		n, err := strconv.ParseFloat(s, 64)
		least, _ := strconv.Atoi(tag.Get("min")) // 0 by default
		most, noMax := strconv.Atoi(tag.Get("max"))
		if noMax != nil {
			most = 1<<31 - 1
		}
		if err != nil || n < float64(least) || n > float64(most) || n != float64(int(n)) {
			return fmt.Errorf("must be a whole number from %d to %d", least, most)
		}
		out.SetInt(int64(n))
	case reflect.Float64:
		dollars, err := strconv.ParseFloat(strings.TrimPrefix(s, "$"), 64)
		if err != nil || math.IsNaN(dollars) || dollars < 0 || dollars > money.Most {
			return fmt.Errorf("must be a number of US dollars from 0 to %d, such as 2.5", money.Most)
		}
		out.SetFloat(dollars)
	default:
		if allowed := strings.Fields(tag.Get("oneof")); len(allowed) > 0 {
			i := slices.IndexFunc(allowed, func(a string) bool { return strings.EqualFold(a, s) })
			if i < 0 {
				return fmt.Errorf("is %q; it must be one of %s", s, strings.Join(allowed, ", "))
			}
			s = allowed[i]
		}
		if secret.IsName(strings.Trim(name, `"`)) && (!strings.Contains(s, personMark) || !secret.OnlyReferences(s)) {
			d.secrets = append(d.secrets, s, strings.TrimPrefix(s, "Bearer "))
		}
		out.SetString(s)
	}
	return nil
}

// variable matches ${NAME}, ${env:NAME} and ${NAME:-fallback}; $${ escapes it.
var variable = regexp.MustCompile(`\$\$\{|\$\{(?:env:)?([A-Za-z_][A-Za-z0-9_]*)(:-[^}]*)?\}`)

func (d *decoder) expand(s string) string {
	if d.env == nil || !strings.Contains(s, "${") {
		return s
	}
	return variable.ReplaceAllStringFunc(s, func(match string) string {
		if match == "$${" {
			return "${"
		}
		parts := variable.FindStringSubmatch(match)
		name, fallback := parts[1], parts[2]
		if name == "userHome" { // as editors write it
			name = "HOME"
		}
		value, set := d.env(name)
		if value == "" && fallback != "" {
			return fallback[len(":-"):]
		}
		if !set {
			d.unset = append(d.unset, name)
		}
		value = strings.TrimSpace(value)
		d.fromEnv = append(d.fromEnv, value)
		if secret.IsName(name) {
			d.secrets = append(d.secrets, value)
		}
		return value
	})
}

// notSet words a list of unset variables as the end of a sentence.
func notSet(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf(" (the environment has no %s)", strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), ", "))
}
