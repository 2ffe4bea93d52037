package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	maxValueBytes = 8 << 10
	maxValues     = 100
)

var valueName = text.Pattern(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)

// value returns what a person has set for ${person:NAME}, or "".
func (m *Manager) value(ctx context.Context, person, name string) (string, error) {
	value, err := m.values.Get(ctx, store.VaultKey{Owner: person, Name: name})
	if errors.Is(err, store.ErrNotFound) || errors.Is(err, secret.ErrWrongKey) {
		return "", nil
	}
	return value, err
}

// ValueNames lists the values that a person has set.
func (m *Manager) ValueNames(ctx context.Context, person string) (names []string, err error) {
	keys, err := m.values.Keys(ctx)
	for _, key := range keys {
		if key.Owner == person {
			names = append(names, key.Name)
		}
	}
	return names, err
}

// SetValue stores what ${person:NAME} stands for in a person's calls.
func (m *Manager) SetValue(ctx context.Context, person, name, value string) error {
	value = bareValue(name, value)
	had, err := m.ValueNames(ctx, person)
	switch {
	case err != nil:
		return err
	case !valueName().MatchString(name):
		return errors.New("the name may have only letters, digits and _; it is the NAME of ${person:NAME} in mcp.json")
	case value == "":
		return errors.New("the value is empty")
	case len(value) > maxValueBytes:
		return fmt.Errorf("the value is over the limit of %s", text.Size(maxValueBytes))
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return errors.New("the value must be one line of text")
	case len(had) >= maxValues && !slices.Contains(had, name):
		return fmt.Errorf("a person may have %d values at most; remove one first", maxValues)
	}
	if err := m.values.Put(ctx, store.VaultKey{Owner: person, Name: name}, value); err != nil {
		return err
	}
	return m.valueChanged(ctx, person, name)
}

// bareValue takes a value out of the line of a .env file that it may have been copied with.
func bareValue(name, typed string) string {
	value := strings.Trim(typed, " \t\r\n\u00a0\u200b\u3000\ufeff")
	value = strings.TrimPrefix(value, "export "+name+"=")
	value = strings.TrimPrefix(value, name+"=")
	for _, quote := range []string{`"`, "'"} {
		inner, opens := strings.CutPrefix(value, quote)
		inner, closes := strings.CutSuffix(inner, quote)
		if opens && closes {
			return inner
		}
	}
	return value
}

// RemoveValue deletes a person's value, and ends their connections that used it.
func (m *Manager) RemoveValue(ctx context.Context, person, name string) error {
	if err := m.values.Delete(ctx, store.VaultKey{Owner: person, Name: name}); err != nil {
		return err
	}
	return m.valueChanged(ctx, person, name)
}

func (m *Manager) valueChanged(ctx context.Context, person, name string) (err error) {
	for _, pattern := range m.in("") {
		if slices.Contains(config.PersonValues(pattern.settings), name) {
			err = errors.Join(err, m.reset(ctx, pattern, person))
		}
	}
	return err
}

// reset ends a person's connection to a server, and forgets the catalog that it had.
func (m *Manager) reset(ctx context.Context, pattern *server, person string) error {
	m.disconnectEverywhere(ctx, disconnection{[]string{person}, pattern.name})
	return m.catalogs.Delete(ctx, store.VaultKey{Owner: person, Name: pattern.name})
}

// masking keeps a person's values out of all that a tool of their server gives back.
// People choose their values freely, so the redactor that everyone shares never learns them.
func (s *server) masking(run toolFunc) toolFunc {
	// The shared secrets go first, or a value that is a part of one would uncover the rest.
	mask := func(said string) string { return s.values.Redact(s.manager.options.Redactor.Redact(said)) }
	return func(ctx context.Context, call toolcenter.Call) (toolcenter.Result, error) {
		progress, ask := call.Progress, call.Ask
		call.Progress = func(line string) { progress(mask(line)) }
		call.Ask = func(ctx context.Context, question string, options []string) (string, error) {
			return ask(ctx, mask(question), options)
		}
		result, err := run(ctx, call)
		result.Text = mask(result.Text)
		result.Structured = json.RawMessage(mask(string(result.Structured)))
		if err != nil && !errors.Is(err, errNeedsConsent) {
			err = errors.New(mask(err.Error()))
		}
		return result, err
	}
}

type toolFunc = func(context.Context, toolcenter.Call) (toolcenter.Result, error)
