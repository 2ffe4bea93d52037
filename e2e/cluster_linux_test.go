package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/parley/parley/internal/store/storetest"
)

// newCluster returns a world on PostgreSQL, or skips the test.
func newCluster(t *testing.T) *world {
	if !storetest.HasPostgres() {
		t.Skip("PARLEY_TEST_DATABASE_URL names no PostgreSQL database")
	}
	w := newWorld(t)
	w.env = append(w.env, "PARLEY_WORKSPACES="+filepath.Join(w.home, "shared"), "PARLEY_SECRET_KEY=the-same-on-every-node")
	return w
}

// newNode returns another Parley with the same database and config, and a data directory and ports of its own.
func (w *world) newNode(name string) *world {
	n := &world{T: w.T, home: w.home, dir: filepath.Join(w.home, name), env: w.env, database: w.database,
		model: w.model, telegram: w.telegram, feishu: w.feishu, webPort: freePort(), mcpPort: freePort(), askPort: freePort()}
	connectors := toJSON(w.connectors)
	for from, to := range map[int]int{w.webPort: n.webPort, w.mcpPort: n.mcpPort, w.askPort: n.askPort} {
		connectors = strings.Replace(connectors, fmt.Sprint(`"port":`, from), fmt.Sprint(`"port": `, to), 1)
	}
	n.write("config/connectors.json", connectors)
	n.write("config/agent.json", w.agent)
	for _, file := range []string{"config/mcp.json", "config/tools.json"} {
		if content := w.read(file); content != "" {
			n.write(file, content)
		}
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

// join starts a node that newNode made.
func (w *world) join() *world {
	w.Helper()
	w.launch()
	w.awaitConnectors()
	return w
}

// twoNodes starts w, which then has the bots, and a second node.
func (w *world) twoNodes() (a, b *world) { return w.start(), w.newNode("b").join() }

// occupy gives a node a turn that lasts until release, so that new conversations go to the others.
// It must be alone or the least busy, and the model must stall on "slow".
func (w *world) occupy() {
	w.Helper()
	w.asker("occupier", "member").askWith(obj{"message": "slow", "sessionId": "occupied", "waitSeconds": 0})
	w.awaitTurnOf("mcp-ask__occupied")
}

// awaitTurnOf waits until this node has a conversation.
func (w *world) awaitTurnOf(conversation string) {
	w.Helper()
	w.eventually(w.dir+" to have "+conversation, func() bool {
		names, err := storetest.Query[string](w.database, `SELECT name FROM placements JOIN nodes ON node = epoch WHERE family = $1`, conversation)
		return err == nil && len(names) > 0 && strings.HasSuffix(names[0], w.dir)
	})
}

// at returns the same browser, sent to another node.
func (v visitor) at(node *world) visitor {
	v.world = node
	return v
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

// throughCable has the nodes reach the database by a cable that the test can pull.
func (w *world) throughCable() *storetest.Cable {
	database := w.database
	cable := storetest.NewCable(w.T, database)
	w.useDatabase(cable.URL)
	w.database = database
	return cable
}
