//go:build interop

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	modeltest "github.com/parley/parley/internal/fake/model"
)

func (b tab) goTo(path string) {
	b.Helper()
	b.do(chromedp.Navigate(fmt.Sprintf("http://127.0.0.1:%d%s", b.webPort, path)))
}

// signIn fills in the form that is open, by keyboard.
func (b tab) signIn(token string) {
	b.Helper()
	b.until(`document.activeElement.name == "token"`)
	b.do(chromedp.KeyEvent(token + kb.Enter))
	b.until(`document.querySelector("header") != null`)
}

// chatTab starts the server, and has the member mei open the chat.
func (w *world) chatTab() tab {
	b := w.openTab()
	w.start()
	b.goTo("/chat")
	b.signIn(w.token("mei", "member"))
	return b
}

// until waits for a condition in the page.
func (b tab) until(condition string) {
	b.Helper()
	met := false
	defer func() {
		if !met {
			b.Logf("the page shows:\n%s", b.eval("document.body.innerText"))
		}
	}()
	b.eventually(condition, func() bool { return b.eval(condition) == "true" })
	met = true
}

// settlesOn waits until no turn runs, and the conversation has a text just once.
func (b tab) settlesOn(text string) {
	b.Helper()
	b.until(`document.getElementById("stop").disabled && scroller.innerText.split(` + toJSON(text) + `).length == 2`)
}

func (b tab) loses(text string) {
	b.Helper()
	b.until(`!document.body.innerText.includes(` + toJSON(text) + `)`)
}

// reach moves the focus back to the control with a label, and presses Enter.
func (b tab) reach(label string) {
	b.Helper()
	for range 30 {
		if b.eval("document.activeElement.textContent") == label {
			b.pressEnter()
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.Fatalf("Tab does not reach %s", label)
}

func (b tab) toFront() {
	b.Helper()
	_, err := chromedp.Call(b.ctx, page.BringToFront, cdp.Empty{})
	b.must(err)
}

const weekendPlan = "**Friday** looks best. I saved the plan as `trip.md`.\n\n| Day | Weather | Train |\n|---|---|---|\n| Thursday | Rain, 14 °C | 08:12 |\n| Friday | Sunny, 21 °C | 07:45 |\n\n" +
	"### Before you go\n\n1. Book the seats by Wednesday\n   - Second class is enough for 50 minutes\n2. Find a hotel near West Lake\n\nShall I remind you on Wednesday morning?"

func TestInteropChatKeepsSeveralConversations(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("confirm"))
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		switch {
		case !strings.Contains(r.Said(), "Hangzhou"):
			return modeltest.Echo(r)
		case len(r.Results()) == 0:
			return callOf("write_file", `{"path":"trip.md","content":"Friday, 07:45"}`)
		}
		return modeltest.Reply{Text: weekendPlan}
	})
	b := w.openTab()
	w.start()
	b.goTo("/chat")
	b.look("sign-in")
	b.goTo(w.consoleLink())
	b.sees("Nothing has been said yet")
	for _, opening := range []string{"Summarise this week's orders", "把会议纪要翻译成英文", "Draft a reply to the landlord"} {
		b.say(opening)
		b.settlesOn("echo: " + opening)
		b.follow("New")
	}
	b.say("Which day is best for our trip to Hangzhou? Save a plan.")
	b.sees("wants to run write_file", "Friday, 07:45")
	w.lacks(w.lastBody(), "landlord")
	b.look("chat-approval")
	b.reach("Approve")
	b.settlesOn("Wednesday morning?")
	b.sees("Called write_file · Wrote 13 bytes")
	b.until(`document.querySelectorAll("#chats nav a").length == 4 && document.title.startsWith("Which day")`)
	b.until(`["h3", "ol ul li", "table td", "strong"].every((part) => log.querySelector(part))`)
	b.look("chat")

	b.follow("Your conversations")
	b.look("chats")
	b.fill("input[name=q]", "纪要")
	b.follow("Search")
	b.loses("landlord")
	b.press("Rename or delete")
	b.fill("input[name=title]", "Minutes")
	b.press("Rename")
	b.follow("Minutes")
	b.sees("echo: 把会议纪要")
	b.follow("中文")
	b.sees("我的对话", "重试", "echo: 把会议纪要")
	b.look("chat-chinese")
	b.follow("我的对话")
	b.do(chromedp.Click(`//li[.//a[.="Minutes"]]//summary`), chromedp.Click(`//li[.//a[.="Minutes"]]//button[.="删除"]`))
	b.loses("Minutes")
	b.sees("landlord")
}

func TestInteropChatStopsRetriesAndEditsByKeyboard(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	defer release()
	b := w.chatTab()
	const inComposer = `document.activeElement == composer.elements.text`
	b.until(inComposer)
	b.do(chromedp.KeyEvent("slow start, and then the ending"))
	b.pressEnter()
	b.sees("echo: slow")
	b.look("chat-streaming")
	b.reach("Stop")
	b.settlesOn("echo: slow")
	b.until(inComposer)
	b.goTo("/chat")
	b.settlesOn("echo: slow")
	w.lacks(b.eval(`log.querySelector(".assistant").innerText`), "ending")

	release()
	b.reach("Retry")
	b.settlesOn("echo: slow start, and then the ending")
	b.settlesOn("echo: slow")
	b.until(inComposer)
	b.reach("Edit")
	b.fill(".again textarea", "on second thoughts")
	b.look("chat-edit")
	b.reach("Answer this instead")
	b.settlesOn("echo: on second thoughts")
	b.loses("echo: slow")
	w.lacks(w.lastBody(), "slow start")

	w.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Status: 400, Message: "no such luck"} })
	b.say("fail")
	b.until(`document.getElementById("stop").disabled && scroller.querySelector(".note:last-child, #reply") != null`)
	b.look("chat-failed")
	b.settlesOn(b.eval(`[...scroller.querySelectorAll(".note")].at(-1).innerText`))
	w.lacks(b.eval("scroller.innerText"), w.dir)
}

func TestInteropChatSteersATurnInSixTabs(t *testing.T) {
	w := newWorld(t)
	first, second := w.inSteps()
	defer first()
	defer second()
	b := w.chatTab()
	tabs := []tab{b}
	for range 6 {
		b = tabs[0].anotherTab()
		b.goTo("/chat")
		tabs = append(tabs, b)
	}
	b.say("work")
	w.awaitRequests(1)
	b.say("on Friday")
	b.until(`live.querySelector(".waiting")?.innerText == "on Friday"`)
	b.look("chat-steering")
	first()
	b.until(`log.innerText.includes("on Friday") && !live.innerText.includes("on Friday")`)
	second()
	for _, each := range tabs {
		each.toFront()
		each.settlesOn("did work, on Friday")
		equal(w, "texts before calls", strings.Count(each.eval("scroller.innerText"), "Looking."), 2)
	}
}

func TestInteropChatRunsTasksAndSchedules(t *testing.T) {
	w := newWorld(t)
	w.agent["limits"] = obj{"scheduleSeconds": 1}
	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Echo(r)
		switch {
		case len(reply.Calls) > 0 || len(r.Results()) > 0:
		case strings.Contains(r.Said(), "check the oven"):
			reply.Text = "NO_REPLY"
		case strings.HasSuffix(r.Said(), "dig deep"):
			reply = modeltest.Reply{Text: "Found a fossil.", Hold: gate}
		}
		return reply
	})
	b := w.chatTab()
	b.say(delegation("dig deep", true))
	b.settlesOn("In the background: dig deep")
	b.look("chat-task")
	b.press("Stop task")
	b.loses("In the background:")
	b.say(delegation("dig deep", true))
	b.settlesOn("In the background: dig deep")
	b.say("meanwhile")
	b.settlesOn("echo: meanwhile")
	asked := len(w.model.Requests())
	b.press("Retry")
	w.awaitRequests(asked + 1)
	b.settlesOn("echo: meanwhile")
	release()
	b.sees("Found a fossil.")
	b.loses("In the background:")
	b.settlesOn("echo: meanwhile")

	b.follow("New")
	b.say(`schedule {"action":"add","prompt":"check the oven","at":"1s"}`)
	b.settlesOn("Started by a schedule")
	w.lacks(b.eval("scroller.innerText"), "NO_REPLY")
	equal(w, "the person's messages", b.eval(`scroller.querySelectorAll(".user").length`), "1")
	b.look("chat-scheduled")
}

func TestInteropChatShowsOwnNotesSchedulesAndUsage(t *testing.T) {
	w := newWorld(t)
	b := w.chatTab()
	w.telegramChat(tgMember).ask(`memory_save {"text":"Keeps bees"}`)
	b.say(`memory_save {"text":"Prefers green tea, without sugar"}` + "\n" + `schedule {"action":"add","reminder":"Water the plants","cron":"0 9 * * 1-5"}`)
	b.settlesOn("got: ")
	b.follow("New")
	b.say("/memory")
	b.settlesOn("green tea")

	other := b.anotherTab()
	other.goTo("/notes")
	other.sees("green tea")
	w.lacks(other.eval("document.body.innerText"), "bees")
	other.look("notes")
	other.press("Delete")
	other.sees("None were found")
	other.follow("Schedules")
	other.sees("Water the plants")
	other.look("schedules")
	other.press("Pause")
	other.sees("Resume")
	other.press("Remove")
	other.sees("You have none")
	other.follow("Usage")
	other.until(`document.querySelector("figure b").innerText == "1" && document.querySelector("svg rect") != null`)
	other.look("usage")
	other.follow("中文")
	other.sees("30 天内的轮次")
	b.toFront()
	b.until(`!scroller.innerText.includes("green tea")`)
}

func TestInteropChatTakesFilesAndShowsPictures(t *testing.T) {
	w := newWorld(t)
	b := w.chatTab()
	var picture bytes.Buffer
	w.must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 120, 60))))
	chosen := filepath.Join(w.home, "my photo.png")
	w.must(os.WriteFile(chosen, picture.Bytes(), 0o600))
	b.do(chromedp.SetUploadFiles("input[type=file]", []string{chosen}))
	const give = `{ const given = new DataTransfer(); given.items.add(new File([%q], %q));
		composer.elements.text.dispatchEvent(new %s(%q, {%s: given, bubbles: true, cancelable: true})) }`
	b.eval("(() => " + fmt.Sprintf(give, "buy pears", "pasted.txt", "ClipboardEvent", "paste", "clipboardData") + ")()")
	for _, name := range []string{"清单.txt", "mistake.txt"} {
		b.eval("(() => " + fmt.Sprintf(give, "of "+name, name, "DragEvent", "drop", "dataTransfer") + ")()")
	}
	b.look("chat-chosen")
	b.press("× mistake.txt")
	b.say("<b>read</b> ![this](" + w.model.URL + "/a.png)")
	b.settlesOn("<b>read</b> this")
	w.contains(w.lastRequest().Last().Text, "buy pears", "of 清单.txt")
	w.lacks(w.lastBody(), "mistake")
	const pictures = `[...log.querySelectorAll("img")].map((img) => img.naturalWidth).join() == `
	b.until(pictures + `"120"`)

	w.model.Script(func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "Here: ![photo](attachments/my_photo.png)\n\nSee https://example.com/a_b.\n\n|" + strings.Repeat(" Unbreakable |", 20) + "\n|" + strings.Repeat("-|", 20)}
	})
	b.say("show it")
	b.settlesOn("Here:")
	b.until(pictures + `"120,120"`)
	b.until(`log.querySelector("a[href='https://example.com/a_b']") != null && log.querySelector("table").scrollWidth > log.clientWidth`)
	b.look("chat-files")

	b.do(chromedp.EmulateViewport(390, 500))
	b.until(`scroller.scrollTop > 0 && scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 2`)
	b.eval("scroller.scrollTo(0, 0)")
	b.eval(`fetch("/chat/send", {method: "POST", body: new URLSearchParams({text: "from another tab"})})`)
	b.settlesOn("from another tab")
	equal(w, "the place of someone who reads back", b.eval("scroller.scrollTop"), "0")
}

func TestInteropChatHoldsStillWhileCodeStreams(t *testing.T) {
	w := newWorld(t)
	code := strings.Repeat(strings.Repeat("wide ", 60)+"\n", 80) + "the end"
	gate := make(chan struct{})
	release := sync.OnceFunc(func() { close(gate) })
	defer release()
	w.model.Script(func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "```\n" + code + "\n```", Hold: gate}
	})
	b := w.chatTab()
	const stopPlace = `JSON.stringify(document.getElementById("stop").getBoundingClientRect())`
	before := b.eval(stopPlace)
	b.say("write it")
	b.until(`scroller.querySelector("pre")?.scrollHeight > 600`)
	equal(w, "the Stop button's place", b.eval(stopPlace), before)
	b.look("chat-code")
	b.eval(`scroller.querySelector("pre").scrollTo(200, 100)`)
	const keptItsPlace = `[...scroller.querySelectorAll("pre")].map((pre) => [pre.scrollLeft, pre.scrollTop]).join() == "200,100"`
	b.say("/tasks") // the answer is drawn again
	b.until(`document.getElementById("reply") != null`)
	b.until(keptItsPlace)
	release()
	b.settlesOn("the end")
	b.until(keptItsPlace)
	b.eval(`navigator.clipboard.writeText = async (text) => (window.copied = text)`)
	b.press("Copy")
	b.until("window.copied == " + toJSON(code))
}

func TestInteropChatKeepsADraftThroughRestartAndRevocation(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	defer release()
	b := w.chatTab()
	const draft = "composer.elements.text.value"
	b.follow("New")
	address := b.eval("location.href")
	b.eventually("the composer", func() bool { return b.eval("composer.id") == "composer" })
	b.fill("#composer textarea", "slow question")
	b.eval(`composer.requestSubmit(), document.execCommand("insertText", false, "my draft")`)
	b.sees("echo: slo")
	equal(w, "what was typed during the send", b.eval(draft), "my draft")

	w.kill()
	b.sees("The server cannot be reached")
	b.press("Send")
	b.until(`composer.ariaBusy == null && ` + draft + ` == "my draft"`)
	b.look("chat-offline")
	w.launch()
	w.awaitRequests(2)
	b.loses("The server cannot be reached")
	b.until(`live.innerText.includes("echo: slo")`)
	release()
	b.settlesOn("echo: slow question")

	w.run("token", "revoke", "mei")
	b.sees("Your visit has ended")
	b.look("chat-ended")
	b.follow("Sign in again")
	b.signIn(w.token("mei", "member"))
	equal(w, "the page after signing in", b.eval("location.href"), address)
	equal(w, "the draft", b.eval(draft), "my draft")
	b.press("Send")
	b.settlesOn("echo: my draft")
}
