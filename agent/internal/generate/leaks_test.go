package generate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/parley/parley/sessions"
)

func TestThinkingInTextIsRemoved(t *testing.T) {
	for in, want := range map[string]string{
		"<think>hm</think>\n\nhi":               "hi",
		" <thought>hm":                          "",
		"<thi":                                  "",
		"hm</think>\nhi":                        "hi",
		"Well.\n<think>hm</think>\nhi":          "Well.\nhi",
		"Well.\n<thinking>hm":                   "Well.\n",
		"Use `<think>` and `</think>` for that": "Use `<think>` and `</think>` for that",
		"```\n<think>x</think>\n```":            "```\n<think>x</think>\n```",
	} {
		if got := withoutThinking(in); got != want {
			t.Errorf("%q became %q, want %q", in, got, want)
		}
	}
}

func TestCallsInTextNeverReachThePerson(t *testing.T) {
	dsml := strings.NewReplacer("D:", "｜DSML｜").Replace
	call := `<D:invoke name="f">
<D:parameter name="s" string="true">5 < "6"</D:parameter>
<D:parameter name="n" string="false">[1, 2]</D:parameter>
</D:invoke>`
	for in, want := range map[string]string{
		dsml("Wait.\n<D:tool_calls>\n" + call + "\n</D:tool_calls>"):                `Wait.|f {"n":[1,2],"s":"5 < \"6\""}`,
		dsml(`<D:function_calls><D:invoke name="g"></D:invoke></D:function_calls>`): "g",
		`<｜｜DSML｜｜ calls><｜｜DSML｜｜ invoke name="g">{"a":1}</｜｜DSML｜｜ invoke>`:       `g {"a":1}`,
		dsml(`<D:tool_calls><D:invoke name="f"><D:parameter name="s"`):              "lost",
		"Wait.\n<tool_call>\n{\"name\":\"f\"}\n</tool_call>":                        "Wait.|lost",
		"<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0":              "lost",
		`[TOOL_CALLS][{"name":"f"}]`:                                                "lost",
	} {
		content, lost := withoutLeaks(sessions.Text(in))
		var got []string
		for _, b := range content {
			got = append(got, strings.TrimSpace(fmt.Sprintf("%s%s %s", b.Text, b.Name, b.Input)))
		}
		if lost {
			got = append(got, "lost")
		}
		if strings.Join(got, "|") != want {
			t.Errorf("%q became %q, want %q", in, got, want)
		}
	}
	for _, meant := range []string{dsml("```\n<D:tool_calls>\n" + call + "\n```"), dsml("It starts with `<D:tool_calls>`."), "Qwen uses a <tool_call> tag.", "标题｜副标题"} {
		if content, lost := withoutLeaks(sessions.Text(meant)); lost || len(content) != 1 || content.Text() != meant {
			t.Errorf("%q became %v", meant, content)
		}
	}
}

func TestAReplyThatThinksWithoutEndIsCut(t *testing.T) {
	for _, thought := range []string{"<think>x</think>", "<reasoning>x</reasoning>", "said\n<thought>x</thought>"} {
		if got := withoutThinking(strings.Repeat(thought, 20) + "end"); !strings.HasSuffix(got, "end") || strings.Contains(got, "x") {
			t.Errorf("a few of %s: got %.100q", thought, got)
		}
		if got := withoutThinking(strings.Repeat(thought, 2000) + "end"); strings.HasSuffix(got, "end") || strings.Contains(got, "x") {
			t.Errorf("very many of %s: got %.100q", thought, got)
		}
	}
}

func TestAPreviewDoesNotDependOnWhatItShowedBefore(t *testing.T) {
	pieces := []string{"word ", "\n", "\n", "`", "```", "<", "|", "tool_call>", "[TOOL_", " ", "<think>", "\n<think>", "</think>", "｜DSML"}
	dice := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		var got, want, soFar string
		growing := preview{service: &Service{}, show: func(s string) { got = s }}
		for range 20 {
			soFar += pieces[dice.IntN(len(pieces))]
			growing.update(soFar)
			fresh := preview{service: growing.service, show: func(s string) { want = s }}
			fresh.update(soFar)
			if got != want {
				t.Fatalf("of %q it showed %q, want %q", soFar, got, want)
			}
		}
	}
}
