package markdown

import (
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

var (
	pageTags       = strings.Fields("a blockquote br code del em h1 h2 h3 h4 h5 h6 hr img input li ol p pre strong table tbody td th thead tr ul")
	pageAttributes = strings.Fields("align alt checked class disabled href rel src start tabindex target title type value")
)

// FuzzPage holds that a page has only our own markup, loads only our files, and links only to them and the web.
func FuzzPage(f *testing.F) {
	f.Add("# h\n\n![a](a.png) ![b](https://b.example/b.png) [c](javascript:c) <d:e> https://f.example/_g_ [![h](a.png)](a.png 'i')")
	f.Add("<div onclick=a>\n\n3. <b>\n7. [x] `[a](a.png)`\n\n|a<br>b|\n|:-|\n|$x_1$|\n\n```\"c\n<d>\n```")
	const ours = "/file/a.png"
	local := func(target string) string {
		if target == "a.png" || target == ours {
			return ours
		}
		return ""
	}
	f.Fuzz(func(t *testing.T, source string) {
		if got := ReplaceLinks(source, func(Link) (string, bool) { return "", false }); got != source {
			t.Fatalf("with no link replaced, %q became %q", source, got)
		}
		page := Page(source, local)
		for tokens := html.NewTokenizer(strings.NewReader(page)); tokens.Next() != html.ErrorToken; {
			token := tokens.Token()
			if token.Type != html.TextToken && !slices.Contains(pageTags, token.Data) {
				t.Fatalf("%q has %s", page, token)
			}
			for _, a := range token.Attr {
				foreign := a.Val != ours && (a.Key == "src" || a.Key == "href" && !safeLink.MatchString(a.Val))
				if foreign || !slices.Contains(pageAttributes, a.Key) {
					t.Fatalf("%q has %s", page, token)
				}
			}
		}
	})
}
