package toolcenter

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/parley/parley/internal/base/secret"
)

func TestASchemaThatDoublesWithItsValueIsLeftToItsServer(t *testing.T) {
	const twice = `{"allOf":[{"$ref":"#"},{"$ref":"#"}]}`
	objects := strings.Repeat(`{"a":`, 60) + "{}" + strings.Repeat("}", 60)
	lists := `{"a":` + strings.Repeat("[", 60) + strings.Repeat("]", 60) + "}"
	for schema, input := range map[string]string{
		`{"properties":{"a":` + twice + `}}`:                        objects,
		`{"additionalProperties":` + twice + `}`:                    objects,
		`{"patternProperties":{"a":{"$ref":"#"},".":{"$ref":"#"}}}`: objects,
		`{"properties":{"a":{"$ref":"#"}},"items":` + twice + `}`:   lists,
	} {
		if got := received(t, schema, input); got != input {
			t.Errorf("%s: got %s", schema, got)
		}
	}
	if got := received(t, `{"type":"object","properties":{"a":`+twice+`}}`, `{"a":{"a":1}}`); got != "refused" {
		t.Errorf("a shallow value is not judged: %s", got)
	}
}

func TestMaskingEndsInJSONWithinStrings(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\u005c`, `"`, `\u0022`)
	const perLayer = 9000
	input := `{"password":"hunter2"}`
	for range 20 {
		input = `{"a":` + strings.Repeat("[", perLayer) + `"` + escape.Replace(input) + `"` + strings.Repeat("]", perLayer) + "}"
	}
	got := maskInput(json.RawMessage(input))
	if !strings.Contains(got, secret.Mask) || len(got) > 1000 {
		t.Errorf("got %d bytes: %.300s", len(got), got)
	}
}
