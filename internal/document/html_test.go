package document

import (
	"errors"
	"net/url"
	"strings"
	"testing"
)

func page(html string) Source {
	return Source{Data: []byte(html), Type: "text/html", URL: &url.URL{Scheme: "https", Host: "example.com", Path: "/a/b"}}
}

func TestPagesKeepTheirMeaning(t *testing.T) {
	for _, c := range [][2]string{
		{"<table><tr><td>green<br>loose<td>250<td>14</table>", "| green<br>loose | 250 | 14 |\n|---|---|---|"},
		{"<table><tr><td><p>1<p>2<td><ul><li>3<li>4</ul><td>a|b</table>", "| 1<br>2 | - 3<br>- 4 | a\\|b |\n|---|---|---|"},
		{"<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>1<td>2<tr><td>3<td>4</table>", "| a |  | b |\n|---|---|---|\n| c | 1 | 2 |\n| c | 3 | 4 |"},
		{"<table><tr><td><table><tr><td>1<td>2</table><td>3<td>4</table>", "| 1 | 2 |\n|---|---|\n\n3\n\n4"},
		{"10<sup>6</sup> H<sub>2</sub>O <code>2<sup>8</sup></code>", "10^(6) H_(2)O `2^(8)`"},
		{"<ol start=7><li>a<li value=12>b<li>c</ol>", "7. a\n12. b\n13. c"},
		{"<ol start=9>\n<li>a</li>\n<li></li>\n<li>c</li>\n</ol>", "9. a\n11. c"},
		{"<ol reversed><li>a<li>b</ol><ol type=I start=4><li>c</ol>", "2. a\n1. b\n\nIV. c"},
		{"<ol start=0><li>a<ol type=a><li value=3>b</ol><li><pre>x\ny</pre></ol>", "0. a\n   \n   c. b\n1. ```\n   x\n   y\n   ```"},
		{"<math><msup><mi>x</mi><mn>2</mn></msup><mo>+</mo><mfrac><mn>1</mn><msqrt><mn>2</mn></msqrt></mfrac></math>", "x^(2)+(1)/(√(2))"},
		{"<math><semantics><msub><mi>a</mi><mn>1</mn></msub><annotation>a_1</annotation></semantics></math>", "a_(1)"},
		{`<math alttext="a^2"><mi>b</mi></math>`, "a^2"},
		{"<del>20</del>15", "~~20~~15"},
		{"<dl><dt>1<dd>2</dl>", "1\n\n2"},
		{"snake_case 2*3*4", "snake_case 2*3*4"},
		{`<base href="/c/"><a href="d">e</a>`, "[e](https://example.com/c/d)"},
	} {
		wantText(t, page(c[0]), c[1])
	}
}

func TestPagesThatRedirect(t *testing.T) {
	meta := func(content string) string { return `<META HTTP-EQUIV="Refresh" CONTENT="` + content + `">` }
	for html, want := range map[string]string{
		meta("0; url=c"):                                "https://example.com/a/c",
		meta("3;URL='/c?d=1&amp;e=2'"):                  "https://example.com/c?d=1&e=2",
		meta("0, https://example.org/"):                 "https://example.org/",
		"<noscript>" + meta("0;url=/c") + "</noscript>": "https://example.com/c",
		"<noscript>" + meta("0;url=/c") + "</noscript><p>" + strings.Repeat("text ", 200): "",
		meta("5"):                   "",
		meta("0;url=b"):             "",
		meta("600;url=/logout"):     "",
		meta("0;url=myapp://start"): "",
	} {
		read, err := Read(t.Context(), page(html))
		got := ""
		if read.Redirect != nil {
			got = read.Redirect.String()
		}
		if got != want || err != nil {
			t.Errorf("%.80s: got %q, want %q (%v)", html, got, want, err)
		}
	}
}

func TestPagesAreBounded(t *testing.T) {
	for name, html := range map[string]string{
		"depth":        strings.Repeat("<div>", 10_000),
		"merged cells": "<table><tr><td rowspan=9999>" + strings.Repeat("x", 100_000) + strings.Repeat("<tr>", 1000),
	} {
		if _, err := Read(t.Context(), page(html)); !errors.Is(err, errTooComplex) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
