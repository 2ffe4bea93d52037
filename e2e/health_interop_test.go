//go:build interop

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// fillDisk leaves no room beside the data directory.
func (w *world) fillDisk() {
	f, err := os.OpenFile(filepath.Join(w.dir, "..", "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.must(err)
	defer f.Close()
	for _, size := range []int{1 << 20, 4096, 1} {
		for block := make([]byte, size); err == nil; {
			_, err = f.Write(block)
		}
		err = nil
		_ = f.Sync() // the disk is full either way
	}
}

func TestInteropAFullDiskLetsAccessAndDataBeTakenAway(t *testing.T) {
	isolated(t, func(w *world) {
		w.useDisk()
		w.start()
		first, second := w.token("first", "guest"), w.token("second", "guest")
		third := w.token("third", "guest")
		w.telegramChat(tgMember).ask("hello")
		w.feishuChat(fsMember).ask("hello")
		w.run("ask", "hello", "--session", "gone")
		w.stop() // which leaves the write-ahead log no room of its own
		console := w.start().operatorVisit()
		w.fillDisk()
		w.eventually("the database to run out of room", func() bool {
			_, _, err := w.try("", "ask", strings.Repeat("long ", 10_000))
			return err != nil
		})
		for _, command := range [][]string{{"token", "revoke", "first"}, {"sessions", "delete", "gone"}, {"forget", "telegram:2"}} {
			w.fillDisk()
			w.run(command...)
		}
		w.fillDisk()
		console.post(200, "/people", "action", "revoke", "id", "third")
		equal(w, "a revoked token works", w.tokenWorks(first) || w.tokenWorks(third), false)
		equal(w, "the logs", w.read(memberLog)+w.read("sessions/cli__gone.jsonl"), "")

		w.stop()
		for _, command := range [][]string{{"token", "list"}, {"token", "revoke", "second"}, {"forget", "feishu:cli_test:" + fsMember}} {
			w.fillDisk()
			w.run(command...)
		}
		w.remove("../filler")
		equal(w, "a token revoked with no server works", w.start().tokenWorks(second), false)
	})
}

const alertCases = `rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'parley_model_failing_seconds{model="main",cause="no credit"}', values: 0+60x10 }
      - { series: 'parley_model_failed_calls{model="main"}', values: 1+1x10 }
      - { series: 'parley_model_failing_seconds{model="unlucky",cause="refused"}', values: 0+60x10 }
      - { series: 'parley_model_failed_calls{model="unlucky"}', values: 1+0x10 }
      - { series: 'parley_outbox_stuck_seconds{connector="telegram:1",cause="off"}', values: 0+60x10 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 4m, exp_samples: [] }
      - expr: count by (alertname, cause) (ALERTS{alertstate="firing"})
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="ParleyModelFailing",cause="no credit"}', value: 1 }
          - { labels: '{alertname="ParleyRepliesStuck",cause="off"}', value: 1 }
`

func TestInteropPromtoolTakesTheRules(t *testing.T) {
	w := newWorld(t)
	promtool := w.installed("prometheus/usr/bin/promtool")
	rules, err := os.ReadFile("../deploy/alerts.yml")
	w.must(err)
	w.write("alerts.yml", string(rules))
	w.write("cases.yml", alertCases)
	for _, args := range [][]string{{"check", "rules", "alerts.yml"}, {"test", "rules", "cases.yml"}} {
		cmd := exec.Command(promtool, args...)
		cmd.Dir, cmd.Env = w.dir, w.env
		if out, err := cmd.CombinedOutput(); err != nil {
			w.Fatalf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
