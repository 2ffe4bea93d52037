package text

import (
	"testing"
	"time"
)

func TestWording(t *testing.T) {
	for _, c := range [][2]string{
		{Count(1, "tool"), "1 tool"},
		{Count(0, "tool"), "0 tools"},
		{Duration(time.Hour), "1h"},
		{Duration(90 * time.Minute), "1h30m"},
		{Duration(10 * time.Minute), "10m"},
		{Duration(time.Hour + 10*time.Second), "1h0m10s"},
		{ReadableJSON([]string{"a<b && c"}, ""), `["a<b && c"]`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}
