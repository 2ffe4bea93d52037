package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// failTelegram answers every call of a method with the fault, or mends it if that is nil.
func (w *world) failTelegram(method string, fault *telegramtest.Fault) {
	w.telegram.Intercept(func(c telegramtest.Call) *telegramtest.Fault {
		if c.Method != method {
			return nil
		}
		return fault
	})
}

func TestHungPollIsReplaced(t *testing.T) {
	w := newWorld(t)
	w.failTelegram("getUpdates", &telegramtest.Fault{Hang: true})
	w.save()
	w.launch()
	w.awaitLog(`it will be retried" connector=telegram`)
	w.failTelegram("", nil)
	equal(w, "answer", w.telegramChat(tgMember).ask("hi"), "echo: hi")
}

func TestTelegramConflictsAreToldApart(t *testing.T) {
	w := newWorld(t)
	w.telegram.SetWebhook("https://old.example/hook")
	w.save()
	w.launch()
	w.awaitLog("the bot has a webhook")
	w.failTelegram("getUpdates", &telegramtest.Fault{Code: 409,
		Description: "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"})
	w.awaitLog("another program is polling")
	w.contains(w.run("status"), "failing", "another program is polling")
	w.telegram.SetWebhook("")
	w.failTelegram("", nil)
	equal(w, "answer", w.telegramChat(tgMember).ask("hi"), "echo: hi")
}

// The world's aftermath check looks for the token in the log, the chat and the prompts.
func TestNetworkErrorsHideTheBotToken(t *testing.T) {
	w := newWorld(t).start()
	w.failTelegram("getFile", &telegramtest.Fault{Reset: true})
	w.telegram.Say(telegramtest.Incoming{From: tgMember, Text: "read it", Fields: obj{"document": w.telegram.Upload("a.txt", []byte("x"))}})
	w.lacks(w.telegramChat(tgMember).await("could not read"), "/bot")
}

func TestSilentFeishuSocketIsReplaced(t *testing.T) {
	w := newWorld(t)
	w.feishu.SetPingSeconds(1)
	w.start()
	var stalled atomic.Bool
	w.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		if strings.Contains(c.Path, "endpoint") && !stalled.Swap(true) {
			return &feishutest.Fault{Hang: true}
		}
		return nil
	})
	w.feishu.MuteSockets()
	equal(w, "answer", w.feishuChat(fsMember).ask("hi"), "echo: hi")
	equal(w, "a reconnection was stalled", stalled.Load(), true)
	equal(w, "sockets", w.feishu.Sockets(), 1)
}

func TestRejectedFeishuTokenIsReplaced(t *testing.T) {
	w := newWorld(t)
	w.set("feishu", obj{"streaming": false})
	c := w.start().feishuChat(fsMember)
	c.ask("one")
	w.feishu.RevokeTokens()
	equal(w, "answer", c.ask("two"), "echo: two")
	equal(w, "tokens fetched", len(w.feishu.Calls("tenant_access_token")), 2)
}

func TestUnsentAnswerAndBacklogSurviveKill(t *testing.T) {
	w := newWorld(t).start()
	c := w.telegramChat(tgMember)
	w.failTelegram("sendMessage", &telegramtest.Fault{Hang: true})
	c.say("before")
	w.eventually("the send", func() bool { return len(w.telegram.Calls("sendMessage")) > 0 })
	w.kill()
	w.failTelegram("", nil)
	c.say("during")
	w.start()
	c.await("echo: during")
	equal(w, "answers", fmt.Sprint(c.heard()), "[echo: before echo: during]")
	equal(w, "model requests", len(w.model.Requests()), 2)
}

func TestThreeCrashesSetAMessageAside(t *testing.T) {
	w := newWorld(t)
	defer w.hold()()
	c := w.start().telegramChat(tgMember)
	c.say("slow")
	c.say("next")
	w.awaitLogged("slow")
	for i := 1; i <= 3; i++ {
		w.awaitRequests(i)
		w.kill()
		w.launch()
	}
	c.await("three times")
	c.await("next")
	equal(w, "model requests", len(w.model.Requests()), 4)
}

func TestCrashInACallRepeatsOnlyReadOnlyTools(t *testing.T) {
	const file = "sessions/telegram__4242.2.jsonl"
	for call, want := range map[string]string{
		`write_file {"path":"slow","content":"x"}`: "outcome is unknown",
		`list_files {"path":"."}` + "\nslow":       "slow",
	} {
		t.Run(call[:10], func(t *testing.T) {
			w := newWorld(t).onFiles()
			release := w.hold()
			c := w.start().telegramChat(tgMember)
			c.say(call)
			w.awaitRequests(2)
			w.kill()
			// Without its result the log is as a crash inside the tool leaves it.
			log := w.read(file)
			w.write(file, log[:strings.LastIndexByte(log[:strings.Index(log, `"tool_result"`)], '\n')+1])
			w.write("workspaces/telegram__4242.2/slow", "")
			release()
			w.start()
			w.contains(c.await("got: "), want)
			equal(w, "the file", w.read("workspaces/telegram__4242.2/slow"), "")
		})
	}
}

func TestInterleavedChatsKeepTheirOwnAnswers(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"allowFrom": []int{10, 11, 12, 13, 14, 15, 16, 17}})
	release := w.hold()
	w.start()
	for user := int64(10); user < 18; user++ {
		w.telegramChat(user).say(fmt.Sprintf("write_file {\"path\":\"slow\",\"content\":\"of %d\"}\nread_file {\"path\":\"slow\"}", user))
	}
	w.awaitRequests(16)
	release()
	for user := int64(10); user < 18; user++ {
		equal(w, "answer", w.telegramChat(user).await("got: "), fmt.Sprint("got: Wrote 5 bytes to slow. | of ", user))
	}
}

func TestGroupsNeedAMentionAndStrangersGetNothing(t *testing.T) {
	w := newWorld(t).start()
	const mention = "@" + telegramtest.Username
	w.telegram.Say(telegramtest.Incoming{From: tgStranger, Chat: -5, Text: mention + " stranger"},
		telegramtest.Incoming{From: tgStranger, Chat: -5, Text: "/new" + mention},
		telegramtest.Incoming{From: tgMember, Chat: -5, Text: "aside"},
		telegramtest.Incoming{From: tgMember, Chat: -5, Text: mention + " hello"})
	w.contains(w.telegramChat(-5).await("echo"), "hello")
	equal(w, "messages", len(w.telegramChat(-5).heard()), 1)
	for _, in := range []feishutest.Incoming{{From: fsStranger, Text: "@ou_bot stranger"}, {From: fsMember, Text: "aside"}, {From: fsMember, Text: "@ou_bot hello"}} {
		in.Chat = "oc_group"
		w.feishu.Say(in)
	}
	w.eventually("the answer", func() bool {
		messages := w.feishu.Messages("oc_group")
		return len(messages) == 1 && strings.Contains(messages[0].Text, "hello")
	})
	equal(w, "model requests", len(w.model.Requests()), 2)

	code := strings.Split(w.telegramChat(tgStranger).ask("hi"), "pair approve ")[1][:8]
	w.telegramChat(tgStranger).say("/pair " + code)
	w.contains(w.telegramChat(tgMember).ask("/pair "+code), "not allowed")
	w.contains(w.run("pair", "list"), code)
}

func TestModelFailuresAreRetriedOrWorded(t *testing.T) {
	w := newWorld(t)
	w.agent["models"].(obj)["main"].(obj)["stallSeconds"] = 1
	w.start()
	for _, try := range []struct {
		first modeltest.Reply
		least time.Duration // the wait that was asked for
		want  string
	}{
		{modeltest.Reply{Status: 429, RetryAfter: "2"}, 2 * time.Second, "echo: hi"},
		{modeltest.Reply{Text: "stalls here", Hold: make(chan struct{})}, time.Second, "echo: hi"},
		{modeltest.Reply{Text: "breaks off", BreakOff: true}, 0, "echo: hi"},
		{modeltest.Reply{Status: 401, Message: "bad key " + modeltest.Key}, 0, "turned us away (HTTP 401)"},
	} {
		var failed atomic.Bool
		w.model.Script(func(r modeltest.Request) modeltest.Reply {
			if !failed.Swap(true) {
				return try.first
			}
			return modeltest.Echo(r)
		})
		started := time.Now()
		w.contains(w.telegramChat(tgMember).ask("hi"), try.want)
		equal(w, "it waited", time.Since(started) >= try.least, true)
	}
	w.model.Close()
	got := w.telegramChat(tgMember).ask("hi")
	w.contains(got, "not answering")
	w.lacks(got, "dial tcp", "Post ")
}

func TestLongAnswersArriveWholeInParts(t *testing.T) {
	w := newWorld(t)
	w.model.Script(func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: strings.Repeat("词😀 word. ", 5000) + "END"}
	})
	for _, c := range w.start().memberChats() {
		c.say("go")
		c.await("END")
		equal(w, "split", len(c.heard()) > 1, true)
		equal(w, "words", strings.Count(strings.Join(c.heard(), ""), "😀"), 5000)
	}
}

func TestFeishuEventsInPiecesAndOfOtherTypes(t *testing.T) {
	w := newWorld(t)
	w.feishu.SetPieceBytes(100) // which cuts characters too
	w.start()
	said := strings.Repeat("一二三", 50)
	equal(w, "answer", w.feishuChat(fsMember).ask(said), "echo: "+said)

	w.feishu.Push(obj{"schema": "2.0", "header": obj{"event_type": "im.chat.updated_v1"}, "event": obj{"chat_id": "oc_1"}})
	w.eventually("an event that Parley has no use for is acknowledged", func() bool { return w.feishu.Unacknowledged() == 0 })
}

func TestFeishuReconnectsSoonWhateverItIsTold(t *testing.T) {
	w := newWorld(t).start()
	c := w.feishuChat(fsMember)
	c.ask("one") // by now a pong has said to wait two minutes between tries
	var tries atomic.Int32
	w.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		if !strings.Contains(c.Path, "endpoint") {
			return nil
		}
		return map[int32]*feishutest.Fault{
			1: {Code: 1000040343, Message: "internal error"},
			2: {Status: http.StatusTooManyRequests, Code: 99991400, Message: "request trigger frequency limit"},
		}[tries.Add(1)]
	})
	w.feishu.DropSockets()
	equal(w, "answer", c.ask("two"), "echo: two")
	w.lacks(w.log.String(), "custom app")
}
