package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/store"
)

func (c *cli) usageCommand() *cobra.Command {
	var asJSON bool
	var query store.UsageQuery
	cmd := c.reading("usage", "Sum the tokens used", func(ctx context.Context, client *control.Client, _ []string) error {
		sums, err := admin.ReadUsage.Call(ctx, client, query)
		if err != nil {
			return err
		}
		return printList(sums, asJSON, strings.ToUpper(query.By)+" TURNS INPUT CACHED OUTPUT", func(s store.UsageSum) []string {
			return []string{s.Key + " " + strings.Join(s.Identities, ", "), strconv.Itoa(s.Turns), strconv.Itoa(s.Input), strconv.Itoa(s.Cached), strconv.Itoa(s.Output)}
		})
	})
	cmd.Flags().StringVar(&query.By, "by", "person", "person, conversation, model or day")
	cmd.Flags().IntVar(&query.Days, "days", 30, "how many UTC days, today included")
	cmd.Flags().StringVar(&query.Person, "person", "", "only this person's")
	return jsonFlag(cmd, &asJSON)
}
