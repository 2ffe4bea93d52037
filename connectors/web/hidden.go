package web

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
)

// A server's entry is shown as its outline: any other value gives way to a placeholder.

// placeholders also matches one that has been spoilt, so that it is never stored.
var placeholders = regexp.MustCompile(`(?i)\(?hidden value ?(\d*)\)?`)

func placeholder(n int) string { return fmt.Sprintf("(hidden value %d)", n) }

func errPlaceholder(r request) error {
	return r.refuse("A “hidden value” stands for a value only in the entry that shows it. Type the value itself, or ${VARIABLE}.",
		"“hidden value”只在显示它的那条配置中代表原值。请填写真实的值，或 ${变量名}。")
}

// openKeys hold settings, and never a credential.
var openKeys = strings.Fields(`description instructions type transport enabled disabled keepRunning sandbox identityHeaders perPerson
	includeTools excludeTools disabledTools alwaysLoad timeout timeoutSeconds startTimeoutSeconds idleSeconds
	cwd envFile caFile port volumes user memoryMiB processes`)

// A hider collects the values that it takes out of an entry.
type hider struct{ hidden []string }

// hideValues writes an entry for a page, and returns what its placeholders stand for.
func hideValues(entry json.RawMessage) (shown string, hidden []string) {
	root, err := hujson.Parse(bytes.Clone(entry))
	if err != nil {
		return "", nil
	}
	var h hider
	if object, ok := root.Value.(*hujson.Object); ok {
		for i := range object.Members {
			h.member(&object.Members[i])
		}
	} else {
		h.all(&root)
	}
	var out bytes.Buffer
	_ = json.Indent(&out, root.Pack(), "", "  ") // it has just been parsed
	return out.String(), h.hidden
}

func (h *hider) member(m *hujson.ObjectMember) {
	list, isList := m.Value.Value.(*hujson.Array)
	switch key := textOf(&m.Name); {
	case slices.Contains(openKeys, key):
	case key == "args" && isList:
		h.arguments(list.Elements)
	case key == "command", key == "image":
		h.rest(&m.Value, secret.OutlineProgram(textOf(&m.Value)))
	case key == "url", key == "serverUrl", key == "httpUrl":
		h.rest(&m.Value, secret.OutlineURL(textOf(&m.Value)))
	default:
		h.all(&m.Value)
	}
}

func (h *hider) arguments(values []hujson.Value) {
	var args []string
	for i := range values {
		args = append(args, textOf(&values[i]))
	}
	for i, shown := range secret.OutlineArgs(args) {
		h.rest(&values[i], shown)
	}
}

// rest hides what a value has after its start.
func (h *hider) rest(v *hujson.Value, start string) {
	whole := textOf(v)
	if _, isLiteral := v.Value.(hujson.Literal); !isLiteral {
		h.all(v)
	} else if start != whole && !secret.OnlyReferences(whole) {
		h.hidden = append(h.hidden, whole[len(start):])
		v.Value = hujson.String(start + placeholder(len(h.hidden)))
	}
}

func (h *hider) all(v *hujson.Value) {
	switch value := v.Value.(type) {
	case *hujson.Object:
		for i := range value.Members {
			h.all(&value.Members[i].Value)
		}
	case *hujson.Array:
		for i := range value.Elements {
			h.all(&value.Elements[i])
		}
	case hujson.Literal:
		if value.Kind() == '"' || value.Kind() == '0' {
			h.rest(v, "")
		}
	}
}

func textOf(v *hujson.Value) string {
	literal, _ := v.Value.(hujson.Literal) // a list or an object has none
	return literal.String()
}

// restoreValues puts the values back wherever their placeholders stand, and reports whether it knew them all.
func restoreValues(typed string, hidden []string) (restored string, whole bool) {
	whole = true
	restored = placeholders.ReplaceAllStringFunc(typed, func(match string) string {
		n, _ := strconv.Atoi(placeholders.FindStringSubmatch(match)[1])
		if n < 1 || n > len(hidden) || match != placeholder(n) {
			whole = false
			return match
		}
		quoted := text.ReadableJSON(hidden[n-1], "")
		return quoted[1 : len(quoted)-1]
	})
	return restored, whole
}
