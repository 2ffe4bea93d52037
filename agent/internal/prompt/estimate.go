package prompt

import (
	"unicode/utf8"

	"github.com/parley/parley/sessions"
)

// Estimate guesses the tokens of a text: four ASCII characters make one, and
// any other character, such as a Chinese one, about one by itself.
func Estimate(s string) int {
	ascii := 0
	for i := range len(s) {
		if s[i] < utf8.RuneSelf {
			ascii++
		}
	}
	if ascii == len(s) {
		return (ascii + 3) / 4
	}
	return (ascii+3)/4 + utf8.RuneCountInString(s) - ascii
}

// EstimateContent guesses the tokens of a message.
func EstimateContent(content sessions.Content) (tokens int) {
	for _, b := range content {
		tokens += 3 + Estimate(b.Text) + Estimate(string(b.Input)) + len(b.Opaque)/4 + EstimateContent(b.Content)
		if b.Type == sessions.BlockImage || b.Type == sessions.BlockDocument {
			tokens += 1500
		}
	}
	return tokens
}

// Head returns the start of s that makes about that many tokens.
func Head(s string, tokens int) string {
	quarters := 4 * tokens
	for i, r := range s {
		quarters--
		if r >= utf8.RuneSelf {
			quarters -= 3
		}
		if quarters < 0 {
			return s[:i]
		}
	}
	return s
}
