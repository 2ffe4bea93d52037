package document

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/marker"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// listTypes gives Word's name for each of HTML's ways to number.
var listTypes = map[string]string{"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}

// numberedList numbers items as a browser does, since a text may refer to "step 12".
func numberedList(ctx converter.Context, list *html.Node) string {
	items := slices.DeleteFunc(slices.Collect(list.ChildNodes()), func(n *html.Node) bool { return n.DataAtom != atom.Li })
	number, step := 1, 1
	if hasAttribute(list, "reversed") {
		number, step = len(items), -1
	}
	number = numberAttribute(list, "start", number)
	var lines []string
	for n := range list.ChildNodes() {
		label := ""
		if n.DataAtom == atom.Li {
			number = numberAttribute(n, "value", number)
			label = numeral(listTypes[attribute(list, "type")], number) + ". "
			number += step
		}
		var content bytes.Buffer
		ctx.RenderNodes(ctx, &content, n)
		if item := strings.TrimSpace(content.String()); item != "" {
			lines = append(lines, label+indented(item, len(label)))
		}
	}
	return strings.Join(lines, "\n")
}

// indented moves all lines but the first to the right, those of code too.
func indented(s string, width int) string {
	indent := strings.Repeat(" ", width)
	codeNewline := string(marker.BytesMarkerCodeBlockNewline)
	return strings.NewReplacer("\n", "\n"+indent, codeNewline, codeNewline+indent).Replace(s)
}

func numberAttribute(n *html.Node, name string, otherwise int) int {
	value, err := strconv.ParseInt(attribute(n, name), 10, 32)
	if err != nil {
		return otherwise
	}
	return int(value)
}

func hasAttribute(n *html.Node, name string) bool {
	return slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name })
}
