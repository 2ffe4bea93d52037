package sessions

import (
	"strings"
	"testing"

	"github.com/parley/parley/internal/base/text"
)

func TestContentThatNestsWithoutEndIsDamage(t *testing.T) {
	for depth, want := range map[int]bool{1: true, 10: true, 4900: false} {
		content := strings.Repeat(`[{"type":"tool_result","content":`, depth) + `"` + strings.Repeat("x", 100_000) + `"` + strings.Repeat("}]", depth)
		entry, ok := decode([]byte(`{"type":"user","message":{"role":"user","content":` + content + `}}`))
		if ok != want {
			t.Errorf("%d levels: read is %v", depth, ok)
		}
		if ok && !strings.Contains(text.JSON(entry.Message.Content), content) {
			t.Errorf("%d levels are not kept whole", depth)
		}
	}
}
