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

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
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
	w.Cleanup(func() {
		closeTab()
		release()
	})
	return w.watchTab(ctx)
}

// anotherTab opens a tab in the same browser.
func (b tab) anotherTab() tab {
	ctx, closeTab := chromedp.NewContext(b.ctx)
	b.Cleanup(closeTab)
	return b.watchTab(ctx)
}

// harmless matches a refused form and a stopped server, whose words are checked where they show.
var harmless = regexp.MustCompile(`^debug: |status of 40[01]|net::ERR_(CONNECTION_RE|EMPTY_RESPONSE|INCOMPLETE_CHUNKED)`)

func (w *world) watchTab(ctx context.Context) tab {
	var complaints syncBuffer
	w.Cleanup(func() {
		_ = chromedp.Cancel(ctx)
		if complaints.String() != "" {
			w.Errorf("the browser complained:\n%s", complaints.String())
		}
	})
	w.must(chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800)))
	messages, dialogs := chromedp.Console(ctx), chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for m, err := range messages {
			if said := fmt.Sprint(m); err == nil && !harmless.MatchString(said) {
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
	value, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState == "complete" && "ready" in document.body.dataset ? String(`+expression+`) : ""`))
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

// follow clicks the link or button with a label, which leads to another page.
func (b tab) follow(label string) { b.Helper(); b.leave(labelled(label)) }

// press clicks the link or button with a label, which stays on the page.
func (b tab) press(label string) { b.Helper(); b.do(chromedp.Click(labelled(label))) }

func labelled(label string) string {
	return fmt.Sprintf(`//body//*[self::a or self::button or self::summary][.=%q]`, label)
}

func (b tab) fill(selector, text string) {
	b.Helper()
	b.do(chromedp.Focus(selector))
	b.eval(`document.activeElement.select(), document.execCommand("insertText", false, ` + toJSON(text) + `)`)
}

func (b tab) say(text string) {
	b.Helper()
	b.eventually("the composer", func() bool { return b.eval("composer.id") == "composer" })
	b.fill("#composer textarea", text)
	b.pressEnter()
}

// pressEnter sends the key as one event, so that a page that takes the key gets no line break.
func (b tab) pressEnter() {
	b.Helper()
	_, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r"})
	b.must(err)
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
