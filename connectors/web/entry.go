package web

import (
	"bytes"
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strconv"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/config"
)

// An entry is one object of a config file, such as a model, as its form shows it.
type entry struct {
	doc  *config.Document
	path []string
}

func (e entry) exists() bool { return e.doc.Get(e.path...) != nil }

func (e entry) at(key string) []string { return append(slices.Clip(e.path), key) }

func (e entry) version() string { return e.doc.VersionOf(e.path...) }

// stored returns a key's value as the file has it.
func (e entry) stored(key string) string {
	var value string
	raw := e.doc.Get(e.at(key)...)
	if json.Unmarshal(raw, &value) != nil { // a number
		return string(raw)
	}
	return value
}

// text returns a key's value as it would be typed.
func (e entry) text(key string) string { return config.AsTyped(e.stored(key)) }

// list returns a key's items, which the file may have as numbers, or as one without a list.
func (e entry) list(key string) (items []string) {
	list := entry{e.doc, e.at(key)}
	if !bytes.HasPrefix(e.doc.Get(list.path...), []byte("[")) {
		return slices.DeleteFunc([]string{e.stored(key)}, func(item string) bool { return item == "" })
	}
	for i := 0; e.doc.Get(list.at(strconv.Itoa(i))...) != nil; i++ {
		items = append(items, list.stored(strconv.Itoa(i)))
	}
	return items
}

// set stores a value, or for an empty one removes the key.
func (e entry) set(key, value string) error {
	switch value {
	case e.stored(key):
		return nil
	case "":
		e.doc.Remove(e.at(key)...)
		return nil
	}
	return config.Set(e.doc, value, e.at(key)...)
}

// setList leaves a list that has not changed as it was written.
func (e entry) setList(key string, items []string) error {
	if slices.Equal(items, e.list(key)) && (len(items) > 0 || e.doc.Get(e.at(key)...) != nil) {
		return nil
	}
	return config.Set(e.doc, append([]string{}, items...), e.at(key)...)
}

// take stores a form's field of that name. References that the value had stay references.
func (e entry) take(r request, key string) error {
	return e.set(key, r.setting(key, config.References(e.stored(key))...))
}

// takeUnseen is take for a value that no page shows, so that an empty field keeps it.
func (e entry) takeUnseen(r request, key string) error {
	if r.field(key) == "" {
		return nil
	}
	return e.take(r, key)
}

// address returns a URL for a form, with a placeholder for all but its host and a plain path.
func (e entry) address(key string) string {
	value := e.stored(key)
	u, err := url.Parse(value)
	if secret.OnlyReferences(value) || err == nil && u.User == nil && u.RawQuery == "" && len(secret.Within(value)) == 0 {
		return e.text(key)
	}
	return secret.OutlineURL(value) + placeholder(1)
}

// takeAddress is take for a value that [entry.address] has shown.
func (e entry) takeAddress(r request, key string) error {
	switch {
	case r.field(key) == e.address(key):
		return nil
	case placeholders.MatchString(r.field(key)):
		return errPlaceholder(r)
	}
	return e.take(r, key)
}

// unseenHint says what an empty field stands for.
func (e entry) unseenHint(ctx context.Context, key string) string {
	switch value := e.stored(key); {
	case value == "":
		return t(ctx, "The value, or ${VARIABLE}", "值，或 ${变量名}")
	case secret.OnlyReferences(value):
		return value
	}
	return t(ctx, "Saved; type to replace it", "已保存；输入以替换")
}

// setting returns a field as a config file must have it. All is text, except a
// value that is nothing but ${VAR}, and the references that are to be kept.
func (r request) setting(name string, kept ...string) string {
	if secret.OnlyReferences(r.field(name)) {
		return r.field(name)
	}
	return config.AsStored(r.field(name), kept...)
}

// checkVersion refuses a form that was made for an earlier state of the entry.
func (e entry) checkVersion(r request) error {
	if given := r.field("version"); given != "" && given != e.version() && given != e.doc.Version {
		return config.ErrChanged
	}
	return nil
}

// rehearse returns what a change would make of an entry, and saves nothing.
func (c *Console) rehearse(file string, change func(*config.Document) (entry, error)) (json.RawMessage, error) {
	doc, err := c.options.Admin.Document(file)
	if err != nil {
		return nil, err
	}
	changed, err := change(doc)
	if err != nil {
		return nil, err
	}
	return doc.Get(changed.path...), nil
}

// perform saves such a change.
func (c *Console) perform(file string, change func(*config.Document) (entry, error)) error {
	return c.options.Admin.Edit(file, "", func(doc *config.Document) error {
		_, err := change(doc)
		return err
	})
}

// unchecked words the failure of the check that comes before saving, unless the form says to go on.
func (r request) unchecked(err error) error {
	if err == nil || r.field("anyway") != "" {
		return nil
	}
	return r.refuse("Nothing was saved, because the check failed: %v", "检查未通过，未保存：%v", err)
}
