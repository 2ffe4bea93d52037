//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	modeltest "github.com/parley/parley/internal/fake/model"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

func (r *rig) restart(int) time.Duration {
	r.signal(syscall.SIGTERM)
	return r.start()
}

func idle(r *rig) {
	took, bare := r.besideRelay(func() float64 { return median(9, r.restart) })
	report("start to first poll", "%.0f ms; the relay %.1f", took, bare)
	time.Sleep(10 * time.Second)
	report("idle RSS", "%.1f MiB, of which %.1f is not the mapped binary", r.mib("VmRSS"), r.mib("RssAnon"))
}

func prompt(r *rig) {
	r.start()
	r.exchange(1)
	report(`request for "hi"`, "%d bytes", len(r.model.Requests()[0].Body))
	r.write("config/mcp.json", fmt.Sprintf(`{"mcpServers": {"records": {"command": %q, "args": [%q]}}}`, must(os.Executable()), serveTools))
	r.restart(0)
	check(r.command("mcp", "test", "records").Run())
	r.exchange(2)
	report("the same with 200 MCP tools", "%d bytes", len(r.model.Requests()[1].Body))
}

// serveTools is the argument that makes this program an MCP server.
const serveTools = "--serve-tools"

func runToolServer() {
	type search struct {
		Query string `json:"query" jsonschema:"words to look for"`
		Limit int    `json:"limit,omitempty" jsonschema:"the most records to return"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "records", Version: "1"}, nil)
	for i := range 200 {
		tool := &mcp.Tool{Name: fmt.Sprint("search_table_", i), Description: fmt.Sprintf("Search table %d, and return the records that match, newest first.", i)}
		mcp.AddTool(server, tool, func(context.Context, *mcp.CallToolRequest, search) (*mcp.CallToolResult, struct{}, error) {
			return nil, struct{}{}, nil
		})
	}
	_ = server.Run(context.Background(), &mcp.StdioTransport{}) // it ends with its input
}

// paced leaves a gap after each turn, so that each is measured alone.
func paced(took time.Duration) time.Duration {
	time.Sleep(10 * time.Millisecond)
	return took
}

func turn(r *rig) {
	took, bare := r.besideRelay(func() float64 {
		return median(300, func(i int) time.Duration { return paced(r.exchange(1 + i%100)) })
	})
	report("turn, p50", "%.1f ms, %.1fx the relay's %.1f", took, took/bare, bare)
}

func load(r *rig) {
	r.model.Forget()
	r.modelDelay(200 * time.Millisecond)
	for _, chats := range []int{200, 2000} {
		var perMessage []float64 // the relay's processor time, then Parley's
		rate, bare := r.besideRelay(func() float64 {
			before := r.busy()
			took := r.crowd(chats, chats, 5)
			perMessage = append(perMessage, (r.busy()-before).Seconds()*1000/float64(5*chats))
			return float64(5*chats) / took.Seconds()
		})
		report(fmt.Sprintf("%d chats, 200 ms model", chats), "%.0f messages/s, %.2fx the relay's %.0f; peak %.0f MiB", rate, rate/bare, bare, r.mib("VmHWM"))
		report("  processor time for a message", "%.2f ms, %.1fx the relay's %.2f", perMessage[1], perMessage[1]/perMessage[0], perMessage[0])
	}
}

func stream(r *rig) {
	const replies = 3
	r.start()
	for _, words := range []int{500, 8000} {
		paragraph := strings.Repeat("the fox ", 49) + "the end\n\n"
		reply := strings.Repeat(paragraph, words/100)
		r.model.Script(func(modeltest.Request) modeltest.Reply { return modeltest.Reply{Text: reply, Pace: time.Nanosecond} })
		before := r.busy()
		for range replies {
			check(r.command("ask", "hi").Run())
		}
		report(fmt.Sprintf("a reply streamed in %d pieces", words), "%.0f ms of processor time", (r.busy()-before).Seconds()*1000/replies)
	}
}

func kill(r *rig) {
	const chats = 20
	r.modelDelay(time.Hour)
	r.start()
	for chat := range chats {
		r.telegram.Say(telegramtest.Incoming{From: int64(chat + 1), Text: "hi"})
	}
	for deadline := time.Now().Add(patience); (r.telegram.Unconfirmed() > 0 || len(r.model.Requests()) < chats) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	r.signal(syscall.SIGKILL)
	r.modelDelay(0)
	r.start()
	time.Sleep(3 * time.Second)
	lost, twice := 0, 0
	for chat := range chats {
		lost, twice = lost+max(0, 1-len(r.answers[chat+1])), twice+max(0, len(r.answers[chat+1])-1)
	}
	report("kill -9 with 20 messages accepted", "%d lost, %d answered twice", lost, twice)
}

func logLine(kind, extra, content string) string {
	return fmt.Sprintf(`{"type":%q,%s"message":{"role":%[1]q,"content":%[3]q},"uuid":"u","parentUuid":null,"sessionId":"s","timestamp":"2026-01-01T00:00:00Z"}`+"\n", kind, extra, content)
}

func longSession(r *rig) {
	old := logLine("user", "", strings.Repeat("word ", 200))
	r.write("sessions/telegram__1.1.jsonl", strings.Repeat(old, 100_000_000/len(old))+
		logLine("system", `"subtype":"compact_boundary",`, "")+logLine("user", `"isCompactSummary":true,`, "A summary."))
	syscall.Sync()
	r.start()
	fresh := median(41, func(int) time.Duration { return paced(r.exchange(2)) })
	long := median(41, func(int) time.Duration { return paced(r.exchange(1)) })
	report("turn in a new and a compacted 100 MB session", "%.1f ms, %.1f ms (%.2fx)", fresh, long, long/fresh)
}

func manySessions(r *rig) {
	token, written := r.ownerToken(), 0
	for _, sessions := range []int{10_000, 100_000} {
		r.signal(syscall.SIGTERM)
		for ; written < sessions; written++ {
			r.write(fmt.Sprintf("sessions/mcp-ask__%d.jsonl", written), logLine("user", "", "hi"))
		}
		r.start()
		indexing := caller(r.askURL, token)("listSessions", "{}")
		var pages []time.Duration
		start := median(7, func(i int) time.Duration {
			took := r.restart(i)
			pages = append(pages, caller(r.askURL, token)("listSessions", "{}"))
			return took
		})
		report(fmt.Sprintf("%d sessions", sessions), "start %.0f ms, first page %.1f ms (indexing the copied files took %.1f s, once)",
			start, median(len(pages), func(i int) time.Duration { return pages[i] }), indexing.Seconds())
	}
}

func ask(r *rig) {
	type message struct {
		Message string `json:"message"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in message) (*mcp.CallToolResult, message, error) {
		return nil, in, nil
	})
	bare := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer bare.Close()
	token := r.ownerToken()
	r.start()
	echo, parley := caller(bare.URL, token), caller(r.askURL, token)
	floor := median(201, func(int) time.Duration { return paced(echo("echo", `{"message":"hi"}`)) })
	took := median(201, func(int) time.Duration { return paced(parley("askWithSession", `{"message":"hi"}`)) })
	report("bare SDK echo and askWithSession, p50", "%.1f ms, %.1f ms (+%.1f)", floor, took, took-floor)
}

func memory(r *rig) {
	const chats, rounds = 200, 25
	r.model.Forget()
	r.collections = must(os.Create(filepath.Join(r.dir, "collections")))
	defer r.collections.Close()
	trace := must(os.Open(r.collections.Name()))
	defer trace.Close()
	r.start()
	var resident, live []string
	for round := range rounds {
		r.crowd(1+round*chats, chats, 100_000/chats/rounds)
		if round%5 == 4 {
			resident = append(resident, fmt.Sprintf("%.0f", r.mib("VmRSS")))
			live = append(live, fmt.Sprint(liveHeap(must(io.ReadAll(trace)))))
		}
	}
	report("RSS after each 20,000 of 100,000 turns", "%s MiB", strings.Join(resident, ", "))
	report("  live heap, median within each", "%s MiB", strings.Join(live, ", "))
}

// liveHeap returns the median of what the collections in a GODEBUG=gctrace=1 log left, in MiB.
func liveHeap(trace []byte) int {
	var left []int
	for _, found := range regexp.MustCompile(`->(\d+) MB`).FindAllSubmatch(trace, -1) {
		left = append(left, must(strconv.Atoi(string(found[1]))))
	}
	slices.Sort(left)
	return left[len(left)/2]
}
