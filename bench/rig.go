//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

const (
	maxChats = 5000
	patience = 2 * time.Minute
)

// A rig is a data directory with a Telegram bot, MCP Ask and a model, all fake but Parley.
type rig struct {
	binary, relay, dir string
	// database is empty for SQLite.
	database string
	// bare means that start runs the relay in place of Parley.
	bare     bool
	telegram *telegramtest.Server
	model    *modeltest.Server
	askURL   string
	process  *exec.Cmd
	polled   chan struct{}
	answers  [maxChats + 1]chan struct{} // by chat
	// collections, if set, gets the server's trace of its garbage collector.
	collections *os.File
}

func newRig(binary, relay, dir string) *rig {
	r := &rig{binary: binary, relay: relay, dir: dir, database: os.Getenv("PARLEY_TEST_DATABASE_URL"), telegram: telegramtest.New(1), model: modeltest.New(), polled: make(chan struct{}, 1)}
	members := make([]string, maxChats)
	for i := range members {
		members[i], r.answers[i+1] = strconv.Itoa(i+1), make(chan struct{}, 4)
	}
	r.telegram.Intercept(func(c telegramtest.Call) *telegramtest.Fault {
		signal := r.polled
		if c.Method == "sendMessage" {
			signal = r.answers[must(strconv.Atoi(c.Params.Get("chat_id")))]
		} else if c.Method != "getUpdates" {
			return nil
		}
		select {
		case signal <- struct{}{}:
		default:
		}
		return nil
	})
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	check(l.Close())
	r.askURL = "http://" + l.Addr().String() + "/mcp"
	r.write("config/connectors.json", fmt.Sprintf(`{"web": {"port": 0}, "mcp": {"port": 0}, "mcpAsk": {"enabled": true, "port": %d},
		"telegram": {"botToken": %q, "apiUrl": %q, "pacing": false, "allowFrom": [%s]}}`,
		l.Addr().(*net.TCPAddr).Port, r.telegram.Token, r.telegram.URL, strings.Join(members, ",")))
	r.write("config/agent.json", r.agentConfig(maxChats))
	return r
}

func (r *rig) agentConfig(slots int) string {
	return fmt.Sprintf(`{"models": {"main": {"baseUrl": "%s/v1", "apiKey": %q, "model": "bench"}}, "maxConcurrentTurns": %d}`, r.model.URL, modeltest.Key, slots)
}

func (r *rig) close() {
	r.signal(syscall.SIGKILL)
	r.telegram.Close()
	r.model.Close()
}

func (r *rig) write(name, content string) {
	path := filepath.Join(r.dir, name)
	check(os.MkdirAll(filepath.Dir(path), 0o700))
	check(os.WriteFile(path, []byte(content), 0o600))
}

func (r *rig) command(args ...string) *exec.Cmd {
	cmd := exec.Command(r.binary, append(args, "--data", r.dir)...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "HOME=" + r.dir, "PARLEY_DATABASE_URL=" + r.database}
	return cmd
}

func await(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	case <-time.After(patience):
		return false
	}
}

// start returns the time to the first poll.
func (r *rig) start() time.Duration {
	select {
	case <-r.polled:
	default:
	}
	r.process = r.command("serve")
	if r.collections != nil {
		r.process.Env = append(r.process.Env, "GODEBUG=gctrace=1")
		r.process.Stderr = r.collections
	}
	if r.bare {
		r.process = exec.Command(r.relay, r.telegram.URL+"/bot"+r.telegram.Token, r.model.URL+"/v1", modeltest.Key, filepath.Join(r.dir, "journal"))
		r.process.Env, r.process.Stderr = []string{}, os.Stderr
	}
	return timed(func() {
		check(r.process.Start())
		if !await(r.polled) {
			check(errors.New("the server never polled"))
		}
	})
}

// besideRelay measures the relay and then Parley, which it leaves running.
func (r *rig) besideRelay(measure func() float64) (parley, relay float64) {
	r.bare = true
	r.restart(0)
	relay = measure()
	time.Sleep(100 * time.Millisecond) // for its last poll, which confirms what it took
	r.bare = false
	r.restart(0)
	return measure(), relay
}

// signal ends the server, if it runs.
func (r *rig) signal(s syscall.Signal) {
	if r.process != nil {
		check(r.process.Process.Signal(s))
		_ = r.process.Wait() // it was told to end
		r.process = nil
	}
}

// busy returns the processor time that the server has used.
func (r *rig) busy() time.Duration {
	_, afterName, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", r.process.Process.Pid)))), ") ")
	fields := strings.Fields(afterName)
	ticks := must(strconv.Atoi(fields[11])) + must(strconv.Atoi(fields[12]))
	return time.Duration(ticks) * 10 * time.Millisecond
}

// mib reads a size such as VmRSS from the server's status.
func (r *rig) mib(field string) float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", r.process.Process.Pid)))), field+":")
	return must(strconv.ParseFloat(strings.Fields(rest)[0], 64)) / 1024
}

func (r *rig) modelDelay(d time.Duration) {
	r.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: "ok", Delay: d} })
}

// exchange says "hi" in a chat, and returns the time to the answer.
func (r *rig) exchange(chat int) time.Duration {
	return timed(func() {
		r.telegram.Say(telegramtest.Incoming{From: int64(chat), Text: "hi"})
		if !await(r.answers[chat]) {
			check(fmt.Errorf("chat %d got no answer", chat))
		}
	})
}

// crowd has that many chats exchange that many messages each, side by side.
func (r *rig) crowd(first, chats, messages int) time.Duration {
	return timed(func() {
		var all sync.WaitGroup
		for chat := first; chat < first+chats; chat++ {
			all.Go(func() {
				for range messages {
					r.exchange(chat)
				}
			})
		}
		all.Wait()
	})
}

type bearer string

func (token bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(req)
}

func (r *rig) ownerToken() string {
	return strings.TrimSpace(string(must(r.command("token", "create", "bench", "--role", "owner").Output())))
}

// caller returns a function that times one tool call at an MCP server.
func caller(url, token string) func(tool, arguments string) time.Duration {
	transport := &mcp.StreamableClientTransport{Endpoint: url, HTTPClient: &http.Client{Transport: bearer(token), Timeout: patience}}
	client := mcp.NewClient(&mcp.Implementation{Name: "bench", Version: "1"}, nil)
	session, err := client.Connect(context.Background(), transport, nil)
	if err != nil { // the port may open just after the first poll
		time.Sleep(time.Second)
		session = must(client.Connect(context.Background(), transport, nil))
	}
	return func(tool, arguments string) time.Duration {
		return timed(func() {
			if must(session.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})).IsError {
				check(fmt.Errorf("%s failed", tool))
			}
		})
	}
}
