package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/parley/parley/internal/store/storetest"
)

var nodeFaults = flag.Int("faults", 3, "how often TestNodesUnderRandomFaults kills, freezes or cuts off a node")

// newCluster returns a world on PostgreSQL, or skips the test.
func newCluster(t *testing.T) *world {
	if !storetest.HasPostgres() {
		t.Skip("PARLEY_TEST_DATABASE_URL names no PostgreSQL database")
	}
	w := newWorld(t)
	w.env = append(w.env, "PARLEY_WORKSPACES="+filepath.Join(w.home, "shared"), "PARLEY_SECRET_KEY=the-same-on-every-node")
	return w
}

// newNode returns another Parley with the same database and config, and a data directory and console port of its own.
func (w *world) newNode(name string) *world {
	n := &world{T: w.T, home: w.home, dir: filepath.Join(w.home, name), env: w.env, database: w.database,
		model: w.model, telegram: w.telegram, feishu: w.feishu, webPort: freePort(), mcpPort: w.mcpPort, askPort: w.askPort}
	n.write("config/connectors.json", strings.Replace(toJSON(w.connectors), fmt.Sprint(`"port":`, w.webPort), fmt.Sprint(`"port":`, n.webPort), 1))
	n.write("config/agent.json", w.agent)
	if servers := w.read("config/mcp.json"); servers != "" {
		n.write("config/mcp.json", servers)
	}
	w.Cleanup(func() {
		n.kill()
		n.checkAftermath()
		if w.Failed() {
			w.Logf("the log of %s:\n%s", name, n.log.String())
		}
	})
	return n
}

// standBy starts a node while another is at work.
func (w *world) standBy() *world {
	w.Helper()
	before := strings.Count(w.log.String(), "standing by")
	w.spawn()
	w.eventually("the node to stand by", func() bool { return strings.Count(w.log.String(), "standing by") > before })
	return w
}

// probe returns the status of a path of the console, or 0 if nothing answers.
func (w *world) probe(path string) int {
	req, err := http.NewRequestWithContext(w.Context(), http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", w.webPort, path), nil)
	w.must(err)
	req.Close = true
	resp, err := (&http.Client{Timeout: time.Second}).Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

func (w *world) awaitProbe(path string, status int) {
	w.Helper()
	w.eventually(fmt.Sprint(path, " to give ", status), func() bool { return w.probe(path) == status })
}

func (w *world) signal(s syscall.Signal) { w.must(w.process.Process.Signal(s)) }

func TestNodesHandOverWithAllTheirState(t *testing.T) {
	a := newCluster(t)
	b := a.newNode("b")
	a.start()
	b.standBy()
	b.awaitProbe("/healthz", 200)
	equal(a, "the readiness of a node that stands by", b.probe("/readyz"), 503)
	a.contains(b.fails("token", "list"), "stands by", a.dir)
	a.contains(a.newNode("idle").fails("token", "list"), "is at work", a.dir)
	a.contains(a.run("status"), a.dir+" (", "is at work", b.dir+" (", "stands by")
	a.contains(a.run("doctor"), "PostgreSQL, with")
	a.contains(a.fails("backup", "-"), "pg_dump")

	c := a.telegramChat(tgMember)
	c.ask(`write_file {"path":"list.txt","content":"apples"}`)
	token := a.token("agent", "member")
	a.mainModel()["model"] = "chosen-meanwhile"
	b.write("config/agent.json", a.agent)
	a.stop()
	b.awaitProbe("/readyz", 200)
	equal(a, "the file", c.ask(`read_file {"path":"list.txt"}`), "got: apples")
	a.contains(a.lastBody(), "Wrote 6 bytes", "chosen-meanwhile")
	equal(a, "the token's answer", b.connect(b.askPort, token, stateless, nil).ask("hi"), "echo: hi")
	a.standBy().stop()
}

func TestNodesAFrozenOneWakesToNothing(t *testing.T) {
	a := newCluster(t)
	a.set("telegram", obj{"streaming": false})
	release := a.hold()
	b := a.newNode("b")
	a.start()
	b.standBy()
	c := a.telegramChat(tgMember)
	c.say(`write_file {"path":"slow.txt","content":"x"}`)
	a.awaitRequests(2)
	a.signal(syscall.SIGSTOP)
	release() // its answer is there when it wakes
	c.await("got: Wrote 1 bytes")

	a.signal(syscall.SIGCONT)
	a.awaitLog("standing by")
	b.awaitProbe("/readyz", 200)
	c.ask("next")
	equal(a, "answers", strings.Join(c.heard(), "|"), "got: Wrote 1 bytes to slow.txt.|echo: next")
	log := a.read(memberLog)
	equal(a, "calls of the tool, and answers in the log", fmt.Sprint(strings.Count(log, `"tool_started"`), strings.Count(log, "got: Wrote")), "1 1")
}

func TestNodesAcknowledgeNothingWhileTheDatabaseIsAway(t *testing.T) {
	w := newCluster(t)
	database := w.database
	cable := storetest.NewCable(t, database)
	w.useDatabase(cable.URL)
	w.database = database
	w.start()
	c := w.telegramChat(tgMember)
	for _, awaitOutage := range []func(){func() { w.awaitProbe("/readyz", 503) }, func() { w.awaitLog("standing by") }} {
		w.eventually("all to be acknowledged", func() bool { return w.telegram.Unconfirmed() == 0 })
		before := len(c.heard())
		cable.Pull()
		c.say("meanwhile")
		awaitOutage()
		equal(w, "unacknowledged messages", w.telegram.Unconfirmed(), 1)
		cable.Plug()
		w.awaitProbe("/readyz", 200)
		w.eventually("the answer", func() bool { return len(c.heard()) > before })
		w.eventually("the outbox to empty", func() bool {
			waiting, err := storetest.Query[int64](database, `SELECT seq FROM outbox`)
			return err == nil && len(waiting) == 0
		})
	}
	equal(w, "answers", strings.Join(c.heard(), "|"), "echo: meanwhile|echo: meanwhile")
}

func TestNodesUnderRandomFaults(t *testing.T) {
	w := newCluster(t)
	database := w.database
	cable := storetest.NewCable(t, database)
	w.useDatabase(cable.URL)
	w.database = database
	tr := newTraffic(w)
	nodes := []*world{w.start(), w.newNode("b").standBy(), w.newNode("c").standBy()}
	nodeAtWork := func() *world {
		holder, err := storetest.Query[string](database, `SELECT holder FROM lease`)
		w.must(err)
		return nodes[slices.IndexFunc(nodes, func(n *world) bool { return strings.HasSuffix(holder[0], n.dir) })]
	}
	starts := func() (n int) {
		for _, node := range nodes {
			n += strings.Count(node.log.String(), "Next:")
		}
		return n
	}
	var takeovers []time.Duration
	awaitTakeover := func(before int) {
		began := time.Now()
		w.eventually("another node to start", func() bool {
			tr.flow(20 * time.Millisecond)
			return starts() > before
		})
		takeovers = append(takeovers, time.Since(began).Round(100*time.Millisecond))
	}
	draws := rand.New(rand.NewPCG(*trafficSeed, 2))
	for fault := range *nodeFaults {
		tr.flow(time.Duration(draws.Int64N(int64(2 * time.Second))))
		atWork := nodeAtWork()
		before := starts()
		switch fault % 3 {
		case 0:
			atWork.kill()
			awaitTakeover(before)
			atWork.standBy()
		case 1:
			atWork.signal(syscall.SIGSTOP)
			awaitTakeover(before)
			atWork.signal(syscall.SIGCONT)
		case 2:
			cable.LoseAnswers.Store(2)
			tr.flow(100 * time.Millisecond)
			cable.Pull()
			tr.flow(time.Duration(draws.Int64N(int64(3 * time.Second))))
			cable.Plug()
			tr.flow(300 * time.Millisecond)
		}
	}
	tr.awaitAnswers()
	last := nodeAtWork()
	for _, n := range nodes {
		if n != last {
			n.kill()
		}
	}
	last.stop()
	sum := tr.check()
	slices.Sort(takeovers)
	w.Logf("seed %d, %d faults: %+v; takeovers took %v", *trafficSeed, *nodeFaults, sum, takeovers)
	equal(w, "jobs answered or set aside", sum.Answered+sum.SetAside, sum.Jobs)
	equal(w, "tools ran", sum.Effects > 0, true)
}
