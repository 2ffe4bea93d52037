package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/connectors"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/health"
	"github.com/parley/parley/internal/store"
)

func (c *cli) statusCommand() *cobra.Command {
	var asJSON bool
	return jsonFlag(c.reading("status", "Show the running server's connectors and queue, and what is stuck or failing", func(ctx context.Context, client *control.Client, _ []string) error {
		s, err := admin.GetStatus.Call(ctx, &control.Client{Dir: client.Dir}, control.None{})
		if errors.Is(err, control.ErrNoServer) {
			return errors.Join(err, c.printStoredTroubles(ctx, client, asJSON))
		} else if err != nil {
			return err
		}
		if asJSON {
			return printJSON(s)
		}
		fmt.Printf("Model: %s\nTurns running: %d, messages waiting: %d\n", s.Model, s.Running, s.Waiting)
		for _, node := range s.Nodes {
			fmt.Println(describeNode(node))
		}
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

func (c *cli) printStoredTroubles(ctx context.Context, client *control.Client, asJSON bool) (err error) {
	var s admin.Status
	if c.onPostgres() { // which has to be opened to be read
		s, err = admin.GetStatus.Call(ctx, client, control.None{})
	} else {
		s.Troubles = admin.StoredTroubles(ctx, client.Dir)
	}
	if asJSON && len(s.Troubles) > 0 {
		return printJSON(admin.Status{Dir: client.Dir, Connectors: []connectors.Status{}, Troubles: s.Troubles})
	}
	printTroubles(s.Troubles)
	return err
}

func printTroubles(troubles []health.Trouble) {
	for _, t := range troubles {
		fmt.Printf("Needs attention: %s\n  %s\n", harmless(t.Summary), t.Fix)
	}
}

func describeNode(n store.Node) string {
	holds := append([]string{text.Count(n.Conversations, "conversation")}, n.Holds...)
	line := fmt.Sprintf("Node %s (%s) holds %s", n.Name, n.Version, strings.Join(holds, ", "))
	if !n.Serving {
		line += "; it takes no new work"
	}
	return line
}
