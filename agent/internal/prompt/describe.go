package prompt

import (
	"fmt"
	"strings"

	"github.com/parley/parley/agent/model"
	"github.com/parley/parley/sessions"
)

// Describe writes a request out for a person to read.
func Describe(req model.Request) string {
	var out strings.Builder
	fmt.Fprintf(&out, "=== system\n%s\n\n=== tools\n", req.System)
	for _, tool := range req.Tools {
		fmt.Fprintf(&out, "%s: %s\n  %s\n", tool.Name, tool.Description, tool.Schema)
	}
	for _, m := range req.Messages {
		fmt.Fprintf(&out, "\n=== %s\n", m.Role)
		for _, b := range m.Content {
			fmt.Fprintln(&out, describeBlock(b))
		}
	}
	return out.String()
}

func describeBlock(b sessions.Block) string {
	switch b.Type {
	case sessions.BlockText:
		return b.Text
	case sessions.BlockToolUse:
		return fmt.Sprintf("(call %s) %s %s", b.ID, b.Name, b.Input)
	case sessions.BlockToolResult:
		return fmt.Sprintf("(result of %s) %s", b.ToolUseID, b.Content.Text())
	}
	return strings.TrimSpace("(" + b.Type + ") " + b.Path)
}
