//go:build interop

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	modeltest "github.com/parley/parley/internal/fake/model"
)

const tripPlan = "I saved the plan as `trip.md`. **Friday** looks best:\n\n| Day | Weather | Train |\n|---|---|---|\n| Thursday | Rain, 14 °C | 08:12 |\n| Friday | Sunny, 21 °C | 07:45 |\n\n" +
	"- Book the seats by Wednesday\n- Find a hotel near the lake\n\nShall I remind you on Wednesday morning?"

func TestInteropConsoleInChromium(t *testing.T) {
	w := newWorld(t)
	w.agent = obj{}
	w.write("config/tools.json", writingNeeds("confirm"))
	b := w.openTab()
	w.start()
	gate := make(chan struct{})
	defer close(gate)
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		switch said := r.Said(); {
		case strings.Contains(said, "slow"):
			return modeltest.Reply{Text: "The first half is here, and the other half never comes", Hold: gate}
		case !strings.Contains(said, "Hangzhou"):
			return modeltest.Echo(r)
		case len(r.Results()) == 0:
			return modeltest.Reply{Text: "I'll write that down.", Calls: []modeltest.Call{{Name: "write_file", Arguments: `{"path":"trip.md","content":"Friday, 07:45"}`}}}
		}
		return modeltest.Reply{Text: tripPlan}
	})

	b.do(chromedp.Navigate(fmt.Sprintf("http://127.0.0.1:%d/", w.webPort)))
	b.sees("Sign in")
	b.look("login")
	b.do(chromedp.Navigate(w.run("console")))
	b.sees("Connect a model")
	b.look("first-run")
	b.do(chromedp.SetValue("select[name=provider]", "openai"))
	b.fill("input[name=baseUrl]", w.model.URL+"/v1")
	b.fill("input[name=model]", "fake")
	b.fill("input[name=key]", modeltest.Key)
	b.press("Check and save")
	w.contains(w.read("config/agent.json"), modeltest.Key, `"fake"`)

	b.useChat()
	b.useServers()
	b.useAssistants()
	b.usePeople()

	b.press("Conversations")
	b.sees("telegram", "web")
	b.look("conversations")
	b.leave(`a[href*="name=web"]`)
	b.sees("Called write_file", "Sunny, 21 °C", "Export JSONL")
	b.look("conversation")

	b.press("Overview")
	b.look("overview")
	for _, on := range []string{"false", "true"} {
		b.leave("button[aria-label=Telegram]")
		equal(w, "the switch", b.eval(`document.querySelector("button[aria-label=Telegram]").ariaChecked`), on)
		equal(w, "Telegram runs", fmt.Sprint(strings.Contains(w.run("status"), "telegram:4242")), on)
	}
	b.press("Sign out")
	b.fill("input[name=token]", w.token("mei", "member"))
	b.press("Sign in")
	b.say("hello")
	b.sees("echo: hello")
	equal(w, "a member's pages", b.eval(`document.querySelector("nav").innerText`), "Chat")
}

func (b tab) useChat() {
	b.sees("Nothing has been said yet")
	b.say("Which day is best for our trip to Hangzhou? Save a plan.")
	b.sees("wants to run write_file", "Friday, 07:45")
	b.look("approval")
	b.do(chromedp.Click(labelled("Approve")))
	b.sees("Called write_file", "Wrote 13 bytes", "Wednesday morning?")
	b.eventually("the turn to end", func() bool { return b.eval("live.innerText == ''") == "true" })
	equal(b.world, "answers", strings.Count(b.eval("document.body.innerText"), "Wednesday morning?"), 1)
	b.look("chat")

	notes := filepath.Join(b.home, "notes.txt")
	b.must(os.WriteFile(notes, []byte("buy pears"), 0o600))
	b.do(chromedp.SetUploadFiles("input[type=file]", []string{notes}))
	b.say("<b>read</b> ![this](" + b.model.URL + "/a.png)")
	b.sees("<b>read</b> this")
	b.contains(b.lastRequest().Last().Text, "notes.txt", "buy pears")
	equal(b.world, "the folded file", b.eval(`document.querySelector(".user details").textContent`), "attached: attachments/notes.txt, 9 bytesbuy pears")
	equal(b.world, "images", b.eval(`document.querySelectorAll("main img").length`), "0")

	b.say("slow")
	b.sees("The first half")
	b.lacks(b.eval("document.body.innerText"), "never comes")
	b.look("streaming")
	b.do(chromedp.Click(labelled("Stop")))
	b.eventually("the turn to stop", func() bool { return b.eval(`document.querySelector(".working")`) == "null" })
	b.say("/help")
	b.sees("/compact")
	b.look("help")
}

func (b tab) useServers() {
	b.press("MCP servers")
	b.fill("textarea[name=json]", "{nonsense")
	b.do(chromedp.Click(labelled("Add")))
	b.sees("the JSON")
	b.fill("textarea[name=json]", toJSON(obj{"mcpServers": obj{"toy": b.toy("toy", nil)}}))
	b.press("Add")
	b.fill("input[name=name]", "broken")
	b.fill("input[name=target]", `/bin/sh -c "echo no database here >&2"`)
	b.leave("form:has([name=target]) button")
	b.look("servers")
	b.press("broken")
	b.press("Test Connection")
	b.sees("End of stderr", "failed")
	b.lacks(b.eval("document.body.innerText"), "The connection works")
	b.look("server-broken")
	b.press("Remove")
	b.lacks(b.read("config/mcp.json"), "broken")

	b.press("toy")
	b.press("Test Connection")
	b.sees("The connection works", "Erase everything")
	b.look("server")
	b.fill("textarea[name=json]", strings.Replace(b.eval(`document.querySelector("textarea").value`), `"env": {`, `"env": {"COLOUR": "green",`, 1))
	b.press("Save")
	b.contains(b.read("config/mcp.json"), `"green"`, "toy.journal")
	b.press("Test Connection")
	b.sees("connected")
	b.press("Stop")
	b.sees("idle")
}

func (b tab) useAssistants() {
	b.press("Assistants")
	b.fill("textarea[name=prompt]", "Answer briefly, and in the asker's language.")
	b.press("Save")
	b.telegramChat(tgMember).ask("hello")
	b.contains(b.lastRequest().System, "Answer briefly")
	b.fill("input[placeholder=Name]", "translator")
	b.press("Add")
	b.sees("translator")
	equal(b.world, "models, while none is chosen", b.eval(`document.querySelector("[name=models]").value + "."`), ".")
	b.look("assistants")
	b.press("Remove")
	b.lacks(b.read("config/agent.json"), "translator")
}

func (b tab) usePeople() {
	stranger := b.telegramChat(tgStranger)
	stranger.ask("may I?")
	b.press("People")
	b.fill("input[name=id][required]", "cursor")
	b.press("Create")
	b.sees("shown this once", "telegram:99", "write_file")
	b.look("people")
	b.press("Let in")
	b.sees("Nobody is waiting")
	stranger.say("thanks")
	stranger.await("echo: thanks")
	b.press("Revoke")
	b.lacks(b.run("token", "list"), "cursor")
}
