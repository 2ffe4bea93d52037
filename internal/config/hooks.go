package config

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/parley/parley/internal/base/text"
)

// A Hook takes POST /hooks/NAME on the web port. It posts the body in a chat or, with a prompt, starts a turn there.
type Hook struct {
	Secret string `json:"secret"`
	To     string `json:"to"`
	// As is the person whom the turn runs as, and Tools holds patterns for the only tools that it has.
	As     string   `json:"as"`
	Prompt string   `json:"prompt"`
	Tools  []string `json:"tools"`

	MaxBytes  int `json:"maxBytes" min:"1" max:"1048576"`
	PerMinute int `json:"perMinute" min:"1"`

	// Problem says why this hook takes nothing. The rest of the file still holds.
	Problem string `json:"-"`
}

// The length is checked apart, since a counted repeat would compile to 2 MiB.
var hookName = text.Pattern(`^[\pL\pN][\pL\pN_.-]*$`)

// IsHookName reports whether a hook may have the name.
func IsHookName(name string) bool {
	return utf8.RuneCountInString(name) <= 64 && hookName().MatchString(name)
}

func (h *Hook) setDefaults(Env) { h.MaxBytes, h.PerMinute = 256<<10, 30 }

func (h *Hook) check(unset []string) (string, error) {
	switch {
	case h.Secret == "":
		h.Problem = `"secret" is empty` + notSet(unset) + "; make one with `openssl rand -hex 24`"
	case h.To == "":
		h.Problem = `"to" is empty` + notSet(unset) + "; name a chat, such as telegram:42"
	case h.Prompt != "" && h.As == "":
		h.Problem = `"prompt" needs "as", the person whom the turn runs as` + notSet(unset)
	case h.Prompt == "" && (h.As != "" || len(h.Tools) > 0):
		h.Problem = `"as" and "tools" need a "prompt"; remove them to post the body as it is`
	case slices.ContainsFunc(h.Tools, func(tool string) bool { return strings.ContainsFunc(tool, unicode.IsSpace) }):
		h.Problem = `"tools" takes one name in each pair of quotes, such as ["web_fetch", "read_file"]`
	}
	return "", nil
}
