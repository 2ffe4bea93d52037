package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	feishutest "github.com/parley/parley/internal/fake/feishu"
	telegramtest "github.com/parley/parley/internal/fake/telegram"
)

// A chat is one person's private chat with a bot, on either platform.
type chat struct {
	*world
	say func(text string)
	// heard returns the bot's finished messages.
	heard func() []string
}

func (w *world) telegramChat(user int64) chat {
	return chat{w, func(text string) { w.telegram.Say(telegramtest.Incoming{From: user, Text: text}) }, func() (texts []string) {
		for _, m := range w.telegram.Messages(user) {
			texts = append(texts, m.Text)
		}
		return texts
	}}
}

func (w *world) feishuChat(user string) chat {
	return chat{w, func(text string) { w.feishu.Say(feishutest.Incoming{From: user, Text: text}) }, func() (texts []string) {
		for _, m := range w.feishu.Messages(feishutest.PrivateChat(user)) {
			if !m.Streaming {
				texts = append(texts, m.Text)
			}
		}
		return texts
	}}
}

// memberChats returns the member's chat on each platform.
func (w *world) memberChats() []chat { return []chat{w.telegramChat(tgMember), w.feishuChat(fsMember)} }

// await returns the bot's first message that contains the text.
func (c chat) await(text string) (found string) {
	c.Helper()
	c.eventually(fmt.Sprintf("a message with %q", text), func() bool {
		heard := c.heard()
		i := slices.IndexFunc(heard, func(m string) bool { return strings.Contains(m, text) })
		if i >= 0 {
			found = heard[i]
		}
		return i >= 0
	})
	return found
}

// ask says something and returns the bot's next message.
func (c chat) ask(text string) string {
	c.Helper()
	before := len(c.heard())
	c.say(text)
	c.eventually(fmt.Sprintf("the answer to %q", text), func() bool { return len(c.heard()) > before })
	return c.heard()[before]
}

// The protocol eras of MCP.
const (
	stateless = "2026-07-28"
	stateful  = "2025-11-25"
)

type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+string(token))
	return http.DefaultTransport.RoundTrip(r)
}

func mcpURL(port int) string { return fmt.Sprintf("http://127.0.0.1:%d/mcp", port) }

// An mcpClient is connected to one of the two servers.
type mcpClient struct {
	*world
	session *mcp.ClientSession
}

func (w *world) token(name, role string) string {
	w.Helper()
	token := w.run("token", "create", name, "--role", role)
	w.issued.Store(token, true)
	return token
}

func (w *world) connect(port int, token, era string, options *mcp.ClientOptions) mcpClient {
	w.Helper()
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options).Connect(w.Context(),
		&mcp.StreamableClientTransport{Endpoint: mcpURL(port), HTTPClient: &http.Client{Transport: bearer(token)}, MaxRetries: -1},
		&mcp.ClientSessionOptions{ProtocolVersion: era})
	w.must(err)
	w.Cleanup(func() { _ = session.Close() })
	return mcpClient{w, session}
}

// asker makes a token and connects it to MCP Ask.
func (w *world) asker(name, role string) mcpClient {
	w.Helper()
	return w.connect(w.askPort, w.token(name, role), stateless, nil)
}

// toolClient makes a token and connects it to the main MCP server.
func (w *world) toolClient(name, role string) mcpClient {
	w.Helper()
	return w.connect(w.mcpPort, w.token(name, role), stateless, nil)
}

// call returns a result's text, and whether it is an error.
func (c mcpClient) call(tool string, arguments obj) (text string, isError bool) {
	c.Helper()
	ctx, cancel := context.WithTimeout(c.Context(), 3*patience)
	defer cancel()
	result, err := c.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return err.Error(), true
	}
	for _, content := range result.Content {
		if block, ok := content.(*mcp.TextContent); ok {
			text += block.Text
		}
	}
	return text, result.IsError
}

// text is call for a call that must work.
func (c mcpClient) text(tool string, arguments obj) string {
	c.Helper()
	text, isError := c.call(tool, arguments)
	if isError {
		c.Fatalf("%s failed: %s", tool, text)
	}
	return text
}

type answer struct{ Text, SessionID, Status, RequestID string }

func (c mcpClient) askWith(arguments obj) (a answer) {
	c.Helper()
	if text, _ := c.call("askWithSession", arguments); json.Unmarshal([]byte(text), &a) != nil {
		c.Fatalf("askWithSession failed: %s", text)
	}
	return a
}

// ask returns the answer's text in the session "s".
func (c mcpClient) ask(message string) string {
	c.Helper()
	return c.askWith(obj{"message": message, "sessionId": "s"}).Text
}

func (c mcpClient) toolNames() (names []string) {
	c.Helper()
	for tool, err := range c.session.Tools(c.Context(), nil) {
		c.must(err)
		names = append(names, tool.Name)
	}
	return names
}
