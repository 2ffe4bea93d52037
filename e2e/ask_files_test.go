package e2e

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	modeltest "github.com/parley/parley/internal/fake/model"
)

func (c mcpClient) askForBlocks(arguments obj) []mcp.Content {
	c.Helper()
	result, err := c.session.CallTool(c.Context(), &mcp.CallToolParams{Name: "askWithSession", Arguments: arguments})
	c.must(err)
	equal(c.world, "an error", result.IsError, false)
	return result.Content
}

func (c mcpClient) resource(uri string) (content string, found bool) {
	result, err := c.session.ReadResource(c.Context(), &mcp.ReadResourceParams{URI: uri})
	if err != nil {
		return err.Error(), false
	}
	return result.Contents[0].Text + string(result.Contents[0].Blob), true
}

func TestAskTakesAttachments(t *testing.T) {
	w := newWorld(t).start()
	ann := w.asker("ann", "member")
	ann.askWith(obj{"message": "", "attachments": []obj{
		{"name": "../账单.pdf", "data": base64.StdEncoding.EncodeToString([]byte(tinyPDF)), "mimeType": "application/pdf"},
		{"name": "notes.txt", "text": "ship on Friday"}}})
	w.contains(w.lastRequest().Said(), "attachments/账单.pdf", "Total is 42", "ship on Friday")
	for want, bad := range map[string]obj{"not base64": {"name": "a", "data": "no good!"}, "either": {"name": "a"}} {
		said, isError := ann.call("askWithSession", obj{"message": "read", "attachments": []obj{bad}})
		equal(w, "an error", isError, true)
		w.contains(said, want)
	}
	equal(w, "model calls", len(w.model.Requests()), 1)
}

func TestAskReturnsFilesToTheirOwnerAcrossCrashes(t *testing.T) {
	w := newWorld(t).start()
	token := w.token("ann", "member")
	ann := w.connect(w.askPort, token, stateless, nil)
	big := strings.Repeat("\x00\xff", 200<<10)
	gate := make(chan struct{})
	w.model.Script(func(r modeltest.Request) modeltest.Reply {
		reply := modeltest.Echo(r)
		if len(r.Results()) > 0 {
			reply.Hold = gate
		}
		return reply
	})
	const session = "a/b: 报告+1"
	ask := obj{"sessionId": session, "requestId": "r", "waitSeconds": 0,
		"message":     `send_file {"path":"attachments/小.txt"}` + "\n" + `send_file {"path":"attachments/big.bin"}`,
		"attachments": []obj{{"name": "小.txt", "text": "apples"}, {"name": "big.bin", "data": []byte(big)}, {"name": "kept.txt", "text": "pears"}}}
	equal(w, "status", ann.askWith(ask).Status, "running")
	w.awaitRequests(2)
	delete(ask, "waitSeconds")
	w.kill()
	close(gate)

	var link string
	for range 2 { // once in mid-turn, and once after its end
		w.start()
		ann = w.connect(w.askPort, token, stateless, nil)
		blocks := ann.askForBlocks(ask)
		equal(w, "blocks of "+toJSON(blocks[0]), len(blocks), 3)
		var out struct{ Files []struct{ Name, URI string } }
		w.must(json.Unmarshal([]byte(blocks[0].(*mcp.TextContent).Text), &out))
		equal(w, "name", out.Files[0].Name, "小.txt")
		equal(w, "the small file", blocks[1].(*mcp.EmbeddedResource).Resource.Text, "apples")
		link = blocks[2].(*mcp.ResourceLink).URI
		content, _ := ann.resource(link)
		equal(w, "the large file is whole", content == big, true)
		w.kill()
	}
	w.start()
	ann = w.connect(w.askPort, token, stateless, nil)
	_, found := ann.resource(strings.Replace(link, "big.bin", "kept.txt", 1))
	equal(w, "a file that was not sent is found", found, false)
	for _, role := range []string{"member", "owner"} {
		other := w.asker("other-"+role, role)
		other.askWith(obj{"sessionId": session, "message": "hi"})
		_, found := other.resource(link)
		equal(w, "another "+role+" finds it", found, false)
	}
	equal(w, "blocks without a file", len(ann.askForBlocks(obj{"sessionId": session, "message": "hi"})), 1)
}

func TestAskServesAFileThatTheAnswerLinksTo(t *testing.T) {
	w := newWorld(t).start()
	w.model.Script(func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "See [the list](attachments/list.txt)."}
	})
	ann := w.asker("ann", "member")
	blocks := ann.askForBlocks(obj{"message": "show it", "attachments": []obj{{"name": "list.txt", "text": "apples"}}})
	equal(w, "blocks", len(blocks), 2)
	content, _ := ann.resource(blocks[1].(*mcp.EmbeddedResource).Resource.URI)
	equal(w, "the file", content, "apples")
}
