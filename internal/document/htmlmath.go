package document

import (
	"bytes"
	"strings"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"golang.org/x/net/html"
)

// mathLayouts say where the parts of a MathML element go, so that x² and ½ do not read as x2 and 12.
var mathLayouts = map[string]string{
	"msup": "%s^(%s)", "mover": "%s^(%s)", "msub": "%s_(%s)", "munder": "%s_(%s)",
	"msubsup": "%s_(%s)^(%s)", "munderover": "%s_(%s)^(%s)", "mfrac": "(%s)/(%s)", "mroot": "(%s)^(1/%s)",
}

// formula writes an element of MathML on one line.
func formula(ctx converter.Context, n *html.Node) string {
	var parts []string
	for child := range n.ChildNodes() {
		if child.Type == html.ElementNode {
			var part bytes.Buffer
			ctx.RenderNodes(ctx, &part, child)
			parts = append(parts, part.String())
		}
	}
	all := strings.Join(parts, "")
	switch layout := mathLayouts[n.Data]; {
	case len(parts) == 0:
		return renderInside(ctx, n)
	case len(parts) == strings.Count(layout, "%s"):
		return fill(layout, parts)
	case n.Data == "semantics": // the others repeat the first
		return parts[0]
	case n.Data == "msqrt":
		return "√(" + all + ")"
	case n.Data == "mtr":
		return "[" + all + "]"
	case n.Data == "mtd":
		return " " + all + " "
	}
	return all
}

func fill(layout string, parts []string) (filled string) {
	for _, part := range parts {
		before, after, _ := strings.Cut(layout, "%s")
		filled += before + part
		layout = after
	}
	return filled + layout
}
