//go:build interop

package e2e

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// ownersTab signs the operator in, and goes to a page of the menu.
func (w *world) ownersTab(page string) tab {
	b := w.openTab()
	b.do(chromedp.Navigate(w.run("console")))
	b.sees("Overview")
	b.follow(page)
	return b
}

// textAt returns what the first element that a selector finds shows, or holds if it is a field.
func (b tab) textAt(selector string) string {
	return b.eval(`(e => e?.matches("input, select, textarea") ? e.value : e?.innerText ?? "")(document.querySelector(` + toJSON(selector) + `))`)
}

func (b tab) showsAt(selector, text string) {
	b.Helper()
	defer func() {
		if b.Failed() {
			b.Logf("the page shows:\n%s", b.textAt("main"))
		}
	}()
	b.eventually(selector+" to show "+text, func() bool { return strings.Contains(b.textAt(selector), text) })
}

func (b tab) stopsShowing(text string) {
	b.Helper()
	b.eventually(text+" to go", func() bool {
		shown := b.textAt("main")
		return shown != "" && !strings.Contains(shown, text)
	})
}

// enter works a control by keyboard, and waits until its form has been answered.
func (b tab) enter(selector string) {
	b.Helper()
	b.do(chromedp.Focus(selector), chromedp.KeyEvent("\r"))
	b.eventually("the answer to "+selector, func() bool { return b.eval(`document.querySelector("form[aria-busy=true]")`) == "null" })
}

func TestInteropConsoleModels(t *testing.T) {
	w := newWorld(t)
	w.agent = obj{}
	b := w.start().ownersTab("Overview")
	describe := func(form, keyField, key string) {
		b.do(chromedp.SetValue(form+" [name=provider]", "openai"))
		b.fill(form+" [name=baseUrl]", w.model.URL+"/v1")
		b.fill(form+" [name=model]", "fake")
		b.fill(form+" [name="+keyField+"]", key)
	}
	b.sees("Connect a model")
	b.look("first-run")
	describe("#first-model", "key", modeltest.Key)
	b.follow("Check and save")
	w.contains(w.read("config/agent.json"), modeltest.Key, `"fake"`)

	b.follow("Models")
	b.fill("#new [name=name]", "spare")
	describe("#new", "apiKey", "wrong")
	b.enter("#new [name=apiKey]")
	b.showsAt("#new output", "Nothing was saved")
	b.fill("#new [name=apiKey]", modeltest.Key)
	b.enter("#new [name=apiKey]")
	b.showsAt("#new output", "Saved.")
	equal(w, "the key's field", b.textAt("#new [name=apiKey]"), "")

	const spare = "section:has([name=name][value=spare])"
	b.enter(spare + " summary")
	for _, tokens := range []string{"64000", "32000"} {
		b.fill(spare+" [name=contextTokens]", tokens)
		b.enter(spare + " [name=contextTokens]")
		b.showsAt(spare+" output", "Saved.")
		equal(w, "the field", b.textAt(spare+" [name=contextTokens]"), tokens)
		equal(w, "the focus", b.eval("document.activeElement.name"), "contextTokens")
	}
	b.enter(spare + " [value=test]")
	b.showsAt(spare+" output", "The model answers")
	b.look("models")
	b.enter(spare + " [value=remove]")
	b.stopsShowing("spare")
	b.stopsShowing("Saved.")
	w.lacks(w.read("config/agent.json"), "spare")
}

func TestInteropConsoleServers(t *testing.T) {
	w := newWorld(t)
	w.writeServers(obj{})
	b := w.start().ownersTab("MCP servers")
	toy := w.toy("toy", nil, "API_KEY=fileCanaryValue")
	b.fill("#paste textarea", toJSON(obj{"mcpServers": obj{"toy": toy, "broken": obj{"args": []string{"x"}}}}))
	b.enter("#paste button")
	b.showsAt("#paste output", "broken")
	b.lacks(b.textAt("#paste output"), "line 1")
	b.showsAt("tbody", "toy")
	b.look("servers")
	b.fill("#paste textarea", toJSON(obj{"mcpServers": obj{"toy": toy, "broken": obj{"command": "/bin/sh", "args": []string{"-c", "echo no database here >&2"}}}}))
	b.enter("#paste button")
	b.showsAt("#paste output", "Saved.")

	b.follow("broken")
	b.enter("[value=test]")
	b.showsAt("#entry output", "no database here")
	b.look("server-broken")
	b.follow("Remove")
	b.showsAt("h1", "MCP servers")
	w.lacks(w.read("config/mcp.json"), "broken")

	b.follow("toy")
	b.enter("[value=test]")
	b.sees("The connection works")
	b.look("server")
	entry := b.textAt("#entry textarea")
	const dead = `{"url": "http://127.0.0.1:1/mcp"}`
	b.fill("#entry textarea", dead)
	b.enter("[value=test]")
	b.showsAt("#entry output", "refused")
	b.lacks(b.textAt("main"), "The connection works")
	equal(w, "the edit", b.textAt("#entry textarea"), dead)

	b.fill("#entry textarea", strings.Replace(entry, `"(hidden value 1)"`, `"Bearer (hidden value 1)"`, 1))
	b.enter("[value=save]")
	b.showsAt("#entry output", "Saved.")
	w.contains(w.read("config/mcp.json"), `"Bearer fileCanaryValue"`)
	equal(w, "the entry, lest a second save add to it", b.textAt("#entry textarea"), entry)

	b.follow("MCP servers")
	b.fill("#describe [name=name]", "lines")
	b.fill("#describe [name=target]", "/bin/true \\\n  --all")
	b.enter("#describe button")
	b.showsAt("#describe output", "Saved.")
	w.contains(w.savedServer("lines"), `["--all"]`)
	w.write("config/mcp.json", "{nonsense")
	b.sees("Not applied", "mcp.json")
}

func TestInteropConsoleBots(t *testing.T) {
	w := newWorld(t).start()
	var refused atomic.Bool
	w.telegram.Intercept(func(telegramtest.Call) *telegramtest.Fault {
		if refused.Load() {
			return &telegramtest.Fault{Code: 401, Description: "Unauthorized"}
		}
		return nil
	})
	b := w.ownersTab("Overview")
	const toggle, row = `[aria-label="Telegram 4242"]`, `tr:has([aria-label="Telegram 4242"])`
	b.enter(toggle)
	b.showsAt(row, "off")
	refused.Store(true)
	b.enter(toggle)
	b.showsAt(row, "failing")
	b.showsAt(row+" .failure", "token")
	refused.Store(false)
	b.showsAt(row, "Recovered. It last failed at 2")
	b.look("overview")

	second := telegramtest.New(5151)
	defer second.Close()
	b.follow("Bots")
	b.enter("#new-telegram summary")
	b.fill("#new-telegram [name=botToken]", second.Token)
	b.fill("#new-telegram [name=apiUrl]", second.URL)
	b.enter("#new-telegram [value=test]")
	b.sees("The platform knows it as")
	b.enter("#new-telegram [value=save]")
	const card = `section:has([aria-label="Telegram 5151"])`
	b.showsAt(card, "running")
	b.enter(card + " summary")
	b.look("bots")
	b.enter(card + " [value=remove]")
	b.stopsShowing("5151")
	b.follow("中文")
	b.enter("#new-feishu summary")
	b.look("bots-zh")
}

func TestInteropConsoleAssistants(t *testing.T) {
	w := newWorld(t)
	w.writeServers(obj{"toy": w.toy("toy", nil), "other": w.toy("other", nil)})
	b := w.start().ownersTab("Assistants")
	const first, second = "form:has([name=name][value=default])", "form:has([name=name][value=translator])"
	b.fill("#new [name=name]", "translator")
	b.enter("#new [name=name]")
	b.sees("translator")
	b.fill(first+" textarea", "Answer briefly.")
	b.do(chromedp.Focus(second+" [value=toy]"), chromedp.KeyEvent(" "))
	b.enter(second + " [value=save]")
	b.showsAt(second+" output", "Saved.")
	w.contains(strings.Join(strings.Fields(w.read("config/agent.json")), ""), `"mcpServers":["toy"]`)
	equal(w, "the ticks", b.eval(`new FormData(document.querySelector("`+second+`")).getAll("servers")`), "toy")
	equal(w, "the other's draft", b.textAt(first+" textarea"), "Answer briefly.")
	b.look("assistants")

	b.enter(first + " [value=save]")
	b.showsAt(first+" output", "Saved.")
	w.telegramChat(tgMember).ask("hello")
	w.contains(w.lastRequest().System, "Answer briefly.")
	b.enter(second + " [value=remove]")
	b.stopsShowing("translator")
}

func TestInteropConsolePeople(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("approve"))
	b := w.start().ownersTab("People")
	w.telegramChat(tgStranger).ask("may I?")
	b.sees("telegram:99")
	b.enter("[value=deny]")
	b.stopsShowing("telegram:99")
	newcomer := w.telegramChat(tgStranger + 1)
	newcomer.ask("and I?")
	b.sees("telegram:100")

	w.telegramChat(tgMember).say(writeApples)
	b.sees("wants to run")
	b.fill("#new-token [name=id]", "cursor")
	b.enter("#new-token [name=id]")
	b.sees("shown this once")
	b.look("people")
	b.enter("#questions [value^='/deny']")
	b.sees("denied")
	b.enter("[value=approve]")
	b.sees("Nobody is waiting", "shown this once")
	newcomer.say("thanks")
	newcomer.await("echo: thanks")

	const role = `form:has([value="telegram:100"])`
	b.do(chromedp.SetValue(role+" select", "guest"))
	b.enter(role + " [value=role]")
	b.showsAt(role+" output", "Saved.")
	equal(w, "the role", b.textAt(role+" select"), "guest")

	b.do(chromedp.Reload())
	b.stopsShowing("shown this once")
	b.enter("[value=revoke]")
	b.stopsShowing("cursor")
	b.fill("#new-token [name=id]", "cursor")
	b.enter("#new-token [name=id]")
	b.sees("for the same person?")
	b.look("people-question")
	w.lacks(w.run("token", "list"), "cursor")
	b.enter("[name=person][value=new]")
	b.sees("shown this once")
}

func TestInteropConsoleConversations(t *testing.T) {
	w := newWorld(t).start()
	b := w.ownersTab("Conversations")
	w.telegramChat(tgMember).ask("Where do pears grow?")
	w.telegramChat(tgOwner).ask("When do plums ripen?")
	b.showsAt(".glimpses li", "plums")
	b.look("conversations")
	b.fill("[name=q]", "pears")
	b.follow("Search")
	b.lacks(b.textAt("main"), "plums")
	b.leave(".glimpses a")
	b.sees("echo: Where do pears grow?", "Export JSONL")
	b.look("conversation")
	b.follow("Overview")
	equal(w, "a chart", b.eval(`document.querySelector("figure svg rect") != null`), "true")
	b.follow("中文")
	b.sees("连接器")
	b.look("overview-zh")
}
