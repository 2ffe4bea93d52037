package sessions

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"time"
)

const (
	// maxLineBytes bounds the memory one line may take; a longer one is damage.
	maxLineBytes = 32 << 20
	// maxHeaderBytes has room for the longest id twice, with every byte escaped.
	maxHeaderBytes = 8 << 10
)

// ErrUnreadable marks a log that is refused whole and left untouched.
var ErrUnreadable = errors.New("session log cannot be opened")

var byteOrderMark = []byte("\xef\xbb\xbf")

// A Line is an entry and its place in the log.
type Line struct {
	Entry
	// Offset is where the line starts; pass it to [Dir.Backward] to go on from there.
	Offset int64
	// Damaged marks a line that could not be read. Its Entry is empty.
	Damaged bool
}

// Backward yields a log's lines from the newest to the oldest, starting before
// the given offset, or at the end if that is not positive. It may run beside
// the log's writer. An error ends the sequence. Lines that were taken back are left out.
func (d *Dir) Backward(name string, before int64) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		f, stat, err := d.openForReading(name)
		if err != nil {
			yield(Line{}, err)
			return
		}
		defer f.Close()
		if _, err := readHeader(f, name); err != nil {
			yield(Line{}, err)
			return
		}
		size := stat.Size()
		undone := undoneTurns{}
		if before > 0 && before < size {
			undone.skim(io.NewSectionReader(f, before, min(size-before, maxLineBytes)))
			size = before
		}
		for line, err := range linesBackward(f, size) {
			if !undone.covers(line.Entry) && !yield(line, err) {
				return
			}
		}
	}
}

func readHeader(f io.ReaderAt, name string) (Header, error) {
	lines := bufio.NewReaderSize(io.NewSectionReader(f, 0, maxHeaderBytes), 512)
	first, err := lines.ReadBytes('\n')
	for err == nil && len(trimLine(first)) == 0 {
		first, err = lines.ReadBytes('\n')
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return Header{}, err
	}
	for _, utf16 := range []string{"\xff\xfe", "\xfe\xff", "{\x00\"\x00", "\x00{\x00\""} {
		if bytes.HasPrefix(first, []byte(utf16)) {
			return Header{}, fmt.Errorf("%w: %s%s is saved as UTF-16; save it as UTF-8", ErrUnreadable, name, extension)
		}
	}
	var line struct{ Header *Header }
	if json.Unmarshal(trimLine(first), &line) != nil || line.Header == nil {
		channel, id, found := strings.Cut(name, separator)
		if !found {
			channel, id = "", name
		}
		return Header{Channel: channel, ID: id}, nil
	}
	if v := line.Header.Version; v > Version {
		return Header{}, fmt.Errorf("%w: %s%s has format version %d and this Parley knows up to %d; upgrade Parley",
			ErrUnreadable, name, extension, v, Version)
	}
	return *line.Header, nil
}

func trimLine(raw []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(raw, byteOrderMark), " \t\r\n\x00,")
}

func linesBackward(f io.ReaderAt, size int64) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		r := reverseReader{f: f, start: size}
		for !r.done {
			raw, offset, err := r.previous()
			if err != nil {
				yield(Line{}, err)
				return
			}
			raw = trimLine(raw)
			if len(raw) == 0 {
				continue
			}
			entry, ok := decode(raw)
			if !yield(Line{Entry: entry, Offset: offset, Damaged: !ok}, nil) {
				return
			}
		}
	}
}

// decode reads a line. A time that another program spelt its own way does not cost the message.
func decode(raw []byte) (Entry, bool) {
	var line struct {
		Entry
		Timestamp lenientTime `json:"timestamp"`
	}
	if json.Unmarshal(raw, &line) != nil || line.Type == "" {
		return Entry{}, false
	}
	line.Entry.Timestamp = time.Time(line.Timestamp)
	return line.Entry, true
}

// A lenientTime is zero if it cannot be read, and in UTC if it names no zone.
type lenientTime time.Time

func (t *lenientTime) UnmarshalJSON(data []byte) error {
	spelt := strings.Replace(strings.Trim(string(data), `"`), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05"} {
		if parsed, err := time.Parse(layout, spelt); err == nil {
			*t = lenientTime(parsed)
			break
		}
	}
	return nil
}

// A reverseReader cuts a file into lines from its end.
type reverseReader struct {
	f     io.ReaderAt
	start int64  // the file offset of buf
	buf   []byte // read, not yet returned
	done  bool
}

// previous returns the line before the last one it returned. Of an overlong
// line only the start is kept.
func (r *reverseReader) previous() (line []byte, offset int64, err error) {
	for {
		if i := bytes.LastIndexByte(r.buf, '\n'); i >= 0 {
			line, r.buf = r.buf[i+1:], r.buf[:i]
			return line, r.start + int64(i) + 1, nil
		}
		if r.start == 0 {
			r.done = true
			return r.buf, 0, nil
		}
		if len(r.buf) >= maxLineBytes {
			r.buf = r.buf[:1]
		}
		n := min(r.start, int64(max(16<<10, len(r.buf))))
		grown := make([]byte, n, n+int64(len(r.buf)))
		if _, err := r.f.ReadAt(grown, r.start-n); err != nil {
			return nil, 0, err
		}
		r.start, r.buf = r.start-n, append(grown, r.buf...)
	}
}
