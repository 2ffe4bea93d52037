package text

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzFromBytes holds that any file gives UTF-8 or nothing, and that one in UTF-8 is not changed.
func FuzzFromBytes(f *testing.F) {
	for _, seed := range []string{"plain 文字", "\xef\xbb\xbfa", "\xff\xfea\x00", "\x00a\x00b", "name,\xd5\xc5\xc8\xfd\n", "caf\xe9"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file string) {
		content, guessed, isText := FromBytes([]byte(file))
		if isText && (!utf8.ValidString(content) || strings.Contains(content, "\x00")) {
			t.Fatalf("%q, taken for %s, is not text", content, guessed)
		}
		isUTF8 := utf8.ValidString(file) && !strings.Contains(file, "\x00")
		if isUTF8 && (!isText || guessed != "" || content != strings.TrimLeft(file, "\ufeff")) {
			t.Fatalf("%q became %q, taken for %q", file, content, guessed)
		}
	})
}
