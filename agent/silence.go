package agent

import (
	"strings"
	"unicode"
)

// silence is the answer by which a scheduled job, or a turn in a group, says nothing.
const silence = "NO_REPLY"

// bareWords strips the quotes, marks and emphasis that models put around the sign for silence.
func bareWords(s string) string {
	s = strings.TrimFunc(s, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.ReplaceAll(s, `\_`, "_")
}

func isSilence(s string) bool { return strings.EqualFold(bareWords(s), silence) }

// meansSilence reports whether a report's first line or last sentence is
// the sign. Models add a reason beside it, but a sentence that only mentions it is news.
func meansSilence(report string) bool {
	firstLine, _, _ := strings.Cut(report, "\n")
	sentences := strings.FieldsFunc(bareWords(report), func(r rune) bool { return strings.ContainsRune(".!?:\n。！？：", r) })
	return isSilence(firstLine) || len(sentences) > 0 && bareWords(sentences[len(sentences)-1]) == silence
}

// mayBecomeSilence reports whether a reply's start could still turn out to be the sign.
func mayBecomeSilence(soFar string) bool {
	return strings.HasPrefix(silence, strings.ToUpper(bareWords(soFar)))
}
