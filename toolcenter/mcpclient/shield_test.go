package mcpclient

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestShieldKeepsTheDigitsOfAnEventOverSeveralLines(t *testing.T) {
	const others = ": ping\r\n\r\ndata: {\"method\":\"structuredContent\"}\r\n\r\n"
	stream := others + "id: 7\r\ndata: {\"id\":1,\"result\":\r\ndata:{\"structuredContent\": [9007199254740993]}}\r\n\r\n"
	resp := &http.Response{Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(iotest.OneByteReader(strings.NewReader(stream)))}
	body := shieldBody(resp).Body
	defer body.Close()
	got, err := io.ReadAll(body)
	data, startsWell := strings.CutPrefix(string(got), others+"data: ")
	data, endsWell := strings.CutSuffix(data, "\nid: 7\r\n\r\n")
	if err != nil || !startsWell || !endsWell {
		t.Fatalf("got %q (%v)", got, err)
	}
	var message struct{ Result mcp.CallToolResult }
	if err := json.Unmarshal([]byte(data), &message); err != nil {
		t.Fatal(err)
	}
	if got := string(unshield(message.Result.StructuredContent)); got != "[9007199254740993]" {
		t.Errorf("got %s", got)
	}
}
