package knowledge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/document"
	"github.com/parley/parley/internal/store"
)

const (
	maxFileBytes = 64 << 20
	// savedAtOnce is how many files and passages are gathered before they are saved.
	savedAtOnce = 100
	// A term that a passage has this often is prominent in it, as is one in its heading or its file's name.
	prominentCount = 3
)

// index brings the store up to date with some files, and drops all others.
// With retry, those that could not be read are tried again though they have not changed.
func (l *Library) index(ctx context.Context, files []string, retry bool) error {
	stored, err := l.options.Store.KnowledgeFiles(ctx)
	if err != nil {
		return err
	}
	known, gone := map[string]store.KnowledgeFile{}, map[string]bool{}
	for _, f := range stored {
		if retry && f.Problem != "" {
			f.Stamp, f.Digest = "", ""
		}
		known[f.Path] = f
		gone[f.Path] = true
	}
	for _, name := range files {
		delete(gone, name)
	}
	if len(gone) > 0 {
		defer l.sketches.Store(nil)
	}
	if err := l.options.Store.RemoveKnowledge(ctx, slices.Collect(maps.Keys(gone))); err != nil {
		return err
	}
	var batch []store.KnowledgeFile
	size := 0
	for i, name := range files {
		f, changed := l.read(ctx, name, known[name])
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if changed {
			batch = append(batch, f)
			size += 1 + len(f.Passages)
		}
		if size >= savedAtOnce || size > 0 && i == len(files)-1 {
			if err := l.save(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return nil
}

func (l *Library) save(ctx context.Context, files []store.KnowledgeFile) error {
	for _, f := range files {
		if f.Problem != "" {
			l.options.Logger.Warn(problemWith(f.Path, f.Problem))
		}
	}
	defer l.options.Meaning.Wake()
	defer l.sketches.Store(nil)
	return l.options.Store.PutKnowledge(ctx, files)
}

// read returns what the index should have of a file, unless it has that.
func (l *Library) read(ctx context.Context, name string, known store.KnowledgeFile) (f store.KnowledgeFile, changed bool) {
	file := filepath.Join(l.options.Dir, filepath.FromSlash(name))
	f = store.KnowledgeFile{Path: name, Stamp: "missing"}
	stat, err := os.Stat(file)
	if err == nil {
		f.Stamp = fmt.Sprint(stat.Size(), stat.ModTime().UnixNano(), stat.Mode())
	}
	if f.Stamp == known.Stamp {
		return f, false
	}
	var data []byte
	if err == nil {
		data, err = readFile(file, stat)
	}
	if err != nil {
		f.Problem = "it is not searched: " + cause(err)
		return f, true
	}
	f.Digest = fmt.Sprintf("%.16x", sha256.Sum256(data))
	if f.Digest == known.Digest { // touched, or restored from a backup
		f.Unchanged, f.Problem = true, known.Problem
		return f, true
	}
	source := document.Source{Data: data}
	if slices.Contains([]string{".html", ".htm", ".xhtml"}, strings.ToLower(path.Ext(name))) {
		source.Type = "text/html"
	}
	content, err := document.Read(ctx, source)
	if err != nil {
		f.Problem = "it is not searched: " + err.Error()
	} else if content.Cut {
		f.Problem = "only its first " + text.Size(document.MaxTextBytes) + " of text are searched; split it"
	}
	f.Passages = split(name, content.Body)
	for i, p := range f.Passages {
		f.Passages[i].Terms = indexTerms(name, p)
	}
	return f, true
}

func readFile(file string, stat fs.FileInfo) ([]byte, error) {
	switch {
	case !stat.Mode().IsRegular():
		return nil, errors.New("it is not an ordinary file")
	case stat.Size() > maxFileBytes:
		return nil, fmt.Errorf("it is larger than %s; split it", text.Size(maxFileBytes))
	}
	return os.ReadFile(file)
}

// countTerms counts a passage's terms. One in its heading or its file's name counts as prominent.
func countTerms(name string, p store.Passage) map[string]int {
	counts := map[string]int{}
	for _, term := range text.IndexTerms(p.Text) {
		counts[term]++
	}
	for _, term := range text.IndexTerms(strings.TrimSuffix(name, path.Ext(name)) + " " + p.Heading) {
		counts[term] += prominentCount
	}
	return counts
}

func prominent(term string) string { return "top_" + term }

func indexTerms(name string, p store.Passage) string {
	var terms []string
	for term, count := range countTerms(name, p) {
		terms = append(terms, term)
		if count >= prominentCount {
			terms = append(terms, prominent(term))
		}
	}
	for place := name; place != "."; place = path.Dir(place) {
		terms = append(terms, placeTerm(place))
	}
	return strings.Join(terms, " ")
}
