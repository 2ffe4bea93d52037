package slack

import (
	"flag"
	"html"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// The property is repeatable. -rapid.seed and -rapid.checks still override it.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		_ = flag.Set(name, value)
	}
}

func TestRendering(t *testing.T) {
	for source, want := range map[string]string{
		"**a** 2*3 <b> [x]":             `**a** 2\*3 &lt;b> \[x\]`,
		"`&#42; <!DOCTYPE html> @here`": "`&#42; <!DOCTYPE html> @here`",
		"**to** me@example.com, @ann":   "**to** me@example.com, @" + joiner + "ann",
	} {
		if got := new(Platform).Split(source)[0].Rich; got != want {
			t.Errorf("%q became %q, not %q", source, got, want)
		}
	}
}

func TestNoTextPings(t *testing.T) {
	pieces := []string{"<", ">", "!", "@", "channel", "here", "U1", "<!channel>", "<@U1>", "&lt;", "&#60;", "&#64;", "&amp;", `\`,
		"`", "```", "**", "[a](", ")", "https://a.example/", "|", "\n", " ", "\n| a |\n|---|\n| "}
	mention := regexp.MustCompile(`<(@\w|!(channel|here))`)
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 12).Draw(t, "pieces"), "")
		for _, part := range new(Platform).Split(source) {
			shown := part.Rich
			if !strings.Contains(shown, "`") { // in code, a reference stays as it is
				shown = html.UnescapeString(shown)
			}
			if mention.MatchString(shown) || mention.MatchString(part.Plain) {
				t.Fatalf("%q became %q", source, part)
			}
		}
	})
}

func TestCodeCanBeCutInsideACharacterReference(t *testing.T) {
	for length := maxPart - 12; length < maxPart-4; length++ {
		code := strings.Repeat("x", length) + "&#60;"
		var shown string
		for _, part := range new(Platform).Split("```\n" + code + "\n```") {
			shown += part.Plain
		}
		if shown != code {
			t.Errorf("after %d characters, it became %q", length, strings.TrimLeft(shown, "x"))
		}
	}
}
