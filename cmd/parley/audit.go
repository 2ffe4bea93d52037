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
	var asJSON, acts bool
	var query store.AuditQuery
	cmd := c.reading("audit", "List the latest tool calls, or administrative acts", func(ctx context.Context, client *control.Client, _ []string) error {
		if acts {
			return listActs(ctx, client, query, asJSON)
		}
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
	cmd.Flags().BoolVar(&acts, "admin", false, "what operators and owners did, in place of tool calls")
	cmd.MarkFlagsMutuallyExclusive("admin", "tool")
	return jsonFlag(cmd, &asJSON)
}

func listActs(ctx context.Context, client *control.Client, query store.AuditQuery, asJSON bool) error {
	acts, err := admin.ReadActs.Call(ctx, client, query)
	if err != nil {
		return err
	}
	return printList(acts, asJSON, "TIME WHO THROUGH ACT SUBJECT", func(a store.Act) []string {
		return []string{minute(a.At.Time), a.Actor, a.Via, a.Act, a.Subject}
	})
}
