package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func init() { helpers["toy"] = runToy }

// runToy is an MCP server as untidy as real ones. Its variables choose how it behaves.
func runToy() {
	note := func(line string) {
		if f, err := os.OpenFile(os.Getenv("TOY_JOURNAL"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
			fmt.Fprintln(f, line)
			_ = f.Close()
		}
	}
	note(fmt.Sprint("start ", os.Getpid()))
	if os.Getenv("TOY_CHILDREN") != "" { // one in our group and one outside it, both deaf to EOF and SIGTERM
		for _, apart := range []bool{false, true} {
			cmd := exec.Command("/bin/sh", "-c", `trap "" TERM; exec sleep 600`)
			if cmd.SysProcAttr = (&syscall.SysProcAttr{Setsid: apart}); cmd.Start() == nil {
				note(fmt.Sprint("child ", cmd.Process.Pid))
			}
		}
	}
	for gate := os.Getenv("TOY_GATE"); gate != ""; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(gate); err == nil {
			break
		}
	}
	server := newToy(note)
	if port := os.Getenv("TOY_PORT"); port != "" { // only in a container
		panic(http.ListenAndServe(":"+port, toyHandler(server, false)))
	}
	fmt.Println("Toy server v1 starting...\n{\"level\":\"info\"}")
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

var toyOddNames = []string{"a.b", "a_b", "a b", "查询", strings.Repeat("long", 18)}

func toyText(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// newToy makes a server whose tools come three to a page.
func newToy(note func(string)) *mcp.Server {
	options := &mcp.ServerOptions{PageSize: 3}
	if revision := os.Getenv("TOY_REVISION"); revision != "" {
		options.SupportedProtocolVersions = []string{revision}
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "toy", Version: "1"}, options)
	type handler = func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult
	add := func(name, description string, run handler) {
		destructive := name == "wipe"
		server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: obj{"type": "object"}, Annotations: &mcp.ToolAnnotations{DestructiveHint: &destructive}},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				note("call " + name)
				return run(ctx, req), nil
			})
	}
	says := func(name, description string, text func() string) {
		add(name, description, func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult { return toyText(text()) })
	}
	mcp.AddTool(server, &mcp.Tool{Name: "echo", Description: "Repeat some words. They come back as they are."},
		func(_ context.Context, _ *mcp.CallToolRequest, in struct {
			Words string `json:"words"`
		}) (*mcp.CallToolResult, any, error) {
			return toyText("toy says " + in.Words), nil, nil
		})
	for i, name := range toyOddNames {
		says(name, fmt.Sprint("Odd ", i), func() string { return fmt.Sprint("odd ", i) })
	}
	says("weather", "查询城市的天气预报", func() string { return "晴" })
	says("wipe", "Erase everything", func() string { return "wiped" })
	says("where", "Name the host and folder", func() string {
		host, _ := os.Hostname()
		folder, _ := os.Getwd()
		return host + " " + folder
	})
	says("env", "List the environment", func() string { return strings.Join(os.Environ(), "\n") })
	says("crash", "Exit", func() string { os.Exit(3); return "" })
	says("grow", "Add a tool", func() string {
		says("grown", "A late tool", func() string { return "new here" })
		return "grew"
	})
	add("hang", "Never answer", func(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1, Message: "halfway there"})
		<-ctx.Done()
		return toyText("cancelled")
	})
	add("headers", "List the request's headers", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		return toyText(toJSON(req.Extra.Header))
	})
	add("figures", "Give structured content", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{}, StructuredContent: obj{"total": 42}}
	})
	add("flood", "Give a 1 MB image and 300 KB of text", func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult {
		noise := image.NewGray(image.Rect(0, 0, 1000, 1000))
		_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
		var picture bytes.Buffer
		_ = png.Encode(&picture, noise)
		result := toyText(strings.Repeat("0123456789", 30_000) + "THE END")
		result.Content = append(result.Content, &mcp.ImageContent{MIMEType: "image/png", Data: picture.Bytes()})
		return result
	})
	add("order", "Ask what to order", func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		if answer, ok := req.Params.InputResponses["form"].(*mcp.ElicitResult); ok {
			return toyText(answer.Action + " " + toJSON(answer.Content))
		}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"form": &mcp.ElicitParams{Message: "What will it be?", RequestedSchema: obj{
			"type": "object", "required": []string{"cups", "drink"}, "properties": obj{"cups": obj{"type": "integer"},
				"drink": obj{"type": "string", "enum": []string{"tea", "coffee"}}, "hot": obj{"type": "boolean", "default": true}}}}}}
	})
	server.AddResource(&mcp.Resource{URI: "toy://notes", Name: "notes"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "toy://notes", Text: "buy milk"}}}, nil
	})
	return server
}

// toyToolCount leaves out "grown".
const toyToolCount = 17

// toyHandler speaks SSE at /sse and /events, and Streamable HTTP elsewhere.
func toyHandler(server *mcp.Server, stateless bool) http.Handler {
	get := func(*http.Request) *mcp.Server { return server }
	mux, sse := http.NewServeMux(), mcp.NewSSEHandler(get, nil)
	mux.Handle("/sse", sse)
	mux.Handle("/events", sse)
	mux.Handle("/", mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: stateless}))
	return mux
}

// toy returns the entry of a stdio server that keeps a journal under this name.
func (w *world) toy(journal string, keys obj, env ...string) obj {
	self, err := os.Executable()
	w.must(err)
	variables := obj{"PARLEY_TEST_HELPER": "toy", "TOY_JOURNAL": filepath.Join(w.home, journal+".journal")}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	entry := obj{"command": self, "env": variables}
	maps.Copy(entry, keys)
	return entry
}

// toyDid returns the rest of each line of a journal that starts with the word.
func (w *world) toyDid(journal, word string) (found []string) {
	data, _ := os.ReadFile(filepath.Join(w.home, journal+".journal"))
	for line := range strings.Lines(string(data)) {
		if rest, ok := strings.CutPrefix(strings.TrimSpace(line), word+" "); ok {
			found = append(found, rest)
		}
	}
	return found
}

func (w *world) awaitGone(pids ...string) {
	w.Helper()
	w.eventually(fmt.Sprint("the end of ", pids), func() bool { return !slices.ContainsFunc(pids, pidRuns) })
}

func pidRuns(pid string) bool {
	n, _ := strconv.Atoi(pid)
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	return syscall.Kill(n, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

// A webToy is the toy on a loopback port.
type webToy struct {
	*httptest.Server
	journal  syncBuffer
	requests atomic.Int32
	handler  atomic.Value
}

// webToy serves the toy behind front, which reports whether it has answered a request itself.
func (w *world) webToy(stateless bool, front func(http.ResponseWriter, *http.Request) bool) *webToy {
	toy := w.unstartedToy(stateless, front)
	toy.Start()
	return toy
}

func (w *world) unstartedToy(stateless bool, front func(http.ResponseWriter, *http.Request) bool) *webToy {
	toy := &webToy{}
	toy.forget(stateless)
	toy.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if toy.requests.Add(1); front == nil || !front(rw, r) {
			toy.handler.Load().(http.Handler).ServeHTTP(rw, r)
		}
	}))
	w.Cleanup(func() { w.kill(); toy.CloseClientConnections(); toy.Close() })
	return toy
}

// forget drops every session, as a restart would.
func (toy *webToy) forget(stateless bool) {
	toy.handler.Store(toyHandler(newToy(func(line string) { fmt.Fprintln(&toy.journal, line) }), stateless))
}

func (w *world) writeServers(servers obj) { w.write("config/mcp.json", obj{"mcpServers": servers}) }

func (w *world) changeServers(servers obj) {
	w.Helper()
	w.reconfigure("mcp.json", obj{"mcpServers": servers})
}

type serverStatus struct {
	Name, State, Error, Container string
	ToolCount                     int
	Tools                         []struct{ Name, Summary string }
}

func (w *world) serverStatus(name string) serverStatus {
	w.Helper()
	var list []serverStatus
	listed, _, _ := w.try("", "mcp", "list", "--json") // it fails while mcp.json is broken, but lists what runs
	w.must(json.Unmarshal([]byte(listed), &list))
	for _, s := range list {
		if s.Name == name {
			return s
		}
	}
	return serverStatus{}
}

func (w *world) awaitServer(name, state string) {
	w.Helper()
	w.eventually(name+" to be "+state, func() bool { return w.serverStatus(name).State == state })
}

func (w *world) testServer(name string) (s serverStatus) {
	w.Helper()
	w.must(json.Unmarshal([]byte(w.run("mcp", "test", name, "--json")), &s))
	return s
}

// chatLines types lines into `parley chat`, and returns all it printed.
func (w *world) chatLines(lines ...string) string {
	w.Helper()
	stdout, stderr, err := w.try(strings.Join(lines, "\n")+"\n", "chat")
	if err != nil {
		w.Fatalf("parley chat: %v\n%s\n%s", err, stdout, stderr)
	}
	return stdout + "\n" + stderr
}
