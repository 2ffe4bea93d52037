// Package e2e tests the built binary against the fakes, as a user would run it.
package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
	"github.com/parley/parley/internal/store/storetest"
)

// patience bounds each wait. It is long because it only ever runs out in a failing test.
const patience = 40 * time.Second

// People of the default config.
const (
	tgOwner, tgMember, tgStranger = 1, 2, 99
	fsOwner, fsMember, fsStranger = "ou_owner", "ou_member", "ou_stranger"
)

var binary string

// helpers are the programs that this test binary can stand in for, chosen by PARLEY_TEST_HELPER.
var helpers = map[string]func(){}

func TestMain(m *testing.M) {
	if helper := helpers[os.Getenv("PARLEY_TEST_HELPER")]; helper != nil {
		helper()
		return
	}
	// Most of a test is waiting. A -parallel on the command line is parsed later, and wins.
	if err := flag.Set("test.parallel", fmt.Sprint(testsPerCore*min(runtime.GOMAXPROCS(0), 4))); err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp("", "parley-e2e")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(dir, "parley")
	build := exec.Command("go", slices.Concat([]string{"build", "-o", binary}, buildFlags, []string{"../cmd/parley"})...)
	build.Stdout, build.Stderr = os.Stdout, os.Stderr
	code := 1
	if build.Run() == nil {
		code = m.Run()
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// The race detector changes these, and is then in the binary too.
var (
	buildFlags   []string
	testsPerCore = 4
)

// obj is a piece of JSON.
type obj = map[string]any

// A world is one data directory, with fakes of everything that it talks to.
type world struct {
	*testing.T
	home, dir string
	env       []string
	// database is the URL of its PostgreSQL schema, if it has one.
	database string

	model    *modeltest.Server
	telegram *telegramtest.Server
	feishu   *feishutest.Server

	webPort, mcpPort, askPort int
	// connectors and agent are the files' content. Change them, then call save.
	connectors, agent obj

	process *exec.Cmd
	exited  chan struct{}
	log     syncBuffer
	issued  sync.Map // the tokens made for the test
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}

var portsUsed atomic.Int32

// freePort picks from below the range that the system hands out, so that no
// outgoing connection takes the port before Parley binds it.
func freePort() int {
	for {
		port := 10_000 + (os.Getpid()*997+int(portsUsed.Add(1)))%20_000
		if l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port)); err == nil && l.Close() == nil {
			return port
		}
	}
}

// newWorld makes a parallel test's world: both bots, all three ports and the
// fake model are configured, and nothing is saved or started yet. At the end it
// fails the test if a fake refused a request or a secret leaked.
func newWorld(t *testing.T) *world {
	t.Parallel()
	w := &world{T: t, home: t.TempDir(), model: modeltest.New(), telegram: telegramtest.New(4242), feishu: feishutest.New("cli_test"),
		webPort: freePort(), mcpPort: freePort(), askPort: freePort()}
	w.dir = filepath.Join(w.home, "data")
	// By default the race detector holds each process for a second as it exits.
	w.env = []string{"PATH=/usr/bin:/bin", "HOME=" + w.home, "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	if storetest.HasPostgres() {
		w.useDatabase(storetest.NewDatabase(t))
	}
	w.connectors = obj{
		"web": obj{"port": w.webPort}, "mcp": obj{"port": w.mcpPort}, "mcpAsk": obj{"enabled": true, "port": w.askPort},
		"telegram": obj{"botToken": w.telegram.Token, "apiUrl": w.telegram.URL, "owners": []int{tgOwner}, "allowFrom": []int{tgMember}, "pacing": false},
		"feishu": obj{"appId": w.feishu.AppID, "appSecret": feishutest.AppSecret, "domain": w.feishu.URL,
			"owners": []string{fsOwner}, "allowFrom": []string{fsMember}, "pacing": false},
	}
	w.agent = obj{"models": obj{"main": modelAt(w.model, "openai")}}
	t.Cleanup(func() {
		w.kill()
		w.checkAftermath()
		w.model.Close()
		w.telegram.Close()
		w.feishu.Close()
		if t.Failed() {
			t.Logf("Parley's log:\n%s", w.log.String())
		}
	})
	return w
}

func modelAt(fake *modeltest.Server, provider string) obj {
	base := fake.URL + "/v1"
	if provider == "anthropic" || provider == "agent-sdk" {
		base = fake.URL
	}
	return obj{"provider": provider, "baseUrl": base, "apiKey": modeltest.Key, "model": "fake"}
}

// secrets are what no output may hold. The fakes put CanaryToken in each token they issue.
func (w *world) secrets() []string {
	secrets := []string{"CanaryToken", feishutest.AppSecret, feishutest.VerificationToken, modeltest.Key}
	for token := range w.issued.Range {
		secrets = append(secrets, token.(string))
	}
	return secrets
}

func (w *world) checkAftermath() {
	texts := map[string]string{"the log": w.log.String()}
	for i, r := range w.model.Requests() {
		if texts[fmt.Sprint("model request ", i)] = string(r.Body); r.Refused != "" {
			w.Errorf("the model refused a request: %s", r.Refused)
		}
	}
	texts["the session logs"] = w.allLogs()
	for i, m := range w.telegram.Messages(0) {
		texts[fmt.Sprint("Telegram's message ", i)] = m.Text
	}
	for i, m := range w.feishu.Messages("") {
		texts[fmt.Sprint("Feishu's message ", i)] = m.Text
	}
	canaries := append(w.secrets(), "DATA RACE", "panicked", "goroutine ")
	for where, text := range texts {
		for _, canary := range canaries {
			if strings.Contains(text, canary) {
				w.Errorf("%s holds %q", where, canary)
			}
		}
	}
}

// set changes keys of one section of connectors.json.
func (w *world) set(section string, keys obj) { maps.Copy(w.connectors[section].(obj), keys) }

// write saves and syncs a file below the data directory. Anything but a string becomes JSON.
func (w *world) write(name string, content any) {
	w.Helper()
	text, ok := content.(string)
	if !ok {
		text = toJSON(content)
	}
	path := filepath.Join(w.dir, name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o700))
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	w.must(err)
	_, err = f.WriteString(text)
	w.must(errors.Join(err, f.Sync(), f.Close()))
}

// read returns a file below the data directory, or "" if there is none.
func (w *world) read(name string) string {
	if log, isLog := strings.CutPrefix(name, "sessions/"); isLog && w.database != "" {
		return w.readLogRows(strings.TrimSuffix(log, ".jsonl"))
	}
	data, _ := os.ReadFile(filepath.Join(w.dir, name))
	return string(data)
}

func (w *world) save() {
	w.write("config/connectors.json", w.connectors)
	w.write("config/agent.json", w.agent)
}

// reconfigure writes a config file while Parley runs, and waits until it is applied.
func (w *world) reconfigure(file string, content any) {
	w.Helper()
	applied := func() int { return strings.Count(w.log.String(), `"config applied" file=`+file) }
	before := applied()
	w.write("config/"+file, content)
	w.eventually(file+" to be applied", func() bool { return applied() > before })
}

func toJSON(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) eventually(what string, done func() bool) {
	w.Helper()
	w.poll(10*time.Millisecond, what, done)
}

func (w *world) poll(pause time.Duration, what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(pause) {
		if time.Now().After(deadline) {
			w.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (w *world) awaitLog(text string) {
	w.Helper()
	w.eventually("the log to say "+text, func() bool { return strings.Contains(w.log.String(), text) })
}

// contains fails the test unless got holds each of the wanted texts.
func (w *world) contains(got string, wanted ...string) {
	w.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			w.Fatalf("%q is not in:\n%s", want, got)
		}
	}
}

// lacks fails the test if got holds any of the unwanted texts.
func (w *world) lacks(got string, unwanted ...string) {
	w.Helper()
	for _, text := range unwanted {
		if strings.Contains(got, text) {
			w.Fatalf("%q is in:\n%s", text, got)
		}
	}
}

func equal[T comparable](w *world, what string, got, want T) {
	w.Helper()
	if got != want {
		w.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (w *world) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, binary, append([]string{"--data", w.dir}, args...)...)
	cmd.Env, cmd.Dir = w.env, w.home
	return cmd
}

// start saves the config, starts the server and waits until every connector runs.
func (w *world) start() *world {
	w.Helper()
	w.save()
	w.launch()
	w.awaitConnectors()
	return w
}

func (w *world) launch() {
	w.Helper()
	started := strings.Count(w.log.String(), "Next:")
	w.spawn()
	w.eventually("the server to start", func() bool { return strings.Count(w.log.String(), "Next:") > started })
}

func (w *world) spawn() {
	w.Helper()
	process, exited := w.command(context.Background(), "serve"), make(chan struct{})
	process.Stdout, process.Stderr, process.WaitDelay = &w.log, &w.log, time.Second
	w.must(process.Start())
	w.process, w.exited = process, exited
	go func() {
		defer close(exited)
		_ = process.Wait()
	}()
}

func (w *world) awaitConnectors() {
	w.Helper()
	w.eventually("the connectors to run", func() bool {
		status := w.run("status", "--json")
		return !strings.Contains(status, `"starting"`) && !strings.Contains(status, `"failing"`)
	})
}

// kill is kill -9.
func (w *world) kill() {
	if w.process != nil {
		_ = w.process.Process.Kill()
		<-w.exited
	}
}

// stop sends SIGTERM and waits for a clean exit.
func (w *world) stop() {
	w.Helper()
	w.must(w.process.Process.Signal(syscall.SIGTERM))
	w.awaitExit()
	equal(w, "exit code", w.process.ProcessState.ExitCode(), 0)
}

func (w *world) awaitExit() {
	w.Helper()
	select {
	case <-w.exited:
	case <-time.After(patience):
		w.Fatal("the server did not exit")
	}
}

// try runs a command with the given stdin.
func (w *world) try(stdin string, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(w.Context(), 3*patience)
	defer cancel()
	var out, errs bytes.Buffer
	cmd := w.command(ctx, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &out, &errs
	err = cmd.Run()
	return strings.TrimSpace(out.String()), errs.String(), err
}

// run runs a command that must work, and returns its stdout.
func (w *world) run(args ...string) string {
	w.Helper()
	stdout, stderr, err := w.try("", args...)
	if err != nil {
		w.Fatalf("parley %v: %v\n%s\n%s", args, err, stdout, stderr)
	}
	return stdout
}

// fails runs a command that must fail, and returns its stderr.
func (w *world) fails(args ...string) string {
	w.Helper()
	stdout, stderr, err := w.try("", args...)
	if err == nil {
		w.Fatalf("parley %v worked: %s", args, stdout)
	}
	return stderr
}

// lastRequest returns what the model was last sent.
func (w *world) lastRequest() modeltest.Request {
	w.Helper()
	requests := w.model.Requests()
	if len(requests) == 0 {
		w.Fatal("the model was never called")
	}
	return requests[len(requests)-1]
}

// hold makes the model stall halfway through answering messages that contain
// "slow", until release is called.
func (w *world) hold() (release func()) {
	gate := make(chan struct{})
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Echo(r)
		if strings.Contains(r.Said(), "slow") && len(reply.Calls) == 0 {
			reply.Hold = gate
		}
		return reply
	})
	return sync.OnceFunc(func() { close(gate) })
}

// awaitRequests waits until the model has had n requests.
func (w *world) awaitRequests(n int) {
	w.Helper()
	w.eventually(fmt.Sprint(n, " model requests"), func() bool { return len(w.model.Requests()) >= n })
}

// awaitLogged waits until a log holds a text. The model may get a message before that.
func (w *world) awaitLogged(text string) {
	w.Helper()
	w.eventually(text+" to be logged", func() bool { return strings.Contains(w.allLogs(), text) })
}
