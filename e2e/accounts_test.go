package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// An accountsToy is a guardedToy at which several people have an account. Its
// "headers" tool shows whose token came, as X-Account.
type accountsToy struct {
	guarded *guardedToy
	mu      sync.Mutex
	tokens  map[string]tokenPair // by account
	calls   int
}

type tokenPair struct{ access, refresh string }

func (w *world) accountsToy() *accountsToy {
	a := &accountsToy{guarded: &guardedToy{codes: map[string]url.Values{}, lifetime: 3600}, tokens: map[string]tokenPair{}}
	g := a.guarded
	g.webToy = w.unstartedToy(true, a.guard)
	g.Start()
	g.locked(func() { g.resource = g.URL + "/mcp" })
	return a
}

func (a *accountsToy) guard(w http.ResponseWriter, r *http.Request) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	g := a.guarded
	account := g.codes[r.PostFormValue("code")].Get("account")
	for name, has := range a.tokens {
		if r.Header.Get("Authorization") == "Bearer "+has.access || has.refresh != "" && r.PostFormValue("refresh_token") == has.refresh {
			account = name
		}
	}
	g.access, g.refresh = a.tokens[account].access, a.tokens[account].refresh
	r.Header.Set("X-Account", account)
	answered := g.guard(w, r)
	if account != "" {
		a.tokens[account] = tokenPair{g.access, g.refresh}
	}
	if !answered && r.Header.Get("Mcp-Method") == "tools/call" {
		a.calls++
	}
	return answered
}

func (a *accountsToy) locked(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	do()
}

func (a *accountsToy) entry() obj { return obj{"url": a.guarded.URL + "/mcp", "perPerson": true} }

var authorizeLink = regexp.MustCompile(`http://[\d.:]+/authorize\?[^\s")]+`)

// agreeAs opens the link in a text as the holder of an account, and returns the page that ends the flow.
func (v visitor) agreeAs(account, text string) string {
	v.Helper()
	link := strings.ReplaceAll(authorizeLink.FindString(text), "&amp;", "&")
	if link == "" {
		v.Fatalf("there is no link in %q", text)
	}
	resp, err := v.client.Get(link + "&account=" + account)
	v.must(err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	v.must(err)
	return string(page)
}

// awaitLink returns the link of the nth button that a user has been sent, from 1.
func (w *world) awaitLink(user int64, n int) string {
	w.Helper()
	var links []string
	w.eventually("a consent link", func() bool {
		links = nil
		for _, m := range w.telegram.Messages(user) {
			if len(m.Buttons) > 0 && m.Buttons[0].URL != "" {
				links = append(links, m.Buttons[0].URL)
			}
		}
		return len(links) >= n
	})
	return links[n-1]
}

const whoAmI = "mcp_notion__headers {}"

func actsAs(account string) string { return `"X-Account":["` + account + `"]` }

func TestOwnLoginGoesOnOnceAcrossARestartAndIsRefreshed(t *testing.T) {
	w := newWorld(t)
	toy := w.accountsToy()
	w.writeServers(obj{"notion": toy.entry()})
	c := w.start().telegramChat(tgMember)
	c.ask("hello")
	w.contains(string(w.lastRequest().Body), "mcp_notion__connect")
	c.say(whoAmI)
	c.await("will carry on once you agree")
	link := w.awaitLink(tgMember, 1)
	w.stop()
	w.start()
	w.contains(w.visitor().agreeAs("mei", link), "your request is carrying on")
	c.await(actsAs("mei"))
	w.contains(w.visitor().agreeAs("mallory", link), "has been used or has expired")
	w.stop()
	w.start()
	w.contains(c.ask("/connect"), "notion: connected")
	toy.locked(func() { equal(w, "calls", toy.calls, 1) })
	w.lacks(w.read("parley.db")+w.read("parley.db-wal"), "CanaryToken", "List the request's headers")

	toy.locked(func() { toy.tokens["mei"] = tokenPair{"void", toy.tokens["mei"].refresh} })
	w.contains(c.ask(whoAmI), actsAs("mei"))
	toy.locked(func() { delete(toy.tokens, "mei") })
	c.say(whoAmI)
	w.visitor().agreeAs("mei-again", w.awaitLink(tgMember, 2))
	c.await(actsAs("mei-again"))

	w.contains(c.ask("/connect remove notion"), "deleted")
	w.contains(c.ask("/connect"), "notion: not connected")
	w.contains(c.ask("/connect Notion"), "Connect your")
	heard := w.telegram.Messages(tgMember)
	w.contains(w.visitor().agreeAs("third", strings.ReplaceAll(heard[len(heard)-1].Markup, `\`, "")), "notion account is connected")
	c.await("account is connected")
	w.contains(c.ask(whoAmI), actsAs("third"))
}

func TestOwnLoginsAreKeptApart(t *testing.T) {
	w := newWorld(t)
	toy := w.accountsToy()
	w.set("telegram", obj{"chatIds": []int{-5}})
	w.writeServers(obj{"notion": toy.entry(), "shared": obj{"url": toy.guarded.URL + "/mcp"}})
	w.start()
	w.contains(w.fails("mcp", "login", "notion"), "each person's own account")
	w.contains(w.run("mcp", "list"), "per person")
	group := w.telegramChat(-5)
	inGroup := func(user int64, text string) string {
		group.say = func(text string) {
			w.telegram.Say(telegramtest.Incoming{From: user, Chat: -5, Text: text + "\n@" + telegramtest.Username})
		}
		return group.ask(text)
	}
	w.telegram.Open(tgOwner)
	w.contains(inGroup(tgOwner, whoAmI), "private chat")
	w.visitor().agreeAs("olga", w.awaitLink(tgOwner, 1))
	group.await(actsAs("olga"))
	w.contains(w.fails("mcp", "test", "shared"), "parley mcp login shared")
	w.lacks(inGroup(tgOwner, "/tools"), "mcp_notion__weather")
	w.contains(inGroup(tgOwner, "/connect"), "private chat")

	inGroup(tgMember, "hello")
	w.lacks(string(w.lastRequest().Body), "mcp_notion__weather")
	for _, m := range w.lastRequest().Messages {
		if m.Role == "tool" {
			w.lacks(toJSON(m), "olga")
		}
	}
	w.contains(inGroup(tgMember, whoAmI), "send me /connect notion there")
	w.awaitLog("can't initiate conversation")
	w.telegramChat(tgMember).ask("/connect notion")
	w.visitor().agreeAs("mei", strings.ReplaceAll(w.telegram.Messages(tgMember)[0].Markup, `\`, ""))
	group.await(actsAs("mei"))
	w.contains(inGroup(tgOwner, whoAmI), actsAs("olga"))
	w.lacks(toJSON(w.telegram.Messages(-5)), "/authorize")

	client := w.toolClient("ci", "member")
	w.lacks(toJSON(client.toolNames()), "mcp_notion__headers")
	invitation, _ := client.call("mcp_notion__connect", obj{})
	w.contains(w.operatorVisit().agreeAs("operator", invitation), "signed in to the console as someone else", "private window", "join")
	w.visitor().agreeAs("robot", invitation)
	w.contains(client.text("mcp_notion__headers", obj{}), actsAs("robot"))

	asker := w.asker("agent", "member")
	w.visitor().agreeAs("agent", asker.ask(whoAmI))
	w.contains(asker.ask(whoAmI), actsAs("agent"))

	w.lacks(toJSON(w.toolClient("visitor", "guest").toolNames()), "mcp_notion")
	guest := w.visitor()
	guest.post(200, "/login", "token", w.token("guest", "guest"))
	w.lacks(guest.get(200, "/accounts"), "notion")
	guest.post(400, "/accounts", "action", "connect", "server", "notion")

	w.contains(w.run("forget", "telegram:2"), "1 grants")
	w.contains(w.telegramChat(tgMember).ask("/connect"), "not connected")
	w.contains(inGroup(tgOwner, whoAmI), actsAs("olga"))
}

func TestOwnLoginInTheConsole(t *testing.T) {
	w := newWorld(t)
	toy := w.accountsToy()
	w.writeServers(obj{"notion": toy.entry()})
	v := w.start().visitor()
	v.post(200, "/login", "token", w.token("mei", "member"))
	v.post(204, "/chat/send", "text", whoAmI)
	v.watch("I will carry on in this conversation")
	v.agreeAs("mei-at-notion", v.get(200, "/accounts"))
	v.watch("mei-at-notion")

	w.contains(v.post(200, "/accounts", "action", "disconnect", "server", "notion"), "not connected")
	page := v.post(200, "/accounts", "action", "connect", "server", "notion")
	w.lacks(w.operatorVisit().get(200, "/accounts"), "/authorize")
	v.agreeAs("mei-at-notion", page)
	w.lacks(v.get(200, "/accounts"), "not connected", "/authorize")
}

func TestAnOwnLoginIsRefusedFromAnotherIssuerOrWhenDeclined(t *testing.T) {
	w := newWorld(t)
	w.writeServers(obj{"notion": w.accountsToy().entry()})
	c := w.start().telegramChat(tgMember)
	for i, test := range [][2]string{{"code=x&iss=http://127.0.0.1:1", "issuer"}, {"code=x", "issuer"}, {"error=access_denied", "access_denied"}} {
		c.say(whoAmI)
		link, err := url.Parse(w.awaitLink(tgMember, i+1))
		w.must(err)
		w.contains(w.visitor().get(400, "/mcp/oauth/callback?state="+link.Query().Get("state")+"&"+test[0]), test[1])
	}
	c.await("access_denied")
	w.visitor().get(400, "/mcp/oauth/callback")
}

func (w *world) setSecret(person, name, value string) {
	w.Helper()
	if _, stderr, err := w.try(value, "secret", "set", name, "--person", person); err != nil {
		w.Fatal(err, stderr)
	}
}

func TestOwnValuesInHeaders(t *testing.T) {
	w := newWorld(t)
	web := w.webToy(true, func(rw http.ResponseWriter, r *http.Request) bool {
		account, valid := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer CanaryToken-")
		r.Header.Set("X-Account", account)
		if !valid {
			rw.WriteHeader(http.StatusUnauthorized)
		}
		return !valid
	})
	w.writeServers(obj{"notion": obj{"url": web.URL, "headers": obj{"Authorization": "Bearer ${person:NOTION_KEY}"}},
		"misplaced": obj{"url": web.URL + "/${person:KEY}"}, "kept": obj{"command": "x", "keepRunning": true, "env": obj{"K": "${person:K}"}}})
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "ManageTools", "decision": "allow"}}})
	member := w.start().telegramChat(tgMember)
	w.contains(w.run("mcp", "list"), `works only in "headers" and "env"`, `remove "keepRunning"`)
	w.contains(w.operatorVisit().get(200, "/server?name=notion"), "Bearer ${person:NOTION_KEY}")
	w.setSecret("telegram:1", "NOTION_KEY", "\ufeffCanaryToken-olga\r\n")
	w.contains(w.telegramChat(tgOwner).ask(whoAmI), actsAs("olga"), "Bearer [redacted]")
	w.contains(member.ask(whoAmI), "NOTION_KEY", "/accounts", "Never send it in a chat")
	w.contains(member.ask("/connect notion typed-into-the-chat"), "no values in a chat")
	w.contains(member.ask("/connect"), "notion: needs NOTION_KEY")

	v := w.visitor()
	v.post(200, "/login", "token", w.token("mei", "member"))
	w.contains(v.post(400, "/accounts", "name", "NOTION_KEY", "value", "a\r\nX-Other: b"), "one line")
	v.post(400, "/accounts", "name", "OTHER", "value", "x")
	v.post(200, "/accounts", "name", "NOTION_KEY", "value", "a-key-that-has-lapsed")
	w.run("pair", "link", "telegram:2", "token:mei")
	w.contains(member.ask(whoAmI), "401", "set NOTION_KEY anew")
	w.lacks(v.post(200, "/accounts", "name", "NOTION_KEY", "value", " CanaryToken-mei "), "CanaryToken", "not connected")
	w.contains(member.ask(whoAmI), actsAs("mei"))
	w.lacks(w.read("parley.db")+w.read("parley.db-wal"), "CanaryToken")

	w.contains(w.telegramChat(tgOwner).ask(`ManageTools {"action":"add_mcp","name":"mine","mcp_config":{"url":"`+web.URL+`","headers":{"K":"${person:NOTION_KEY}"}}}`), "may have only")
	w.contains(w.run("secret", "list", "--person", "token:mei"), "NOTION_KEY")
	w.contains(w.fails("secret", "list"), "--person")
	w.contains(w.fails("secret", "set", "NOTION_KEY", "--person", "token:mei"), "empty")
	w.run("secret", "remove", "NOTION_KEY", "--person", "token:mei")
	w.contains(w.fails("secret", "remove", "NOTION_KEY", "--person", "token:mei"), "no value of that name")
	w.contains(member.ask(whoAmI), "Never send it in a chat")
	w.contains(w.telegramChat(tgOwner).ask(whoAmI), actsAs("olga"))
}

func TestOwnProcessesAreApartBoundedAndEnded(t *testing.T) {
	w := newWorld(t)
	w.agent["limits"] = obj{"personalProcesses": 2}
	w.writeServers(obj{"toy": w.toy("toy", nil, "WHO=${person:WHO}")})
	w.start()
	var clients []mcpClient
	for i := range 3 {
		clients = append(clients, w.toolClient(fmt.Sprint("p", i), "member"))
		equal(w, "processes before a value is set", len(w.toyDid("toy", "start")), i)
		w.setSecret(fmt.Sprint("token:p", i), "WHO", fmt.Sprint("n", i))
		w.contains(clients[i].text("mcp_toy__env", obj{}), fmt.Sprint("WHO=n", i))
	}
	pids := w.toyDid("toy", "start")
	equal(w, "who runs", fmt.Sprint(pidRuns(pids[0]), pidRuns(pids[1]), pidRuns(pids[2])), "false true true")

	clients[1].text("mcp_toy__grow", obj{})
	w.eventually("the grown tool", func() bool { return strings.Contains(toJSON(clients[1].toolNames()), "grown") })
	w.lacks(toJSON(clients[2].toolNames()), "grown")

	w.run("forget", "token:p1")
	equal(w, "the forgotten one's process runs", pidRuns(pids[1]), false)
	w.lacks(toJSON(clients[1].toolNames()), "mcp_toy__env")

	w.changeServers(obj{"toy": w.toy("toy", obj{"idleSeconds": 1}, "WHO=${person:WHO}")})
	w.awaitGone(pids[2])
	w.contains(clients[0].text("mcp_toy__env", obj{}), "WHO=n0")
	w.awaitGone(w.toyDid("toy", "start")...)
}

func TestOwnValuesAreMaskedOnlyForTheirPerson(t *testing.T) {
	w := newWorld(t)
	w.writeServers(obj{"toy": w.toy("toy", nil, "WHO=${person:WHO}"),
		"broken": obj{"command": "/bin/sh", "args": []string{"-c", `echo "bad key $K" >&2; exit 1`}, "env": obj{"K": "key=${person:K};"}}})
	w.start()
	mei, olga := w.toolClient("mei", "member"), w.toolClient("olga", "member")
	w.setSecret("token:olga", "WHO", "olgas-own-value")
	unaffected := func() {
		w.Helper()
		olga.text("write_file", obj{"path": "a", "content": "my password"})
		w.contains(olga.text("read_file", obj{"path": "a"}), "my password")
		w.contains(olga.text("mcp_toy__echo", obj{"words": "my password"}), "my password")
		w.contains(olga.text("mcp_toy__env", obj{}), "WHO=[redacted]")
	}
	w.setSecret("token:mei", "WHO", "password")
	w.contains(mei.text("mcp_toy__env", obj{}), "WHO=[redacted]")
	w.lacks(mei.text("mcp_toy__echo", obj{"words": "my password"}), "password")
	unaffected()

	w.setSecret("token:mei", "K", "CanaryToken-mei")
	failure, _ := mei.call("mcp_broken__connect", obj{})
	w.contains(failure, "exited with code 1")
	w.awaitLog("bad key")
	w.lacks(failure+w.log.String(), "CanaryToken")

	w.run("secret", "remove", "WHO", "--person", "token:mei")
	unaffected()
}

func TestAPersonsValueWhereItCannotWorkIsReported(t *testing.T) {
	w := newWorld(t)
	w.addModel("own", obj{"apiKey": "${person:K}"})
	w.start()
	doctor, _, _ := w.try("", "doctor") // the model's check fails too
	for _, report := range []string{doctor, w.run("status"), w.log.String()} {
		w.contains(report, "apiKey", "${person:NAME} works only in")
	}
}
