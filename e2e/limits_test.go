package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// These tests keep the default limits, and stand on each side of them.

func TestLimitOfAMessageAndItsSessionID(t *testing.T) {
	w := newWorld(t)
	w.mainModel()["contextTokens"] = 1_000_000
	w.model.Script(func(r modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: fmt.Sprint(len(r.Said()))} })
	c := w.start().asker("a", "member")
	id := strings.Repeat("i", 256)
	equal(w, "answer", c.askWith(obj{"message": strings.Repeat("x", 1<<20), "sessionId": id}), answer{Text: "1048576", SessionID: id, Status: "done"})
	w.contains(w.feishuChat(fsMember).ask(strings.Repeat("x", 1<<20+1)), "1 MiB (limits.messageBytes)")
	equal(w, "model requests", len(w.model.Requests()), 1)
}

func TestLimitOfARequestAndItsDepth(t *testing.T) {
	w := newWorld(t)
	token := "Bearer " + w.start().token("a", "member")
	padded := func(size int) string {
		const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
		return list + strings.Repeat(" ", size-len(list))
	}
	nested := func(depth int) string {
		return `{"jsonrpc":"2.0","id":1,"method":"tools/list","params":{"_meta":{"a":` + strings.Repeat("[", depth-3) + strings.Repeat("]", depth-3) + "}}}"
	}
	for _, port := range []int{w.mcpPort, w.askPort} {
		for body, want := range map[string]string{padded(4 << 20): `"tools"`, padded(4<<20 + 1): "4 MiB", nested(100): `"tools"`, nested(101): "limit of 100"} {
			got, _ := io.ReadAll(w.postMCP(port, body, "Authorization", token).Body)
			w.contains(string(got), want)
		}
	}
}

func TestLimitOfAToolCallsDepth(t *testing.T) {
	w := newWorld(t)
	c := w.start().telegramChat(tgMember)
	call := func(depth int) string {
		return `list_files {"path":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	w.lacks(c.ask(call(100)), "limits.jsonDepth")
	w.contains(c.ask(call(101)), "limit of 100 (limits.jsonDepth)")
}

func TestLimitOfAConfigFile(t *testing.T) {
	w := newWorld(t).start()
	w.reconfigure("tools.json", "{}"+strings.Repeat(" ", 4<<20-2))
	w.write("config/tools.json", "{}"+strings.Repeat(" ", 4<<20-1))
	const refusal = "tools.json is over the config file limit of 4 MiB (PARLEY_MAX_CONFIG_BYTES)"
	w.awaitLog(refusal)
	equal(w, "answer", w.telegramChat(tgMember).ask("hi"), "echo: hi")
	w.stop()
	w.contains(w.fails("serve"), refusal)
	w.env = append(w.env, fmt.Sprint("PARLEY_MAX_CONFIG_BYTES=", 4<<20+1))
	w.start()
}

func TestLimitOfAnAttachment(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"streaming": false})
	w.set("feishu", obj{"streaming": false})
	chats := w.start().memberChats()
	for _, try := range []struct {
		size int
		want string
	}{{20 << 20, "20971520 bytes"}, {20<<20 + 1, "20 MiB (limits.attachmentBytes)"}} {
		data := make([]byte, try.size)
		w.telegram.Say(telegramtest.Incoming{From: tgMember, Fields: obj{"document": w.telegram.Upload("a.bin", data)}})
		w.feishu.Say(feishutest.Incoming{From: fsMember, Type: "file", Content: obj{"file_key": w.feishu.Upload(data), "file_name": "a.bin"}})
		for _, c := range chats {
			c.await(try.want)
		}
	}
}

func TestLimitOfWaitingMessages(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"streaming": false})
	release := w.hold()
	c := w.start().telegramChat(tgMember)
	c.say("slow")
	w.awaitRequests(1)
	for i := 1; i <= 101; i++ {
		c.say(fmt.Sprint("number ", i))
	}
	c.await("100 messages are already waiting here, which is the limit (limits.waitingMessages)")
	release()
	c.await("echo: number 100")
	equal(w, "answer", c.ask("next"), "echo: next")
	equal(w, "model requests", len(w.model.Requests()), 102)
}

func TestLimitOfSteps(t *testing.T) {
	w := newWorld(t)
	var steps atomic.Int32
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		if steps.Add(1); r.NoCalls {
			return modeltest.Reply{Text: "so far"}
		}
		return callOf("read_file", fmt.Sprintf(`{"path":"%d"}`, steps.Load()))
	})
	w.contains(w.start().asker("a", "member").ask("go"), "so far", "40 model steps (limits.steps)")
	equal(w, "steps", steps.Load(), 40)
}

func TestLimitOfAToolResult(t *testing.T) {
	w := newWorld(t)
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		if len(r.Results()) > 0 {
			return modeltest.Reply{Text: "read"}
		}
		return modeltest.Echo(r)
	})
	c := w.start().telegramChat(tgMember)
	read := func(size int) string {
		w.write("workspaces/telegram__4242.2/big", strings.Repeat("Z", size))
		c.ask(`read_file {"path":"big"}`)
		return w.lastRequest().Last().Text
	}
	equal(w, "a result at the limit is whole", read(32<<10) == strings.Repeat("Z", 32<<10), true)
	past := read(32<<10 + 1)
	w.contains(past, "of 32769 bytes shown; read_result")
	equal(w, "the prompt has no more than the limit", strings.Count(past, "Z") <= 32<<10, true)
}

func TestLimitOfATurnsTokens(t *testing.T) {
	w := newWorld(t)
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		if r.NoCalls {
			return modeltest.Reply{Text: "so far"}
		}
		reply := callOf("read_file", fmt.Sprintf(`{"path":"%d"}`, len(r.Results())))
		reply.InputTokens = 1_000_001
		return reply
	})
	w.mainModel()["contextTokens"] = 10_000_000
	w.contains(w.start().asker("a", "member").ask("go"), "so far", "2000000 tokens in one turn (limits.turnTokens)")
	equal(w, "model requests", len(w.model.Requests()), 3)
}

func TestLimitsOfNotesAndJobs(t *testing.T) {
	w := newWorld(t).start()
	c := w.telegramChat(tgMember)
	for call, limit := range map[string]int{`memory_save {"text":%q}`: 2000, `schedule {"action":"add","at":"20m","reminder":%q}`: 4000} {
		w.contains(c.ask(fmt.Sprintf(call, strings.Repeat("n", limit+1))), fmt.Sprint(limit, " bytes"))
		w.lacks(c.ask(fmt.Sprintf(call, strings.Repeat("n", limit))), fmt.Sprint(limit, " bytes"))
	}
}

func TestLimitOfSkills(t *testing.T) {
	w := newWorld(t)
	for i := range 201 {
		w.write(fmt.Sprintf("skills/s%03d/SKILL.md", i), fmt.Sprintf("---\nname: s%03d\ndescription: One of many.\n---\nText.", i))
	}
	status := w.start().run("status")
	w.contains(status, "s200 is skipped: the limit is 200 skills")
	w.lacks(status, "s199")
}

func TestLimitOfASkillsFile(t *testing.T) {
	w := newWorld(t)
	w.write("skills/big/SKILL.md", "---\nname: big\ndescription: Has big files.\n---\nText.")
	w.write("skills/big/full.txt", strings.Repeat("Z", 1<<20))
	w.write("skills/big/over.txt", strings.Repeat("Z", 1<<20+1))
	w.summarising(modeltest.Reply{})
	c := w.quietChat()
	for file, want := range map[string]string{"full.txt": "ZZZ", "over.txt": "at most 1 MiB"} {
		c.ask(`use_skill {"name":"big","file":"` + file + `"}`)
		w.contains(w.lastRequest().Last().Text, want)
	}
}

func TestLimitOfImagesInARequest(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	for shown := 1; shown <= 21; shown++ {
		c.showImage(fmt.Sprint(shown, ".png"), shown)
		sent := 0
		for _, m := range w.lastRequest().Messages {
			sent += m.Media
		}
		equal(w, "images in the request", sent, min(shown, 20))
	}
	equal(w, "the newest image is among them", w.lastRequest().Last().Media, 1)
}

func TestLimitOfAConversationsServers(t *testing.T) {
	w := newWorld(t)
	web := w.webToy(false, nil)
	w.write("config/tools.json", obj{"webFetch": obj{"allow": []string{web.Listener.Addr().String()}}, "policy": []obj{{"tools": "ManageTools", "decision": "allow"}}})
	c := w.quietChat()
	add := func(n int) string { return c.ask(addMCP(fmt.Sprint("s", n), obj{"url": web.URL + "/mcp"})) }
	for n := range 10 {
		w.contains(add(n), "Added")
	}
	w.contains(add(10), "10 servers at most")
}

func TestLimitOfAMergedForward(t *testing.T) {
	w := newWorld(t).start()
	bundle, event := w.feishu.Write(feishutest.Incoming{From: fsMember, Type: "merge_forward"})
	for n := 1; n <= 101; n++ {
		w.feishu.Write(feishutest.Incoming{From: "ou_far", Chat: "oc_far", Inside: bundle, Text: fmt.Sprintf("line %d.", n)})
	}
	w.feishu.Push(event)
	w.awaitRequests(1)
	w.contains(w.lastRequest().Said(), "line 100.", "left out")
	w.lacks(w.lastRequest().Said(), "line 101.")
}

func TestLimitOfCallsSideBySide(t *testing.T) {
	w := newWorld(t)
	var arrived atomic.Int32
	gate := make(chan struct{})
	site := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		arrived.Add(1)
		select {
		case <-gate:
			fmt.Fprint(rw, "page", r.URL.Path)
		case <-r.Context().Done():
		}
	}))
	w.Cleanup(func() { w.kill(); site.Close() })
	w.write("config/tools.json", obj{"webFetch": obj{"allow": []string{site.Listener.Addr().String()}}})
	var calls []string
	for n := range 9 {
		calls = append(calls, fmt.Sprintf(`web_fetch {"url":"%s/%d"}`, site.URL, n))
	}
	c := w.quietChat()
	c.say(strings.Join(calls, "\n"))
	w.eventually("eight calls at once", func() bool { return arrived.Load() >= 8 })
	c.ask("/status")
	equal(w, "calls under way", arrived.Load(), 8)
	close(gate)
	c.await("page/8")
}

func TestLimitOfAPage(t *testing.T) {
	w := newWorld(t).onFiles()
	w.write("sessions/mcp-ask__long.jsonl", strings.Repeat(`{"type":"user","message":{"role":"user","content":"again"}}`+"\n", 1001))
	page := w.start().asker("a", "owner").text("getSessionHistory", obj{"sessionId": "long", "limit": 1001})
	equal(w, "messages", strings.Count(page, `"again"`), 1000)
	w.contains(strings.ToLower(page), "cursor")
}

func TestLimitOfARetryAfter(t *testing.T) {
	w := newWorld(t)
	w.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Status: 429, RetryAfter: "121"} })
	w.contains(w.quietChat().ask("hi"), "not answering")
	equal(w, "model requests", len(w.model.Requests()), 1)
}
