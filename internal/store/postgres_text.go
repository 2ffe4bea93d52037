package store

import (
	"encoding/hex"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/parley/parley/internal/base/text"
)

var (
	placeholder = text.Pattern(`\?\d*`)
	sqliteHint  = text.Pattern(`INDEXED BY \w+|CROSS `)
)

// translate numbers a query's placeholders, and drops its hints to SQLite's planner.
func translate(query string) string {
	unnumbered := 0
	return placeholder().ReplaceAllStringFunc(sqliteHint().ReplaceAllString(query, ""), func(found string) string {
		if found != "?" {
			return "$" + found[1:]
		}
		unnumbered++
		return "$" + strconv.Itoa(unnumbered)
	})
}

// PostgreSQL's text holds no zero byte and no broken UTF-8, and people send both. Each
// such byte is stored as this noncharacter and two hex digits, as are its own bytes.
const escapeMark = "\uffff"

func escape(s string) string {
	if utf8.ValidString(s) && !strings.ContainsAny(s, "\x00"+escapeMark) {
		return s
	}
	var escaped strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == 0 || r == utf8.RuneError && size == 1 || s[:size] == escapeMark {
			size = 1 // the rest of a mark is then broken too
			escaped.WriteString(escapeMark + hex.EncodeToString([]byte{s[0]}))
		} else {
			escaped.WriteString(s[:size])
		}
		s = s[size:]
	}
	return escaped.String()
}

var escapedByte = text.Pattern(escapeMark + `[0-9a-f]{2}`)

func unescape(s string) string {
	if !strings.Contains(s, escapeMark) {
		return s
	}
	return escapedByte().ReplaceAllStringFunc(s, func(found string) string {
		plain, _ := hex.DecodeString(found[len(escapeMark):]) // the pattern has checked it
		return string(plain)
	})
}
