package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
	"github.com/parley/parley/internal/health"
)

// troubles returns what the status lists, whether or not the server runs.
func (w *world) troubles() []health.Trouble {
	w.Helper()
	var status struct{ Troubles []health.Trouble }
	if stdout, _, _ := w.try("", "status", "--json"); stdout != "" {
		w.must(json.Unmarshal([]byte(stdout), &status))
	}
	return status.Troubles
}

func (w *world) awaitTrouble(part string, count int) (found health.Trouble) {
	w.Helper()
	w.eventually(fmt.Sprint("a trouble of the ", part), func() bool {
		all := w.troubles()
		if len(all) == 1 {
			found = all[0]
		}
		return found.Part == part && found.Count >= count
	})
	return found
}

// printed returns all that a command prints, and checks whether it works.
func (w *world) printed(works bool, args ...string) string {
	w.Helper()
	stdout, stderr, err := w.try("", args...)
	if (err == nil) != works {
		w.Fatalf("parley %v: %v\n%s\n%s", args, err, stdout, stderr)
	}
	return stdout + "\n" + stderr
}

func (w *world) scrape(token string) string {
	_, metrics := w.probeWeb("/metrics", token)
	return metrics
}

func TestStuckRepliesAreShownEverywhere(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"streaming": false})
	token := w.start().token("prometheus", "guest")
	w.contains(w.scrape(token), `parley_outbox_stuck_replies{connector="telegram:4242"} 0`)
	w.failTelegram("sendMessage", &telegramtest.Fault{Code: 502, Description: "Bad Gateway"})
	c := w.telegramChat(tgMember)
	c.say("one")
	w.telegramChat(tgOwner).say("two")
	stuck := w.awaitTrouble(health.Outbox, 2)
	equal(w, "the bot", stuck.Name, "telegram:4242")
	said := []string{"2 undelivered messages for 2 chats, the oldest for ", "Bad Gateway"}
	w.contains(w.run("status"), said...)
	w.contains(w.printed(false, "doctor"), append(said, "fail  outbox")...)
	w.contains(w.operatorVisit().get(200, "/"), said...)
	w.contains(w.scrape(token), `parley_outbox_stuck_replies{connector="telegram:4242"} 2`, `parley_outbox_stuck_seconds{cause="unavailable",connector="telegram:4242"} `)

	w.kill()
	w.contains(w.printed(false, "status"), append(said, "no Parley is running")...)
	w.contains(w.printed(false, "doctor"), said...)
	equal(w, "since when, after a stop", w.awaitTrouble(health.Outbox, 2).Since.Equal(stuck.Since), true)

	w.set("telegram", obj{"enabled": false})
	equal(w, "the cause with the bot off", w.start().awaitTrouble(health.Outbox, 2).Cause, health.Off)
	w.telegram.Intercept(nil)
	w.set("telegram", obj{"enabled": true})
	w.reconfigure("connectors.json", w.connectors)
	c.await("echo: one")
	w.eventually("the trouble to end", func() bool { return len(w.troubles()) == 0 })
}

func TestAFailingModelIsShownEverywhere(t *testing.T) {
	w := newWorld(t)
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		if strings.Contains(r.Said(), "question") { // and not the doctor's small request
			return modeltest.Reply{Status: 400, Message: "unsupported parameter for " + modeltest.Key}
		}
		return modeltest.Echo(r)
	})
	token := w.start().token("prometheus", "guest")
	for i := range 3 {
		w.fails("ask", "a question", "--session", fmt.Sprint(i))
	}
	equal(w, "the cause", w.awaitTrouble(health.Model, 3).Cause, health.Refused)
	said := []string{"the model main has been failing for ", "HTTP 400: unsupported parameter"}
	for _, shown := range []string{w.run("status"), w.printed(false, "doctor"), w.operatorVisit().get(200, "/")} {
		w.contains(shown, said...)
		w.lacks(shown, modeltest.Key)
	}
	w.contains(w.scrape(token), `parley_model_failed_calls{model="main"} 3`, `parley_model_failing_seconds{cause="refused",model="main"} `)

	w.stop()
	w.contains(w.printed(false, "status"), said...)
	w.contains(w.start().run("status"), said...)
	w.run("ask", "hello")
	equal(w, "troubles after a call that worked", len(w.troubles()), 0)
	w.contains(w.scrape(token), `parley_model_failed_calls{model="main"} 0`)
}

func TestTheDoctorsCallEndsADenial(t *testing.T) {
	w := newWorld(t)
	w.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Status: 401, Message: "bad key"} })
	w.start().fails("ask", "hello")
	w.awaitTrouble(health.Model, 1)
	w.model.Script(modeltest.Echo)
	findings, _, _ := w.try("", "doctor")
	w.contains(findings, "warn  model main: until this check")
	equal(w, "troubles", len(w.troubles()), 0)
}

func TestListingABrokenMCPFileFails(t *testing.T) {
	w := newWorld(t)
	w.save()
	w.write("config/mcp.json", `{"mcpServers": {`)
	stdout, stderr, err := w.try("", "mcp", "list", "--json")
	equal(w, "it failed", err != nil, true)
	equal(w, "stdout", stdout, "")
	w.contains(stderr, "mcp.json is not in force")

	w.writeServers(obj{"kept": obj{"command": "true"}})
	w.start().write("config/mcp.json", `{"mcpServers": {`)
	w.contains(w.printed(false, "mcp", "list"), "kept", "mcp.json is not in force")
}

func TestForgetErasesManySessionsAndSparesTheBusyOne(t *testing.T) {
	w := newWorld(t).onFiles()
	release := w.hold()
	defer release()
	alice := w.start().asker("alice", "member")
	w.asker("bob", "member").askWith(obj{"sessionId": "bobs", "message": "hello"})
	alice.askWith(obj{"sessionId": "first", "message": `write_file {"path":"a.txt","content":"x"}`})
	log := w.read("sessions/mcp-ask__first.jsonl")
	for i := range 1200 {
		id := fmt.Sprint("copy", i)
		w.must(os.WriteFile(filepath.Join(w.dir, "sessions", "mcp-ask__"+id+".jsonl"), []byte(strings.ReplaceAll(log, "first", id)), 0o600))
	}
	left := func() (names string) {
		paths, _ := filepath.Glob(filepath.Join(w.dir, "sessions", "*"))
		for _, path := range paths {
			names += filepath.Base(path) + " "
		}
		return names
	}
	requests := len(w.model.Requests())
	alice.askWith(obj{"sessionId": "copy700", "message": "slow", "waitSeconds": 1})
	w.awaitRequests(requests + 1)
	w.contains(w.fails("forget", "token:alice"), "mcp-ask__copy700 has a message in progress")
	equal(w, "the logs", left(), "mcp-ask__bobs.jsonl mcp-ask__copy700.jsonl ")
	equal(w, "the workspace", w.read("workspaces/mcp-ask__first/a.txt"), "")
	release()
	w.eventually("forget to work", func() bool { _, _, err := w.try("", "forget", "token:alice"); return err == nil })
	equal(w, "the logs", left(), "mcp-ask__bobs.jsonl ")
}

func TestForgetErasesTheFilesOfALogRemovedByHand(t *testing.T) {
	w := newWorld(t).onFiles().start()
	w.asker("alice", "member").askWith(obj{"sessionId": "s", "message": `write_file {"path":"a.txt","content":"x"}`})
	w.stop()
	equal(w, "the file", w.read("workspaces/mcp-ask__s/a.txt"), "x")
	w.remove("sessions/mcp-ask__s.jsonl")
	w.run("forget", "token:alice")
	equal(w, "the file", w.read("workspaces/mcp-ask__s/a.txt"), "")
}
