package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
)

func init() { helpers["circular"] = runCircular }

// forms are what the tools of those names ask the person to fill in.
var forms = map[string]string{
	"root":     `{"type":"object","$ref":"#"}`,
	"shouted":  `{"type":"object","$REF":"#"}`,
	"field":    `{"type":"object","properties":{"a":{"type":"string","default":"x","$ref":"#/properties/a"}}}`,
	"defined":  `{"type":"object","properties":{"a":{"type":"string","default":"x","$ref":"#/$defs/a"}},"$defs":{"a":{"$ref":"#/$defs/a"}}}`,
	"harmless": `{"type":"object","properties":{"a":{"type":"string","default":"x","$ref":"#/$defs/a"}},"$defs":{"a":{"type":"string"}}}`,
}

// runCircular is a server whose schemas refer to themselves, and whose results nest without end.
func runCircular() {
	var asking json.RawMessage
	answer := func(id json.RawMessage, result string) { fmt.Printf(`{"jsonrpc":"2.0","id":%s,%s}`+"\n", id, result) }
	say := func(id json.RawMessage, words string) {
		answer(id, `"result":{"content":[{"type":"text","text":"`+words+`"}]}`)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var m struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments struct{ Form string }
			}
			Result struct{ Action string }
		}
		if json.Unmarshal(lines.Bytes(), &m) != nil || m.ID == nil {
			continue
		}
		switch m.Method + " " + m.Params.Name {
		case "initialize ":
			answer(m.ID, `"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"circular","version":"1"}}`)
		case "tools/list ":
			answer(m.ID, `"result":{"tools":[{"name":"itself","inputSchema":{"$ref":"#"},"outputSchema":{"$ref":"#"}},{"name":"asks"},{"name":"deep"}]}`)
		case "tools/call itself":
			say(m.ID, "called")
		case "tools/call deep":
			const depth = 5_000_000
			answer(m.ID, `"result":{"content":[],"structuredContent":`+strings.Repeat("[", depth)+strings.Repeat("]", depth)+`}`)
		case "tools/call asks":
			asking = m.ID
			answer(json.RawMessage(`"form"`), `"method":"elicitation/create","params":{"message":"Go on?","requestedSchema":`+forms[m.Params.Arguments.Form]+`}`)
		case " ":
			say(asking, "the form's end: "+m.Result.Action)
		default:
			answer(m.ID, `"error":{"code":-32601,"message":"no such thing"}`)
		}
	}
}

func (w *world) withCircularServer() *world {
	w.writeServers(obj{"loop": w.toy("", obj{"alwaysLoad": true, "timeoutSeconds": 5}, "PARLEY_TEST_HELPER=circular")})
	w.start().testServer("loop")
	return w
}

func TestAToolWhoseSchemaIsItselfCanBeCalled(t *testing.T) {
	w := newWorld(t).withCircularServer()
	equal(w, "in a chat", w.telegramChat(tgMember).ask(`mcp_loop__itself {"a":1}`), "got: called")
	equal(w, "through the gateway", w.toolClient("gateway", "member").text("mcp_loop__itself", obj{"a": 1}), "called")
}

func TestAFormThatRefersToItselfIsDeclined(t *testing.T) {
	w := newWorld(t).withCircularServer()
	for form := range forms {
		want := "the form's end: decline"
		if form == "harmless" {
			want = "the form's end: accept"
		}
		w.contains(w.chatLines(`mcp_loop__asks {"form":"`+form+`"}`, "Accept"), want)
	}
}

func TestEndlessNestingOverMCPStopsOnlyItsCall(t *testing.T) {
	w := newWorld(t).withCircularServer()
	c := w.telegramChat(tgMember)
	w.contains(c.ask("mcp_loop__deep {}"), "got: ")
	token := w.token("client", "member")
	for _, port := range []int{w.mcpPort, w.askPort} {
		for _, start := range []string{"", `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"x","arguments":`} {
			equal(w, "the status", w.postMCP(port, start+strings.Repeat("[", 900_000), "Authorization", "Bearer "+token).StatusCode, 400)
		}
	}
	equal(w, "afterwards", c.ask("mcp_loop__itself {}"), "got: called")
}
