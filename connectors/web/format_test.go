package web

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/parley/parley/internal/base/text"
)

func TestProse(t *testing.T) {
	const blank = ` target="_blank" rel="noopener noreferrer"`
	local := localFiles("c", []string{".sent/k/out/my chart.png"})
	const chart = "/chat/file?chat=c&amp;path=.sent%2Fk%2Fout%2Fmy+chart.png"
	for written, want := range map[string]string{
		"# A\n\n- b\n  - c":                     "<h1>A</h1><ul><li>b<ul><li>c</li></ul></li></ul>",
		"3**2 + 4**2\n$\\hat{p}_3 - q_{4}$":     `<p>3**2 + 4**2<br>$\hat{p}_3 - q_{4}$</p>`,
		"1. a\n3. b":                            `<ol><li value="1">a</li><li value="3">b</li></ol>`,
		"see https://code.example/__init__.py.": `<p>see <a href="https://code.example/__init__.py"` + blank + `>https://code.example/__init__.py</a>.</p>`,
		"| a |\n|--:|\n| b<br>c |":              `<table tabindex="0"><thead><tr><th align="right">a</th></tr></thead><tbody><tr><td align="right">b<br>c</td></tr></tbody></table>`,
		"```go\n<pre>\n```":                     `<div class="codeblock"><button type="button" class="copy">Copy</button><pre tabindex="0"><code class="language-go">&lt;pre&gt;</code></pre></div>`,
		"a <img src=x> **注意：**后":                "<p>a &lt;img src=x&gt; <strong>注意：</strong>后</p>",
		"![a](https://far.example/a.png)":       `<p><a href="https://far.example/a.png"` + blank + ">a</a></p>",
		"[a](javascript:x()) ![b](/logout)":     "<p>a (javascript:x()) b (/logout)</p>",
		"![a](sandbox:/workspace/out/my chart.png) [b](out/my%20chart.png)": `<p><img src="` + chart + `" alt="a"> <a href="` + chart + `">b</a></p>`,
	} {
		var page strings.Builder
		if err := prose(written, local).Render(t.Context(), &page); err != nil {
			t.Fatal(err)
		}
		if got := strings.ReplaceAll(page.String(), "\n", ""); got != `<div class="prose">`+want+"</div>" {
			t.Errorf("%q:\n got %s\nwant %s", written, got, want)
		}
	}
}

func TestEntriesShowOnlyTheirOutline(t *testing.T) {
	for _, entry := range []string{
		`{"command":"npx","args":["-y","@some/server","--config","{\"apiKey\":\"canary\"}","-e","DB_PASS=canary","--header","X-Auth: canary","--pin=canary","canary"]}`,
		`{"command":"KEY=canary run","env":{"A":"canary","B":"${FROM_ENV}"},"oauth":{"clientSecret":"canary"},"novel":["canary"]}`,
		`{"url":"https://host.example/canary/mcp?a=canary","headers":{"X":"canary \\ \"q\" <&>"}}`,
		`{"serverUrl":"https://me:canary@host.example/mcp"}`,
	} {
		shown, hidden := hideValues([]byte(entry))
		restored, whole := restoreValues(shown, hidden)
		if strings.Contains(shown, "canary") || !whole || strings.Join(strings.Fields(restored), "") != strings.ReplaceAll(entry, " ", "") {
			t.Errorf("%s is shown as %s, and comes back as %s", entry, shown, restored)
		}
	}
	shown, hidden := hideValues([]byte(`{"command":"npx","args":["-y","@some/server"],"env":{"PIN":424242}}`))
	if strings.Contains(shown, "424242") || !strings.Contains(shown, "@some/server") {
		t.Errorf("shown as %s", shown)
	}
	for _, spoilt := range []string{"(hidden value 2)", "hidden value 1", "(Hidden value 1)"} {
		if _, whole := restoreValues(spoilt, hidden); whole {
			t.Errorf("%q would be stored", spoilt)
		}
	}
}

// FuzzHideValues holds that a value is never shown where a secret may stand, and that saving what is shown changes nothing.
func FuzzHideValues(f *testing.F) {
	f.Add("npx", "--pin=", "https://host.example/mcp?a=", `\ "q" <&>`)
	f.Add("KEY=a run", "-y", "https://me:", "${FROM_ENV}")
	type entry struct {
		Command string            `json:"command"`
		Args    []string          `json:"args"`
		URL     string            `json:"url"`
		Env     map[string]string `json:"env"`
	}
	const canary = " C4nary"
	f.Fuzz(func(t *testing.T, command, arg, url, value string) {
		saved := text.JSON(entry{command, []string{arg, arg + canary}, url + canary, map[string]string{"A": value, "B": value + canary}})
		if strings.Contains(command+arg+url, "C4nary") || placeholders.MatchString(saved) {
			t.Skip()
		}
		shown, hidden := hideValues([]byte(saved))
		if strings.Contains(shown, canary) {
			t.Fatalf("%s is shown as %s", saved, shown)
		}
		restored, whole := restoreValues(shown, hidden)
		var before, after entry
		err := errors.Join(json.Unmarshal([]byte(saved), &before), json.Unmarshal([]byte(restored), &after))
		if err != nil || !whole || !reflect.DeepEqual(before, after) {
			t.Fatalf("%s comes back as %s (%v)", saved, restored, err)
		}
	})
}
