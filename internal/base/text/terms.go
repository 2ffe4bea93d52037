package text

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

var stopWords = strings.Fields("a an and are as at be by can do for from how i in is it me my of on or our please s that the this to what which with you")

// fillers are the stop words of Chinese: "a" and "this" with their measure words, and particles.
var fillers = regexp.MustCompile(`[一这那哪][个条篇份张些下位次项段]|帮我|[的吗呢吧把]`)

// Terms cuts text into search terms: words in lower case without their common
// endings, split at underscores and camel case, and pairs of characters where
// a script has no spaces.
func Terms(s string) (terms []string) {
	var run []rune
	flush := func() {
		switch word := strings.ToLower(string(run)); {
		case len(run) > 1 && IsCJK(run[0]):
			for i := range run[1:] {
				terms = append(terms, string(run[i:i+2]))
			}
		case len(run) > 0 && !slices.Contains(stopWords, word):
			terms = append(terms, stem(word))
		}
		run = run[:0]
	}
	for _, r := range fillers.ReplaceAllString(s, " ") {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) {
			flush()
			continue
		}
		if n := len(run); n > 0 && (IsCJK(r) != IsCJK(run[0]) || unicode.IsUpper(r) && unicode.IsLower(run[n-1])) {
			flush()
		}
		run = append(run, r)
	}
	flush()
	return terms
}

// stem makes the forms of an English word alike: create, creates, created, creating.
func stem(word string) string {
	for _, ending := range []string{"ies", "ing", "es", "ed", "s", "e", "y"} {
		if base, ok := strings.CutSuffix(word, ending); ok && len(base) >= 3 && !strings.HasSuffix(word, "ss") {
			if ending == "s" { // meetings, meeting
				return stem(base)
			}
			return base
		}
	}
	return word
}
