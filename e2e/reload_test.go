package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	modeltest "github.com/parley/parley/internal/fake/model"
)

func accepts(port int) bool {
	conn, err := net.Dial("tcp", fmt.Sprintf("127.0.0.1:%d", port))
	return err == nil && conn.Close() == nil
}

func TestToggleInEverySaveStyle(t *testing.T) {
	const file = "config/connectors.json"
	move := func(w *world, from, to string) {
		w.must(os.Rename(filepath.Join(w.dir, from), filepath.Join(w.dir, to)))
	}
	link := func(w *world, target, name string) {
		w.must(os.Symlink(target, filepath.Join(w.dir, "config/new")))
		move(w, "config/new", name)
	}
	for name, save := range map[string]func(w *world, n int){
		"in place": func(w *world, _ int) { w.write(file, w.connectors) },
		"rename": func(w *world, _ int) {
			w.write(file+"~", w.connectors)
			move(w, file+"~", file)
		},
		"delete then create": func(w *world, _ int) {
			w.must(os.Remove(filepath.Join(w.dir, file)))
			w.eventually("the loss to be seen", func() bool { return strings.Contains(w.run("status"), "is gone") })
			w.write(file, w.connectors)
		},
		"a new folder": func(w *world, n int) {
			move(w, "config", fmt.Sprint("config", n))
			w.save()
		},
		"Kubernetes": func(w *world, n int) {
			w.write(fmt.Sprintf("config/..%d/connectors.json", n), w.connectors)
			if link(w, fmt.Sprint("..", n), "config/..data"); n == 0 {
				link(w, "..data/connectors.json", file)
			}
			w.must(os.RemoveAll(filepath.Join(w.dir, fmt.Sprint("config/..", n-1))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t).onFiles().start()
			for n := range 4 {
				on := n%2 == 1
				w.set("mcpAsk", obj{"enabled": on})
				save(w, n)
				w.eventually(fmt.Sprint("Ask to be on: ", on), func() bool { return accepts(w.askPort) == on })
			}
			equal(w, "answer", w.asker("a", "member").ask("hi"), "echo: hi")
			w.contains(w.log.String(), "parley token create NAME", "claude mcp add --transport http parley-ask "+mcpURL(w.askPort))
			equal(w, "stops", strings.Count(w.log.String(), "connector stopped"), 2)
		})
	}
}

func TestInvalidFileChangesNothing(t *testing.T) {
	w := newWorld(t).start()
	for _, bad := range []struct{ content, report string }{
		{"", "line 1, column 1: the file is empty"},
		{"{\n \"web\": {\"port\": 1", "the file ends too soon"},
		{"{\n \"web\": {}\n \"mcp\": {}}", "line 3, column 2"},
		{`{"mcp": {"prot": 1}}`, `line 1, column 10: unknown key "prot"; did you mean "port"?`},
		{`{"mcp": {"port": 70000}}`, "line 1, column 18"},
		{`{"mcp": {"host": "0.0.0.0", "auth": "none"}}`, "only on loopback"},
		{"null", "must be an object"},
		{strings.Repeat(" ", 4<<20) + "{}", "limit of 4 MiB"}, // in this order, no half of it is valid
	} {
		w.write("config/connectors.json", bad.content)
		w.eventually("the report "+bad.report, func() bool { return strings.Contains(w.run("status"), bad.report) })
	}
	w.reconfigure("connectors.json", w.connectors)
	w.lacks(w.run("status"), "Not applied")
	w.lacks(w.log.String(), "connector stopped")
}

func TestFailingConnectorIsRetried(t *testing.T) {
	w := newWorld(t)
	squatter, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", w.askPort))
	w.must(err)
	defer squatter.Close()
	w.save()
	w.launch()
	w.awaitLog("in use by another program")
	w.contains(w.run("status"), "failing", "in use by another program")
	equal(w, "answer", w.telegramChat(tgMember).ask("hi"), "echo: hi")
	w.must(squatter.Close())
	w.awaitConnectors()
	equal(w, "answer", w.asker("a", "member").ask("hi"), "echo: hi")
}

func TestRestartingBotsLosesNoMessageAndLeavesNoSocket(t *testing.T) {
	w := newWorld(t).start()
	var want []string
	for i := range 12 {
		for _, c := range w.memberChats() {
			c.say(fmt.Sprintf("m%02d", i))
		}
		want = append(want, fmt.Sprintf("echo: m%02d", i))
		change := obj{"enabled": i%4 != 1, "quiet": i%2 == 0}
		w.set("telegram", change)
		w.set("feishu", change)
		w.reconfigure("connectors.json", w.connectors)
	}
	for _, c := range w.memberChats() {
		w.eventually("all answers", func() bool { return len(c.heard()) >= len(want) })
		// Feishu promises no order for the events that it sends again.
		equal(w, "answers", fmt.Sprint(slices.Sorted(slices.Values(c.heard()))), fmt.Sprint(want))
	}
	equal(w, "Telegram's order", fmt.Sprint(w.telegramChat(tgMember).heard()), fmt.Sprint(want))
	w.awaitConnectors()
	w.eventually("one socket", func() bool { return w.feishu.Sockets() == 1 })
	w.set("feishu", obj{"enabled": false})
	w.reconfigure("connectors.json", w.connectors)
	w.eventually("no socket", func() bool { return w.feishu.Sockets() == 0 })
}

func TestAskUnderWayOutlastsItsListener(t *testing.T) {
	for _, era := range []string{stateless, stateful} {
		t.Run(era, func(t *testing.T) {
			w := newWorld(t)
			release := w.hold()
			c := w.start().connect(w.askPort, w.token("a", "member"), era, nil)
			answered := c.askLater(obj{"message": "slow"})
			w.awaitRequests(1)
			w.set("mcpAsk", obj{"enabled": false})
			w.reconfigure("connectors.json", w.connectors)
			w.eventually("the port to close", func() bool { return !accepts(w.askPort) })
			release()
			w.contains(<-answered, "echo: slow")
		})
	}
}

func TestNamedAssistantsReload(t *testing.T) {
	w := newWorld(t).start()
	c := w.asker("a", "member")
	text, _ := c.call("askWithSession", obj{"message": "hi", "assistant": "poet"})
	w.contains(text, "no assistant named")

	other := modelAt(w.model, "openai")
	other["model"] = "verse"
	w.agent["models"].(obj)["other"] = other
	w.agent["assistants"] = obj{"poet": obj{"models": "other", "prompt": "Answer in rhyme.", "tools": []string{"read_*"}}}
	w.reconfigure("agent.json", w.agent)
	w.set("telegram", obj{"assistant": "poet"})
	w.reconfigure("connectors.json", w.connectors)
	describe := func(r modeltest.Request) string {
		return fmt.Sprint(r.Model, " ", strings.Contains(r.System, "in rhyme"), r.Has("read_file"), r.Has("write_file"))
	}
	w.awaitLog("connector stopped")
	w.awaitConnectors()
	for _, ask := range []func(){
		func() { c.askWith(obj{"message": "hi", "assistant": "poet"}) },
		func() { w.run("ask", "--assistant", "poet", "hi") },
		func() {
			w.contains(w.telegramChat(tgMember).ask(`write_file {"path":"a","content":"b"}`), "no tool named")
		},
	} {
		ask()
		equal(w, "the poet's request", describe(w.lastRequest()), "verse true true false")
		c.ask("hi")
		equal(w, "the default's request", describe(w.lastRequest()), "fake false true true")
	}
}
