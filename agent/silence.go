package agent

import (
	"strings"
	"unicode"
)

// silence is the answer by which a scheduled job, or a turn in a group, says nothing.
const silence = "NO_REPLY"

// bareWords strips the quotes, marks and emphasis that models put around the sign for silence.
// Only by itself is the sign known in lower case: a report may end in a sender called no_reply.
func bareWords(s string) string {
	s = strings.TrimFunc(s, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	s = strings.ReplaceAll(s, `\_`, "_")
	if strings.EqualFold(s, silence) {
		return silence
	}
	return s
}

func isSilence(s string) bool { return bareWords(s) == silence }

// mayBecomeSilence reports whether a reply's start could still turn out to be the sign.
func mayBecomeSilence(soFar string) bool {
	return strings.HasPrefix(silence, strings.ToUpper(bareWords(soFar)))
}
