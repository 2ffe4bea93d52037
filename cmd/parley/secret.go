package main

import (
	"bufio"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
)

func (c *cli) secretCommand() *cobra.Command {
	var person string
	var asJSON bool
	set := c.changing("set NAME", "Set a person's value, read from stdin", func(ctx context.Context, client *control.Client, args []string) error {
		if _, err := admin.ListSecrets.Call(ctx, client, person); err != nil { // before anything is typed
			return err
		}
		value, err := readSecret(ctx)
		if err != nil {
			return err
		}
		_, err = admin.SetSecret.Call(ctx, client, admin.SecretRequest{Person: person, Name: args[0], Value: value})
		if err == nil {
			hint("Set %s for %s.", args[0], person)
		}
		return err
	})
	list := c.reading("list", "List the names of a person's values", func(ctx context.Context, client *control.Client, _ []string) error {
		names, err := admin.ListSecrets.Call(ctx, client, person)
		if err != nil {
			return err
		}
		return printList(names, asJSON, "NAME", func(name string) []string { return []string{name} })
	})
	remove := c.changing("remove NAME", "Delete a person's value", func(ctx context.Context, client *control.Client, args []string) error {
		_, err := admin.RemoveSecret.Call(ctx, client, admin.SecretRequest{Person: person, Name: args[0]})
		if err == nil {
			hint("Removed %s of %s.", args[0], person)
		}
		return err
	})
	cmd := group("secret", "Manage the values that ${person:NAME} stands for in mcp.json", set, jsonFlag(list, &asJSON), remove)
	cmd.PersistentFlags().StringVar(&person, "person", "", "whose: a person's id, or an identity such as token:NAME")
	return cmd
}

func readSecret(ctx context.Context) (string, error) {
	if isTerminal(os.Stdin) {
		return prompter{ctx, bufio.NewReader(os.Stdin)}.read("Value (not shown)", true)
	}
	return readStdin()
}
