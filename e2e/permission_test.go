package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

const writeApples = `write_file {"path":"a","content":"apples"}`

func questionID(w *world, question string) string {
	w.Helper()
	m := regexp.MustCompile(`/approve (\w{6})`).FindStringSubmatch(question)
	if m == nil {
		w.Fatalf("this is no question: %s", question)
	}
	return m[1]
}

func writingNeeds(decision string) obj {
	return obj{"policy": []obj{{"tools": "write_file", "decision": decision}}}
}

func (w *world) memberFile(name string) string { return w.read("workspaces/telegram__4242.2/" + name) }

func TestDefaultPolicyAndItsOverrides(t *testing.T) {
	w := newWorld(t)
	w.set("telegram", obj{"allowFrom": []any{tgMember, 3, "*"}})
	w.write("config/tools.json", obj{"sandbox": obj{"mode": "none"}})
	member := w.quietChat()
	owner, guest := w.telegramChat(tgOwner), w.telegramChat(tgStranger)
	w.contains(owner.ask("/tools"), "shell: Run a shell command in the workspace, for up to 120 s (confirm)")
	w.contains(member.ask("/tools"), "write_file", "web_fetch")
	w.contains(member.ask(`shell {"command":"true"}`), `no tool named "shell"`)
	w.lacks(toJSON(w.lastRequest().Tools), "shell", "web_search")
	guest.ask("hi")
	equal(w, "a guest's tools", len(w.lastRequest().Tools), 0)

	w.reconfigure("tools.json", obj{"policy": []obj{
		{"tools": "write_file", "people": []string{"telegram:3"}, "decision": "allow"},
		{"tools": "*_file", "roles": []string{"member"}, "decision": "deny"},
		{"tools": "list_files", "roles": []string{"guest"}, "decision": "allow"},
	}})
	w.contains(member.ask(writeApples), "no tool named")
	w.contains(w.telegramChat(3).ask(writeApples), "Wrote 6 bytes")
	equal(w, "answer", guest.ask("list_files {}"), "got: No files.")
}

func TestConfirmationIsExactPersonalAndSingleUse(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("confirm"))
	w.set("telegram", obj{"chatIds": []int{-5}})
	c := w.quietChat()
	question := c.ask(`write_file {"path":"b","path":"a","content":"x\u202ey"}`)
	w.contains(question, "write_file", `"path": "a"`, `"content": "x\u202ey"`)
	w.lacks(question, `"b"`)
	id := questionID(w, question)
	w.contains(w.telegramChat(tgOwner).ask("/approve "+id), "for someone else")
	w.telegram.Say(telegramtest.Incoming{From: tgMember, Chat: -5, Text: "/approve " + id})
	w.telegramChat(-5).await("for someone else")
	equal(w, "the file", w.memberFile("a"), "")

	c.say("/approve " + id)
	c.await("Approved by")
	c.await("got: Wrote")
	equal(w, "the file", w.memberFile("a"), "x\u202ey")
	w.contains(c.ask("/approve "+id), "No such request")

	c.say("/deny " + questionID(w, c.ask(writeApples)))
	c.await("the request was denied")
	equal(w, "the file", w.memberFile("a"), "x\u202ey")
}

func TestQuestionsExpireAsRefusals(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("confirm"))
	w.agent["limits"] = obj{"questionSeconds": 2}
	c := w.quietChat()
	id := questionID(w, c.ask(writeApples))
	c.await("counts as a refusal")
	w.contains(c.ask("/approve "+id), "No such request")
	equal(w, "the file", w.memberFile("a"), "")
}

func TestApprovalComesFromAnOwnerAndHoldsNoSlot(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("approve"))
	w.agent["maxConcurrentTurns"] = 1
	w.telegram.Open(tgOwner)
	c, owner := w.quietChat(), w.telegramChat(tgOwner)
	w.contains(c.ask(writeApples), "Waiting for an owner")
	id := questionID(w, owner.await("telegram:2"))
	w.contains(c.ask("/approve "+id), "for someone else")
	equal(w, "another turn", owner.ask("hi"), "echo: hi")
	w.contains(owner.ask("/approve "+id), "Approved by")
	c.await("got: Wrote 6 bytes")
	w.contains(w.run("audit", "--json"), `"approve"`, `"approver"`)
}

func TestWhatWasDeniedMeanwhileIsNotRun(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("confirm"))
	c := w.quietChat()
	id := questionID(w, c.ask(writeApples))
	w.reconfigure("tools.json", writingNeeds("deny"))
	w.eventually("the rule to hold", func() bool { return !strings.Contains(c.ask("/tools"), "write_file") })
	c.say("/approve " + id)
	c.await("no longer available")
	equal(w, "the file", w.memberFile("a"), "")
}

func TestRestartLeavesNothingApproved(t *testing.T) {
	for name, end := range map[string]func(*world){"kill": (*world).kill, "signal": (*world).stop} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.write("config/tools.json", writingNeeds("confirm"))
			c := w.quietChat()
			id := questionID(w, c.ask(writeApples))
			end(w)
			w.start()
			c.await("This call was not run")
			w.contains(c.ask("/approve "+id), "No such request")
			equal(w, "the file", w.memberFile("a"), "")
		})
	}
}

func TestApprovalsCommandMakesAnOwnerReachable(t *testing.T) {
	w := newWorld(t)
	w.write("config/tools.json", writingNeeds("approve"))
	c := w.quietChat() // the owner has never opened the bot's chat
	w.contains(c.ask(writeApples), "no owner can be reached", `{"tools": "write_file", "roles": ["member"], "decision": "allow"}`)

	var shown syncBuffer
	watch := w.command(w.Context(), "approvals", "--watch")
	watch.Stdout, watch.Stderr = &shown, &shown
	typed, err := watch.StdinPipe()
	w.must(err)
	w.must(watch.Start())
	w.Cleanup(func() { _ = watch.Wait() })
	w.eventually("the watch to begin", func() bool { return strings.Contains(shown.String(), "Watching") })
	waiting := func() string {
		w.contains(c.ask(writeApples), "Waiting for an owner")
		listed := w.run("approvals")
		w.contains(listed, "telegram:2 asks to run write_file", `"content": "apples"`)
		w.eventually("the watch to show it", func() bool { return strings.Contains(shown.String(), listed) })
		return listed[:6]
	}
	w.contains(w.run("approvals", "deny", waiting()), "Denied by")
	c.await("the request was denied")
	_, err = io.WriteString(typed, "approve "+waiting()+"\n")
	w.must(err)
	c.await("got: Wrote 6 bytes")
	w.contains(w.fails("approvals", "approve", "nosuch"), "No such request")
}

func TestAskUser(t *testing.T) {
	w := newWorld(t)
	c := w.quietChat()
	for said, want := range map[string]string{"2": "got: tea", "just water": "got: just water"} {
		w.contains(c.ask(`ask_user {"question":"Which?","options":["coffee","tea"]}`), "Which?", "coffee", "tea")
		equal(w, "answer", c.ask(said), want)
	}
	w.contains(w.asker("bot", "member").ask(`ask_user {"question":"Which?"}`), "no tool named")
}

func TestAuditRecordsEveryCallAndMasksSecrets(t *testing.T) {
	w := newWorld(t)
	w.quietChat()
	tools := w.toolClient("ci", "member")
	tools.text("write_file", obj{"path": "a", "content": "curl -u me:hidden1 --password hidden2 -H 'Authorization: Bearer hidden3' " +
		"https://me:hidden4@example.com/?api_key=hidden5 " + modeltest.Key})
	tools.call("read_file", obj{"path": "gone"})
	tools.call("read_file", obj{"password": "hidden6", "pinToken": 7654321})
	tools.call("nothing", nil)
	listed := w.run("audit", "--json")
	w.lacks(listed, "hidden", "7654321", modeltest.Key)
	w.contains(listed, "https://me:[redacted]@example.com/", "durationMs")
	var records []struct{ Identity, Channel, Tool, Decision, Outcome string }
	w.must(json.Unmarshal([]byte(listed), &records))
	equal(w, "records", fmt.Sprint(records), "[{token:ci mcp write_file allow ok} {token:ci mcp read_file allow error} "+
		"{token:ci mcp read_file allow invalid} {token:ci mcp nothing deny unavailable}]")
}

// costing makes each of the model's replies cost 1,000 tokens.
func (w *world) costing(answer script) {
	w.think(func(r modeltest.Request) modeltest.Reply {
		reply := answer(r)
		reply.InputTokens = 993
		return reply
	})
}

func TestBudgetsAreCheckedAtEachStepAndOutlastARestart(t *testing.T) {
	w := newWorld(t)
	w.agent["budgets"] = obj{"roles": obj{"member": obj{"dailyTokens": 2500}}, "people": obj{"telegram:3": obj{}}, "tokens": obj{"ci": obj{"dailyTokens": 1}}}
	w.set("telegram", obj{"allowFrom": []any{tgMember, 3, "*"}})
	w.costing(func(r modeltest.Request) modeltest.Reply {
		if n := len(r.Results()); n < 4 && r.Said() == "work" {
			return callOf("read_file", fmt.Sprintf(`{"path":"%d"}`, n))
		}
		return modeltest.Reply{Text: "done"}
	})
	c := w.quietChat()
	w.contains(c.ask("work"), "daily budget of 2500 tokens is used up")
	w.stop()
	w.start()
	w.contains(c.ask("hi"), "used up")
	w.contains(c.ask("/compact"), "used up")
	equal(w, "requests", len(w.model.Requests()), 3)
	w.contains(c.ask("/usage"), "main: 2979 in (0 cached), 21 out", "budget is 2500")

	equal(w, "a person with a budget of their own", w.telegramChat(3).ask("work"), "done")
	equal(w, "an owner", w.telegramChat(tgOwner).ask("work"), "done")
	w.contains(w.telegramChat(tgStranger).ask("/usage"), "budget is 50000")
	ci := w.asker("ci", "owner")
	equal(w, "a token's first answer", ci.ask("hi"), "done")
	text, _ := ci.call("askWithSession", obj{"message": "hi"})
	w.contains(text, "budget of 1 tokens")

	for by, want := range map[string]string{"person": "telegram:2 1 2979 0 21", "conversation": "telegram__4242.3 1 4965 0 35", "model": "main 4 13902 0 98"} {
		w.contains(strings.Join(strings.Fields(w.run("usage", "--by", by)), " "), want)
	}
}

func TestMessageRatesAreEachPersonsOwn(t *testing.T) {
	w := newWorld(t)
	w.agent["budgets"] = obj{"roles": obj{"guest": obj{"messagesPerMinute": 1}}}
	w.set("telegram", obj{"allowFrom": []any{"*"}})
	c := w.quietChat()
	equal(w, "answer", c.ask("one"), "echo: one")
	w.contains(c.ask("two"), "limit of 1 messages a minute")
	w.contains(c.ask("/status"), "guest")
	equal(w, "another guest's answer", w.telegramChat(3).ask("one"), "echo: one")
}

func TestReadOnlyCallsRunSideBySide(t *testing.T) {
	w := newWorld(t)
	var arrived sync.WaitGroup
	arrived.Add(3)
	site := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		fmt.Fprint(rw, "page ", r.URL.Path)
	}))
	w.write("config/tools.json", obj{"webFetch": obj{"allow": []string{site.Listener.Addr().String()}}})
	equal(w, "answer", w.quietChat().ask(fmt.Sprintf("web_fetch {\"url\":\"%s/1\"}\nweb_fetch {\"url\":\"%[1]s/2\"}\nweb_fetch {\"url\":\"%[1]s/3\"}", site.URL)),
		"got: page /1 | page /2 | page /3")
	site.Close() // not deferred: it would wait for ever on calls that ran one by one
}

func TestASearchKeyAloneListsWebSearch(t *testing.T) {
	for _, variable := range []string{"BRAVE_API_KEY", "TAVILY_API_KEY"} {
		t.Run(variable, func(t *testing.T) {
			w := newWorld(t)
			w.env = append(w.env, variable+"=searchCanaryToken")
			equal(w, "listed", slices.Contains(w.start().toolClient("ci", "member").toolNames(), "web_search"), true)
		})
	}
}
