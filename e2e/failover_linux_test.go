package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/parley/parley/internal/store/storetest"
)

var (
	nodeFaults       = flag.Int("faults", 4, "how often TestNodesUnderRandomFaults kills, freezes, stops or cuts off a node")
	restartsDatabase = flag.Bool("restart", false, "have TestNodesUnderRandomFaults crash the server of .ci/postgres too; run it alone")
)

const memberConversation = "telegram__4242.2"

func TestNodesHandOverWhileATurnDrains(t *testing.T) {
	w := newCluster(t)
	w.set("telegram", obj{"busy": "queue", "streaming": false})
	release := w.hold()
	a, b := w.twoNodes()
	c := a.telegramChat(tgMember)
	c.ask(`write_file {"path":"list.txt","content":"apples"}`)
	c.say("slow")
	a.awaitTurnOf(memberConversation)
	a.awaitRequests(3)
	c.say(`read_file {"path":"list.txt"}`)

	a.signal(syscall.SIGTERM)
	b.awaitLog(`"connector running" connector=telegram`)
	equal(w, "another chat's answer meanwhile", a.telegramChat(tgOwner).ask("hi"), "echo: hi")
	release()
	a.awaitExit()
	c.await("got: apples")
	equal(w, "answers", strings.Join(c.heard()[1:], "|"), "echo: slow|got: apples")
	equal(w, "model calls", len(w.model.Requests()), 6)
	w.contains(b.run("status"), b.dir+" (", "scheduler, telegram:4242")
	w.lacks(b.run("status"), a.dir)
}

func TestNodesAFrozenOneWakesToNothing(t *testing.T) {
	w := newCluster(t)
	w.set("telegram", obj{"streaming": false})
	release := w.hold()
	a, _ := w.twoNodes()
	c := a.telegramChat(tgMember)
	c.say(`write_file {"path":"slow.txt","content":"x"}`)
	a.awaitRequests(2)
	a.awaitTurnOf(memberConversation)
	a.signal(syscall.SIGSTOP)
	release() // its answer is there when it wakes
	c.await("got: Wrote 1 bytes")

	a.signal(syscall.SIGCONT)
	a.eventually("it to start over", func() bool { return strings.Count(a.log.String(), "Next:") == 2 })
	c.ask("next")
	equal(a, "answers", strings.Join(c.heard(), "|"), "got: Wrote 1 bytes to slow.txt.|echo: next")
	log := a.read(memberLog)
	equal(a, "calls of the tool, and answers in the log", fmt.Sprint(strings.Count(log, `"tool_started"`), strings.Count(log, "got: Wrote")), "1 1")
}

func TestNodesAStopAndAWaitingClientOutlastTheTurnsNode(t *testing.T) {
	w := newCluster(t)
	release := w.hold()
	a, b := w.twoNodes()
	token := w.token("agent", "member")
	b.connect(b.askPort, token, stateless, nil).askWith(obj{"message": "slow", "sessionId": "s", "requestId": "r", "waitSeconds": 0})
	b.awaitTurnOf("mcp-ask__s")
	a.awaitRequests(1)
	b.signal(syscall.SIGSTOP)
	client := a.connect(a.askPort, token, stateless, nil)
	w.contains(client.ask("/stop"), "Stopped")
	b.kill()
	b.join() // under the same name, which ends its former lease
	equal(w, "the status", client.askWith(obj{"message": "", "requestId": "r"}).Status, "stopped")
	release()
}

func TestNodesAcknowledgeNothingWhileTheDatabaseIsAway(t *testing.T) {
	w := newCluster(t)
	cable := w.throughCable()
	w.start()
	c := w.telegramChat(tgMember)
	for _, awaitOutage := range []func(){func() { w.awaitProbe("/readyz", 503) }, func() { w.awaitLog("waiting for the database") }} {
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
			waiting, err := storetest.Query[int64](w.database, `SELECT seq FROM outbox`)
			return err == nil && len(waiting) == 0
		})
	}
	equal(w, "answers", strings.Join(c.heard(), "|"), "echo: meanwhile|echo: meanwhile")
}

// epoch returns that of the node's run while it serves, and else 0.
func (w *world) epoch() int64 {
	epochs, _ := storetest.Query[int64](w.database, `SELECT coalesce(max(epoch), 0) FROM nodes WHERE serving AND name LIKE '%' || $1`, w.dir)
	return append(epochs, 0)[0] // the database may be restarting
}

// awaitTakeover returns how long it took until a run was gone, and its three leases held.
func (tr *traffic) awaitTakeover(epoch int64) time.Duration {
	began := time.Now()
	tr.eventually("the takeover", func() bool {
		tr.flow(20 * time.Millisecond)
		done, err := storetest.Query[bool](tr.database, `SELECT NOT EXISTS (SELECT FROM nodes WHERE epoch = $1) AND count(*) = 3 FROM leases`, epoch)
		return err == nil && done[0]
	})
	return time.Since(began).Round(100 * time.Millisecond)
}

func (tr *traffic) disturbDatabase(cable *storetest.Cable, outage time.Duration) {
	cable.LoseAnswers.Store(2)
	tr.flow(100 * time.Millisecond)
	cable.Pull()
	tr.flow(outage)
	cable.Plug()
	tr.flow(300 * time.Millisecond)
	if *restartsDatabase {
		restart := exec.CommandContext(tr.Context(), "sh", "-c", os.Getenv("PARLEY_TEST_DATABASE_RESTART"))
		tr.must(restart.Start())
		tr.flow(300 * time.Millisecond)
		tr.must(restart.Wait())
	}
}

func TestNodesUnderRandomFaults(t *testing.T) {
	w := newCluster(t)
	cable := w.throughCable()
	tr := newTraffic(w)
	nodes := []*world{w.start(), w.newNode("b").join(), w.newNode("c").join()}
	tr.askPorts = []int{nodes[0].askPort, nodes[1].askPort, nodes[2].askPort}
	var takeovers []time.Duration
	draws := rand.New(rand.NewPCG(*trafficSeed, 2))
	for fault := range *nodeFaults {
		tr.flow(time.Duration(draws.Int64N(int64(2 * time.Second))))
		victim := nodes[draws.IntN(len(nodes))]
		w.eventually("the node to serve", func() bool { return victim.epoch() != 0 })
		switch epoch := victim.epoch(); fault % 4 {
		case 0:
			victim.kill()
			takeovers = append(takeovers, tr.awaitTakeover(epoch))
			victim.launch()
		case 1:
			victim.signal(syscall.SIGSTOP)
			takeovers = append(takeovers, tr.awaitTakeover(epoch))
			victim.signal(syscall.SIGCONT)
		case 2:
			victim.signal(syscall.SIGTERM)
			tr.awaitTakeover(epoch)
			victim.awaitExit()
			victim.launch()
		case 3:
			tr.disturbDatabase(cable, time.Duration(draws.Int64N(int64(3*time.Second))))
		}
	}
	tr.awaitAnswers()
	for _, n := range nodes {
		w.eventually("the node to serve", func() bool { return n.epoch() != 0 })
		n.stop()
	}
	sum := tr.check()
	slices.Sort(takeovers)
	w.Logf("seed %d, %d faults: %+v; takeovers took %v", *trafficSeed, *nodeFaults, sum, takeovers)
	equal(w, "jobs answered or set aside", sum.Answered+sum.SetAside, sum.Jobs)
	equal(w, "tools ran", sum.Effects > 0, true)
}
