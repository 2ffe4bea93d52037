package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

func (c *cli) sessionsCommand() *cobra.Command {
	var (
		asJSON bool
		query  store.SessionQuery
		last   int
	)
	list := c.reading("list", "List conversations, the most recently opened first", func(ctx context.Context, client *control.Client, _ []string) error {
		var all []admin.Session
		if err := admin.ListSessions.Stream(ctx, client, query, collect(&all)); err != nil {
			return err
		}
		return printList(all, asJSON, "NAME OWNER BYTES MODIFIED", func(s admin.Session) []string {
			return []string{s.Name, cmp.Or(s.Owner, "-"), strconv.FormatInt(s.Bytes, 10), minute(s.Modified)}
		})
	})
	list.Flags().StringVar(&query.Channel, "channel", "", "only this channel, such as telegram or mcp-ask")
	list.Flags().StringVar(&query.Owner, "person", "", "only this person's")
	list.Flags().IntVar(&query.Limit, "limit", 0, "at most this many")
	show := c.reading("show SESSION", "Print a conversation", func(ctx context.Context, client *control.Client, args []string) error {
		return showSession(ctx, client, admin.ReadRequest{Session: args[0], Limit: max(last, 0)}, asJSON)
	})
	show.Flags().IntVar(&last, "limit", 0, "only the last lines")
	return group("sessions", "Read and delete conversations", jsonFlag(list, &asJSON), jsonFlag(show, &asJSON),
		c.reading("export SESSION", "Print a conversation's JSONL log", func(ctx context.Context, client *control.Client, args []string) error {
			return admin.ExportSession.Stream(ctx, client, args[0], func(chunk []byte) error {
				_, err := os.Stdout.Write(chunk)
				return err
			})
		}),
		c.changing("delete SESSION", "Delete a conversation and its workspace", func(ctx context.Context, client *control.Client, args []string) error {
			name, err := admin.DeleteSession.Call(ctx, client, args[0])
			if err == nil {
				hint("Deleted %s.", name)
			}
			return err
		}))
}

func showSession(ctx context.Context, client *control.Client, req admin.ReadRequest, asJSON bool) error {
	// Printing comes afterwards, since the server drops a reader that waits on a pager.
	entries, damaged := []sessions.Entry{}, 0
	err := admin.ReadSession.Stream(ctx, client, req, func(line sessions.Line) error {
		if line.Damaged {
			damaged++
		} else {
			entries = append(entries, line.Entry)
		}
		return nil
	})
	if damaged > 0 {
		hint("%d damaged lines were skipped; `parley sessions export` prints the file as it is.", damaged)
	}
	if err == nil && asJSON {
		return printJSON(entries)
	}
	for _, e := range entries {
		printEntry(e)
	}
	return err
}

func printEntry(e sessions.Entry) {
	who := cmp.Or(e.Speaker, e.Type)
	if e.IsCompactSummary {
		who = "summary"
	}
	for _, b := range e.Message.Content {
		switch b.Type {
		case sessions.BlockText:
			fmt.Printf("%s %s: %s\n", minute(e.Timestamp), harmless(who), harmless(b.Text))
		case sessions.BlockToolUse:
			fmt.Printf("  → %s\n", text.Line(b.Name+" "+string(b.Input), 300))
		case sessions.BlockToolResult:
			fmt.Printf("  ← %s\n", text.Line(b.Content.Text(), 300))
		case sessions.BlockImage, sessions.BlockDocument:
			fmt.Printf("  [%s %s]\n", b.Type, text.Line(b.Path+b.URL, 200))
		}
	}
}
