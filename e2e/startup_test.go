package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
)

// The only test that binds the default ports. It does not mind if they are taken.
func TestFirstStartNeedsOnlyTheEnvironment(t *testing.T) {
	w := newWorld(t)
	w.env = append(w.env, "OPENAI_API_KEY="+modeltest.Key, "OPENAI_BASE_URL="+w.model.URL+"/v1", "PARLEY_MODEL=from-env",
		"TELEGRAM_BOT_TOKEN="+w.telegram.Token, "TELEGRAM_API_URL="+w.telegram.URL,
		"FEISHU_APP_ID="+w.feishu.AppID, "FEISHU_APP_SECRET="+feishutest.AppSecret, "FEISHU_DOMAIN="+w.feishu.URL)
	w.launch()
	w.awaitLog("token create")
	w.contains(w.log.String(), w.dir, "openai from-env", "feishu:cli_test, telegram:4242", "http://127.0.0.1:3001/mcp", "http://127.0.0.1:3002", "MCP Ask  off")
	code := regexp.MustCompile(`private chat: (\w+)`).FindStringSubmatch(w.log.String())[1]
	owner := w.telegramChat(5)
	w.contains(owner.ask(code), "role owner")
	w.contains(owner.ask(`write_file {"path":"a/b","content":"c"}`), "Wrote 1 bytes")
	equal(w, "model", w.lastRequest().Model, "from-env")
	w.contains(w.feishuChat(fsStranger).ask("hi"), "pairing code")
	w.lacks(w.log.String(), "connector stopped")

	for _, name := range []string{"connectors", "agent", "tools", "mcp"} {
		w.contains(w.read("config/"+name+".json"), "// ")
	}
	w.must(filepath.Walk(w.dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has the mode %v", path, info.Mode())
		}
		return err
	}))
	w.stop()
	w.launch()
	equal(w, "answer", owner.ask("again"), "echo: again")
	equal(w, "owner codes", strings.Count(w.log.String(), "one-time code"), 1)
}

func TestSecondServerIsRefused(t *testing.T) {
	w := newWorld(t).start()
	w.contains(w.fails("serve"), w.dir, "in use by another Parley")
	equal(w, "answer", w.run("ask", "hi"), "echo: hi")
}

func TestBrokenConfigStopsTheStart(t *testing.T) {
	w := newWorld(t)
	w.write("config/connectors.json", "{\n  \"mcpask\": {}\n}")
	w.contains(w.fails("serve"), "connectors.json: line 2, column 3", `did you mean "mcpAsk"`)
}

func TestSignalDrains(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	w.start()
	for _, c := range w.memberChats() {
		c.say("slow")
	}
	w.awaitRequests(2)
	w.must(w.process.Process.Signal(syscall.SIGTERM))
	w.awaitLog("connector stopped")
	release()
	w.awaitExit()
	equal(w, "exit code", w.process.ProcessState.ExitCode(), 0)
	for _, c := range w.memberChats() {
		equal(w, "answers", fmt.Sprint(c.heard()), "[echo: slow]")
	}
}

// Four shutdowns in one turn also show that a shutdown does not count as a crash.
func TestDrainIsBounded(t *testing.T) {
	w := newWorld(t)
	w.agent["limits"] = obj{"drainSeconds": 0}
	release := w.hold()
	w.start().telegramChat(tgMember).say("slow")
	for i := 1; i <= 4; i++ {
		w.awaitRequests(i)
		w.stop()
		w.launch()
	}
	release()
	w.telegramChat(tgMember).await("echo: slow")
}

// The second signal races the handling of the first, so it follows as closely as it can, several times over.
func TestSecondSignalStopsAtOnce(t *testing.T) {
	t.Parallel()
	for round := range 6 {
		t.Run(fmt.Sprint(round), func(t *testing.T) {
			w := newWorld(t)
			w.agent["limits"] = obj{"drainSeconds": 3600}
			release := w.hold()
			w.start().telegramChat(tgMember).say("slow")
			w.awaitRequests(1)
			w.must(w.process.Process.Signal(syscall.SIGTERM))
			w.poll(20*time.Microsecond, "the stop to begin", func() bool { return strings.Contains(w.log.String(), "a second signal stops at once") })
			w.must(w.process.Process.Signal(syscall.SIGTERM))
			w.awaitExit()
			release()
			w.start().telegramChat(tgMember).await("echo: slow")
		})
	}
}

func TestCommandsShareADirectoryWithNoServer(t *testing.T) {
	w := newWorld(t)
	w.save()
	var commands sync.WaitGroup
	for i := range 6 {
		commands.Go(func() {
			for j := range 10 {
				message := fmt.Sprint("m", i, j)
				if stdout, stderr, err := w.try("", "ask", message); err != nil || stdout != "echo: "+message {
					t.Errorf("ask %s: %v\n%s\n%s", message, err, stdout, stderr)
				}
			}
		})
	}
	commands.Wait()
}

func TestTokensArePrintedAloneAndStoredHashed(t *testing.T) {
	w := newWorld(t)
	token, stderr, err := w.try("", "token", "create", "ci")
	w.must(err)
	equal(w, "words on stdout", len(strings.Fields(token)), 1)
	w.contains(stderr, w.dir)
	w.contains(w.run("token", "list", "--json"), `"ci"`, `"member"`)
	w.contains(w.fails("token", "create", "ci"), "exists")
	w.contains(w.fails("token", "create", "x", "--role", "admin"), "not a role")
	w.lacks(w.read("parley.db")+w.read("parley.db-wal"), token)
	equal(w, "answer", w.start().connect(w.askPort, token, stateless, nil).ask("hi"), "echo: hi")
}

func TestDataDirectoryIsChosenInOrder(t *testing.T) {
	w := newWorld(t)
	chosen := func(env ...string) string {
		cmd := w.command(t.Context(), "ask", "hi")
		cmd.Args, cmd.Env = append(cmd.Args[:1], cmd.Args[3:]...), append(env, w.env...) // without --data
		out, err := cmd.CombinedOutput()
		w.must(err)
		return string(out)
	}
	w.contains(chosen(), filepath.Join(w.home, ".parley")+"\n")
	w.must(os.MkdirAll(filepath.Join(w.dir, "config"), 0o700))
	w.contains(chosen(), w.dir+"\n")
	long := filepath.Join(w.home, strings.Repeat("数据 #?%", 12)) // too long for a socket's path
	w.contains(chosen("PARLEY_DATA="+long), long+"\n")
}
