package words

import (
	"strings"
	"unicode"
)

// Silence is the answer by which a scheduled job, or a turn in a group, says nothing.
const Silence = "NO_REPLY"

// bareWords strips the quotes, marks and emphasis that models put around the sign for silence.
func bareWords(s string) string {
	s = strings.TrimFunc(s, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.ReplaceAll(s, `\_`, "_")
}

// IsSilence reports whether s is the sign alone.
func IsSilence(s string) bool { return strings.EqualFold(bareWords(s), Silence) }

// MeansSilence reports whether a report's first line or last sentence is
// the sign. Models add a reason beside it, but a sentence that only mentions it is news.
func MeansSilence(report string) bool {
	firstLine, _, _ := strings.Cut(report, "\n")
	sentences := strings.FieldsFunc(bareWords(report), func(r rune) bool { return strings.ContainsRune(".!?:\n。！？：", r) })
	return IsSilence(firstLine) || len(sentences) > 0 && bareWords(sentences[len(sentences)-1]) == Silence
}

// MayBecomeSilence reports whether a reply's start could still turn out to be the sign.
func MayBecomeSilence(soFar string) bool {
	bare := bareWords(soFar)
	return len(bare) <= len(Silence) && strings.HasPrefix(Silence, strings.ToUpper(bare))
}
