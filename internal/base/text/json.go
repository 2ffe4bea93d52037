package text

import (
	"encoding/json"
	"strings"
)

// JSONDepth returns how deeply JSON text nests, without parsing it.
func JSONDepth(data []byte) int {
	depth := 0
	deepest := 0
	quoted := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
			deepest = max(deepest, depth)
		case c == '}' || c == ']':
			depth--
		}
	}
	return deepest
}

// JSON encodes a value that cannot fail to be encoded, such as a plain struct.
func JSON[T any](v T) string {
	data, _ := json.Marshal(v)
	return string(data)
}

// ReadableJSON is [JSON] for people to read: it leaves <, > and & as they are.
func ReadableJSON[T any](v T, indent string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	_ = encoder.Encode(v)
	return strings.TrimSpace(out.String())
}
