package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func telegramPlatform(w *world) platform {
	fake := w.telegram
	delete(w.connectors, "feishu")
	w.set("telegram", obj{"chatIds": []int{theGroup}, "streaming": false})
	p := platform{world: w, section: "telegram", id: func(n int64) string { return fmt.Sprint(n) }}
	p.say = func(u utterance) any {
		in := telegramtest.Incoming{From: cmp.Or(u.from, aMember), Chat: u.chat, Topic: u.topic, Text: u.text, Fields: obj{"reply_to_message": u.replyTo}}
		if u.mention {
			in.Text = "@" + telegramtest.Username + " " + in.Text
		}
		if u.byBot {
			in.Fields["from"] = obj{"id": 77, "is_bot": true, "first_name": "Other"}
		}
		if u.kind != "" {
			in.Fields[u.kind] = fake.Upload(u.name, u.data)
		}
		return fake.Say(in)
	}
	p.album = func(photos ...[]byte) {
		var items []telegramtest.Incoming
		for _, photo := range photos {
			items = append(items, telegramtest.Incoming{From: aMember, Fields: obj{"media_group_id": "a", "photo": []obj{fake.Upload("", nil), fake.Upload("", photo)}}})
		}
		fake.Say(items...)
	}
	p.bubbles = func(chat int64) (all []bubble) {
		for _, m := range fake.Messages(chat) {
			b := bubble{text: m.Text, markup: m.Markup, topic: m.Topic, file: m.File, handle: fake.Fields(m), press: func(user int64, button int) string {
				before := len(fake.Calls("answerCallbackQuery"))
				fake.Press(user, m, button)
				w.eventually("the press to be answered", func() bool { return len(fake.Calls("answerCallbackQuery")) > before })
				return fake.Calls("answerCallbackQuery")[before].Params.Get("text")
			}}
			for _, button := range m.Buttons {
				b.buttons = append(b.buttons, button.Text)
			}
			all = append(all, b)
		}
		return all
	}
	p.previewed = func() (shown string) { // a group's preview starts as an ordinary message
		for _, c := range fake.Calls("") {
			if c.Method == "sendMessageDraft" || strings.HasPrefix(c.Params.Get("chat_id"), "-") {
				shown += c.Params.Get("text")
			}
		}
		return shown
	}
	p.signalled = func() bool { return len(fake.Calls("sendChatAction")) > 0 }
	p.downloads = func() int { return len(fake.Calls("getFile")) }
	p.reactions = func() int { return 0 } // its typing sign is none
	p.queued = func(message any) bool { return fake.Reaction(message.(obj)) == "👀" }
	p.refuseSends = func(pick func(string) string) {
		fake.Intercept(func(c telegramtest.Call) *telegramtest.Fault {
			if c.Method != "sendMessage" && c.Method != "editMessageText" {
				return nil
			}
			return map[string]*telegramtest.Fault{
				"rate":    {Code: 429, Description: "Too Many Requests: retry after 1", RetryAfter: 1},
				"flood":   {Code: 429, Description: "Too Many Requests: retry after 600", RetryAfter: 600},
				"markup":  {Code: 400, Description: "Bad Request: can't parse entities: Unexpected end tag at byte offset 1"},
				"blocked": {Code: 403, Description: "Forbidden: bot was blocked by the user"},
			}[pick(c.Params.Get("text"))]
		})
	}
	p.tidy = func() {
		for _, c := range fake.Calls("") {
			if c.Refused != "" && c.Method != "getUpdates" && !strings.Contains(c.Refused, "not modified") {
				w.Errorf("Telegram refused %s: %s", c.Method, c.Refused)
			}
		}
	}
	return p
}

func TestTelegramEditsWhereThereAreNoDrafts(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.telegram.Intercept(func(c telegramtest.Call) *telegramtest.Fault {
		return map[string]*telegramtest.Fault{"sendMessageDraft": {Code: 404, Description: "Not Found: method not found"}}[c.Method]
	})
	p.configure(obj{"streaming": true})
	release := p.hold()
	p.start()
	equal(p.world, "preview", p.exchange(utterance{text: "slow one"}).text, "echo: s")
	release()
	p.see(aMember, "echo: slow one")
	equal(p.world, "messages", p.transcript(aMember), "echo: slow one")
	equal(p.world, "drafts tried", len(p.telegram.Calls("sendMessageDraft")), 1)
}

func TestTelegramTopicsMenuAndCommands(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	for _, fields := range []obj{{"message_thread_id": 55}, {"message_thread_id": 1, "is_topic_message": true}} { // a reply chain, and General
		p.telegram.Say(telegramtest.Incoming{From: aMember, Chat: theGroup, Text: "/new@other_bot"},
			telegramtest.Incoming{From: aMember, Chat: theGroup, Text: "/new@" + telegramtest.Username, Fields: fields})
	}
	p.exchange(utterance{text: "outside"})
	equal(p.world, "private topic", p.exchange(utterance{topic: 9, text: "inside"}).topic, 9)
	p.lacks(string(p.lastRequest().Body), "outside")
	p.telegram.Say(telegramtest.Incoming{From: aMember, Chat: theGroup, Text: "/new", Fields: obj{"from": obj{"id": aMember, "is_bot": false, "first_name": "李", "language_code": "zh-hans"}}})
	p.see(theGroup, "已开始")
	equal(p.world, "the group", p.transcript(theGroup), "Started a new conversation.|Started a new conversation.|已开始新的对话。")

	p.eventually("both menus", func() bool { return len(p.telegram.Calls("setMyCommands")) == 2 })
	p.contains(fmt.Sprint(p.telegram.Calls("setMyCommands")), `"command":"stop"`, "Stop the answer", "停止当前回答")
	p.tidy()
}

func TestTelegramReadsWhatPeopleSend(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.start()
	for want, fields := range map[string]obj{
		"[location: 31.2, 121.5] Bund": {"location": obj{"latitude": 31.2, "longitude": 121.5}, "venue": obj{"title": "Bund", "address": "Huangpu", "location": obj{"latitude": 31.2, "longitude": 121.5}}},
		"[forwarded from Ann]\nnews":   {"text": "news", "forward_origin": obj{"type": "hidden_user", "date": 1, "sender_user_name": "Ann"}},
		"[link: here → https://a.b]":   {"text": "😀 here", "entities": []obj{{"type": "text_link", "offset": 3, "length": 4, "url": "https://a.b"}}},
		"[contact: Bo, 123]":           {"contact": obj{"first_name": "Bo", "phone_number": "123"}},
		"I could not read story":       {"story": obj{"id": 1, "chat": aChannel}},
	} {
		p.telegram.Say(telegramtest.Incoming{From: aMember, Fields: fields})
		p.see(aMember, want)
	}
	p.answerWith("one turn")
	p.telegram.Say(telegramtest.Incoming{From: aMember, Text: strings.Repeat("a", 4096)}, telegramtest.Incoming{From: aMember, Text: "the end"})
	p.see(aMember, "one turn")
	equal(p.world, "the paste", p.lastRequest().Said(), strings.Repeat("a", 4096)+"\nthe end")
}

func TestTelegramUpgradeKeepsHistory(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.configure(obj{"streaming": true})
	release := p.hold()
	p.start()
	p.exchange(utterance{from: aStranger, chat: theGroup, mention: true, text: "slow before"})
	p.telegram.Upgrade(theGroup, -1009, anOwner)
	release()
	p.see(-1009, "echo: slow before")
	equal(p.world, "answer", p.exchange(utterance{from: aStranger, chat: -1009, mention: true, text: "after"}).text, "echo: after")
	p.contains(string(p.lastRequest().Body), "echo: slow before")
}

func TestTelegramPacingStaysUnderTheLimits(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	p.configure(obj{"pacing": true})
	p.telegram.EnforceRates()
	p.start()
	for i := range 6 {
		p.say(utterance{text: fmt.Sprint("m", i)})
	}
	p.see(aMember, "echo: m5")
	equal(p.world, "sends", len(p.telegram.Calls("sendMessage")), 6)
	p.tidy()
}

func TestTelegramSeveralBotsAndAChangedOne(t *testing.T) {
	w := newWorld(t)
	second := telegramtest.New(5151)
	defer second.Close()
	answers := func(bot *telegramtest.Server, text string) {
		bot.Say(telegramtest.Incoming{From: aMember, ID: 7, Text: text})
		w.eventually("the answer to "+text, func() bool {
			return slices.ContainsFunc(bot.Messages(aMember), func(m telegramtest.Message) bool { return m.Text == "echo: "+text })
		})
	}
	entry := func(bot *telegramtest.Server) obj {
		return obj{"botToken": bot.Token, "apiUrl": bot.URL, "allowFrom": []int{aMember}}
	}
	w.connectors["telegram"] = []obj{entry(w.telegram), entry(second)}
	w.start()
	answers(w.telegram, "first")
	answers(second, "second")
	w.lacks(string(w.lastRequest().Body), "echo: first")

	third := telegramtest.New(6161)
	defer third.Close()
	third.RestartIDs()
	w.connectors["telegram"] = entry(third)
	w.reconfigure("connectors.json", w.connectors)
	answers(third, "third")
}

// loopbackProxy passes whatever it is asked for to one of the test's fakes.
func (w *world) loopbackProxy(fakeURL string) (proxyURL string, requests *atomic.Int32) {
	target, err := url.Parse(fakeURL)
	w.must(err)
	requests = new(atomic.Int32)
	proxy := httptest.NewServer(&httputil.ReverseProxy{ErrorHandler: func(http.ResponseWriter, *http.Request, error) {},
		Rewrite: func(r *httputil.ProxyRequest) {
			requests.Add(1)
			r.SetURL(target)
		}})
	w.Cleanup(func() {
		w.kill()
		proxy.Close()
	})
	return proxy.URL, requests
}

func TestTelegramThroughAProxy(t *testing.T) {
	p := telegramPlatform(newWorld(t))
	proxy, requests := p.loopbackProxy(p.telegram.URL)
	p.configure(obj{"proxy": proxy, "apiUrl": fmt.Sprint("http://127.0.0.1:", freePort())}) // nothing listens there
	p.start()
	p.contains(p.exchange(utterance{kind: "document", name: "a.txt", data: []byte("downloaded")}).text, "downloaded")
	equal(p.world, "the proxy was used", requests.Load() > 0, true)
}
