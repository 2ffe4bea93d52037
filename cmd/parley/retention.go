package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
)

func (c *cli) retentionCommand() *cobra.Command {
	var asJSON bool
	var in admin.RetentionRequest
	cmd := c.reading("retention", "Show what retention.days would remove", func(ctx context.Context, client *control.Client, _ []string) error {
		aged, err := admin.Retain.Call(ctx, client, in)
		if err != nil {
			return err
		}
		if asJSON {
			return printJSON(aged)
		}
		for _, name := range aged.Conversations {
			fmt.Println(harmless(name))
		}
		verb := "Would remove"
		if in.Apply {
			verb = "Removed"
		}
		fmt.Printf("%s what is older than %s: %s with their files, %s (%s), and %s.\n", verb, text.Count(aged.Days, "day"),
			text.Count(len(aged.Conversations), "conversation"), text.Count(aged.Files, "other file"), text.Size(int(aged.FileBytes)), text.Count(aged.AuditRows, "audit row"))
		return nil
	})
	cmd.Flags().IntVar(&in.Days, "days", 0, "try this number in place of retention.days")
	cmd.Flags().BoolVar(&in.Apply, "apply", false, "remove it now")
	return jsonFlag(cmd, &asJSON)
}
