package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
)

func (c *cli) consoleCommand() *cobra.Command {
	return c.reading("console", "Print a one-time link that signs you in to the web console", func(ctx context.Context, client *control.Client, _ []string) error {
		link, err := admin.ConsoleLink.Call(ctx, client, control.None{})
		if err == nil {
			fmt.Println(link)
		}
		return err
	})
}
