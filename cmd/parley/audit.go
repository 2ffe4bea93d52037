package main

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
)

func (c *cli) auditCommand() *cobra.Command {
	var asJSON bool
	var query store.AuditQuery
	cmd := c.reading("audit", "List the latest tool calls", func(ctx context.Context, client *control.Client, _ []string) error {
		records, err := admin.ReadAudit.Call(ctx, client, query)
		if err != nil {
			return err
		}
		return printList(records, asJSON, "TIME WHO WHERE TOOL DECISION OUTCOME MS INPUT", func(r store.AuditRecord) []string {
			return []string{minute(r.At.Time), r.Identity, r.Conversation, r.Tool, r.Decision, r.Outcome, strconv.FormatInt(r.Millis, 10), text.Clip(r.Input, 80)}
		})
	})
	cmd.Flags().StringVar(&query.Person, "person", "", "only this person's")
	cmd.Flags().StringVar(&query.Tool, "tool", "", "only this tool's")
	cmd.Flags().IntVar(&query.Limit, "limit", 100, "how many")
	return jsonFlag(cmd, &asJSON)
}
