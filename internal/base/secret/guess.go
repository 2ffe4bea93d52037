package secret

import (
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// IsName reports whether a key, header or variable of this name is likely to
// hold a credential.
func IsName(name string) bool {
	name = strings.ReplaceAll(strings.ReplaceAll(strings.ToLower(name), "-", ""), "_", "")
	return strings.HasSuffix(name, "key") || strings.HasSuffix(name, "token") ||
		slices.ContainsFunc([]string{"secret", "password", "passwd", "authorization", "credential", "cookie"},
			func(word string) bool { return strings.Contains(name, word) })
}

// Within returns the parts of s that may be credentials though nothing names
// them: a URL's password and query values, and words that look random.
func Within(s string) (parts []string) {
	if u, err := url.Parse(s); err == nil && u.Host != "" {
		if password, ok := u.User.Password(); ok {
			parts = append(parts, password)
		}
		for _, values := range u.Query() {
			parts = append(parts, values...)
		}
	}
	for word := range strings.FieldsFuncSeq(s, func(r rune) bool { return classOf(r) == other }) {
		if looksRandom(word) {
			parts = append(parts, word)
		}
	}
	return parts
}

type class int

const (
	other class = iota
	joiner
	digit
	lower
	upper
)

func classOf(r rune) class {
	switch {
	case r > unicode.MaxASCII:
		return other
	case unicode.IsDigit(r):
		return digit
	case unicode.IsLower(r):
		return lower
	case unicode.IsUpper(r):
		return upper
	case r == '-' || r == '_' || r == '+':
		return joiner
	}
	return other
}

// looksRandom takes a long word that keeps changing between digits, small
// letters and capitals, as hex, base64 and UUIDs do and names do not.
func looksRandom(word string) bool {
	changes := 0
	last := other
	for _, r := range word {
		if c := classOf(r); c != joiner && c != last {
			changes++
			last = c
		}
	}
	return len(word) >= 16 && changes > 4
}
