package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func TestConversationWithToolOnBothPlatforms(t *testing.T) {
	w := newWorld(t).start()
	for _, c := range w.memberChats() {
		equal(w, "answer", c.ask("hello"), "echo: hello")
		w.contains(c.ask(`write_file {"path":"a.txt","content":"apples"}`), "Wrote 6 bytes")
		equal(w, "answer", c.ask(`read_file {"path":"a.txt"}`), "got: apples")
		w.contains(string(w.lastRequest().Body), "echo: hello")

		w.contains(c.ask("/new"), "new conversation")
		c.ask("again")
		w.lacks(string(w.lastRequest().Body), "hello")
		w.contains(c.ask("/help"), "/stop", "/tools")
		w.contains(c.ask("/tools"), "read_file")
		w.contains(c.ask("/status"), "main: fake", "member")
	}
}

func TestMessagesKeepTheirOrder(t *testing.T) {
	w := newWorld(t).start()
	for _, c := range w.memberChats() {
		var want []string
		for i := range 30 {
			c.say(fmt.Sprint("m", i))
			want = append(want, fmt.Sprint("echo: m", i))
		}
		w.eventually("all answers", func() bool { return len(c.heard()) == len(want) })
		equal(w, "answers", strings.Join(c.heard(), ","), strings.Join(want, ","))
	}
}

func TestAcceptedMessagesSurviveKill(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"busy": "queue"})
	w.set("feishu", obj{"streaming": false, "busy": "queue"})
	release := w.hold()
	w.start()
	for _, c := range w.memberChats() {
		c.say(`write_file {"path":"slow.txt","content":"x"}`)
		c.say("next")
	}
	w.awaitRequests(4)
	w.eventually("the messages to be acknowledged", func() bool { return w.telegram.Unconfirmed()+w.feishu.Unacknowledged() == 0 })
	w.kill()
	release()
	w.start()
	for _, c := range w.memberChats() {
		c.await("echo: next")
		equal(w, "answers", strings.Join(c.heard(), "|"), "got: Wrote 1 bytes to slow.txt.|echo: next")
	}
	equal(w, "calls of the tool", strings.Count(w.read("sessions/telegram__4242.2.jsonl"), `"tool_started"`), 1)
}

func TestRepeatsAreDroppedAcrossRestarts(t *testing.T) {
	w := newWorld(t).start()
	repeat := func() {
		w.telegram.Say(telegramtest.Incoming{From: tgMember, ID: 7, Text: "once"})
		w.feishu.Say(feishutest.Incoming{From: fsMember, ID: "om_7", Text: "once"})
	}
	repeat()
	for _, c := range w.memberChats() {
		c.await("once")
	}
	w.stop()
	w.start()
	repeat()
	for _, c := range w.memberChats() {
		equal(w, "next answer", c.ask("later"), "echo: later")
		equal(w, "messages", len(c.heard()), 2)
	}
}

func TestStopGoesAroundTheQueue(t *testing.T) {
	w := newWorld(t)
	defer w.hold()()
	w.start()
	for i, c := range w.memberChats() {
		c.say("slow")
		w.awaitRequests(2*i + 1)
		c.say("queued")
		c.say("/stop")
		c.await("echo: queued")
		equal(w, "answers", len(c.heard()), 2)
		w.contains(c.heard()[0], "Stopped.")
	}
}

func TestStrangersPairAndOwnersClaim(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"owners": nil})
	w.set("feishu", obj{"owners": nil})
	w.start()
	ownerCode := regexp.MustCompile(`private chat: (\w+)`).FindStringSubmatch(w.log.String())[1]
	for _, c := range []chat{w.telegramChat(tgStranger), w.feishuChat(fsStranger)} {
		code := regexp.MustCompile(`pair approve (\w+)`).FindStringSubmatch(c.ask("/status"))[1]
		c.say("let me in")
		w.eventually("the message to be taken", func() bool { return w.telegram.Unconfirmed()+w.feishu.Unacknowledged() == 0 })
		w.run("pair", "approve", code)
		c.await("role member")
		equal(w, "messages so far", len(c.heard()), 2)
		equal(w, "answer", c.ask("hi"), "echo: hi")
	}
	equal(w, "model requests", len(w.model.Requests()), 2)

	w.run("pair", "revoke", "telegram:99")
	w.run("pair", "unblock", "telegram:99")
	w.contains(w.telegramChat(tgStranger).ask("still here?"), "pairing code")
	w.contains(w.telegramChat(5).ask("/start "+ownerCode), "role owner")
	w.contains(w.telegramChat(6).ask(ownerCode), "pairing code")
}

func TestAskAndToolsInBothEras(t *testing.T) {
	w := newWorld(t).start()
	for _, era := range []string{stateless, stateful} {
		token := w.token("t"+era, "member")
		ask, tools := w.connect(w.askPort, token, era, nil), w.connect(w.mcpPort, token, era, nil)
		equal(w, "Ask's tools", fmt.Sprint(ask.toolNames()), "[askWithSession getSessionHistory listSessions]")
		equal(w, "answer", ask.ask(`list_files {}`), "got: No files.")
		equal(w, "sessions", ask.text("listSessions", nil), `{"sessions":[{"sessionId":"s"}]}`)
		w.contains(ask.text("getSessionHistory", obj{"sessionId": "s"}), `"role":"user"`, "got: No files.")

		w.lacks(fmt.Sprint(tools.toolNames()), "askWithSession", "dispatch")
		tools.text("write_file", obj{"path": "n", "content": era})
		equal(w, "file", tools.text("read_file", obj{"path": "n"}), era)
		w.run("token", "revoke", "t"+era)
		if text, isError := tools.call("read_file", obj{"path": "n"}); !isError {
			t.Fatalf("a revoked token got %q", text)
		}
	}
	w.contains(w.read("sessions/mcp-ask__s.jsonl"), `"sessionId":"s"`)
}

func TestOfflineStandInWithNoServer(t *testing.T) {
	w := newWorld(t)
	w.contains(w.run("ask", "hello"), "not a language model")
	stdout, _, err := w.try("write_file {\"path\":\"a\",\"content\":\"bcd\"}\nread_file {\"path\":\"a\"}\n", "chat")
	w.must(err)
	w.contains(stdout, "Wrote 3 bytes", "bcd")
	w.contains(w.run("sessions", "show", "default"), "→ read_file")
}

func TestARestartResumesAtTheUnsentPart(t *testing.T) {
	w := newWorld(t)
	paragraphs := []string{strings.Repeat("A", 3000), strings.Repeat("B", 3000), strings.Repeat("C", 3000)}
	w.model.Script(func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: strings.Join(paragraphs, "\n\n")}
	})
	var stuck atomic.Bool
	w.telegram.Intercept(func(c telegramtest.Call) *telegramtest.Fault {
		if c.Method == "sendMessage" && strings.HasPrefix(c.Params.Get("text"), "C") && !stuck.Swap(true) {
			return &telegramtest.Fault{Hang: true}
		}
		return nil
	})
	c := w.quietChat()
	c.say("go")
	w.eventually("the last part's send", stuck.Load)
	w.kill()
	w.start()
	c.await("CCC")
	equal(w, "each part came once", slices.Equal(c.heard(), paragraphs), true)
}
