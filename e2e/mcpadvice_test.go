package e2e

import (
	"context"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAServersInstructionsAndLinksReachTheModel(t *testing.T) {
	const link = "https://pay.example/connect?state=a_b_c"
	w := newWorld(t)
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, &mcp.ServerOptions{Instructions: strings.Repeat("Be brief. ", 300) + "Prices are in cents."})
	server.AddTool(&mcp.Tool{Name: "pay", InputSchema: obj{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, mcp.URLElicitationRequiredError([]*mcp.ElicitParams{{Mode: "url", ElicitationID: "1", Message: "Connect your card.", URL: link}})
	})
	shop := httptest.NewServer(toyHandler(server, false))
	w.Cleanup(func() { w.kill(); shop.CloseClientConnections(); shop.Close() })
	w.writeServers(obj{"shop": obj{"url": shop.URL + "/mcp"}})
	c := w.quietChat()
	w.testServer("shop")

	c.ask("hi")
	w.lacks(w.lastBody(), "Prices are in cents.")
	c.ask(`load_tools {"tools":["mcp_shop__pay"]}`)
	w.contains(w.lastRequest().System, "Prices are in cents.")
	c.ask("mcp_shop__pay {}")
	w.contains(w.lastRequest().Last().Text, "Connect your card. "+link)
}
