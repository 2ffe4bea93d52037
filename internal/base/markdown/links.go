package markdown

import (
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	gtext "github.com/yuin/goldmark/text"

	"github.com/parley/parley/internal/base/text"
)

// A Link is an inline link or image.
type Link struct {
	// Label is Markdown. Target has lost its angle brackets and backslashes, but not its percent escapes.
	Label, Target string
	Image         bool
}

// inlineLink also takes a target with bare spaces, which models write although Markdown forbids it.
var inlineLink = text.Pattern(`(!?)\[((?:[^\[\]\\]|\\.|\[[^\[\]]*\])*)\]\(\s*(?:<([^<>\n]*)>|((?:[^()\\\n]|\\.|\([^()\n]*\))+?))(?:\s+(?:"[^"\n]*"|'[^'\n]*'))?\s*\)`)

// ReplaceLinks offers each link outside code to replace, and leaves all else as it was written.
func ReplaceLinks(source string, replace func(Link) (with string, ok bool)) string {
	if !strings.Contains(source, "](") || len(source) > maxSource {
		return source
	}
	code := codeSegments(source)
	var out strings.Builder
	done := 0
	for _, at := range inlineLink().FindAllStringSubmatchIndex(source, maxInlines) {
		start, labelStart, labelEnd, end := at[0], at[4], at[5], at[1]
		inCode := slices.ContainsFunc(code, func(s gtext.Segment) bool { return s.Start <= labelEnd && labelEnd < s.Stop })
		if inCode || strings.HasSuffix(source[:labelStart], `\[`) {
			continue
		}
		target := source[max(at[6], at[8]):max(at[7], at[9])]
		label := ReplaceLinks(source[labelStart:labelEnd], replace) // it may be an image
		with, ok := replace(Link{Label: label, Target: unescape([]byte(target)), Image: source[start] == '!'})
		if !ok {
			with = source[start:labelStart] + label + source[labelEnd:end]
		}
		out.WriteString(source[done:start] + with)
		done = end
	}
	return out.String() + source[done:]
}

func codeSegments(source string) (code []gtext.Segment) {
	_ = ast.Walk(markdownParser.Parse(gtext.NewReader([]byte(source))), func(n ast.Node, entering bool) (ast.WalkStatus, error) { // it returns no error
		words, isText := n.(*ast.Text)
		switch {
		case !entering:
		case n.Kind() == ast.KindCodeBlock, n.Kind() == ast.KindFencedCodeBlock:
			code = append(code, n.Lines().Sliced(0, n.Lines().Len())...)
		case isText && n.Parent().Kind() == ast.KindCodeSpan:
			code = append(code, words.Segment)
		}
		return ast.WalkContinue, nil
	})
	return code
}
