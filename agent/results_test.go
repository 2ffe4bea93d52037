package agent

import (
	"testing"

	"github.com/parley/parley/toolcenter"
)

func TestStructuredDataIsShownUnlessTheTextRepeatsIt(t *testing.T) {
	for _, c := range []struct {
		text, data string
		repeated   bool
	}{
		{"Found one.", `{"id":7}`, false},
		{"1", `{"failed":1}`, false},
		{`{"id":1234567890123456789}`, `{"id":1234567890123456788}`, false},
		{`{"id":7}`, `{"id":7,"more":true}`, false},
		{"Nothing.", `{"result":null}`, false},
		{"{\n  \"b\": \"\\u8336\", \"a\": 1\n}", `{"a":1,"b":"茶"}`, true},
		{"a line", `{"content":"a line"}`, true},
		{"42", `{"result":42}`, true},
		{"{\"a\":1}\n{\"a\":2}", `{"result":[{"a":1},{"a":2}]}`, true},
	} {
		want := c.text
		if !c.repeated {
			want += "\n" + c.data
		}
		if got := resultText(toolcenter.Result{Text: c.text, Structured: []byte(c.data)}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
