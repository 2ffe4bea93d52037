package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
)

func (c *cli) promptCommand() *cobra.Command {
	var req admin.PromptRequest
	cmd := c.reading("prompt [MESSAGE...]", "Print what the model gets for someone's first message, without calling it",
		func(ctx context.Context, client *control.Client, args []string) error {
			req.Text = cmp.Or(strings.Join(args, " "), "hi")
			request, err := admin.ShowPrompt.Call(ctx, client, req)
			fmt.Print(request)
			return err
		})
	cmd.Flags().StringVar(&req.Assistant, "assistant", "", "the assistant that answers")
	cmd.Flags().StringVar(&req.Role, "role", "owner", "the speaker's role: owner, member or guest")
	cmd.Flags().StringVar(&req.Channel, "channel", "cli", "where they write: a chat platform, web, cli or mcp-ask")
	cmd.Flags().BoolVar(&req.Group, "group", false, "in a group")
	return cmd
}
