package text

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/wlynxg/chardet"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode turns a file in UTF-8 or UTF-16 into UTF-8 without a byte order mark.
// Bytes in any other encoding come back as they are.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(unmarked(data).NewDecoder()), data) // these decoders take any bytes
	return bytes.TrimLeft(decoded, "\ufeff")
}

// unmarked is the encoding of a file that has no byte order mark. Config files
// in UTF-16 need none, if they start with an ASCII character.
func unmarked(data []byte) encoding.Encoding {
	switch {
	case len(data) < 2 || len(data)%2 == 1 || (data[0] == 0) == (data[1] == 0):
		return encoding.Nop
	case data[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
}

// FromBytes decodes a text file as editors save it, and reports whether it is one.
// guessed names the encoding, if it was neither UTF-8 nor marked.
func FromBytes(data []byte) (content, guessed string, isText bool) {
	guessed, _ = htmlindex.Name(unmarked(data)) // Nop has no name
	data = Decode(data)
	if bytes.IndexByte(data, 0) >= 0 {
		return "", "", false
	}
	if utf8.Valid(data) {
		return string(data), guessed, true
	}
	likeliest, err := lookUp(chardet.Detect(sample(data)).Charset)
	if err != nil {
		return "", "", false
	}
	guessed, _ = htmlindex.Name(likeliest) // it came from that index
	data, err = likeliest.NewDecoder().Bytes(data)
	return string(data), guessed, err == nil
}

// sampleBytes is how much text the detector judges by.
const sampleBytes = 8 << 10

// sample repeats the lines that are not ASCII. The detector passes over GBK
// until it has seen several characters, and a table may have just one name in it.
func sample(data []byte) (lines []byte) {
	for line := range bytes.Lines(data) {
		first := bytes.IndexFunc(line, func(r rune) bool { return r >= utf8.RuneSelf })
		if first >= 0 && len(lines) < sampleBytes {
			lines = append(lines, line[max(0, first-100):min(len(line), first+sampleBytes)]...)
			lines = append(lines, '\n')
		}
	}
	return bytes.Repeat(lines, 1+sampleBytes/len(lines))
}

// aliases are names that the web's index lacks, or gives to a smaller set of characters.
var aliases = map[string]string{"gb2312": "gb18030", "gbk": "gb18030", "cp936": "gb18030",
	"cp932": "shift_jis", "cp949": "euc-kr", "cp950": "big5", "latin-1": "latin1"}

func lookUp(label string) (encoding.Encoding, error) {
	return htmlindex.Get(cmp.Or(aliases[strings.ToLower(label)], label))
}

// DecodeAs reads text in the encoding that a label such as "gbk" or "latin1" names.
func DecodeAs(data []byte, label string) (string, error) {
	named, err := lookUp(label)
	if err != nil {
		return "", fmt.Errorf("there is no encoding %q; use a name such as utf-8, windows-1252, gbk or shift_jis", label)
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(named.NewDecoder()), data)
	return string(decoded), err
}
