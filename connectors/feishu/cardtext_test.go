package feishu

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/parley/parley/internal/base/text"
)

// parsedCard wraps elements as raw_card_content does.
func parsedCard(elements string) string {
	return `{"card_schema":2,"json_attachment":` + text.JSON(`{"at_users":{"7":{"content":"Ann"}}}`) +
		`,"json_card":` + text.JSON(`{"body":{"tag":"body","property":{"elements":[`+elements+`]}}}`) + `}`
}

func parsedMarkdown(pieces ...string) string {
	return parsedCard(`{"tag":"markdown","property":{"elements":[` + strings.Join(pieces, ",") + `]}}`)
}

func plain(s string) string { return `{"tag":"plain_text","property":{"content":"` + s + `"}}` }

func TestCardText(t *testing.T) {
	for name, c := range map[string]struct{ card, want string }{
		"a parsed sentence": {parsedMarkdown(plain("Ask "), `{"tag":"at","property":{"userID":"7"}}`, plain(" for "),
			`{"tag":"link","property":{"content":"it","url":{"url":"https://a.example"}}}`, `{"tag":"br"}`, `{"tag":"code_span","property":{"content":"x"}}`),
			"Ask @Ann for [it](https://a.example)\n`x`"},
		"a parsed list": {parsedMarkdown(`{"tag":"heading","property":{"level":2,"elements":[`+plain("Steps")+`]}}`,
			`{"tag":"list","property":{"items":[{"type":"ol","order":3,"level":0,"elements":[`+plain("mix")+`]},{"type":"ul","level":1,"elements":[`+plain("well")+`]}]}}`, plain("Done")),
			"## Steps\n3. mix\n    - well\nDone"},
		"parsed code": {parsedMarkdown(`{"tag":"code_block","property":{"language":"go","contents":[{"contents":[{"content":"if "},{"content":"x {\n"}]},{"contents":[{"content":"\n"}]},{"contents":[{"content":"}"}]}]}}`),
			"```go\nif x {\n\n}\n```"},
		"a parsed table": {parsedMarkdown(`{"tag":"table","property":{"columns":[{"name":"0","displayName":"k"},{"name":"1","displayName":"v"}],"rows":[{"0":{"data":` + plain("a|b") + `},"1":{"data":2.50}}]}}`),
			"| k | v |\n| --- | --- |\n| a\\|b | 2.50 |"},
		"a parsed button in two languages": {parsedCard(`{"tag":"button","property":{"text":{"tag":"plain_text","property":{"i18nContent":{"ja_jp":"開く","en_us":"Open"}}},` +
			`"actions":[{"type":"open_url","action":{"url":"https://b.example"}}]}}`), "[Open](https://b.example)"},
		"2.0 as sent": {`{"schema":"2.0","card_link":{"url":"https://c.example"},"header":{"title":{"tag":"plain_text","content":"T"},"subtitle":{"content":"S"}},"body":{"elements":[` +
			`{"tag":"column_set","columns":[{"tag":"column","elements":[{"tag":"markdown","content":"- a\n\n  b"}]}]},{"tag":"img","img_key":"k","alt":{"content":"graph"}},` +
			`{"tag":"table","columns":[{"name":"n","display_name":"N"}],"rows":[{"n":7}]},{"tag":"checker","checked":true,"text":{"content":"paid"}}]}}`,
			"T\nS\n- a\n\n  b\n[image] graph\n| N |\n| --- |\n| 7 |\n[x] paid\nhttps://c.example"},
		"1.0 as sent": {`{"i18n_elements":{"en_us":[{"tag":"div","fields":[{"text":{"tag":"lark_md","content":"**Due** Friday"}}]},` +
			`{"tag":"action","actions":[{"tag":"button","text":{"content":"Pay"},"multi_url":{"url":"https://d.example"}}]}]}}`, "**Due** Friday\n[Pay](https://d.example)"},
		"1.0 as reduced":            {`{"title":"T","elements":[[{"tag":"text","text":"see "},{"tag":"a","text":"this","href":"https://e.example"}],[{"tag":"text","text":"now"}]]}`, "T\nsee [this](https://e.example)\nnow"},
		"words about a stub":        {`{"elements":[[{"tag":"text","text":"Why does it say 请升级至最新版本客户端?"}]]}`, "Why does it say 请升级至最新版本客户端?"},
		"the stub":                  {`{"title":null,"elements":[[{"tag":"img","image_key":"k"},{"tag":"text","text":"请升级至最新版本客户端，以查看内容"}]]}`, ""},
		"a real request to upgrade": {`{"elements":[[{"tag":"text","text":"Please upgrade your app today"}]]}`, "Please upgrade your app today"},
		"an id alone":               {`{"type":"card","data":{"card_id":"1"}}`, ""},
		"too deep":                  {strings.Repeat(`{"body":`, 200) + `"x"` + strings.Repeat("}", 200), ""},
	} {
		if got := cardText([]byte(c.card)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestNestedTablesWithARepeatedColumnEnd(t *testing.T) {
	card := `"core"`
	for range 30 {
		card = `{"tag":"table","columns":[{"name":"a"},{"name":"a"},{"name":"a"}],"rows":[{"a":` + card + `}]}`
	}
	if got := cardText([]byte(card)); strings.Count(got, "core") != 1 {
		t.Errorf("got %.300s", got)
	}
}

// FuzzCardText holds that any elements give valid text of a bounded length, and never hide the words beside them.
func FuzzCardText(f *testing.F) {
	f.Add(`{"tag":"table","columns":[{"name":"a"},{"name":"b"}],"rows":[{"a":{"data":{"tag":"at","user_id":"7"}},"b":"c|d"}]}`)
	f.Add(`{"tag":"list","items":[{"type":"ol","level":1,"elements":[{"tag":"code_span","content":"a"}]}]},{"tag":"blockquote","text":"b\nc"}`)
	f.Add(`{"tag":"code_block","contents":[{"contents":[{"content":"a"}]}]},{"tag":"heading","level":2,"i18n":{"ja_jp":"b"}}`)
	f.Add(`{"tag":"button","property":{"text":"a"},"behaviors":[{"type":"open_url","default_url":"https://a.example"}]},{"tag":"person_list","persons":[{"id":1}]}`)
	f.Fuzz(func(t *testing.T, elements string) {
		list := "[" + elements + "]"
		got := cardText([]byte(parsedCard(plain("first") + "," + list + "," + plain("last"))))
		if !utf8.ValidString(got) || len(got) > 100+len(list)*len(list) {
			t.Fatalf("%d bytes became %d: %.300q", len(list), len(got), got)
		}
		readable := json.Valid([]byte(list)) && text.JSONDepth([]byte(list)) < maxCardDepth-10
		if readable && (!strings.HasPrefix(got, "first") || !strings.HasSuffix(got, "last")) {
			t.Fatalf("the words around it are lost: %.300q", got)
		}
	})
}
