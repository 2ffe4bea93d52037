package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

const writeNote = `write_file {"path":"note.txt","content":"x"}`

func TestNodesAreListedAndTakeCommands(t *testing.T) {
	w := newCluster(t)
	w.telegram.Open(tgMember)
	a, b := w.twoNodes()
	for _, node := range []*world{a, b, w.newNode("idle")} {
		equal(w, "the answer", node.run("ask", "hi"), "echo: hi")
		node.run("send", "--to", "telegram:2", "from "+filepath.Base(node.dir))
		a.telegramChat(tgMember).await("from " + filepath.Base(node.dir))
	}
	w.contains(b.run("status"), a.dir+" (", "feishu:cli_test, scheduler, telegram:4242", b.dir+" (", "elsewhere")
	w.contains(b.operatorVisit().get(200, "/"), a.dir, "scheduler, telegram:4242")
	equal(w, "the readiness of a node with no bot", b.probe("/readyz"), 200)
	doctor := b.run("doctor")
	w.contains(doctor, "PostgreSQL, with 2 nodes")
	w.lacks(doctor, "differ")
	w.contains(b.fails("backup", "-"), "pg_dump")
	w.contains(b.fails("send", "--to", "telegram:1", "hello"), "cannot be written to")
	w.contains(b.run("sessions", "list"), memberConversation)
}

func TestNodesShowSteerAndStopATurnThatRunsElsewhere(t *testing.T) {
	w := newCluster(t)
	w.set("feishu", obj{"streaming": true})
	release := w.hold()
	a, b := w.twoNodes()
	a.occupy()

	c := a.feishuChat(fsMember)
	c.say("slow words")
	b.awaitTurnOf("feishu__cli_test.oc_p2p_" + fsMember)
	w.eventually("a preview", func() bool { return len(w.feishu.Messages("oc_p2p_"+fsMember)) > 0 })
	c.say("/stop")
	c.await("Stopped")
	equal(w, "messages, with the preview replaced", len(w.feishu.Messages("oc_p2p_"+fsMember)), 1)

	gate := make(chan struct{})
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		if strings.Contains(string(r.Body), "make it blue") {
			return modeltest.Reply{Text: "blue it is"}
		}
		return modeltest.Reply{Hold: gate, Calls: []modeltest.Call{{Name: "list_files", Arguments: "{}"}}}
	})
	before := len(w.model.Requests())
	tg := a.telegramChat(tgMember)
	tg.say("paint it")
	b.awaitTurnOf(memberConversation)
	w.awaitRequests(before + 1)
	tg.say("make it blue")
	w.contains(tg.ask("/status"), "waiting: 1")
	close(gate)
	tg.await("blue it is")
	w.contains(w.read(memberLog), `"subtype":"joined"`)
	release()
}

func TestNodesTakeAnswersToEachOthersQuestions(t *testing.T) {
	w := newCluster(t)
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "decision": "approve"}}})
	defer w.hold()()
	a, b := w.twoNodes()
	a.occupy()
	w.telegram.Open(tgOwner)
	member, owner := a.telegramChat(tgMember), a.telegramChat(tgOwner)
	c := w.newNode("c")
	ways := []func(id string){
		func(string) { owner.say("yes") },
		func(id string) { owner.say("/approve " + id) },
		func(id string) { a.run("approvals", "approve", id) },
		func(id string) {
			v := c.join().operatorVisit()
			v.watch(id)
			v.post(204, "/chat/command", "command", "/approve "+id)
		},
	}
	for i, approve := range ways {
		asked := len(owner.heard())
		member.say(writeNote)
		b.awaitTurnOf(memberConversation)
		var id string
		w.eventually("the owner to be asked", func() bool {
			for _, m := range w.telegram.Messages(tgOwner)[asked:] {
				if len(m.Buttons) > 0 {
					id = strings.TrimPrefix(m.Buttons[0].Data, "/approve ")
				}
			}
			return id != ""
		})
		approve(id)
		w.eventually(fmt.Sprint("answer ", i), func() bool { return strings.Count(strings.Join(member.heard(), "|"), "got: Wrote") == i+1 })
	}
}

func TestNodesAQuestionOutlastsItsBotsNode(t *testing.T) {
	w := newCluster(t)
	w.write("config/tools.json", obj{"policy": []obj{{"tools": "write_file", "decision": "confirm"}}})
	release := w.hold()
	a, b := w.twoNodes()
	a.occupy()
	c := a.telegramChat(tgMember)
	c.ask(writeNote)
	b.awaitTurnOf(memberConversation)
	release()
	a.stop()
	w.eventually("the question to be asked again", func() bool {
		heard := w.telegram.Messages(tgMember)
		return len(heard) == 2 && len(heard[0].Buttons) == 0 && len(heard[1].Buttons) > 0
	})
	c.say("yes")
	c.await("got: Wrote")
}

func TestNodesShareTheConsole(t *testing.T) {
	w := newCluster(t)
	release := w.hold()
	a, b := w.twoNodes()
	v := a.visitor()
	v.post(200, "/login", "token", b.token("mei", "member"))
	v.post(204, "/chat/send", "text", "slow pears, ripe")
	v.at(b).watch("echo: ")
	v.at(b).post(204, "/chat/command", "command", "/stop")
	v.watch("Stopped")
	release()
	v.post(204, "/chat/send", "text", "/usage")
	v.at(b).watch("Your tokens today")

	events := v.at(b).open(200, "GET", "/events?chat", "")
	defer events.Body.Close()
	a.run("token", "revoke", "mei")
	v.at(b).get(401, "/chat")
	_, err := io.ReadAll(events.Body)
	w.must(err)
}

// inTurn serves a port that passes each request to the next of some ports.
func (w *world) inTurn(ports ...int) int {
	var requests atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		// The server closes a request's body when the response begins, which would break a call that has yet to read its end.
		if body, _ := io.ReadAll(r.In.Body); len(body) > 0 {
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
		r.Out.URL.Scheme = "http"
		r.Out.URL.Host = fmt.Sprint("127.0.0.1:", ports[int(requests.Add(1))%len(ports)])
	}, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }})
	w.Cleanup(proxy.Close)
	return proxy.Listener.Addr().(*net.TCPAddr).Port
}

func TestNodesAnswerAskWithNoStickyRouting(t *testing.T) {
	w := newCluster(t)
	release := w.hold()
	a, b := w.twoNodes()
	port, token := w.inTurn(a.askPort, b.askPort), a.token("agent", "member")
	for _, era := range []string{stateless, stateful} {
		client := w.connect(port, token, era, nil)
		for i := range 4 {
			equal(w, "the answer", client.ask(fmt.Sprint(era, i)), fmt.Sprint("echo: ", era, i))
		}
	}
	client := w.connect(port, token, stateless, nil)
	for range 2 {
		equal(w, "the status", client.askWith(obj{"message": "slow", "sessionId": "s", "requestId": "r", "waitSeconds": 0.1}).Status, "running")
	}
	w.contains(a.fails("sessions", "delete", "mcp-ask__s")+b.fails("sessions", "delete", "mcp-ask__s"), "in progress")
	release()
	for range 2 {
		equal(w, "the answer", client.askWith(obj{"message": "", "requestId": "r"}).Text, "echo: slow")
	}
	equal(w, "model calls", len(w.model.Requests()), 9)
	b.run("token", "revoke", "agent")
	equal(w, "the revoked token works", a.tokenWorks(token), false)
}

func TestNodesKeepPeopleApartWhoChooseOneSessionID(t *testing.T) {
	w := newCluster(t)
	a, b := w.twoNodes()
	clients := []mcpClient{a.asker("ana", "member"), b.asker("bo", "member")}
	for round := range 10 {
		var asking sync.WaitGroup
		for i, client := range clients {
			asking.Go(func() {
				client.call("askWithSession", obj{"message": fmt.Sprint("secret", i), "sessionId": fmt.Sprint("s", round)})
			})
		}
		asking.Wait()
	}
	equal(w, "model calls", len(w.model.Requests()), 20)
	for _, r := range w.model.Requests() {
		equal(w, "secrets in a request", strings.Count(string(r.Body), "secret0")+strings.Count(string(r.Body), "secret1"), 1)
	}
}

func TestNodesKeepToLimitsTogether(t *testing.T) {
	w := newCluster(t)
	w.atADimeACall()
	w.agent["budgets"] = obj{"tokens": obj{"hasty": obj{"messagesPerMinute": 3}, "thrifty": obj{"dailyCost": 0.15}}}
	w.connectors["hooks"] = obj{"builds": obj{"secret": hookSecret, "to": "telegram:2", "perMinute": 1}}
	a, b := w.twoNodes()
	port := w.inTurn(a.askPort, b.askPort)
	for name, allowed := range map[string]int{"hasty": 3, "thrifty": 2} {
		client := w.connect(port, a.token(name, "member"), stateless, nil)
		answered := 0
		for i := range 6 {
			said, _ := client.call("askWithSession", obj{"message": "hi", "sessionId": fmt.Sprint(name, i)})
			answered += strings.Count(said, "echo: hi")
			a.run("usage") // which commits what has been spent
			b.run("usage")
		}
		equal(w, name+"'s answers", answered, allowed)
	}
	w.telegram.Open(tgMember)
	w.contains(b.postHook("builds", "green"), "202")
	w.contains(a.postHook("builds", "red"), "429")
	a.telegramChat(tgMember).await("green")
}

func TestNodesShareLoginsServersAndSchedules(t *testing.T) {
	w := newCluster(t)
	toy := w.accountsToy()
	w.writeServers(obj{"notion": toy.entry()})
	b := w.newNode("b")
	w.set("web", obj{"publicUrl": fmt.Sprint("http://127.0.0.1:", b.webPort)}) // so the callback reaches the other node
	release := w.hold()
	a := w.start()
	b.join()
	c := a.telegramChat(tgMember)
	c.say(whoAmI)
	w.contains(w.visitor().agreeAs("mei", w.awaitLink(tgMember, 1)), "your request is carrying on")
	c.await(actsAs("mei"))

	a.occupy()
	toy.locked(func() { toy.tokens["mei"] = tokenPair{"void", toy.tokens["mei"].refresh} })
	w.contains(c.ask(whoAmI), actsAs("mei"))
	c.ask(`schedule {"action":"add","at":"1s","reminder":"tea is ready"}`)
	w.eventually("the reminder", func() bool { return slices.Contains(c.heard(), "tea is ready") })
	release()
}

func TestNodesThatLackABotGetNoneOfItsWork(t *testing.T) {
	w := newCluster(t)
	release := w.hold()
	defer release()
	telegram := w.connectors["telegram"]
	delete(w.connectors, "telegram")
	lacking := w.newNode("lacking").join() // and so has the scheduler
	w.connectors["telegram"] = telegram
	a := w.start()
	c := a.telegramChat(tgMember)
	a.telegramChat(tgOwner).say("slow")
	a.awaitTurnOf("telegram__4242.1")
	equal(w, "the answer", c.ask("hi"), "echo: hi")
	c.ask(`schedule {"action":"add","at":"1s","reminder":"tea"}`)
	lacking.awaitLog("a schedule is put off")
	w.lacks(c.ask("/schedules"), "paused")
	doctor, _, _ := lacking.try("", "doctor")
	w.contains(doctor, "differ in their bots")
}

func TestNodesEndAPersonsProcessesEverywhere(t *testing.T) {
	w := newCluster(t)
	w.writeServers(obj{"own": w.toy("own", nil, "TOKEN=${person:TOKEN}")})
	a, b := w.twoNodes()
	c := a.telegramChat(tgMember)
	c.ask("hello")
	for i, end := range [][]string{{"secret", "remove", "TOKEN", "--person", "telegram:2"}, {"forget", "telegram:2"}} {
		b.setSecret("telegram:2", "TOKEN", fmt.Sprint("a dummy value ", i))
		c.ask("mcp_own__env {}")
		started := w.toyDid("own", "start")
		equal(w, "a process has started", len(started) > i, true)
		b.run(end...)
		w.awaitGone(started...)
	}
}

func TestNodesKeepTheHandbookThatANewOneLacks(t *testing.T) {
	w := newCluster(t)
	w.write("knowledge/leave.md", "# Leave\n\nHolidays are twenty days.")
	c := w.start().telegramChat(tgMember)
	const search = `knowledge_search {"query":"holidays"}`
	w.contains(c.ask(search), "twenty days")
	b := w.newNode("b").join()
	b.run("doctor") // which waits for its indexing
	b.stop()
	w.contains(c.ask(search), "twenty days")
}

func TestNodesOnOneHostLeaveEachOthersChildrenAlone(t *testing.T) {
	w := newCluster(t)
	w.writeServers(obj{"toy": w.toy("toy", nil)})
	client := w.start().toolClient("agent", "member")
	client.text("mcp_toy__env", obj{})
	started := w.toyDid("toy", "start")
	b := w.newNode("b").join()
	b.kill()
	b.join().stop()
	client.text("mcp_toy__env", obj{})
	equal(w, "the first node's child runs", pidRuns(started[len(started)-1]), true)
}

func TestNodesKnowEachOthersMCPServerAsTheirOwn(t *testing.T) {
	w := newCluster(t)
	a, b := w.twoNodes()
	nameAt := func(node *world, token string) string {
		return node.toolClient(token, "member").session.InitializeResult().ServerInfo.Name
	}
	equal(w, "the server's name", nameAt(b, "second"), nameAt(a, "first"))
}
