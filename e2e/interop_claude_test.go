//go:build interop

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

// withClaude makes the real claude command the model, talking to the fake.
func (w *world) withClaude() *world {
	model := modelAt(w.model, "agent-sdk")
	model["command"] = w.installed("node_modules/.bin/claude")
	w.agent["models"] = obj{"main": model}
	w.think(modeltest.Echo)
	return w
}

func TestInteropClaudeUsesOurTools(t *testing.T) {
	w := newWorld(t).withClaude().start()
	c := w.telegramChat(tgMember)
	w.contains(c.ask(`write_file {"path":"a.txt","content":"apples"}`), "got: Wrote 6 bytes")
	w.contains(c.ask(`read_file {"path":"a.txt"}`), "got: apples")
	w.contains(string(w.lastRequest().Body), "Wrote 6 bytes")
	for _, tool := range w.lastRequest().Tools {
		w.contains(tool.Name, "mcp__parley__")
	}
	w.contains(w.read("sessions/telegram__4242.2.jsonl"), `"name":"write_file"`, `"tool_result"`)
	w.contains(w.run("audit"), "telegram:2", "read_file")
}

func TestInteropClaudeContract(t *testing.T) {
	runProviderContract(t, func(w *world) { w.withClaude() })
}

func TestInteropClaudeReadsNoFileAndRunsNoCommandOfItsOwn(t *testing.T) {
	w := newWorld(t).withClaude()
	w.write("private.txt", "fileCanaryToken") // the world fails the test if the model sees it
	c := w.quietChat()
	for _, said := range []string{"read @" + filepath.Join(w.dir, "private.txt"), "/clear", "!echo hi"} {
		equal(w, "answer", c.ask(said), "echo: "+said)
	}
}

func TestInteropClaudeGetsNoSecretAndEndsWithItsTurn(t *testing.T) {
	w := newWorld(t).withClaude()
	w.env = append(w.env, "OUR_SECRET=envCanaryToken")
	w.write("claude", fmt.Sprintf("#!/bin/sh\n{ env; echo PID=$$; } >%s/env\nexec %s \"$@\"\n", w.dir, w.mainModel()["command"]))
	w.mainModel()["command"] = filepath.Join(w.dir, "claude")
	w.must(os.Chmod(filepath.Join(w.dir, "claude"), 0o700))
	release := w.hold()
	defer release()
	c := w.quietChat()
	variable := func(name string) string {
		return regexp.MustCompile("(?m)^" + name + "=(.*)$").FindStringSubmatch(w.read("env"))[1]
	}
	admitted := func(token string) bool {
		resp, err := (&http.Client{Transport: bearer(token)}).Post(mcpURL(w.mcpPort), "application/json", strings.NewReader("{}"))
		w.must(err)
		w.must(resp.Body.Close())
		return resp.StatusCode != http.StatusUnauthorized
	}
	for i, end := range []func(){func() { w.contains(c.ask("/stop"), "Stopped.") }, func() { release(); c.await("echo: slow") }} {
		c.say("slow")
		w.awaitRequests(i + 1)
		w.lacks(w.read("env"), "CanaryToken", "HOME="+w.home+"\n")
		token := variable("PARLEY_TURN_TOKEN")
		equal(w, "the token works in its turn", admitted(token), true)
		end()
		w.eventually("the token to end", func() bool { return !admitted(token) })
		for _, path := range []string{"/proc/" + variable("PID"), variable("HOME")} {
			if _, err := os.Stat(path); err == nil {
				t.Fatalf("%s is still there", path)
			}
		}
	}
}

func TestInteropClaudeIsChargedItsOwnFigureOnce(t *testing.T) {
	w := newWorld(t).withClaude()
	w.mainModel()["model"] = "claude-sonnet-4-6"
	w.mainModel()["price"] = obj{"input": 100, "output": 100}
	w.costing(modeltest.Echo)
	w.contains(w.quietChat().ask(`write_file {"path":"a.txt","content":"apples"}`), "got: Wrote")
	// Twice 497 tokens of input, 496 from the cache and 7 of output, at the command's own rates.
	equal(w, "cost", w.costs("model")["main"], costRow{Key: "main", Cost: 0.0034896})
}
