package markdown

import (
	"strings"
	"testing"
)

func TestNestingWithoutEndKeepsTheText(t *testing.T) {
	for opening, closing := range map[string]string{"> ": "", "- ": "", "1. ": "", "*a ": " a*", "**": "**", "~~_": "_~~", "[": "](https://a.example)", "![": "](https://a.example)"} {
		const depth = 10_000
		var said strings.Builder
		for _, block := range Parse(strings.Repeat(opening, depth) + "core" + strings.Repeat(closing, depth)) {
			said.WriteString(plain(block.Spans))
		}
		if !strings.Contains(said.String(), "core") {
			t.Errorf("%q: got %.100s", opening, said.String())
		}
	}
}
