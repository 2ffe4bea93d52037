// Package document turns bytes from outside into text and pictures that a model
// can take. Size, time, pixels and unpacking are bounded, and a panic in a
// decoder becomes an error. It opens no file or address, and runs only pdftotext.
package document

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"mime"
	"net/url"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
)

const (
	// MaxTextBytes bounds the text that is taken from a PDF, an Office file or a page.
	MaxTextBytes = 16 << 20
	timeLimit    = 30 * time.Second
)

// A Source is a file, and what is known of it. Only Data is required.
type Source struct {
	Data []byte
	// Type is the declared media type, with its charset if any. Only a file that
	// is declared to be HTML is read as a page.
	Type string
	// Encoding, if set, overrides the declared or detected encoding of text.
	Encoding string
	// URL is where a page came from, for its links.
	URL *url.URL
}

// A Text is what a file says.
type Text struct {
	// Body is Markdown, unless the file is plain text. Headings are kept, and
	// each sheet, slide and PDF page is under one.
	Body string
	// Guessed names the encoding taken, if it was neither UTF-8 nor declared.
	Guessed string
	// Cut means that Body ends early, at [MaxTextBytes].
	Cut bool
	// Redirect is where a page sends its reader at once.
	Redirect *url.URL
}

// Noted returns a part of the body, after a line for each thing that a model should know of it.
func (t Text) Noted(part string) string {
	if t.Guessed != "" {
		part = fmt.Sprintf("[the encoding was not declared, and is taken to be %s]\n", t.Guessed) + part
	}
	if t.Cut {
		part = fmt.Sprintf("[the file has more than these %s of text]\n", text.Size(MaxTextBytes)) + part
	}
	return part
}

// A Problem says why a file cannot be read, in words for the person who sent it.
type Problem struct {
	phrase words.Phrase
	args   []any
}

func problem(phrase words.Phrase, args ...any) *Problem { return &Problem{phrase, args} }

// In words the problem in a language.
func (p *Problem) In(language string) string { return p.phrase.In(language, p.args...) }

func (p *Problem) Error() string { return p.In("en") }

// ErrKind means that a file is neither a document nor text in a known encoding.
var ErrKind = problem(words.FileKindUnread)

var (
	errDamaged    = problem(words.FileDamaged)
	errTooComplex = problem(words.FileTooComplex)
	errTooSlow    = problem(words.FileTooSlow)
)

// IsFile reports whether data starts like a document, an archive or a picture, which is of no use in part.
func IsFile(data []byte) bool {
	return isPDF(data) || bytes.HasPrefix(data, zipMark) || bytes.HasPrefix(data, oldOfficeMark) || PictureType(data) != ""
}

var (
	zipMark       = []byte("PK\x03\x04")
	oldOfficeMark = []byte("\xd0\xcf\x11\xe0")
)

// Read returns the text of a PDF, a Word, Excel or PowerPoint file, a page or a
// text file. The content decides which it is. What is wrong with the file is a [*Problem].
func Read(ctx context.Context, s Source) (Text, error) {
	switch {
	case isPDF(s.Data):
		return convert(ctx, func(ctx context.Context, out *markdown) error { return readPDF(ctx, s.Data, out) })
	case bytes.HasPrefix(s.Data, zipMark):
		return convert(ctx, func(ctx context.Context, out *markdown) error { return readOffice(ctx, s.Data, out) })
	case bytes.HasPrefix(s.Data, oldOfficeMark):
		return Text{}, problem(words.FileOldOffice)
	case PictureType(s.Data) != "":
		return Text{}, ErrKind
	}
	kind, parameters, _ := mime.ParseMediaType(s.Type) // a bad one declares nothing
	isPage := kind == "text/html" || kind == "application/xhtml+xml"
	plain, err := decode(s, parameters["charset"], isPage)
	if err != nil || !isPage {
		return plain, err
	}
	var redirect *url.URL
	page, err := convert(ctx, func(ctx context.Context, out *markdown) (err error) {
		redirect, err = readHTML(ctx, plain.Body, s.URL, out)
		return err
	})
	page.Guessed = plain.Guessed
	page.Redirect = redirect
	return page, err
}

func decode(s Source, declared string, isPage bool) (Text, error) {
	if s.Encoding != "" {
		body, err := text.DecodeAs(s.Data, s.Encoding)
		return Text{Body: body}, err
	}
	if declared == "" && isPage {
		declared = metaCharset(s.Data)
	}
	if declared != "" {
		body, err := text.DecodeAs(s.Data, declared)
		if err == nil && !strings.Contains(body, "\x00") {
			return Text{Body: body}, nil
		}
	}
	body, guessed, isText := text.FromBytes(s.Data)
	if !isText {
		return Text{}, ErrKind
	}
	return Text{Body: body, Guessed: guessed}, nil
}

// convert runs a reader of one format under the limits.
func convert(ctx context.Context, read func(context.Context, *markdown) error) (Text, error) {
	var out markdown
	err := contained(ctx, func(ctx context.Context) error {
		err := read(ctx, &out)
		if out.full { // the reader was stopped, and its text is still of use
			return nil
		}
		return err
	})
	if err != nil {
		return Text{}, err
	}
	return Text{Body: strings.TrimSpace(out.body.String()), Cut: out.full}, nil
}

// workers bounds how many files are unpacked at once, and with that the memory.
var workers = make(chan struct{}, 2)

// contained runs work on outside data. It returns a [*Problem] unless ctx ended.
func contained(ctx context.Context, work func(context.Context) error) (err error) {
	select {
	case workers <- struct{}{}:
		defer func() { <-workers }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, errTooSlow)
	defer cancel()
	defer func() {
		if p := recover(); p != nil {
			slog.Warn("a file broke its decoder", "err", p)
			err = errDamaged
		}
	}()
	err = work(ctx)
	var known *Problem
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.As(err, &known):
		return known
	case err != nil:
		slog.Debug("a file cannot be read", "err", err)
		return errDamaged
	}
	return nil
}

// A timedReader fails once its context ends, which stops the decoder that reads from it.
type timedReader struct {
	ctx context.Context
	r   io.Reader
}

func (t timedReader) Read(p []byte) (int, error) {
	if err := t.ctx.Err(); err != nil {
		return 0, err
	}
	return t.r.Read(p)
}
