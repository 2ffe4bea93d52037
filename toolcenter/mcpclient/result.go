package mcpclient

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/toolcenter"
)

func convert(reply *mcp.CallToolResult) toolcenter.Result {
	result := toolcenter.Result{IsError: reply.IsError}
	var texts []string
	for _, content := range reply.Content {
		switch c := content.(type) {
		case *mcp.TextContent:
			texts = append(texts, c.Text)
		case *mcp.ImageContent:
			result.Media = append(result.Media, toolcenter.Media{Type: c.MIMEType, Data: c.Data})
		case *mcp.AudioContent:
			result.Media = append(result.Media, toolcenter.Media{Type: c.MIMEType, Data: c.Data})
		case *mcp.ResourceLink:
			texts = append(texts, strings.TrimSpace(fmt.Sprintf("[resource %s] %s %s", c.URI, c.Name, c.Description)))
		case *mcp.EmbeddedResource:
			texts = addResource(&result, texts, c.Resource)
		}
	}
	if result.Text = strings.Join(texts, "\n"); reply.StructuredContent != nil {
		result.Structured, _ = json.Marshal(reply.StructuredContent) // it came from JSON
	}
	return result
}

func addResource(result *toolcenter.Result, texts []string, r *mcp.ResourceContents) []string {
	switch {
	case r == nil:
	case len(r.Blob) > 0:
		// A leading slash would pass for a file in the workspace.
		result.Media = append(result.Media, toolcenter.Media{Type: cmp.Or(r.MIMEType, "application/octet-stream"), URI: strings.TrimLeft(r.URI, "/"), Data: r.Blob})
	default:
		return append(texts, "[resource "+r.URI+"]\n"+r.Text)
	}
	return texts
}
