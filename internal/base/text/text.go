// Package text cuts, decodes, matches and words strings, and makes search terms
// of them. It does no I/O.
package text

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Head returns the longest prefix of s that has at most n bytes and ends
// between characters.
func Head(s string, n int) string {
	if len(s) <= n {
		return s
	}
	n = max(n, 0)
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(s[n]); back++ {
		n--
	}
	return s[:n]
}

// Tail is Head for the end of s.
func Tail(s string, n int) string {
	s = s[max(0, len(s)-max(n, 0)):]
	for skipped := 1; skipped < utf8.UTFMax && s != "" && !utf8.RuneStart(s[0]); skipped++ {
		s = s[1:]
	}
	return s
}

// Clip is Head, with an ellipsis added if anything was cut.
func Clip(s string, n int) string {
	if len(s) <= n {
		return s
	}
	return Head(s, n) + "…"
}

// Line makes s one line of about n bytes at most, free of control characters.
func Line(s string, n int) string {
	words := strings.FieldsFunc(Head(s, 4*n+4), func(r rune) bool {
		return unicode.IsSpace(r) || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)
	})
	return Clip(strings.Join(words, " "), n)
}

// UTF16Length returns the length of s as chat platforms count it.
func UTF16Length(s string) (n int) {
	for _, r := range s {
		n += utf16.RuneLen(r)
	}
	return n
}

// Fence wraps s in a Markdown code block that nothing in s can close.
func Fence(language, s string) string {
	fence := "```"
	for strings.Contains(s, fence) {
		fence += fence
	}
	return fence + language + "\n" + strings.TrimSuffix(s, "\n") + "\n" + fence
}

// Code wraps one line in a Markdown code span, so that it is shown as typed.
func Code(s string) string {
	return "`" + strings.ReplaceAll(Line(s, 200), "`", "'") + "`"
}

// Size writes a number of bytes the way limits are documented.
func Size(n int) string {
	switch {
	case n >= 1<<20 && n%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", n>>20)
	case n >= 1<<10 && n%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", n>>10)
	}
	return fmt.Sprintf("%d bytes", n)
}

// Count writes a number of things, such as "1 tool" or "2 tools".
func Count(n int, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return fmt.Sprintf("%d %ss", n, thing)
}

// Duration leaves out the zero minutes and seconds at a duration's end.
func Duration(d time.Duration) string {
	s := strings.Replace(d.String(), "m0s", "m", 1)
	if hours, whole := strings.CutSuffix(s, "h0m"); whole {
		return hours + "h"
	}
	return s
}

// IsCJK reports whether r belongs to a script that is written without spaces.
func IsCJK(r rune) bool {
	return r >= 0x1100 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul)
}
