package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

const memberLog = "sessions/telegram__4242.2.jsonl"

var httpProviders = []string{"openai", "openai-responses", "anthropic"}

type script = func(modeltest.Request) modeltest.Reply

// mainModel returns the settings of the model "main".
func (w *world) mainModel() obj { return w.agent["models"].(obj)["main"].(obj) }

// think scripts the model. Tools have their plain names in it, whatever the provider calls them.
func (w *world) think(answer script) {
	viaClaude := w.mainModel()["provider"] == "agent-sdk"
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		reply := answer(r)
		for i := 0; viaClaude && i < len(reply.Calls); i++ {
			reply.Calls[i].Name = "mcp__parley__" + reply.Calls[i].Name
		}
		return reply
	})
}

// thinkOnce makes the model give these replies, and then echo.
func (w *world) thinkOnce(replies ...modeltest.Reply) {
	var n atomic.Int32
	w.think(func(r modeltest.Request) modeltest.Reply {
		if i := int(n.Add(1)) - 1; i < len(replies) {
			return replies[i]
		}
		return modeltest.Echo(r)
	})
}

func callOf(tool, arguments string) modeltest.Reply {
	return modeltest.Reply{Calls: []modeltest.Call{{Name: tool, Arguments: arguments}}}
}

// quietChat starts the server with whole messages only, and returns the member's chat.
func (w *world) quietChat() chat {
	w.set("telegram", obj{"streaming": false})
	delete(w.connectors, "feishu")
	return w.start().telegramChat(tgMember)
}

func (w *world) lastBody() string { return string(w.lastRequest().Body) }

func (c chat) showImage(name string, padding int) string {
	c.Helper()
	before := len(c.heard())
	png := append([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x01\x00\x00\x00\x01\x08\x06\x00\x00\x00\x1f\x15\xc4\x89"+
		"\x00\x00\x00\nIDATx\x9cc\x00\x01\x00\x00\x05\x00\x01\r\n-\xb4\x00\x00\x00\x00IEND\xaeB`\x82"), make([]byte, padding)...)
	c.telegram.Say(telegramtest.Incoming{From: tgMember, Text: name, Fields: telegramtest.Fields{"document": c.telegram.Upload(name, png)}})
	c.eventually("the answer to an image", func() bool { return len(c.heard()) > before })
	return c.heard()[before]
}

func mediaIn(r modeltest.Request) (n int) {
	for _, m := range r.Messages {
		n += m.Media
	}
	return n
}

func isSummaryRequest(r modeltest.Request) bool {
	return strings.Contains(r.System, "Summarise the conversation")
}

// providerContract is what holds with every provider. Each case gets a world that is not yet started.
var providerContract = map[string]func(w *world){
	"tools, history and accounts": func(w *world) {
		c := w.quietChat()
		equal(w, "answer", c.ask("你好"), "echo: 你好")
		w.contains(c.ask(`write_file {"path":"a","content":"apples"}`+"\n"+`read_file {"path":"a"}`), "got: Wrote 6 bytes to a.", "| apples")
		w.contains(w.lastBody(), "echo: 你好")
		equal(w, "calls in the log", strings.Count(w.read(memberLog), `"tool_started"`), 2)
		w.contains(w.run("audit", "--tool", "read_file"), "telegram:2", "allow", "ok")
		w.contains(c.ask("/usage"), "main: ", "21 out")
	},
	"reasoning stays out of the chat": func(w *world) {
		w.thinkOnce(modeltest.Reply{Reasoning: "musing", Text: "<think>musing</think>\nplain"})
		equal(w, "answer", w.quietChat().ask("hi"), "plain")
	},
	"a question comes before the tool": func(w *world) {
		w.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "decision": "confirm"}, {"tools": "edit_file", "decision": "deny"}}})
		c := w.quietChat()
		c.say("/approve " + questionID(w, c.ask(`write_file {"path":"a","content":"apples"}`)))
		c.await("got: Wrote 6 bytes")
		w.lacks(w.lastBody(), "edit_file")
	},
	"cut-off arguments are not run": func(w *world) {
		cut := callOf("write_file", `{"path":"a","content":"app`)
		cut.Cut = true
		w.thinkOnce(cut, modeltest.Reply{Text: "sorry"})
		equal(w, "answer", w.quietChat().ask("go"), "sorry")
		w.contains(w.lastBody(), "cut off by the output limit")
		w.eventually("its audit record", func() bool { return strings.Contains(w.run("audit", "--json"), `"invalid"`) })
		w.lacks(w.read(memberLog), "tool_started")
	},
	"an empty answer is asked for again": func(w *world) {
		w.thinkOnce(callOf("write_file", `{"path":"a","content":""}`), modeltest.Reply{}, modeltest.Reply{Text: "written"})
		equal(w, "answer", w.quietChat().ask("go"), "written")
		equal(w, "calls", strings.Count(w.read(memberLog), `"tool_started"`), 1)
	},
	"the step limit holds for any kind of call": func(w *world) {
		w.agent["limits"] = obj{"steps": 4}
		c := w.quietChat()
		for _, call := range [][2]string{{"read_file", `{"path":"%d"}`}, {"no_such_tool", `{"n":%d}`}, {"read_file", `{"path":%d`}} {
			var n atomic.Int32
			w.think(func(r modeltest.Request) modeltest.Reply {
				if n.Add(1); r.NoCalls {
					return modeltest.Reply{Text: "so far"}
				}
				return callOf(call[0], fmt.Sprintf(call[1], n.Load()))
			})
			w.contains(c.ask("go"), "so far", "4 model steps (limits.steps)")
			equal(w, "requests", n.Load(), 4)
		}
	},
	"an outage falls back with nothing done twice": func(w *world) {
		backup := w.withBackup()
		backup.Script(func(r modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: "backup saw " + r.Last().Text} })
		w.thinkOnce(callOf("write_file", `{"path":"a","content":"x"}`), modeltest.Reply{Status: 503, Message: "down"})
		c := w.quietChat()
		equal(w, "answer", c.ask("go"), "backup saw Wrote 1 bytes to a.")
		equal(w, "calls", strings.Count(w.read(memberLog), `"tool_started"`), 1)
		w.contains(c.ask("again"), "backup saw")
		equal(w, "requests to the model that is cooling down", len(w.model.Requests()), 2)
	},
	"an overflow compacts and retries": func(w *world) {
		c := w.quietChat()
		c.ask(strings.Repeat("ancient ", 400))
		w.think(func(r modeltest.Request) modeltest.Reply {
			if isSummaryRequest(r) {
				return modeltest.Reply{Text: "the gist"}
			} else if bytes.Contains(r.Body, []byte("ancient")) {
				return modeltest.Reply{Status: 400, Message: "prompt is too long: 9000 tokens > 8000 maximum"}
			}
			return modeltest.Echo(r)
		})
		equal(w, "answer", c.ask("next"), "echo: next")
		w.contains(w.lastBody(), "the gist")
	},
	"images are sent, or said to be unseen": func(w *world) {
		c := w.quietChat()
		c.showImage("a.png", 0)
		equal(w, "images", mediaIn(w.lastRequest()), 1)
		w.think(func(r modeltest.Request) modeltest.Reply {
			if mediaIn(r) > 0 {
				return modeltest.Reply{Status: 400, Message: "no"}
			}
			return modeltest.Echo(r)
		})
		w.contains(c.showImage("b.png", 0), "b.png could not be shown to you")
		equal(w, "answer", c.ask("hi"), "echo: hi")
	},
	"stop ends a stalled answer": func(w *world) {
		defer w.hold()()
		c := w.quietChat()
		c.say("slow")
		w.awaitRequests(1)
		w.contains(c.ask("/stop"), "Stopped.")
		equal(w, "answer", c.ask("next"), "echo: next")
	},
	"a wrong key is named and not repeated": func(w *world) {
		w.mainModel()["apiKey"] = "sk-wrongCanaryToken"
		w.contains(w.quietChat().ask("hi"), "HTTP 401", "check the key")
	},
}

func runProviderContract(t *testing.T, choose func(*world)) {
	t.Parallel()
	for _, name := range slices.Sorted(maps.Keys(providerContract)) {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			choose(w)
			providerContract[name](w)
		})
	}
}

func TestProviderContract(t *testing.T) {
	for _, provider := range httpProviders {
		t.Run(provider, func(t *testing.T) {
			runProviderContract(t, func(w *world) { w.agent["models"] = obj{"main": modelAt(w.model, provider)} })
		})
	}
}

// withBackup adds a second model, of a fake of its own, to the default assistant.
func (w *world) withBackup() *modeltest.Server {
	backup := modeltest.New()
	w.Cleanup(backup.Close)
	w.agent["models"].(obj)["backup"] = modelAt(backup, "anthropic")
	w.agent["assistants"] = obj{"default": obj{"models": []string{"main", "backup"}}}
	return backup
}

func TestReasoningIsReplayedOnlyUnderItsOwnPrefix(t *testing.T) {
	for _, provider := range httpProviders {
		t.Run(provider, func(t *testing.T) {
			w := newWorld(t)
			w.agent["models"] = obj{"main": modelAt(w.model, provider), "other": modelAt(w.model, provider)}
			first := callOf("list_files", "{}")
			first.Reasoning = "musing"
			w.thinkOnce(first)
			c := w.quietChat()
			c.ask("go")
			before := w.lastRequest()
			w.stop()
			w.start()
			c.ask("after a restart")
			after := w.lastRequest()
			equal(w, "reasoning", after.Messages[1].Reasoning, "musing")
			equal(w, "prefix", toJSON([]any{after.System, after.Tools, after.Messages[:3]}), toJSON([]any{before.System, before.Tools, before.Messages}))

			w.contains(c.ask("/model"), "Using main", "main, other")
			w.contains(c.ask("/model nope"), "no model named nope")
			w.contains(c.ask("/model other"), "Now using other")
			c.ask("another model")
			w.lacks(w.lastBody(), "musing")

			w.agent["assistants"] = obj{"terse": obj{"prompt": "Be terse."}}
			w.reconfigure("agent.json", w.agent)
			w.contains(c.ask("/assistant terse"), "Now using terse")
			w.contains(c.ask("/model"), "Using main")
			c.ask("another prompt")
			w.contains(w.lastRequest().System, "Be terse.")
			w.lacks(w.lastBody(), "musing")
		})
	}
}

func TestAnthropicKeyAloneIsEnoughAndCaches(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "ANTHROPIC_API_KEY="+modeltest.Key, "ANTHROPIC_BASE_URL="+w.model.URL)
	equal(w, "answer", w.run("ask", "hi"), "echo: hi")
	equal(w, "protocol", w.lastRequest().Protocol, "anthropic")
	equal(w, "cache breakpoints", strings.Count(w.lastBody(), `"cache_control":{"type":"ephemeral"}`), 2)
}

func TestClaudeWithoutTheMCPServerIsReportedAtLoad(t *testing.T) {
	w := newWorld(t)
	w.agent["models"] = obj{"main": obj{"provider": "agent-sdk", "command": w.home + "/none"}}
	w.set("mcp", obj{"port": 0})
	w.start().awaitLog("main MCP server, which is off")
}

func TestFallbackShowsOnlyTheAnswerThatWasFinished(t *testing.T) {
	for name, failure := range map[string]modeltest.Reply{
		"429": {Status: 429, RetryAfter: "600"}, "break": {Text: "half an answer", BreakOff: true}, "stall": {Text: "half an answer", Hold: make(chan struct{})},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.withBackup()
			w.mainModel()["stallSeconds"] = 1
			w.think(func(modeltest.Request) modeltest.Reply { return failure })
			for _, c := range w.start().memberChats() {
				c.say("hi")
				c.await("echo: hi")
				equal(w, "messages", strings.Join(c.heard(), "|"), "echo: hi")
			}
		})
	}
}

// summarising makes the model answer the summariser with reply, and everything else briefly.
func (w *world) summarising(reply modeltest.Reply) {
	w.think(func(r modeltest.Request) modeltest.Reply {
		if isSummaryRequest(r) {
			return reply
		} else if echo := modeltest.Echo(r); len(echo.Calls) > 0 {
			return echo
		}
		return modeltest.Reply{Text: "fine"}
	})
}

func TestLongConversationStaysInsideTheContext(t *testing.T) {
	for trace, summary := range map[string]modeltest.Reply{"the gist": {Text: "the gist"}, "Older messages were dropped": {Status: 500}} {
		t.Run(trace, func(t *testing.T) {
			w := newWorld(t)
			w.mainModel()["contextTokens"] = 6000
			w.summarising(summary)
			c := w.quietChat()
			for i := range 30 {
				equal(w, "answer", c.ask(fmt.Sprintf("turn %d %s\nlist_files {}", i, strings.Repeat("长话", 200))), "fine")
			}
			for _, r := range w.model.Requests() {
				if tokens := len(r.Body) / 4; tokens > 6000 {
					t.Fatalf("a request had %d tokens", tokens)
				}
			}
			w.contains(w.lastBody(), trace, "turn 28 "+strings.Repeat("长话", 200))
			w.lacks(w.lastBody(), "turn 0 ")
			c.ask(`history_search {"query":"turn 0"}`)
			w.contains(w.lastRequest().Last().Text, "turn 0 长话")
		})
	}
}

func TestOldResultsAreBlankedBeforeAnythingIsSummarised(t *testing.T) {
	w := newWorld(t)
	w.mainModel()["contextTokens"] = 40_000
	w.write("workspaces/telegram__4242.2/big", strings.Repeat("x", 30_000))
	w.summarising(modeltest.Reply{Text: "the gist"})
	c := w.quietChat()
	for range 5 { // 7,500 tokens each, and room for 32,000
		c.ask(`read_file {"path":"big"}`)
	}
	w.contains(w.lastBody(), "200 of 30000 bytes shown", strings.Repeat("x", 30_000))
	w.lacks(w.read(memberLog), "compact_boundary")

	w.contains(c.ask("/compact"), "Compacted: about")
	c.ask("next")
	w.contains(w.lastBody(), "the gist")
	equal(w, "results kept", strings.Count(w.lastBody(), `"role":"tool"`), 1)
}

func TestReportedUsageTriggersCompaction(t *testing.T) {
	w := newWorld(t)
	w.thinkOnce(modeltest.Reply{Text: "one"}, modeltest.Reply{Text: "two", InputTokens: 127_000}, modeltest.Reply{Text: "the gist"})
	c := w.quietChat()
	c.ask("first")
	c.ask("second")
	equal(w, "answer", c.ask("third"), "echo: third")
	w.contains(w.lastBody(), "the gist")
}

func TestAnotherModelSummarisesWhenTheFirstCannot(t *testing.T) {
	w := newWorld(t)
	w.withBackup().Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: "the gist"} })
	w.summarising(modeltest.Reply{Status: 503})
	c := w.quietChat()
	for _, said := range []string{"first", "second", "/compact", "third"} {
		c.ask(said)
	}
	w.contains(w.lastBody(), "the gist")
}

func TestRefusedTextSpoilsNoLaterTurn(t *testing.T) {
	w := newWorld(t)
	w.think(func(r modeltest.Request) modeltest.Reply {
		if bytes.Contains(r.Body, []byte("taboo")) {
			return modeltest.Reply{Status: 400, Message: "Content Exists Risk"}
		} else if r.Said() == "say it" {
			return modeltest.Reply{Text: "taboo"}
		}
		return modeltest.Echo(r)
	})
	c := w.quietChat()
	c.ask("early")
	w.contains(c.ask("taboo"), "refused this request")
	equal(w, "answer", c.ask("say it"), "taboo")
	w.contains(w.lastBody(), "echo: early")

	equal(w, "answer", c.ask("one"), "echo: one")
	before := len(w.model.Requests())
	equal(w, "answer", c.ask("two"), "echo: two")
	equal(w, "requests", len(w.model.Requests()), before+1)
	w.contains(w.lastBody(), "refused the earlier messages", "echo: one")
}

func TestARefusedImageDoesNotHideLaterOnes(t *testing.T) {
	w := newWorld(t)
	w.think(func(r modeltest.Request) modeltest.Reply {
		if len(r.Body) > 100_000 {
			return modeltest.Reply{Status: 400, Message: "image too large"}
		}
		return modeltest.Reply{Text: fmt.Sprint(r.Last().Media, " of ", mediaIn(r))}
	})
	c := w.quietChat()
	equal(w, "images", c.showImage("a.png", 100_000), "0 of 0")
	equal(w, "images", c.showImage("b.png", 0), "1 of 1")
}

func TestLongResultsCanBePagedWhole(t *testing.T) {
	footer := regexp.MustCompile(`\n\[(?:\d+ of \d+ bytes shown; read_result \{"id":"(\w+)","offset":(\d+)\} gives more|up to byte \d+ of \d+; go on with offset (\d+))\]$`)
	for _, tokens := range []int{128_000, 8000} {
		t.Run(fmt.Sprint(tokens), func(t *testing.T) {
			w := newWorld(t)
			w.mainModel()["contextTokens"] = tokens
			content := strings.Repeat("长话 and short ", 4000) + "END"
			w.write("workspaces/telegram__4242.2/big", content)
			var seen syncBuffer
			var id atomic.Value
			w.think(func(r modeltest.Request) modeltest.Reply {
				if r.Last().Role != "tool" {
					return callOf("read_file", `{"path":"big"}`)
				}
				fmt.Fprint(&seen, footer.ReplaceAllString(r.Last().Text, ""))
				m := footer.FindStringSubmatch(r.Last().Text)
				if m == nil || !r.Has("read_result") {
					return modeltest.Reply{Text: "read"}
				}
				id.CompareAndSwap(nil, m[1])
				return callOf("read_result", toJSON(obj{"id": id.Load(), "offset": json.Number(m[2] + m[3])}))
			})
			equal(w, "answer", w.quietChat().ask("go"), "read")
			equal(w, "the pages make the file", seen.String() == content, true)
		})
	}
}

func TestRepeatingCallsEndWithALastAnswer(t *testing.T) {
	w := newWorld(t)
	w.think(func(r modeltest.Request) modeltest.Reply {
		reply := callOf("read_file", fmt.Sprintf(`{"path":"%d"}`, len(r.Results())%2))
		if r.NoCalls { // a call that it makes regardless is dropped
			reply.Text = "so far"
		}
		return reply
	})
	w.contains(w.quietChat().ask("go"), "so far", "limits.repeatedCalls")
	equal(w, "calls", strings.Count(w.read(memberLog), `"tool_started"`), 5)
}

func TestAModelsLastFailureIsTheOneReported(t *testing.T) {
	w := newWorld(t)
	w.think(func(modeltest.Request) modeltest.Reply {
		if len(w.model.Requests()) == 1 {
			return modeltest.Reply{Status: 503}
		}
		return modeltest.Reply{Status: 400, Message: "Content Exists Risk"}
	})
	w.contains(w.quietChat().ask("hello"), "refused this request")
}

func TestAPDFGoesWholeToAModelThatTakesIt(t *testing.T) {
	for _, provider := range httpProviders {
		t.Run(provider, func(t *testing.T) {
			w := newWorld(t)
			w.agent["models"] = obj{"main": modelAt(w.model, provider)}
			w.mainModel()["pdf"] = true
			c := w.quietChat()
			w.telegram.Say(telegramtest.Incoming{From: tgMember, Text: "read it", Fields: telegramtest.Fields{"document": w.telegram.Upload("bill.pdf", []byte(tinyPDF))}})
			c.await("read it")
			equal(w, "documents in the request", w.lastRequest().Last().Media, 1)
			w.contains(w.lastBody(), base64.StdEncoding.EncodeToString([]byte(tinyPDF)))
		})
	}
}
