package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
)

func (c *cli) memoryCommand() *cobra.Command {
	var person string
	importFile := c.changing("import FILE", "Make notes of a Markdown file, such as another bot's MEMORY.md",
		func(ctx context.Context, client *control.Client, args []string) error {
			content, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			imported, err := admin.ImportMemory.Call(ctx, client, admin.MemoryFile{Person: person, Content: content})
			if err != nil {
				return err
			}
			fmt.Printf("Imported %s for %s; %d were known already.\n", text.Count(imported.Added, "note"), person, imported.Found-imported.Added)
			if person == "local" {
				hint("They serve the command line. For a chat, use --person, or join the two with `parley pair link local IDENTITY`.")
			}
			return nil
		})
	importFile.Flags().StringVar(&person, "person", "local", "whose notes they become, such as telegram:42")
	return group("memory", "Manage what the assistant remembers", importFile)
}
