package document

import (
	"archive/zip"
	"bufio"
	"bytes"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/parley/parley/internal/base/words"
)

const (
	// maxUnpackedBytes bounds all the XML that is read from one file.
	maxUnpackedBytes = 128 << 20
	// maxDepth bounds how deeply XML nests, and so every walk of its trees.
	maxDepth = 100
	// maxNodes bounds the elements and attributes of one tree.
	maxNodes = 1 << 20
)

// An archive is an Office Open XML file: parts in a zip, which refer to each other.
type archive struct {
	ctx   context.Context
	parts map[string]*zip.File // by name in lower case
	room  uint64
}

func readOffice(ctx context.Context, data []byte, out *markdown) error {
	zipped, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return err
	}
	a := &archive{ctx: ctx, parts: map[string]*zip.File{}, room: maxUnpackedBytes}
	for _, f := range zipped.File {
		a.parts[strings.ToLower(strings.TrimPrefix(strings.ReplaceAll(f.Name, `\`, "/"), "/"))] = f
	}
	root, err := a.relations("")
	if err != nil {
		return err
	}
	main := root.first("officeDocument")
	for _, usual := range []string{"word/document.xml", "xl/workbook.xml", "ppt/presentation.xml"} {
		if main == "" && a.has(usual) {
			main = usual
		}
	}
	switch folder := path.Dir(main); {
	case folder == "word":
		return readWord(a, main, out)
	case folder == "xl" && path.Ext(main) == ".xml":
		return readWorkbook(a, main, out)
	case folder == "ppt":
		return readSlides(a, main, out)
	case main != "" || a.has("mimetype") || a.has("index/document.iwa"): // .xlsb, OpenDocument, EPUB, iWork
		return problem(words.FileOtherSuite)
	}
	return ErrKind
}

func (a *archive) has(part string) bool { return a.parts[strings.ToLower(part)] != nil }

// each streams a part, and visits each outermost element that has one of the
// names. The part "" is empty.
func (a *archive) each(part string, visit func(*node) error, names ...string) error {
	f := a.parts[strings.ToLower(part)]
	switch {
	case part == "":
		return nil
	case f == nil:
		return fmt.Errorf("the part %s is missing", part)
	case f.UncompressedSize64 > a.room: // the zip reader gives no more than is declared
		return errTooComplex
	}
	a.room -= f.UncompressedSize64
	content, err := f.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	unmarked := transform.NewReader(timedReader{a.ctx, content}, unicode.BOMOverride(transform.Nop))
	decoder := xml.NewDecoder(&tagLimiter{r: bufio.NewReader(unmarked)})
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil } // UTF-16 is decoded already
	return readTrees(decoder, visit, names)
}

// maxTagBytes bounds one tag with its attributes, or one run of text.
const maxTagBytes = 4 << 20

// A tagLimiter refuses an endless tag, which the decoder would hold whole, at many times its size.
type tagLimiter struct {
	r      *bufio.Reader
	length int
}

func (t *tagLimiter) Read(p []byte) (int, error) {
	n, err := t.r.Read(p)
	t.length += n
	if bytes.IndexByte(p[:n], '<') >= 0 {
		t.length = 0
	}
	if t.length > maxTagBytes {
		return 0, errTooComplex
	}
	return n, err
}

func readTrees(decoder *xml.Decoder, visit func(*node) error, names []string) error {
	var open []*node
	var depth, size int
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		switch t := token.(type) {
		case xml.StartElement:
			depth++
			if len(open) == 0 {
				size = 0
			}
			size += 1 + len(t.Attr)
			if depth > maxDepth || size > maxNodes {
				return errTooComplex
			}
			if len(open) > 0 || slices.Contains(names, t.Name.Local) {
				open = append(open, &node{name: t.Name.Local, attrs: t.Attr})
			}
		case xml.CharData:
			if len(open) > 0 {
				last := open[len(open)-1]
				last.chars = append(last.chars, t...)
			}
		case xml.EndElement:
			depth--
			if len(open) == 0 {
				continue
			}
			closed := open[len(open)-1]
			open = open[:len(open)-1]
			if len(open) > 0 {
				open[len(open)-1].adopt(closed)
			} else if err := visit(closed); err != nil {
				return err
			}
		}
	}
}

// tree returns a part's element of that name, or nil.
func (a *archive) tree(part, name string) (found *node, err error) {
	err = a.each(part, func(n *node) error {
		found = n
		return nil
	}, name)
	return found, err
}

// A relation leads from a part to another, or to an address.
type relation struct{ id, kind, target string }

type relations struct {
	inOrder []relation
	targets map[string]string // by id
}

func (a *archive) relations(part string) (relations, error) {
	found := relations{targets: map[string]string{}}
	folder, name := path.Split(part)
	list := folder + "_rels/" + name + ".rels"
	if !a.has(list) {
		return found, nil
	}
	root, err := a.tree(list, "Relationships")
	for n := range root.all("Relationship") {
		r := relation{n.attr("Id"), path.Base(n.attr("Type")), n.attr("Target")}
		if n.attr("TargetMode") != "External" {
			if !path.IsAbs(r.target) {
				r.target = path.Join(folder, r.target)
			}
			r.target = strings.TrimPrefix(r.target, "/")
		}
		found.inOrder = append(found.inOrder, r)
		found.targets[r.id] = r.target
	}
	return found, err
}

// first returns the target of the first relation of a kind, or "".
func (rs relations) first(kind string) string {
	for _, r := range rs.inOrder {
		if r.kind == kind {
			return r.target
		}
	}
	return ""
}

// target returns what an element's r:id, or another such attribute, leads to.
func (rs relations) target(n *node, attribute string) string {
	if n == nil {
		return ""
	}
	for _, a := range n.attrs {
		if a.Name.Local == attribute && a.Name.Space != "" {
			return rs.targets[a.Value]
		}
	}
	return ""
}

// A node is an XML element, known by its local name. Its methods that only read take nil for an empty one.
type node struct {
	name     string
	attrs    []xml.Attr
	chars    []byte
	children []*node
}

// adopt adds a child, unless it only repeats its sibling for older programs.
func (n *node) adopt(child *node) {
	if child.name != "Fallback" || len(n.children) == 0 {
		n.children = append(n.children, child)
	}
}

func (n *node) attr(name string) string {
	if n == nil {
		return ""
	}
	for _, a := range n.attrs {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

// number returns an attribute as a number, or 0.
func (n *node) number(name string) int {
	value, _ := strconv.ParseInt(n.attr(name), 10, 32)
	return int(value)
}

func (n *node) flag(name string) bool { return n.attr(name) == "1" || n.attr(name) == "true" }

func (n *node) text() string {
	if n == nil {
		return ""
	}
	return string(n.chars)
}

// child follows a path of names down.
func (n *node) child(names ...string) *node {
	for _, name := range names {
		if n == nil {
			return nil
		}
		i := slices.IndexFunc(n.children, func(c *node) bool { return c.name == name })
		if i < 0 {
			return nil
		}
		n = n.children[i]
	}
	return n
}

// all yields the outermost descendants that have one of the names.
func (n *node) all(names ...string) iter.Seq[*node] {
	return func(yield func(*node) bool) { n.walk(names, yield) }
}

func (n *node) walk(names []string, yield func(*node) bool) bool {
	if n == nil {
		return true
	}
	for _, c := range n.children {
		if slices.Contains(names, c.name) {
			if !yield(c) {
				return false
			}
		} else if !c.walk(names, yield) {
			return false
		}
	}
	return true
}

// find returns the first descendant of that name.
func (n *node) find(name string) *node {
	for found := range n.all(name) {
		return found
	}
	return nil
}
