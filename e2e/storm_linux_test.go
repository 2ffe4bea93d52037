package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

var stormFlips = flag.Int("flips", 24, "how often TestStormLeavesNothingBehind changes connectors.json")

func TestStormLeavesNothingBehind(t *testing.T) {
	w := newWorld(t)
	tr := newTraffic(w)
	w.mainModel()["stallSeconds"] = 1
	w.start()
	tr.flow(time.Second)
	tr.awaitAnswers()
	calm := tr.lastBreath(nil)

	w.start()
	drops := tr.storm()
	tr.awaitAnswers()
	after := tr.lastBreath(calm.descriptors)
	w.contains(w.log.String(), "a model call failed", "a send failed")
	t.Logf("calm: %v\nafter: %v", calm.sizes(), after.sizes())
	for origin, n := range after.goroutines {
		if n > calm.goroutines[origin] {
			t.Errorf("%d goroutines come from %s, against %d before", n, origin, calm.goroutines[origin])
		}
	}

	sum := tr.check()
	t.Logf("seed %d, %d flips: %+v", *trafficSeed, *stormFlips, sum)
	equal(w, "jobs answered, or stopped with a word", sum.Answered+sum.StoppedByDisk, sum.Jobs)
	equal(w, "only a cut connection repeats a Telegram part", sum.RepeatedTelegramParts <= drops*streamsPerChannel, true)
}

// storm sends jobs while everything around the server fails, and then mends it
// all. It returns how often Telegram's connections were cut.
func (tr *traffic) storm() (drops int) {
	tr.stormy.Store(true)
	var telegramCalls, feishuCalls atomic.Int64
	tr.telegram.Intercept(func(telegramtest.Call) *telegramtest.Fault {
		return map[int64]*telegramtest.Fault{
			7:  {Reset: true},
			19: {Code: http.StatusTooManyRequests, Description: "Too Many Requests: retry after 1", RetryAfter: 1},
			31: {Code: http.StatusBadGateway, Description: "Bad Gateway"},
		}[telegramCalls.Add(1)%40]
	})
	tr.feishu.Intercept(func(feishutest.Call) *feishutest.Fault {
		return map[int64]*feishutest.Fault{
			11: {Status: http.StatusTooManyRequests, Code: 99991400, Message: "request trigger frequency limit", ResetSeconds: 1},
			29: {Status: http.StatusInternalServerError, Code: 1500, Message: "internal error"},
		}[feishuCalls.Add(1)%40]
	})
	dice := rand.New(rand.NewPCG(*trafficSeed, 2))
	for flip := range *stormFlips {
		for _, section := range []string{"telegram", "feishu"} {
			tr.set(section, obj{"enabled": dice.IntN(6) > 0, "quiet": dice.IntN(2) == 0})
		}
		tr.set("mcpAsk", obj{"enabled": dice.IntN(6) > 0, "description": fmt.Sprint("flip ", flip)})
		tr.set("mcp", obj{"enabled": dice.IntN(2) == 0})
		tr.set("web", obj{"enabled": dice.IntN(2) == 0})
		tr.reconfigure("connectors.json", tr.connectors)
		tr.flow(time.Duration(dice.IntN(400)) * time.Millisecond)
		switch flip % 12 {
		case 2:
			tr.feishu.DropSockets()
		case 4:
			tr.dropConnections()
			drops++
		case 6:
			tr.feishu.RevokeTokens()
		case 9:
			tr.fillDisk(time.Duration(dice.IntN(600)) * time.Millisecond)
		}
	}
	tr.stormy.Store(false)
	tr.telegram.Intercept(nil)
	tr.feishu.Intercept(nil)
	for _, section := range []string{"telegram", "feishu", "mcpAsk", "mcp", "web"} {
		tr.set(section, obj{"enabled": true})
	}
	tr.set("mcpAsk", obj{"description": "calm"})
	tr.reconfigure("connectors.json", tr.connectors)
	return drops
}

func (tr *traffic) dropConnections() {
	tr.telegram.DropConnections()
	tr.feishu.DropConnections()
	tr.model.DropConnections()
}

// fillDisk sends jobs while no write works. Feishu sends each refused event
// again by its own clock, so those may be passed by later ones.
func (tr *traffic) fillDisk(d time.Duration) {
	tr.limitFiles(1)
	tr.flow(d)
	tr.limitFiles(unix.RLIM_INFINITY)
	for _, s := range tr.streams {
		for _, job := range s.sent[max(0, len(s.sent)-maxUnanswered):] {
			s.refused[job] = s.channel == "feishu"
		}
	}
}

// A footprint is what an idle server holds.
type footprint struct {
	// goroutines are counted by the function that started them, and descriptors by what they are open on.
	goroutines, descriptors map[string]int
}

func (f footprint) sizes() string {
	total := func(counts map[string]int) (sum int) {
		for n := range maps.Values(counts) {
			sum += n
		}
		return sum
	}
	return fmt.Sprintf("%d goroutines, %d descriptors, no child", total(f.goroutines), total(f.descriptors))
}

var (
	createdBy   = regexp.MustCompile(`(?m)^created by (\S+)`)
	inodeSuffix = regexp.MustCompile(`:\[\d+\]$`)
)

// lastBreath waits until the server is idle, has no child and holds no more
// descriptors than given. It then ends it with SIGQUIT, which names its goroutines.
func (tr *traffic) lastBreath(most map[string]int) (f footprint) {
	tr.Helper()
	pid := tr.process.Process.Pid
	tr.eventually("the children to end", func() bool { return childrenOfPid(pid) == 0 })
	tr.awaitConnectors()
	tr.eventually("one Feishu socket", func() bool { return tr.feishu.Sockets() == 1 })
	// Pooled connections would take a minute to expire. A leaked one stays open on the server's side.
	polls := len(tr.telegram.Calls("getUpdates"))
	tr.dropConnections()
	tr.eventually("a new poll", func() bool { return len(tr.telegram.Calls("getUpdates")) > polls })
	for deadline, steady := time.Now().Add(2*patience), 0; steady < 20; time.Sleep(50 * time.Millisecond) {
		now := descriptorsOfPid(pid)
		if steady++; !maps.Equal(now, f.descriptors) {
			steady = 0
		}
		for target, n := range now {
			if most != nil && n > most[target] {
				steady = 0
			}
		}
		if f.descriptors = now; time.Now().After(deadline) {
			tr.Errorf("the descriptors are %v, against %v before", now, most)
			break
		}
	}
	// A writer and two readers each hold the file and its WAL, and share the index. When one is
	// replaced, SQLite may keep its descriptor of the file for reuse, since closing it would drop the others' locks.
	const connections = 3
	held := descriptorTargets(pid, "parley.db")
	if len(descriptorTargets(pid, "parley.db-wal")) > connections || len(held) > 3*connections+1 {
		tr.Errorf("the database's descriptors exceed its pool: %v", held)
	}

	before := len(tr.log.String())
	tr.must(tr.process.Process.Signal(syscall.SIGQUIT))
	tr.awaitExit()
	dump := tr.log.String()[before:]
	tr.log.buf.Truncate(before) // the aftermath check would take the dump for a panic
	f.goroutines = map[string]int{}
	for _, match := range createdBy.FindAllStringSubmatch(dump, -1) {
		if origin := match[1]; !strings.HasPrefix(origin, "runtime.") {
			f.goroutines[origin]++
		}
	}
	equal(tr.world, "the dump names goroutines", len(f.goroutines) > 0, true)
	return f
}

func descriptorTargets(pid int, containing string) (targets []string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil && strings.Contains(target, containing) {
			targets = append(targets, target)
		}
	}
	return targets
}

func descriptorsOfPid(pid int) map[string]int {
	counts := map[string]int{}
	for _, target := range descriptorTargets(pid, "") {
		if !strings.Contains(target, "parley.db") {
			counts[inodeSuffix.ReplaceAllString(target, "")]++
		}
	}
	return counts
}

// childrenOfPid counts zombies too.
func childrenOfPid(pid int) (n int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, path := range paths {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", pid)) {
			n++
		}
	}
	return n
}
