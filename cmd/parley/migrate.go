package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/app"
)

func (c *cli) migrateCommand() *cobra.Command {
	return &cobra.Command{Use: "migrate", Short: "Copy the data directory's state into the empty database at $PARLEY_DATABASE_URL", Args: argsOf,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o, err := c.options()
			if err != nil {
				return err
			}
			hint("Copying %s...", o.Dir)
			copied, err := app.Migrate(cmd.Context(), o)
			if err != nil {
				return err
			}
			for _, table := range copied {
				if table.Rows > 0 {
					fmt.Printf("%-16s %d\n", table.Table, table.Rows)
				}
			}
			hint("All rows were read back, and their counts and checksums match. The data directory is as it was.\n" +
				"Start Parley with the same environment: without PARLEY_DATABASE_URL it would go on with the old state.")
			return nil
		}}
}

func (c *cli) onPostgres() bool {
	o, _ := c.options() // the command reports that
	return o.DatabaseURL() != ""
}
