package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// treeOf describes everything below a folder: names, modes, contents and links.
func (w *world) treeOf(dir string) (tree string) {
	w.Helper()
	w.must(filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		stat, err := e.Info()
		if err != nil {
			return err
		}
		content, _ := os.Readlink(path)
		if stat.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		tree += fmt.Sprintf("%q %v %q\n", strings.TrimPrefix(path, dir), stat.Mode(), content)
		return nil
	}))
	return tree
}

// probeWeb gets a path of the web port.
func (w *world) probeWeb(path, token string) (status int, body string) {
	w.Helper()
	client := http.DefaultClient
	if token != "" {
		client = &http.Client{Transport: bearer(token)}
	}
	resp, err := client.Get(fmt.Sprintf("http://127.0.0.1:%d%s", w.webPort, path))
	w.must(err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	w.must(err)
	return resp.StatusCode, string(data)
}

func TestBackupUnderTrafficRestoresWhole(t *testing.T) {
	w := newWorld(t).onFiles()
	w.write("secret.key", "the-key-of-this-test\n")
	w.write("config/tools.json", "// the operator's comment\n{}")
	w.write("skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nSay hello.")
	w.start()
	token := w.token("alice", "member")
	alice := w.connect(w.askPort, token, stateless, nil)
	alice.ask(`write_file {"path":"plan.txt","content":"sail at dawn"}`)
	alice.ask(`memory_save {"text":"Alice keeps a heron"}`)
	w.telegramChat(tgMember).ask("before the backup")

	plans, _ := filepath.Glob(filepath.Join(w.dir, "workspaces", "*", "plan.txt"))
	equal(w, "workspaces with the plan", len(plans), 1)
	workspace, err := filepath.Rel(w.dir, filepath.Dir(plans[0]))
	w.must(err)
	w.must(os.Symlink("plan.txt", filepath.Join(w.dir, workspace, "near")))
	w.must(os.Symlink("../../secret.key", filepath.Join(w.dir, workspace, "far")))
	w.must(os.Symlink("nowhere", filepath.Join(w.dir, workspace, "broken")))
	w.must(os.Mkdir(filepath.Join(w.dir, workspace, "empty"), 0o700))
	w.must(os.WriteFile(filepath.Join(w.dir, workspace, "run.sh"), []byte("echo hi"), 0o700))
	w.write("workspaces/.DS_Store", "left by a file manager")
	// As unzip names a folder from a Chinese Windows; macOS has no such names.
	if gbk := filepath.Join(workspace, "\xb1\xa8\xb8\xe6"); os.Mkdir(filepath.Join(w.dir, gbk), 0o700) == nil {
		w.write(filepath.Join(gbk, "report.txt"), "a report")
	}

	var (
		talkers  sync.WaitGroup
		quiet    atomic.Bool
		answered [4]atomic.Int32
	)
	hush := func() { quiet.Store(true); talkers.Wait() }
	defer hush()
	for i := range answered {
		talkers.Go(func() {
			for n := 0; !quiet.Load(); n++ {
				result, err := alice.session.CallTool(w.Context(), &mcp.CallToolParams{Name: "askWithSession",
					Arguments: obj{"sessionId": fmt.Sprint("busy", i), "message": fmt.Sprintf("traffic %d.", n)}})
				if err != nil || result.IsError {
					w.Errorf("a turn beside the backup failed: %v %s", err, toJSON(result))
					return
				}
				answered[i].Add(1)
			}
		})
	}
	var before [len(answered)]int
	for i := range answered {
		w.eventually("traffic", func() bool { before[i] = int(answered[i].Load()); return before[i] >= 3 })
	}
	archive := filepath.Join(w.home, "backup.tar.gz")
	equal(w, "stdout", w.run("backup", archive), archive)
	hush()
	w.stop()
	stat, err := os.Stat(archive)
	w.must(err)
	equal(w, "the archive's mode", stat.Mode(), 0o600)

	original := w.dir
	w.dir = filepath.Join(w.home, "restored")
	w.run("restore", archive)
	for _, part := range []string{"config", "skills", "secret.key", workspace, "workspaces/.DS_Store"} {
		equal(w, part, w.treeOf(filepath.Join(w.dir, part)), w.treeOf(filepath.Join(original, part)))
	}
	w.launch()
	w.awaitConnectors()
	alice = w.connect(w.askPort, token, stateless, nil)
	w.contains(alice.ask(`read_file {"path":"plan.txt"}`), "sail at dawn")
	w.contains(alice.askWith(obj{"sessionId": "new", "message": `memory_search {"query":"heron"}`}).Text, "Alice keeps a heron")
	for i, turns := range before {
		session := fmt.Sprint("busy", i)
		w.contains(alice.askWith(obj{"sessionId": session, "message": "still there?"}).Text, "still there?")
		history := alice.text("getSessionHistory", obj{"sessionId": session, "limit": 1000})
		for n := range turns {
			equal(w, fmt.Sprintf("question and answer %d of %s", n, session), strings.Count(history, fmt.Sprintf("traffic %d.", n)), 2)
		}
	}
	w.telegramChat(tgMember).ask("after the restore")
	w.contains(string(w.lastRequest().Body), "before the backup", "after the restore")
}

func TestRefusedRestoreChangesNothing(t *testing.T) {
	w := newWorld(t).onFiles()
	w.save()
	w.write("secret.key", "the-first-key\n")
	w.run("ask", "hello there", "--session", "kept")
	archive := filepath.Join(w.home, "backup.tar.gz")
	w.run("backup", archive) // with no server
	whole, err := os.ReadFile(archive)
	w.must(err)

	before := w.treeOf(w.dir)
	w.contains(w.fails("restore", archive), w.dir, "is not empty")
	equal(w, "a directory in use", w.treeOf(w.dir), before)

	w.dir = filepath.Join(w.home, "other")
	w.write("secret.key", "another-key\n")
	before = w.treeOf(w.dir)
	w.contains(w.fails("restore", archive), "is not empty", "secret.key")
	equal(w, "a directory with no database", w.treeOf(w.dir), before)

	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 0xff
	empty := filepath.Join(w.home, "empty")
	w.must(os.Mkdir(empty, 0o700))
	before = w.treeOf(w.home)
	for name, bad := range map[string][]byte{"nothing": nil, "text": []byte("not an archive at all"), "half": whole[:len(whole)/2],
		"all but a byte": whole[:len(whole)-1], "a flipped byte": flipped} {
		for _, w.dir = range []string{empty, filepath.Join(w.home, "new")} {
			_, stderr, err := w.try(string(bad), "restore", "-")
			equal(w, name+" is refused", err != nil, true)
			w.contains(stderr, "not a whole Parley backup")
			equal(w, "the folders after "+name, w.treeOf(w.home), before)
		}
	}

	w.dir = empty
	_, _, err = w.try(string(whole), "restore", "-")
	w.must(err)
	w.contains(w.run("sessions", "show", "kept"), "hello there")
}

func TestRefusedBackupSparesTheLastOne(t *testing.T) {
	w := newWorld(t).onFiles()
	archive := filepath.Join(w.home, "backup.tar.gz")
	w.must(os.WriteFile(archive, []byte("last night's"), 0o600))
	before := w.treeOf(w.home)
	w.contains(w.fails("backup", archive), w.dir, "nothing to back up")
	equal(w, "the home folder", w.treeOf(w.home), before)
	w.save()
	w.contains(w.fails("backup", w.home), "is not a file")
}

func TestHealthFollowsTheConnectors(t *testing.T) {
	w := newWorld(t).start()
	status := func(path string) int { code, _ := w.probeWeb(path, ""); return code }
	equal(w, "/healthz", status("/healthz"), http.StatusOK)
	equal(w, "/readyz", status("/readyz"), http.StatusOK)

	w.set("telegram", obj{"apiUrl": fmt.Sprint("http://127.0.0.1:", freePort())})
	w.reconfigure("connectors.json", w.connectors)
	w.eventually("/readyz to fail", func() bool { return status("/readyz") == http.StatusServiceUnavailable })
	equal(w, "/healthz with a bot down", status("/healthz"), http.StatusOK)
	_, metrics := w.probeWeb("/metrics", w.token("prometheus", "guest"))
	w.contains(metrics, `parley_connector_up{connector="telegram:4242"} 0`, `parley_connector_up{connector="feishu:cli_test"} 1`)

	w.set("telegram", obj{"apiUrl": w.telegram.URL})
	w.reconfigure("connectors.json", w.connectors)
	w.eventually("/readyz to recover", func() bool { return status("/readyz") == http.StatusOK })
}

func TestMetricsCountWorkAndNameNobody(t *testing.T) {
	w := newWorld(t).start()
	token := w.token("prometheus", "guest")
	for _, wrong := range []string{"", "not-a-token"} {
		status, body := w.probeWeb("/metrics", wrong)
		equal(w, "status with the token "+wrong, status, http.StatusUnauthorized)
		w.lacks(body, "parley_turns")
	}
	var metrics string
	await := func(lines ...string) {
		w.Helper()
		for _, line := range lines {
			w.eventually(line, func() bool { _, metrics = w.probeWeb("/metrics", token); return strings.Contains(metrics, line+"\n") })
		}
	}
	defer func() {
		if t.Failed() {
			t.Log(metrics)
		}
	}()

	release := w.hold()
	defer release()
	alice := w.asker("alice", "member")
	alice.askWith(obj{"sessionId": "s", "message": "slow", "waitSeconds": 1})
	w.awaitRequests(1)
	alice.askWith(obj{"sessionId": "s", "message": "behind it", "waitSeconds": 1})
	await("parley_turns_running 1", "parley_queue_depth 1")
	release()
	alice.ask(`write_file {"path":"a.txt","content":"x"}`)
	w.feishuChat(fsMember).ask("hello")
	w.toolClient("bob", "member").call("made_up_by_bob", nil)
	await("parley_turns_running 0", "parley_queue_depth 0",
		`parley_turns_total{channel="mcp-ask",status="done"} 3`, `parley_turns_total{channel="feishu",status="done"} 1`,
		`parley_turn_duration_seconds_count{channel="mcp-ask"} 3`, `parley_tool_calls_total{outcome="ok",tool="write_file"} 1`)
	for _, kind := range []string{"input", "output"} {
		equal(w, kind+" tokens are counted", regexp.MustCompile(`parley_tokens_total\{kind="`+kind+`",model="main"\} [1-9]`).MatchString(metrics), true)
	}

	w.lacks(metrics, append(w.secrets(), "alice", "bob", fsMember)...)
	labels := map[string]bool{}
	for line := range strings.Lines(metrics) {
		for _, match := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(line, -1) {
			if strings.HasPrefix(line, "parley_") {
				labels[match[1]] = true
			}
		}
	}
	equal(w, "labels", strings.Join(slices.Sorted(maps.Keys(labels)), " "), "channel connector kind le model outcome status tool")

	w.run("token", "revoke", "prometheus")
	status, _ := w.probeWeb("/metrics", token)
	equal(w, "status with a revoked token", status, http.StatusUnauthorized)
}

func TestJSONLogsHaveTurnIDsAndNoBodies(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "PARLEY_LOG_FORMAT=json", "PARLEY_LOG_LEVEL=debug")
	w.start()
	for _, c := range w.memberChats() {
		w.contains(c.ask("a private remark"), "a private remark")
	}
	w.asker("alice", "member").ask(`write_file {"path":"a.txt","content":"a private file"}`)
	w.stop()

	turns := map[string]bool{}
	for line := range strings.Lines(w.log.String()) {
		var entry struct{ Time, Level, Msg, Turn string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Time == "" || entry.Level == "" || entry.Msg == "" {
			w.Fatalf("not a JSON log line (%v): %s", err, line)
		}
		if entry.Msg == "turn ended" && entry.Turn != "" {
			turns[entry.Turn] = true
		}
	}
	equal(w, "turn ids", len(turns), 3)
	w.lacks(w.log.String(), "private remark", "private file")
}

func TestShellCompletion(t *testing.T) {
	w := newWorld(t)
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		w.contains(w.run("completion", shell), "__complete")
	}
	check := exec.Command("bash", "-n")
	check.Stdin = strings.NewReader(w.run("completion", "bash"))
	w.must(check.Run())
	w.contains(w.run("__complete", "ba"), "backup\t")
	w.contains(w.run("__complete", "token", ""), "create\t", "list\t", "revoke\t")
	w.contains(w.run("__complete", "serve", "--log-"), "--log-format\t", "--log-level\t")
	_, err := os.Stat(w.dir)
	equal(w, "completion leaves the data directory unmade", os.IsNotExist(err), true)
}

func TestBackupSaysWhatItLeavesOut(t *testing.T) {
	w := newWorld(t).onFiles()
	w.write("workspaces/deep/"+strings.Repeat("d/", 210)+"file", "out of reach")
	w.start()
	_, warnings, err := w.try("", "backup", filepath.Join(w.home, "backup.tar.gz"))
	w.must(err)
	w.contains(warnings, `Warning: "workspaces/deep/d/`, "is left out: it lies too deep")
}
