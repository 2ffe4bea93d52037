package markdown

import (
	"bytes"
	"html"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	gtext "github.com/yuin/goldmark/text"
)

var anyTag = regexp.MustCompile(`<[^>]*>`)

func withoutTags(page string) string {
	return strings.TrimSpace(html.UnescapeString(anyTag.ReplaceAllString(page, "")))
}

// inCommonMark returns what a renderer that is not ours shows of Markdown.
func inCommonMark(t *testing.T, source string) string {
	t.Helper()
	var page bytes.Buffer
	if err := goldmark.Convert([]byte(source), &page); err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(withoutTags(page.String()), "\u200b", "")
}

func TestWhatOnlyLooksLikeMarkupIsKept(t *testing.T) {
	for _, written := range []string{
		"https://code.example/pkg/__init__.py", "see https://a.example/_x_/*y*/~~z~~?q=_a_&r=__b__.", "https://a.example/__pycache__",
		"code.example/_drafts_/a", "pkg/__init__.py", `if __name__ == "__main__":`, "__init__ and __del__", "_config.yml and file_.txt",
		"3**2 + 4**2", "x**2 + y**2", "a**b + c**d", "2**3**2", "(a+b)**2 + x**(n-1)", "10**-3 or 10**-4", "π*r*r", "(a)*(b) + (c)*(d)", "a[i]*b[i]*c",
		"长*宽*高", "3米*4米*5米", "计算3**2 + 4**2的值", "f(*args, **kwargs) is a*(b)",
		"COUNT(*), SUM(*)", `"*" or "*"`, "^.*foo.*$", "log_*, tmp_*", "**/*.py and src/**/*.go", "/* a */ x /* b */", "*/5 * * * *",
		`$\hat{p}_3 - q_{4}$`, `$a^* + b^*$ and $\{x\}\,y$`, `$$\sum_{i} *x* \\ y_{j}$$`, `\(a_{1} *b* \{c\}\)`, `\[ x_{1} = [a](b) \]`, `$ \{a\} _b_ $`, `设$x _i_ y$为`,
		"$$\na \\\\\n- b\n=\n+ c\n$$", "\\[\n1. x\n\\]", "$$x\n+ *y*$$", "\\begin{align}\na &= b \\\\\n- c\n\\end{align}",
		`C:\Users\me\.config\_old`, `\\server\share`, `\d+\.\d+`,
	} {
		for source, want := range map[string]string{written: written, "**Note**\n\n" + written: "Note\n\n" + written} {
			d := Parse(source)
			for form, got := range map[string]string{"plain text": d.Plain(), "HTML": withoutTags(d.HTML()), "Markdown": inCommonMark(t, d.Markdown())} {
				if strings.ReplaceAll(got, "\n\n", "\n") != strings.ReplaceAll(want, "\n\n", "\n") {
					t.Errorf("%q as %s shows %q", source, form, got)
				}
			}
		}
	}
}

func TestMarkupBesideLookAlikesStillWorks(t *testing.T) {
	for source, want := range map[string]string{
		"**https://a.example/__init__.py**":       "<b>https://a.example/__init__.py</b>",
		"见**https://a.example/**后文":               "见<b>https://a.example/</b>后文",
		"_see https://a.example/a_b_.":            "<i>see https://a.example/a_b</i>.",
		"[https://a.example](https://b.example)":  `<a href="https://b.example">https://a.example</a>`,
		"https://a.example，**好**":                 "https://a.example，<b>好</b>",
		`https://a.example/\_x\_ and \*y\* \[1\]`: "https://a.example/_x_ and *y* [1]",
		"**3**2 + 4**2 = 25**":                    "<b>3**2 + 4**2 = 25</b>",
		"**$5** or **$10**, *not* 6$":             "<b>$5</b> or <b>$10</b>, <i>not</i> 6$",
		"$HOME and **$PATH**":                     "$HOME and <b>$PATH</b>",
		"**$x_1$** and `$` or `$`":                "<b>$x_1$</b> and <code>$</code> or <code>$</code>",
		"**A**pple, un**believ**able":             "<b>A</b>pple, un<b>believ</b>able",
		"**yes**/**no** (*so*) **.env** **src/**": "<b>yes</b>/<b>no</b> (<i>so</i>) <b>.env</b> <b>src/</b>",
		"_a_, __b c__, _**d**_ and ***e***":       "<i>a</i>, <b>b c</b>, <i><b>d</b></i> and <i><b>e</b></i>",
		"用**Python**写，*重点*内容":                     "用<b>Python</b>写，<i>重点</i>内容",
		"$$\nx\n\n**open**":                       "<pre>$$\nx</pre>\n\n<b>open</b>",
		"$$\nx\n$$\n**after**":                    "<pre>$$\nx\n$$</pre>\n\n<b>after</b>",
	} {
		if got := Parse(source).HTML(); got != want {
			t.Errorf("%q: got %q, want %q", source, got, want)
		}
	}
}

func TestAnEscapedAddressStaysALink(t *testing.T) {
	const want = "[https://a.example/&#95;&#95;init&#95;&#95;.py](https://a.example/__init__.py), https://a.example/a_b"
	if got := Parse("https://a.example/__init__.py, https://a.example/a_b").Markdown(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// numbersInCommonMark lists the numbers before items, as a renderer that counts for itself shows them.
func numbersInCommonMark(source string) (numbers []string) {
	_ = ast.Walk(goldmark.DefaultParser().Parse(gtext.NewReader([]byte(source))), func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		list, inList := n.Parent().(*ast.List)
		switch {
		case !entering:
		case inList && list.IsOrdered():
			number := list.Start
			for before := n.PreviousSibling(); before != nil; before = before.PreviousSibling() {
				number++
			}
			numbers = append(numbers, strconv.Itoa(number))
		case n.Kind() == ast.KindParagraph:
			numbers = append(numbers, digits.FindAllString(html.UnescapeString(string(n.Lines().Value([]byte(source)))), -1)...)
		}
		return ast.WalkContinue, nil
	})
	return numbers
}

var digits = regexp.MustCompile(`\d+`)

func TestItemsKeepTheirNumbers(t *testing.T) {
	for source, want := range map[string]string{
		"1. a\n3. b\n6. c":                          "1 3 6",
		"3) a\n\n2) b\n\n1) c":                      "3 2 1",
		"1. a\n1. b\n3. c":                          "1 1 3",
		"1. a\n1. b\n1. c":                          "1 2 3", // Markdown's way to ask for counting
		"1999. a\n2004. b":                          "1999 2004",
		"007. a\n008. b":                            "007 008",
		"4. a\n5. b":                                "4 5",
		"1. a\n   1. b\n   5. c\n2. d":              "1 1 5 2",
		"> 2. a\n>    - b\n> 9.\n> 4. # c":          "2 9 4",
		"1. a\n2. b\n\n1) c":                        "1 2 1",
		"1. a\n\n   text\n\n   1. b\n   2. c\n2. d": "1 1 2 2",
	} {
		d := Parse(source)
		for form, numbers := range map[string][]string{"plain text": digits.FindAllString(d.Plain(), -1),
			"HTML": digits.FindAllString(d.HTML(), -1), "Markdown": numbersInCommonMark(d.Markdown())} {
			if got := strings.Join(numbers, " "); got != want {
				t.Errorf("%q as %s is numbered %s, want %s", source, form, got, want)
			}
		}
	}
	if got, want := Parse("Do:\n\n1. a\n   - b\n3. c").HTML(), "Do:\n\n1. a\n  • b\n3. c"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
