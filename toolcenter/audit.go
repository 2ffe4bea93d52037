package toolcenter

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/parley/parley/internal/base/secret"
	"github.com/parley/parley/internal/base/text"
)

const maxAuditBytes = 2000

// A Record describes a finished call.
type Record struct {
	At     time.Time
	Caller Caller
	Tool   string
	// Input is the start of the arguments, with secrets masked.
	Input    string
	Decision Decision
	// Approver is the person who answered the question, if there was one.
	Approver string
	// Outcome is one of ok, error, timeout, stopped, panic, unavailable,
	// invalid, refused and "not run".
	Outcome  string
	Duration time.Duration
}

// inlineSecret matches credentials inside a command or a URL.
var inlineSecret = text.Pattern(`(?i)(bearer\s+|basic\s+|(?:key|token|secret|password|passwd)["']?\s*[=:]\s*["']?|` +
	`--[\w-]*(?:key|token|secret|password|passwd)\s+["']?|\s(?:-u|--user)\s+["']?[^\s:]+:)[^\s&"']+|(://[^\s/:@]*:)[^\s/@]+(@)`)

// maskInput hides values whose names or surroundings mark them as credentials.
func maskInput(input json.RawMessage) string {
	var value any
	if json.Unmarshal(input, &value) != nil {
		return fmt.Sprintf("(%d bytes that are not JSON)", len(input))
	}
	return text.ReadableJSON(maskValue(value, false, 0), "")
}

// maxMaskDepth counts through JSON inside strings, which no parser's own limit covers.
const maxMaskDepth = 100

func maskValue(value any, hide bool, depth int) any {
	if depth > maxMaskDepth {
		return secret.Mask
	}
	switch v := value.(type) {
	case map[string]any:
		for key, item := range v {
			v[key] = maskValue(item, hide || key == "env" || key == "headers" || secret.IsName(key), depth+1)
		}
	case []any:
		for i, item := range v {
			v[i] = maskValue(item, hide, depth+1)
		}
	case float64:
		if hide {
			return secret.Mask
		}
	case string:
		var nested map[string]any
		switch {
		case hide:
			return secret.Mask
		case json.Unmarshal([]byte(v), &nested) == nil && nested != nil:
			return maskValue(nested, false, depth+1)
		}
		return inlineSecret().ReplaceAllString(text.Head(v, 2*maxAuditBytes), "${1}${2}"+secret.Mask+"${3}")
	}
	return value
}
