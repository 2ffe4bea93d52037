package e2e

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	feishutest "github.com/parley/parley/internal/fake/feishu"
)

func feishuID(n int64) string {
	switch {
	case n == 0:
		return ""
	case n < 0:
		return fmt.Sprint("oc_", -n)
	}
	return cmp.Or(map[int64]string{anOwner: fsOwner, aMember: fsMember, aStranger: fsStranger}[n], fmt.Sprint("omt_", n))
}

func feishuPlatform(w *world) platform {
	fake := w.feishu
	delete(w.connectors, "telegram")
	w.set("feishu", obj{"chatIds": []string{feishuID(theGroup)}, "streaming": false})
	p := platform{world: w, section: "feishu", id: feishuID}
	p.say = func(u utterance) any {
		in := feishutest.Incoming{From: feishuID(cmp.Or(u.from, aMember)), Chat: feishuID(min(u.chat, 0)), Thread: feishuID(u.topic), Text: u.text, FromBot: u.byBot}
		if in.Parent, _ = u.replyTo.(string); u.mention {
			in.Text = "@" + feishutest.BotID + " " + in.Text
		}
		if in.Type = map[string]string{"document": "file", "voice": "audio"}[u.kind]; in.Type != "" {
			in.Content = obj{"file_key": fake.Upload(u.data), "file_name": u.name}
		}
		return fake.Say(in)
	}
	p.album = func(photos ...[]byte) {
		for _, photo := range photos {
			fake.Say(feishutest.Incoming{From: fsMember, Type: "image", Content: obj{"image_key": fake.Upload(photo)}})
		}
	}
	p.bubbles = func(chat int64) (all []bubble) {
		id := feishuID(chat)
		if chat > 0 {
			id = feishutest.PrivateChat(id)
		}
		for _, m := range fake.Messages(id) {
			b := bubble{text: m.Text, markup: m.Text, file: m.File, handle: m.ID, press: func(user int64, button int) string {
				toast, err := fake.Click(feishuID(user), m, button)
				w.must(err)
				return toast
			}}
			b.topic, _ = strconv.ParseInt(strings.TrimPrefix(m.Thread, "omt_"), 10, 64)
			for _, button := range m.Buttons {
				b.buttons = append(b.buttons, button.Text)
			}
			if !m.Streaming {
				all = append(all, b)
			}
		}
		return all
	}
	p.previewed = func() (shown string) {
		for _, m := range fake.Messages("") {
			if m.Streaming {
				shown += m.Text
			}
		}
		return shown
	}
	p.signalled = func() bool { return fake.Reactions() > 0 }
	p.downloads = func() int { return len(w.feishu.Calls("/resources/")) }
	p.reactions = w.feishu.Reactions
	p.queued = func(message any) bool { return w.feishu.HasReaction(message.(string), "OneSecond") }
	p.refuseSends = func(pick func(string) string) {
		fake.Intercept(func(c feishutest.Call) *feishutest.Fault {
			return map[string]*feishutest.Fault{
				"rate":    {Status: 400, Code: 230020, Message: "This operation triggers the frequency limit"},
				"flood":   {Status: 429, Code: 99991400, Message: "request trigger frequency limit", ResetSeconds: 600},
				"markup":  {Status: 400, Code: 230099, Message: "Failed to create card content"},
				"blocked": {Status: 400, Code: 230013, Message: "Bot has NO availability to this user."},
			}[pick(string(c.Body))]
		})
	}
	p.tidy = func() {
		for _, c := range fake.Calls("") {
			if c.Refused != 0 {
				w.Errorf("Feishu refused %s %s: %d", c.Method, c.Path, c.Refused)
			}
		}
		equal(w, "cards left streaming", p.previewed(), "")
	}
	return p
}

func TestFeishuCardsKeepWithinTheLimits(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.start()
	p.answerWith(strings.Repeat("| a | b |\n|---|---|\n| 1 | 2 |\n\n", 6) + "![x](https://example.com/a.png)")
	p.say(utterance{text: "tables"})
	p.see(aMember, "[x](https://example.com/a.png)")
	equal(p.world, "cards and tables", fmt.Sprint(len(p.bubbles(aMember)), strings.Count(p.transcript(aMember), "| 1 | 2 |")), "2 6")
	for _, answer := range []string{`<at user_id="all"></at> @_all`, "**Hi** <at id=all></at> `<at id=all>` @_all"} {
		p.answerWith(answer)
		p.lacks(p.exchange(utterance{text: "call everyone"}).markup, "<at", "@_all")
	}
	p.tidy()
}

func TestFeishuAnswerOutlivesItsCard(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.configure(obj{"streaming": true})
	release := p.hold()
	p.start()
	p.say(utterance{text: "slow one"})
	p.eventually("a card", func() bool { return p.previewed() != "" })
	p.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		return map[string]*feishutest.Fault{http.MethodPut: {Code: 300309, Message: "streaming mode is closed"}}[c.Method]
	})
	release()
	p.see(aMember, "echo: slow one")
	p.eventually("the card and the reaction to go", func() bool { return p.previewed() == "" && !p.signalled() })
}

func TestFeishuRefusedImageGoesAsAFile(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		return map[string]*feishutest.Fault{"im/v1/images": {Status: 400, Code: 234039, Message: "Image resolution exceeds limit."}}[c.Path]
	})
	p.start()
	p.exchange(utterance{kind: "document", name: "dot.png", data: tinyPNG})
	equal(p.world, "the file", string(p.exchange(utterance{text: `send_file {"path":"attachments/dot.png"}`}).file), string(tinyPNG))
}

func TestFeishuWithoutStreamingAndTheQuotaWarning(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.configure(obj{"streaming": false, "monthlyCallWarning": 6})
	p.start()
	p.exchange(utterance{text: "one"})
	p.stop()
	p.start()
	for range 3 { // with the bot's identity at each start, that makes six
		p.exchange(utterance{text: "more"})
	}
	p.see(anOwner, "has made 6 API calls this month")
	equal(p.world, "card calls", len(p.feishu.Calls("cardkit")), 0)
	p.feishu.Intercept(func(feishutest.Call) *feishutest.Fault { return &feishutest.Fault{Status: 429, Code: 99991403} })
	p.say(utterance{text: "last"})
	p.awaitLog("monthly quota of API calls is used up")
}

func TestFeishuMentionsForwardsAndThreads(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.start()
	group := feishuID(theGroup)
	p.say(utterance{chat: theGroup, text: "@ou_otherbot hello"})
	p.say(utterance{chat: theGroup, text: "@_all hello"})
	equal(p.world, "answer", p.exchange(utterance{chat: theGroup, mention: true, text: "ask @ou_ann"}).text, "echo: ask @Name-ann")

	bundle, event := p.feishu.Write(feishutest.Incoming{From: fsMember, Type: "merge_forward"})
	p.feishu.Write(feishutest.Incoming{From: "ou_bo", Chat: "oc_far", Inside: bundle, Text: "lunch at one"})
	p.feishu.Write(feishutest.Incoming{From: "ou_bo", Chat: "oc_far", Inside: bundle, Type: "file", Content: obj{"file_key": "k", "file_name": "menu.pdf"}})
	p.feishu.Push(event)
	p.see(aMember, "lunch at one")
	p.contains(p.lastRequest().Said(), "Name-bo: lunch at one", "menu.pdf: files inside forwarded messages cannot be read")
	p.see(aMember, "I could not read `menu.pdf`")

	// A thread is opened on a file, and its first message is quoted only once.
	root := p.say(utterance{chat: theGroup, kind: "document", name: "a.txt", data: []byte("the plan")})
	p.exchange(utterance{chat: theGroup, topic: 1007, mention: true, replyTo: root, text: "read it"})
	p.contains(p.lastRequest().Said(), "the plan")
	equal(p.world, "answer", p.exchange(utterance{chat: theGroup, topic: 1007, mention: true, replyTo: root, text: "thanks"}).text, "echo: thanks")

	// The answer to a recalled message stays in its thread.
	id, event := p.feishu.Write(feishutest.Incoming{From: fsMember, Chat: group, Thread: feishuID(1007), Text: "@ou_bot oops"})
	p.feishu.Recall(id)
	p.feishu.Push(event)
	equal(p.world, "thread", p.see(theGroup, "echo: oops").topic, 1007)

	p.configure(obj{"mentionAll": true})
	p.stop()
	p.start()
	equal(p.world, "answer", p.exchange(utterance{chat: theGroup, text: "@_all 你好"}).text, "echo: @all 你好")
	equal(p.world, "a command after Chinese", p.exchange(utterance{text: "/new"}).text, "已开始新的对话。")
}

func TestFeishuWebhook(t *testing.T) {
	const key = "encryptKey"
	p := feishuPlatform(newWorld(t))
	port := freePort()
	p.configure(obj{"mode": "webhook", "port": port})
	p.save()
	p.launch()
	p.awaitLog("or anyone could post events")
	p.configure(obj{"encryptKey": key, "verificationToken": feishutest.VerificationToken})
	p.reconfigure("connectors.json", p.connectors)
	p.awaitConnectors()
	post := func(event obj, key string, at time.Time, changes ...func(*http.Request)) string {
		req, err := feishutest.Webhook(fmt.Sprintf("http://127.0.0.1:%d/feishu/events", port), event, key, at)
		p.must(err)
		for _, change := range changes {
			change(req)
		}
		resp, err := http.DefaultClient.Do(req)
		p.must(err)
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return fmt.Sprint(resp.StatusCode, " ", string(body))
	}
	now := time.Now()
	equal(p.world, "challenge", post(obj{"type": "url_verification", "challenge": "c", "token": feishutest.VerificationToken}, key, now), `200 {"challenge":"c"}`)
	p.contains(post(obj{"type": "url_verification", "challenge": "c", "token": "wrong"}, key, now), "401", "Verification Token")
	_, refused := p.feishu.Write(feishutest.Incoming{From: fsMember, Text: "refused"})
	p.contains(post(refused, "", now), "401")
	p.contains(post(refused, key, now.Add(-time.Hour)), "401", "timestamp")
	p.contains(post(refused, key, now, func(r *http.Request) { r.Header.Set("X-Lark-Request-Nonce", "other") }), "401")
	for range 300 { // each decrypts to other noise
		p.contains(post(refused, "another key", now), "401")
	}
	_, event := p.feishu.Write(feishutest.Incoming{From: fsMember, Text: "hello"})
	equal(p.world, "reply", post(event, key, now), "200 {}")
	p.see(aMember, "echo: hello")
	equal(p.world, "messages", p.transcript(aMember), "echo: hello")
	equal(p.world, "sockets", p.feishu.Sockets(), 0)
}

func TestFeishuNamesTheWrongBrand(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		return map[string]*feishutest.Fault{"/callback/ws/endpoint": {Code: 1000040351, Message: "Incorrect domain name"}}[c.Path]
	})
	p.save()
	p.launch()
	p.awaitLog("belongs to the other brand")
}

func TestFeishuStartsOnceItsAppIsMended(t *testing.T) {
	p := feishuPlatform(newWorld(t))
	p.feishu.Intercept(func(c feishutest.Call) *feishutest.Fault {
		return map[string]*feishutest.Fault{"bot/v3/info": {Status: 429, Code: 99991403}}[c.Path]
	})
	p.save()
	p.launch()
	p.awaitLog("monthly quota of API calls is used up")
	p.feishu.Intercept(nil)
	equal(p.world, "answer", p.exchange(utterance{text: "hi"}).text, "echo: hi")
}

func TestFeishuSeveralAppsAndAProxy(t *testing.T) {
	w := newWorld(t)
	second := feishutest.New("cli_second")
	defer second.Close()
	target := strings.TrimPrefix(second.URL, "http://")
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = target }}).ServeHTTP(rw, r)
			return
		}
		far, err := net.Dial("tcp", target)
		if err != nil {
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(rw).Hijack()
		defer near.Close()
		tunnels.Add(1)
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	defer proxy.Close()
	w.connectors["feishu"] = []any{w.connectors["feishu"], obj{"appId": second.AppID, "appSecret": feishutest.AppSecret, "proxy": proxy.URL,
		"domain": fmt.Sprint("http://127.0.0.1:", freePort()), "tenantRole": "member"}} // nothing listens there
	w.start()
	equal(w, "answer", w.feishuChat(fsMember).ask("first"), "echo: first")
	second.Say(feishutest.Incoming{From: fsMember, Text: "second"})
	second.Say(feishutest.Incoming{From: "ou_outsider", Tenant: "other", Text: "hello"})
	w.eventually("the answers", func() bool { return len(second.Messages("")) == 2 })
	equal(w, "answer", second.Messages(feishutest.PrivateChat(fsMember))[0].Text, "echo: second")
	w.contains(second.Messages(feishutest.PrivateChat("ou_outsider"))[0].Text, "pairing code")
	w.lacks(string(w.lastRequest().Body), "echo: first")
	equal(w, "sockets through the proxy", tunnels.Load(), 1)
}
