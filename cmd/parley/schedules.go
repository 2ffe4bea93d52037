package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/toolcenter/schedule"
)

func (c *cli) schedulesCommand() *cobra.Command {
	var person string
	var asJSON bool
	list := c.reading("list", "List everyone's schedules", func(ctx context.Context, client *control.Client, _ []string) error {
		jobs, err := admin.ListSchedules.Call(ctx, client, person)
		if err != nil {
			return err
		}
		return printList(jobs, asJSON, "ID WHO WHERE WHEN WHAT", func(j schedule.Job) []string {
			return []string{j.ID, j.Caller.Identity, j.Caller.Conversation, strings.ReplaceAll(j.When(), "`", ""), text.Line(j.Text, 80)}
		})
	})
	list.Flags().StringVar(&person, "person", "", "only this person's or identity's")
	return group("schedules", "See and remove anyone's reminders and scheduled tasks", jsonFlag(list, &asJSON),
		c.removing("remove ID", "Remove a schedule", "Removed %s.", admin.RemoveSchedule))
}
