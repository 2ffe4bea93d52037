package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/document"
	"github.com/parley/parley/toolcenter"
)

func convert(ctx context.Context, reply *mcp.CallToolResult) toolcenter.Result {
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
			texts = addResource(ctx, &result, texts, c.Resource)
		}
	}
	result.Text = strings.Join(texts, "\n")
	result.Structured = unshield(reply.StructuredContent)
	return result
}

func addResource(ctx context.Context, result *toolcenter.Result, texts []string, r *mcp.ResourceContents) []string {
	switch {
	case r == nil:
	case len(r.Blob) > 0:
		// A leading slash would pass for a file in the workspace.
		result.Media = append(result.Media, toolcenter.Media{Type: cmp.Or(r.MIMEType, "application/octet-stream"), URI: strings.TrimLeft(r.URI, "/"), Data: r.Blob})
		read, err := document.Read(ctx, document.Source{Data: r.Blob, Type: r.MIMEType})
		if err == nil {
			return append(texts, "[resource "+r.URI+"]\n"+read.Noted(read.Body))
		} else if !errors.Is(err, document.ErrKind) {
			return append(texts, fmt.Sprintf("[resource %s could not be read: %v]", r.URI, err))
		}
	default:
		return append(texts, "[resource "+r.URI+"]\n"+r.Text)
	}
	return texts
}
