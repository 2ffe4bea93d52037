package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// onEachProtocol runs a test in a world for each HTTP protocol.
func onEachProtocol(t *testing.T, test func(*world)) {
	t.Parallel()
	for _, provider := range httpProviders {
		t.Run(provider, func(t *testing.T) {
			w := newWorld(t)
			w.agent["models"] = obj{"main": modelAt(w.model, provider)}
			test(w)
		})
	}
}

func TestAFilteredAnswerSaysSoAndItsThinkingIsCounted(t *testing.T) {
	onEachProtocol(t, func(w *world) {
		reply := callOf("write_file", `{"path":"a","content":""}`)
		reply.Text, reply.Filtered, reply.Thought = "Once upon", true, 1000
		w.thinkOnce(reply)
		c := w.quietChat()
		w.contains(c.ask("go"), "Once upon", "content filter ended the answer")
		w.lacks(w.read(memberLog), "tool_started")
		w.contains(c.ask("/usage"), "1007 out")
		equal(w, "answer", c.ask("next"), "echo: next")
	})
}

func TestTheOwnersFaultsCostNobodyTheirHistory(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	c.ask("early")
	for refusal, told := range map[string]string{
		"Model not found: fake":                             "check the model name",
		"Incorrect API key provided.":                       "check the key",
		"You have reached your specified API usage limits.": "out of credit",
	} {
		before := len(w.model.Requests())
		w.thinkOnce(modeltest.Reply{Status: 400, Message: refusal})
		w.contains(c.ask("asked while "+told), told)
		equal(w, "requests", len(w.model.Requests()), before+1)
	}
	c.ask("late")
	w.contains(w.lastBody(), "echo: early", "asked while out of credit")
}

func TestAModelWithoutToolsStillAnswers(t *testing.T) {
	w := newWorld(t)
	w.think(func(r modeltest.Request) modeltest.Reply {
		if len(r.Tools) > 0 {
			return modeltest.Reply{Status: 400, Message: "fake does not support tools"}
		}
		return modeltest.Echo(r)
	})
	equal(w, "answer", w.quietChat().ask("hi"), "echo: hi")
	w.contains(w.lastRequest().System, "You cannot use tools")
	w.lacks(w.lastRequest().System, "load_tools")
	w.awaitLog("does not support tools")
}

func TestReasoningOutlastsLoadingToolsUnlessItIsBound(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ provider, model, want string }{
		{"deepseek", "deepseek-v4-pro", "musing"}, {"openai-responses", "gpt-6-sol", "musing"},
		{"anthropic", "claude-sonnet-4-6", "musing"}, {"anthropic", "claude-fable-5-1", ""},
	} {
		t.Run(c.model, func(t *testing.T) {
			w := newWorld(t)
			w.agent["models"] = obj{"main": modelAt(w.model, c.provider)}
			w.mainModel()["model"] = c.model
			w.thinkOnce(modeltest.Reply{Reasoning: "musing", Calls: []modeltest.Call{{ID: "functions.load_tools:0", Name: "load_tools", Arguments: `{"tools":["history_search"]}`}}})
			chat := w.quietChat()
			for _, said := range []string{"go", "next turn"} {
				chat.ask(said)
				r := w.lastRequest()
				equal(w, "loaded", r.Has("history_search"), true)
				equal(w, "reasoning", r.Messages[1].Reasoning, c.want)
				equal(w, "the call's id", r.Messages[1].Calls[0].ID, "functions.load_tools:0")
			}
		})
	}
}

func TestTheDefaultModelGetsItsToolsUnderABaseURL(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "OPENAI_API_KEY="+modeltest.Key, "OPENAI_BASE_URL="+w.model.URL+"/v1")
	w.contains(w.run("ask", `write_file {"path":"a","content":"apples"}`), "got: Wrote 6 bytes")
	equal(w, "protocol", w.lastRequest().Protocol, "openai-responses")
	w.contains(w.run("ask", "/status"), "of 128000 tokens", "can hold 1000000")
	report, _, _ := w.try("", "doctor") // other findings may fail it
	w.contains(report, "it can hold 1000000 tokens", "contextTokens")
}

func TestCallsWrittenAsTextAreRunAndNotShown(t *testing.T) {
	w := newWorld(t)
	dsml := strings.ReplaceAll(`<D:tool_calls><D:invoke name="write_file"><D:parameter name="path" string="true">a</D:parameter>`+
		`<D:parameter name="content" string="true">apples</D:parameter></D:invoke></D:tool_calls>`, "D:", "｜DSML｜")
	garbled := modeltest.Reply{Text: "<tool_call>{\"name\":"}
	w.thinkOnce(garbled, garbled, garbled, modeltest.Reply{Text: dsml})
	c := w.quietChat()
	w.contains(c.ask("one"), "wrote a tool call as plain text")
	equal(w, "answer", c.ask("two"), "got: Wrote 6 bytes to a.")
	w.lacks(w.lastBody(), "DSML")
}

func TestTheModelMayStaySilentInAGroup(t *testing.T) {
	const group = -100
	w := newWorld(t)
	w.set("telegram", obj{"respondTo": "all", "chatIds": []int{group}})
	w.thinkOnce(modeltest.Reply{Text: `"NO_REPLY"`}, modeltest.Reply{Text: "Noon."}, modeltest.Reply{Text: "NO_REPLY"})
	private := w.quietChat()
	for _, said := range []string{"see you", "what time?"} {
		w.telegram.Say(telegramtest.Incoming{From: tgMember, Chat: group, Text: said})
	}
	w.eventually("the answer", func() bool { return len(w.telegram.Messages(group)) > 0 })
	equal(w, "the first thing said", w.telegram.Messages(group)[0].Text, "Noon.")
	w.contains(w.lastRequest().Last().Text, "answer only NO_REPLY")
	equal(w, "in private", private.ask("spell the sign"), "NO_REPLY")
	w.lacks(w.lastBody(), "answer only NO_REPLY")
}

func TestClaudeKeepsItsOwnLoginOnlyWithoutAKey(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"login": "", "key": modeltest.Key} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.env = append(w.env, "CLAUDE_CODE_OAUTH_TOKEN=loginCanaryToken", "CLAUDE_CONFIG_DIR=/srv/claude")
			w.write("claude", "#!/bin/sh\n/usr/bin/env >"+w.dir+"/env\necho $CLAUDE_CODE_OAUTH_TOKEN >&2\n")
			w.must(os.Chmod(filepath.Join(w.dir, "claude"), 0o700))
			w.agent["models"] = obj{"main": obj{"provider": "agent-sdk", "command": filepath.Join(w.dir, "claude"), "apiKey": key}}
			w.quietChat().ask("hi")
			for _, variable := range []string{"CLAUDE_CODE_OAUTH_TOKEN=login", "CLAUDE_CONFIG_DIR=/srv/claude"} {
				equal(w, variable, strings.Contains(w.read("env"), variable), key == "")
			}
		})
	}
}
