// Package secret keeps credentials out of text, and encrypts those that must be
// stored. The only file that it touches is a [Box]'s key.
package secret

import (
	"cmp"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	// Mask stands in for a secret.
	Mask = "[redacted]"
	// Shorter values, such as a dummy key "none", would mask ordinary words.
	minLength  = 8
	maxSecrets = 4096
)

// A Redactor masks the secrets it has been told about. The zero value is ready
// to use, and it is safe for concurrent use.
type Redactor struct {
	mu      sync.Mutex
	pinned  map[string][]string // by source
	recent  []string            // oldest first
	secrets atomic.Pointer[[]string]
}

// Add registers secrets. Past a few thousand, the oldest are forgotten.
func (r *Redactor) Add(values ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addLocked(forms(values))
}

// Pin registers the secrets of a source, such as a config file, which are never
// forgotten. Those it had before are kept as if by Add.
func (r *Redactor) Pin(source string, values ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pinned == nil {
		r.pinned = map[string][]string{}
	}
	current := forms(values)
	former := slices.DeleteFunc(r.pinned[source], func(s string) bool { return slices.Contains(current, s) })
	r.pinned[source] = current
	r.addLocked(former)
}

func (r *Redactor) addLocked(secrets []string) {
	for _, secret := range secrets {
		r.recent = append(slices.DeleteFunc(r.recent, func(s string) bool { return s == secret }), secret)
	}
	r.recent = r.recent[max(0, len(r.recent)-maxSecrets):]
	all := slices.Clone(r.recent)
	for _, pinned := range r.pinned {
		all = append(all, pinned...)
	}
	r.secrets.Store(&all)
}

// forms returns the ways in which the values may be written.
func forms(values []string) (written []string) {
	for _, value := range values {
		if len(value) >= minLength {
			written = append(written, value, url.QueryEscape(value))
		}
	}
	return slices.Compact(written)
}

func (r *Redactor) known() []string {
	if p := r.secrets.Load(); p != nil {
		return *p
	}
	return nil
}

// Redact returns s with every known secret masked.
func (r *Redactor) Redact(s string) string {
	var found []string
	for _, secret := range r.known() {
		if strings.Contains(s, secret) {
			found = append(found, secret)
		}
	}
	// Longest first, lest a secret that contains another be left half shown.
	slices.SortFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range found {
		s = strings.ReplaceAll(s, secret, Mask)
	}
	return s
}

// Writer masks secrets in each write to w.
func (r *Redactor) Writer(w io.Writer) io.Writer { return redactingWriter{r, w} }

type redactingWriter struct {
	r *Redactor
	w io.Writer
}

func (w redactingWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.w, w.r.Redact(string(p)))
	return len(p), err
}
