package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// askLater asks in the background. The channel gets the result's text.
func (c mcpClient) askLater(arguments obj) <-chan string {
	result := make(chan string, 1)
	go func() {
		text, _ := c.call("askWithSession", arguments)
		result <- text
	}()
	return result
}

// history returns a page of a session as "role: text" joined by "|", and the next cursor.
func (c mcpClient) history(arguments obj) (messages, cursor string) {
	c.Helper()
	var page struct {
		Messages   []struct{ Role, Text string }
		NextCursor string
	}
	c.must(json.Unmarshal([]byte(c.text("getSessionHistory", arguments)), &page))
	var lines []string
	for _, m := range page.Messages {
		lines = append(lines, m.Role+": "+m.Text)
	}
	return strings.Join(lines, "|"), page.NextCursor
}

func (c mcpClient) historyOf(id string) string {
	c.Helper()
	messages, _ := c.history(obj{"sessionId": id})
	return messages
}

// postMCP sends a body as a bare HTTP client would. headers are names and values in turn.
func (w *world) postMCP(port int, body string, headers ...string) *http.Response {
	w.Helper()
	req, err := http.NewRequestWithContext(w.Context(), http.MethodPost, mcpURL(port), strings.NewReader(body))
	w.must(err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	w.must(err)
	w.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

func askBody(arguments obj) string {
	return toJSON(obj{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": obj{"name": "askWithSession", "arguments": arguments}})
}

func TestAskSessionsArePrivate(t *testing.T) {
	w := newWorld(t).start()
	ann, bob, boss := w.asker("ann", "member"), w.asker("bob", "member"), w.asker("boss", "owner")
	ann.ask(`write_file {"path":"diary","content":"apples"}`)
	equal(w, "Bob's list", bob.text("listSessions", nil), `{"sessions":[]}`)
	equal(w, "Bob's history", bob.text("getSessionHistory", obj{"sessionId": "s"}), `{"messages":[]}`)
	var listed struct{ Sessions []struct{ Owner string } }
	w.must(json.Unmarshal([]byte(boss.text("listSessions", nil)), &listed))
	annsSession := obj{"sessionId": "s", "owner": listed.Sessions[0].Owner}
	equal(w, "Ann's history for Bob", bob.text("getSessionHistory", annsSession), `{"messages":[]}`)
	w.contains(boss.text("getSessionHistory", annsSession), "apples")

	equal(w, "Bob's files", bob.ask("list_files {}"), "got: No files.")
	w.lacks(string(w.lastRequest().Body), "apples", "askWithSession", "listSessions")
	w.lacks(w.read("sessions/mcp-ask__s.jsonl"), "list_files")

	ann.askWith(obj{"message": "mine", "requestId": "r"})
	equal(w, "the same requestId", bob.askWith(obj{"message": "his", "requestId": "r"}).Text, "echo: his")

	laptop := w.asker("laptop", "member")
	w.run("pair", "link", "token:laptop", "token:ann")
	w.contains(laptop.historyOf("s"), "apples")
	equal(w, "Ann's file, once linked", laptop.ask(`read_file {"path":"diary"}`), "got: apples")
	w.contains(ann.historyOf("s"), "read_file")
}

func TestAwkwardSessionIDsStayApart(t *testing.T) {
	w := newWorld(t).onFiles().start()
	c := w.asker("a", "member")
	ids := []string{"abc", "ABC", "a/b", "a_b", "../up", ".", "会话", "对话", "a\x00b", " abc", strings.Repeat("x", 255) + "1", strings.Repeat("x", 255) + "2"}
	for i, id := range ids {
		equal(w, "id", c.askWith(obj{"message": fmt.Sprint(i), "sessionId": id}).SessionID, id)
	}
	check := func() {
		for i, id := range ids {
			equal(w, "history of "+id, c.historyOf(id), fmt.Sprintf("user: %d|assistant: echo: %[1]d", i))
		}
	}
	check()
	var paged []string
	for cursor := ""; len(paged) == 0 || cursor != ""; {
		var page struct {
			Sessions   []struct{ SessionID string }
			NextCursor string
		}
		w.must(json.Unmarshal([]byte(c.text("listSessions", obj{"limit": 5, "cursor": cursor})), &page))
		for _, s := range page.Sessions {
			paged = slices.Insert(paged, 0, s.SessionID)
		}
		cursor = page.NextCursor
	}
	equal(w, "listed", toJSON(paged), toJSON(ids))

	// The index follows the folder, and takes ids and owners from the logs.
	logs, away := filepath.Join(w.dir, "sessions"), filepath.Join(w.home, "away")
	w.must(os.Rename(logs, away))
	w.must(os.Mkdir(logs, 0o700))
	w.eventually("an empty list", func() bool {
		w.write("sessions/touch", "")
		w.must(os.Remove(filepath.Join(logs, "touch")))
		return c.text("listSessions", nil) == `{"sessions":[]}`
	})
	w.must(os.CopyFS(logs, os.DirFS(away)))
	check()
}

func TestRequestIDNeverMakesASecondTurn(t *testing.T) {
	w := newWorld(t)
	release := w.hold()
	token := w.start().token("a", "member")
	c := w.connect(w.askPort, token, stateless, nil)
	first := c.askWith(obj{"message": "slow", "waitSeconds": 0})
	equal(w, "status", first.Status, "running")
	again := obj{"message": "slow", "requestId": first.RequestID}
	joined := []<-chan string{c.askLater(again), c.askLater(again)}
	text, _ := c.call("askWithSession", obj{"message": "slow", "requestId": first.RequestID, "sessionId": "other"})
	w.contains(text, "belongs to a message in the session")
	release()
	for _, result := range joined {
		w.contains(<-result, "echo: slow", first.SessionID)
	}
	w.kill()
	w.start()
	equal(w, "answer", w.connect(w.askPort, token, stateful, nil).askWith(again), answer{"echo: slow", first.SessionID, "done", first.RequestID})
	equal(w, "model requests", len(w.model.Requests()), 1)
}

func TestCancellingStopsOnlyAsksWithNoRequestID(t *testing.T) {
	for _, era := range []string{stateless, stateful} {
		t.Run(era, func(t *testing.T) {
			w := newWorld(t)
			release := w.hold()
			c := w.start().connect(w.askPort, w.token("a", "member"), era, nil)
			kept := obj{"message": "slow", "sessionId": "kept", "requestId": "r"}
			for i, arguments := range []obj{kept, {"message": "slow", "sessionId": "s"}} {
				ctx, cancel := context.WithCancel(t.Context())
				go func() {
					_, _ = c.session.CallTool(ctx, &mcp.CallToolParams{Name: "askWithSession", Arguments: arguments})
				}()
				w.awaitRequests(i + 1)
				cancel()
			}
			w.eventually("the turn to stop", func() bool { return strings.Contains(w.read("sessions/mcp-ask__s.jsonl"), "Stopped.") })
			release()
			equal(w, "answer", c.askWith(kept).Text, "echo: slow")
			equal(w, "model requests", len(w.model.Requests()), 2)
		})
	}
}

func TestQueuedAsksAreKeptAlive(t *testing.T) {
	w := newWorld(t)
	w.agent["maxConcurrentTurns"] = 1
	release := w.hold()
	token := w.start().token("a", "member")
	var beats atomic.Int32
	c := w.connect(w.askPort, token, stateful, &mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *mcp.ProgressNotificationClientRequest) {
			if r.Params.Message == "queued" {
				beats.Add(1)
			}
		}})
	c.askWith(obj{"message": "slow", "waitSeconds": 0})
	w.awaitRequests(1)
	go func() {
		_, _ = c.session.CallTool(t.Context(), &mcp.CallToolParams{Meta: mcp.Meta{"progressToken": 1}, Name: "askWithSession", Arguments: obj{"message": "second"}})
	}()
	stream := bufio.NewReader(w.postMCP(w.askPort, askBody(obj{"message": "third"}), "Authorization", "Bearer "+token).Body)
	for _, want := range []string{": keep-alive\n", "\n", ": keep-alive\n"} {
		line, _ := stream.ReadString('\n')
		equal(w, "line", line, want)
	}
	w.eventually("progress", func() bool { return beats.Load() >= 2 })
	equal(w, "turns begun under a cap of one", len(w.model.Requests()), 1)
	release()
	rest, _ := io.ReadAll(stream)
	w.contains(string(rest), `"structuredContent"`, "echo: third")
}

func TestHistoryPagesPastCompaction(t *testing.T) {
	w := newWorld(t)
	w.set("mcpAsk", obj{"description": "Ask about billing."})
	c := w.start().asker("a", "member")
	listed, err := c.session.ListTools(t.Context(), nil)
	w.must(err)
	equal(w, "description", listed.Tools[0].Description, "Ask about billing.")
	for _, message := range []string{"one", "/new", "two"} {
		c.ask(message)
	}
	page, cursor := c.history(obj{"sessionId": "s", "limit": 3})
	equal(w, "newest page", page, "assistant: echo: one|user: two|assistant: echo: two")
	page, cursor = c.history(obj{"sessionId": "s", "limit": 3, "cursor": cursor})
	equal(w, "older page", page+cursor, "user: one")
}

func TestToolListFollowsPolicy(t *testing.T) {
	for _, era := range []string{stateless, stateful} {
		t.Run(era, func(t *testing.T) {
			w := newWorld(t).start()
			var changes atomic.Int32
			c := w.connect(w.mcpPort, w.token("a", "member"), era, &mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changes.Add(1) }})
			w.contains(fmt.Sprint(c.toolNames()), "write_file")
			w.lacks(fmt.Sprint(w.toolClient("g", "guest").toolNames()), "_file")
			before := changes.Load()
			w.reconfigure("tools.json", obj{"policy": obj{"tools": "write_file", "roles": "member", "decision": "deny"}})
			w.eventually("the notification", func() bool { return changes.Load() > before })
			w.lacks(fmt.Sprint(c.toolNames()), "write_file")
			for _, tool := range []string{"write_file", "askWithSession", "dispatch"} {
				text, _ := c.call(tool, obj{"path": "a", "content": "b"})
				w.contains(text, "unknown tool")
			}
			w.stop() // the open event stream must not hold up the exit
		})
	}
}

func TestListenersCheckTokenHostOriginAndSize(t *testing.T) {
	w := newWorld(t)
	for _, section := range []string{"mcp", "mcpAsk"} {
		w.set(section, obj{"allowedHosts": []string{"https://proxy.example", "${UNSET}"}})
	}
	token := "Bearer " + w.start().token("a", "member")
	const list = `{"jsonrpc":"2.0","id":1,"method":"tools/list"}`
	for _, port := range []int{w.mcpPort, w.askPort} {
		for _, try := range []struct {
			body    string
			headers []string
			status  int
			says    string
		}{
			{list, nil, 200, `"tools"`},
			{list, []string{"Authorization", ""}, 401, "parley token create"},
			{list, []string{"Authorization", "Bearer guess"}, 401, "unknown or revoked"},
			{list, []string{"Host", "other.example"}, 403, "allowedHosts"},
			{list, []string{"Origin", "https://other.example"}, 403, "allowedHosts"},
			{list, []string{"Origin", "null"}, 403, "allowedHosts"},
			{list, []string{"Host", "proxy.example", "Origin", "https://proxy.example"}, 200, `"tools"`},
			{list + strings.Repeat(" ", 4<<20), nil, 413, "4 MiB"},
			{strings.Repeat("[", 101), nil, 400, "limit of 100"},
			{"{", nil, 400, ""},
		} {
			resp := w.postMCP(port, try.body, append([]string{"Authorization", token}, try.headers...)...)
			body, _ := io.ReadAll(resp.Body)
			equal(w, fmt.Sprint("status with ", try.headers, string(body)), resp.StatusCode, try.status)
			w.contains(string(body), try.says)
		}
	}
}

func TestAskLimitsAreNamed(t *testing.T) {
	w := newWorld(t)
	w.agent["limits"] = obj{"waitingMessages": 2}
	defer w.hold()()
	c := w.start().asker("a", "member")
	for range 3 {
		c.askWith(obj{"message": "slow", "sessionId": "busy", "waitSeconds": 0})
		w.awaitRequests(1)
	}
	for want, arguments := range map[string]obj{
		"limits.waitingMessages": {"message": "more", "sessionId": "busy"},
		"limits.messageBytes":    {"message": strings.Repeat("x", 1<<20+1)},
		"limits.sessionIdBytes":  {"message": "hi", "sessionId": strings.Repeat("x", 257)},
		"the message is empty":   {"message": " "},
	} {
		text, isError := c.call("askWithSession", arguments)
		w.contains(text, want)
		equal(w, "isError", isError, true)
	}
}
