package config

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/parley/parley/data"
)

// ErrChanged means that a file is no longer the version that an edit was made for.
var ErrChanged = errors.New("the file has been changed since it was read; look at it again and repeat the change")

// A Document is a config file open for editing. Its comments, layout and
// ${VAR} references stay as they are.
type Document struct {
	// Version identifies the content that was read.
	Version string

	path string
	env  Env
	root hujson.Value
}

func version(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content))[:16] }

// OpenDocument reads a config file, or its default if it is missing.
func OpenDocument(path string, env Env) (*Document, error) {
	content, err := Read(path, env)
	doc := &Document{Version: version(content), path: path, env: env}
	if content == nil && err == nil {
		content, err = data.Defaults.ReadFile("defaults/" + filepath.Base(path))
	}
	if err == nil {
		doc.root, err = (&decoder{file: path}).parse(content)
	}
	return doc, err
}

// ServerPath returns the keys that lead to an entry of mcp.json.
func (doc *Document) ServerPath(name string) []string {
	_, path := serversIn(doc.root)
	if nested := slices.Concat(path, []string{"mcpServers", name}); doc.find(nested) != nil { // in a block pasted inside ours
		return nested
	}
	return append(path, name)
}

func (doc *Document) find(path []string) *hujson.Value {
	if doc.root.Value == nil { // the file could not be read
		return nil
	}
	pointer := ""
	for _, key := range path {
		pointer += "/" + strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
	}
	return doc.root.Find(pointer)
}

// Get returns the value at a path as plain JSON, or nil.
func (doc *Document) Get(path ...string) json.RawMessage {
	found := doc.find(path)
	if found == nil {
		return nil
	}
	return plainJSON(*found)
}

// VersionOf identifies the value at a path, so that an edit of it is refused only if that has changed.
func (doc *Document) VersionOf(path ...string) string { return version(doc.Get(path...)) }

// Append adds an empty object to the list at a path, and returns the path to
// that. A single object there becomes the list's first.
func (doc *Document) Append(path ...string) []string {
	found := doc.find(path)
	list, isList := found.Value.(*hujson.Array)
	if !isList {
		list = &hujson.Array{Elements: []hujson.Value{{Value: found.Value}}}
		found.Value = list
	}
	list.Elements = append(list.Elements, hujson.Value{BeforeExtra: hujson.Extra(" "), Value: &hujson.Object{}})
	return append(slices.Clip(path), strconv.Itoa(len(list.Elements)-1))
}

// Remove deletes a key or an item of a list, and reports whether it was there.
func (doc *Document) Remove(path ...string) bool {
	parent := doc.find(path[:len(path)-1])
	if parent == nil {
		return false
	}
	if list, ok := parent.Value.(*hujson.Array); ok && doc.find(path) != nil {
		i, _ := strconv.Atoi(path[len(path)-1]) // or it would not have been found
		list.Elements = slices.Delete(list.Elements, i, i+1)
		return true
	}
	object, ok := parent.Value.(*hujson.Object)
	if !ok {
		return false
	}
	i := slices.IndexFunc(object.Members, func(m hujson.ObjectMember) bool { return keyOf(m) == path[len(path)-1] })
	if i < 0 {
		return false
	}
	// The comments above it may be about its neighbours.
	kept := hujson.Extra(bytes.TrimRight(object.Members[i].Name.BeforeExtra, " \t\r\n"))
	object.Members = slices.Delete(object.Members, i, i+1)
	if len(kept) == 0 {
		return true
	}
	next := &object.AfterExtra
	if i < len(object.Members) {
		next = &object.Members[i].Name.BeforeExtra
	}
	*next = slices.Concat(kept, []byte("\n"), bytes.TrimLeft(*next, "\r\n"))
	return true
}

// Set puts a value at a path, making the objects that lead to it.
func Set[T any](doc *Document, value T, path ...string) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(strings.Repeat("  ", len(path)), "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	parsed, err := hujson.Parse(bytes.TrimSpace(encoded.Bytes()))
	if err != nil {
		return err
	}
	if existing := doc.find(path); existing != nil {
		return doc.replace(existing, parsed, path)
	}
	above := path[:len(path)-1]
	if parent := doc.find(above); parent == nil || parent.Value.Kind() == 'n' {
		if err := Set(doc, struct{}{}, above...); err != nil {
			return err
		}
	}
	object, ok := doc.find(above).Value.(*hujson.Object)
	if !ok {
		return fmt.Errorf("%s: %q is not an object, so it must be edited by hand", doc.path, strings.Join(above, "."))
	}
	indent := "\n" + strings.Repeat("  ", len(above))
	before := slices.Concat(bytes.TrimRight(object.AfterExtra, " \t\r\n"), []byte(indent+"  "))
	parsed.BeforeExtra, object.AfterExtra = hujson.Extra(" "), hujson.Extra(indent)
	object.Members = append(object.Members, hujson.ObjectMember{Name: hujson.Value{BeforeExtra: before, Value: hujson.String(path[len(path)-1])}, Value: parsed})
	return nil
}

// replace changes only what differs, so that the comments inside a value stay.
func (doc *Document) replace(existing *hujson.Value, with hujson.Value, path []string) error {
	old, wasObject := existing.Value.(*hujson.Object)
	object, isObject := with.Value.(*hujson.Object)
	if !wasObject || !isObject {
		if !bytes.Equal(doc.Get(path...), plainJSON(with)) {
			existing.Value = with.Value
		}
		return nil
	}
	for _, m := range slices.Clone(old.Members) {
		if !slices.ContainsFunc(object.Members, func(kept hujson.ObjectMember) bool { return keyOf(kept) == keyOf(m) }) {
			doc.Remove(append(slices.Clip(path), keyOf(m))...)
		}
	}
	for _, m := range object.Members {
		if err := Set(doc, plainJSON(m.Value), append(slices.Clip(path), keyOf(m))...); err != nil {
			return err
		}
	}
	return nil
}

// Save writes the file atomically, unless it is now invalid or someone else has changed it.
func (doc *Document) Save() error {
	content := doc.root.Pack()
	if _, _, err := (Config{}).With(doc.path, content, doc.env); err != nil {
		return err
	}
	current, err := Read(doc.path, doc.env)
	if err != nil {
		return err
	}
	if version(current) != doc.Version {
		return ErrChanged
	}
	if err := os.MkdirAll(filepath.Dir(doc.path), 0o700); err != nil {
		return err
	}
	return replaceFile(doc.path, content)
}
