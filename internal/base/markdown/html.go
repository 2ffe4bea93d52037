package markdown

import (
	"bytes"
	"html"
	"regexp"
	"strings"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/renderer"
	ghtml "github.com/yuin/goldmark/renderer/html"
	gtext "github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var pageRenderer = sync.OnceValue(func() renderer.Renderer {
	// A page's policy may forbid style attributes.
	tables := extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute))
	return renderer.NewRenderer(renderer.WithNodeRenderers(util.Prioritized(ghtml.NewRenderer(ghtml.WithHardWraps()), 1000),
		util.Prioritized(tables, 500), util.Prioritized(extension.NewStrikethroughHTMLRenderer(), 500), util.Prioritized(extension.NewTaskCheckBoxHTMLRenderer(), 500)))
})

var (
	plainCell = regexp.MustCompile(`<t[dh][^>]*>(?:[^<]|</?(?:strong|em)>)*</t[dh]>`)
	cellBreak = regexp.MustCompile(`(?i)&lt;br ?/?&gt;`)
)

// Page renders Markdown from anyone as HTML. Its own HTML stays text, and it loads
// nothing: only a link or an image for which local returns an address is one of ours.
func Page(source string, local func(target string) (address string)) string {
	source = lineEnds.Replace(source)
	if len(source) > maxSource {
		return "<pre>" + html.EscapeString(source) + "</pre>"
	}
	// Markdown takes no spaces in a target, and models write them.
	source = ReplaceLinks(source, func(l Link) (string, bool) {
		address := local(l.Target)
		link := "[" + l.Label + "](<" + address + ">)"
		if l.Image {
			link = "!" + link
		}
		return link, address != ""
	})
	p := page{source: []byte(source), local: local}
	root := markdownParser.Parse(gtext.NewReader(p.source))
	p.adapt(root)
	var out bytes.Buffer
	_ = pageRenderer().Render(&out, p.source, root) // a buffer takes any write
	return plainCell.ReplaceAllStringFunc(out.String(), func(cell string) string { return cellBreak.ReplaceAllString(cell, "<br>") })
}

// A page is a syntax tree being made safe to render.
type page struct {
	source []byte
	local  func(string) string
}

func (p page) adapt(parent ast.Node) {
	for n := parent.FirstChild(); n != nil; {
		next := n.NextSibling()
		p.adapt(n)
		if with := p.replacement(n); with != n {
			parent.ReplaceChild(parent, n, with)
		}
		n = next
	}
}

func (p page) replacement(n ast.Node) ast.Node {
	switch n := n.(type) {
	case *ast.HTMLBlock:
		lines := n.Lines()
		if n.HasClosure() {
			lines.Append(n.ClosureLine)
		}
		code := ast.NewCodeBlock()
		code.SetLines(lines)
		return code
	case *ast.List:
		keepNumbers(n)
	case *ast.String:
		n.SetRaw(true)
		return p.bareAddress(n)
	case *ast.AutoLink:
		return p.link(literal(string(n.Label(p.source))), string(n.URL(p.source)))
	case *ast.Image:
		if target := unescape(n.Destination); target == "" || p.local(target) != target {
			return p.link(labelOf(n, target), target)
		}
	case *ast.Link:
		return p.link(labelOf(n, unescape(n.Destination)), unescape(n.Destination))
	case *east.Table:
		n.SetAttributeString("tabindex", "0") // it scrolls
	}
	return n
}

func literal(s string) ast.Node {
	node := ast.NewString([]byte(s))
	node.SetRaw(true)
	return node
}

// labelOf moves a link's children into a node that adds nothing to them.
func labelOf(link ast.Node, orElse string) ast.Node {
	label := ast.NewDocument()
	if !link.HasChildren() {
		label.AppendChild(label, literal(orElse))
	}
	for link.HasChildren() {
		label.AppendChild(label, link.FirstChild())
	}
	return label
}

// link shows the target as text where it is neither ours nor on the web.
func (p page) link(label ast.Node, target string) ast.Node {
	link := ast.NewLink()
	link.Destination = []byte(target)
	switch {
	case safeLink.MatchString(target):
		link.SetAttributeString("target", "_blank")
		link.SetAttributeString("rel", "noopener noreferrer")
	case target == "":
		return label
	case p.local(target) != target:
		label.AppendChild(label, literal(" ("+target+")"))
		return label
	}
	link.AppendChild(link, label)
	return link
}

// bareAddress makes a link of what addressParser has read, with the scheme that stands before it.
func (p page) bareAddress(rest *ast.String) ast.Node {
	before, isText := rest.PreviousSibling().(*ast.Text)
	if !isText || !bytes.HasPrefix(rest.Value, []byte("://")) || rest.Parent().Kind() == ast.KindLink {
		return rest
	}
	for _, scheme := range []string{"https", "http"} {
		address := scheme + string(rest.Value)
		if strings.HasSuffix(string(before.Segment.Value(p.source)), scheme) && safeLink.MatchString(address) {
			before.Segment = before.Segment.WithStop(before.Segment.Stop - len(scheme))
			return p.link(literal(address), address)
		}
	}
	return rest
}

// keepNumbers has the items of a list that does not count by ones say their own numbers.
func keepNumbers(list *ast.List) {
	all, irregular := markers(list)
	item := list.FirstChild()
	for _, marker := range all {
		item.RemoveAttributes()
		if irregular {
			item.SetAttributeString("value", strings.TrimSuffix(marker, ". "))
		}
		item = item.NextSibling()
	}
}
