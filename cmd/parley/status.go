package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/health"
)

func (c *cli) statusCommand() *cobra.Command {
	var asJSON bool
	return jsonFlag(c.reading("status", "Show the running server's connectors and queue, and what is stuck or failing", func(ctx context.Context, client *control.Client, _ []string) error {
		client.Start = nil
		s, err := admin.GetStatus.Call(ctx, client, control.None{})
		if errors.Is(err, control.ErrNoServer) {
			return errors.Join(err, printStoredTroubles(ctx, client.Dir, asJSON))
		} else if err != nil {
			return err
		}
		if asJSON {
			return printJSON(s)
		}
		fmt.Printf("Model: %s\nTurns running: %d, messages waiting: %d\n", s.Model, s.Running, s.Waiting)
		for _, problem := range s.ConfigProblems {
			fmt.Println("Not applied:", problem)
		}
		for _, caution := range s.ConfigCautions {
			fmt.Println("Needs attention:", caution)
		}
		printTroubles(s.Troubles)
		fmt.Println()
		return printList(s.Connectors, false, "CONNECTOR STATE SINCE LAST-ERROR", func(c connectors.Status) []string {
			return []string{c.Name, c.State, minute(c.Since), c.LastError}
		})
	}), &asJSON)
}

func printStoredTroubles(ctx context.Context, dir string, asJSON bool) error {
	troubles := admin.StoredTroubles(ctx, dir)
	if asJSON && len(troubles) > 0 {
		return printJSON(admin.Status{Dir: dir, Connectors: []connectors.Status{}, Troubles: troubles})
	}
	printTroubles(troubles)
	return nil
}

func printTroubles(troubles []health.Trouble) {
	for _, t := range troubles {
		fmt.Printf("Needs attention: %s\n  %s\n", harmless(t.Summary), t.Fix)
	}
}
