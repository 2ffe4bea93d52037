//go:build interop

package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// A tab is a page in headless Chromium. A warning or error in its console fails the test.
type tab struct {
	*world
	ctx context.Context
}

func (w *world) openTab() tab {
	chromium, err := exec.LookPath("chromium")
	w.need("chromium", err)
	clean := filepath.Join(w.home, "chromium") // chromedp would pass our whole environment on
	w.must(os.WriteFile(clean, fmt.Appendf(nil, "#!/bin/sh\nexec env -i HOME=%q PATH=/usr/bin:/bin %q \"$@\"\n", w.home, chromium), 0o700))
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(clean), chromedp.Flag("no-sandbox", os.Geteuid() == 0)}
	for _, flag := range strings.Fields("headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync hide-scrollbars") {
		options = append(options, chromedp.Flag(flag, true))
	}
	ctx, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var complaints syncBuffer
	w.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		closeTab()
		if release(); complaints.String() != "" {
			w.Errorf("the browser complained:\n%s", complaints.String())
		}
	})
	w.must(chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))
	messages, dialogs := chromedp.Console(ctx), chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for m, err := range messages {
			// A refused form is logged too, and its words are checked where it is sent.
			if said := fmt.Sprint(m); err == nil && !regexp.MustCompile(`^debug: |status of 40[01]`).MatchString(said) {
				fmt.Fprintln(&complaints, said)
			}
		}
	}()
	go func() {
		for _, err := range dialogs {
			if err == nil {
				_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
			}
		}
	}()
	return tab{w, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	b.must(chromedp.Do(ctx, steps...))
}

// eval returns "" while a page is loading.
func (b tab) eval(expression string) string {
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" ? String(`+expression+`) : ""`))
	return value
}

func (b tab) sees(texts ...string) {
	b.Helper()
	var shown string
	defer func() {
		if b.Failed() {
			b.Logf("the page shows:\n%s", shown)
		}
	}()
	for _, text := range texts {
		b.eventually("the page to show "+text, func() bool {
			shown = b.eval("document.body.innerText")
			return strings.Contains(shown, text)
		})
	}
}

// leave clicks something, and waits for the page that it leads to.
func (b tab) leave(selector string) {
	b.Helper()
	b.eval("window.left = true")
	b.do(chromedp.Click(selector))
	b.eventually("the page after "+selector, func() bool { return b.eval("window.left") == "undefined" })
}

func (b tab) press(label string) { b.Helper(); b.leave(labelled(label)) }

func labelled(label string) string {
	return fmt.Sprintf(`(//main//*|//header//*)[self::a or self::button][.=%q]`, label)
}

func (b tab) fill(selector, text string) {
	b.Helper()
	b.do(chromedp.Focus(selector))
	b.eval(`document.activeElement.select(), document.execCommand("insertText", false, ` + toJSON(text) + `)`)
}

func (b tab) say(text string) {
	b.Helper()
	b.eventually("the composer", func() bool { return b.eval(`composer.ariaBusy != "true"`) == "true" })
	b.fill("#composer textarea", text)
	b.do(chromedp.KeyEvent("\r"))
}

// look checks that the page fits a phone. With PARLEY_SCREENSHOTS=DIR it saves the page in each size and scheme.
func (b tab) look(name string) {
	b.Helper()
	for _, size := range []struct {
		name          string
		width, height int64
	}{{"phone", 390, 800}, {"desktop", 1280, 800}} {
		b.do(chromedp.EmulateViewport(size.width, size.height))
		if wide := b.eval("document.documentElement.scrollWidth"); wide != fmt.Sprint(size.width) {
			b.Errorf("%s is %s wide on a %s", name, wide, size.name)
		}
		dir := os.Getenv("PARLEY_SCREENSHOTS")
		if dir == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}})
			b.must(err)
			png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.must(err)
			b.must(os.MkdirAll(dir, 0o750))
			b.must(os.WriteFile(filepath.Join(dir, name+"-"+size.name+"-"+scheme+".png"), png, 0o600))
		}
	}
}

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
