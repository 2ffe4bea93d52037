package markdown

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	gtext "github.com/yuin/goldmark/text"
)

const numberAttribute = "number"

var itemNumber = regexp.MustCompile(`^\s*(\d+)`)

// numbered keeps the number that a list item was written with, which CommonMark drops.
type numbered struct{ parser.BlockParser }

func (p numbered) Open(parent ast.Node, reader gtext.Reader, pc parser.Context) (ast.Node, parser.State) {
	line, _ := reader.PeekLine()
	item, state := p.BlockParser.Open(parent, reader, pc)
	if match := itemNumber.FindSubmatch(line); item != nil && match != nil {
		item.SetAttributeString(numberAttribute, string(match[1]))
	}
	return item, state
}

// markers returns the marker of each item, and whether counting from the first
// would give others. A list in which every item is 1 asks to be counted.
func markers(list *ast.List) (all []string, irregular bool) {
	var counted []string
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		attribute, _ := item.AttributeString(numberAttribute)
		number, ordered := attribute.(string)
		if !ordered {
			return slices.Repeat([]string{bullet}, list.ChildCount()), false
		}
		all = append(all, number+". ")
		counted = append(counted, strconv.Itoa(list.Start+len(counted))+". ")
	}
	if !slices.ContainsFunc(all, func(marker string) bool { return marker != "1. " }) {
		return counted, false
	}
	return all, !slices.Equal(all, counted)
}

// miscounts reports whether a renderer would give an item another number, if it came right after the previous one.
func miscounts(previous, item Block) bool {
	before, err := strconv.Atoi(strings.TrimSuffix(previous.Marker, ". "))
	return err == nil && item.Marker != bullet && item.Marker != strconv.Itoa(before+1)+". "
}
