package knowledge

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
)

const maxFiles = 100_000

// A listing is what the folder held at one moment. Its files are named from the folder, with slashes.
type listing struct {
	files []string
	// watched are paths on the disk: one in each folder, and each link.
	watched  []string
	problems []string
}

func list(dir string) *listing {
	var l listing
	l.add(dir, "", nil)
	if len(l.files) >= maxFiles {
		l.problems = append(l.problems, fmt.Sprintf("knowledge: only the first %d files are read", maxFiles))
	}
	return &l
}

// add lists a folder. It follows links, but none back to a folder above.
func (l *listing) add(dir, name string, above []fs.FileInfo) {
	here, err := os.Stat(dir)
	if err == nil && slices.ContainsFunc(above, func(folder fs.FileInfo) bool { return os.SameFile(folder, here) }) {
		return
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		l.problems = append(l.problems, problemWith(name, cause(err)))
	}
	if err == nil || name == "" {
		l.watched = append(l.watched, filepath.Join(dir, "any"))
	}
	for _, e := range entries {
		if isLitter(e.Name()) || len(l.files) >= maxFiles {
			continue
		}
		inner := filepath.Join(dir, e.Name())
		isFolder := e.IsDir()
		if e.Type()&fs.ModeSymlink != 0 {
			target, err := os.Stat(inner)
			isFolder = err == nil && target.IsDir()
			l.watched = append(l.watched, inner)
		}
		if isFolder {
			l.add(inner, path.Join(name, e.Name()), append(above, here))
		} else {
			l.files = append(l.files, path.Join(name, e.Name()))
		}
	}
}

// isLitter reports whether a name is one that editors and file managers leave beside documents.
func isLitter(name string) bool {
	return text.MatchAny([]string{".*", "~$*", "*~", "#*#", "thumbs.db", "desktop.ini", "__macosx"}, strings.ToLower(name))
}

func problemWith(name, why string) string {
	return text.Line(path.Join("knowledge", name), 300) + ": " + why
}

// cause leaves out the path.
func cause(err error) string {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return err.Error()
}

// A choice is an assistant's patterns. Each chooses files, and folders with all that is in them.
type choice []string

func newChoice(patterns []string) (c choice) {
	for _, pattern := range patterns {
		pattern = strings.Trim(path.Clean(strings.ReplaceAll(pattern, `\`, "/")), "/")
		c = append(c, strings.TrimSuffix(strings.TrimSuffix(pattern, "/**"), "/*"))
	}
	return c
}

// place returns the outermost folder that a file is chosen by, or else the file, or "" if it is not chosen.
func (c choice) place(file string) string {
	for end := range len(file) + 1 {
		if (end == len(file) || file[end] == '/') && text.MatchAny(c, file[:end]) {
			return file[:end]
		}
	}
	return ""
}

func (c choice) has(file string) bool { return c.place(file) != "" }

// placeTerms returns the terms of which each chosen passage has one. It returns none if all files are chosen.
func (c choice) placeTerms(files []string) (terms []string) {
	if slices.Contains(c, "*") {
		return nil
	}
	last := ""
	for _, file := range files {
		if place := c.place(file); place != "" && place != last {
			terms = append(terms, placeTerm(place))
			last = place
		}
	}
	return terms
}

// placeTerm stands in the index for a file or folder. No word has an underscore.
func placeTerm(name string) string { return fmt.Sprintf("in_%.8x", sha256.Sum256([]byte(name))) }
