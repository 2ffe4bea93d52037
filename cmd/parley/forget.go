package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
)

func (c *cli) forgetCommand() *cobra.Command {
	var asJSON bool
	return jsonFlag(c.changing("forget PERSON", "Erase a person's private sessions, files, memory, schedules and grants",
		func(ctx context.Context, client *control.Client, args []string) error {
			f, err := admin.Forget.Call(ctx, client, args[0])
			if err != nil {
				return err
			}
			if len(f.Unclaimed) > 0 {
				hint("Warning: the database does not know the owners of %s, such as %s. Any of theirs among those remain; `parley sessions delete` removes one.",
					text.Count(len(f.Unclaimed), "private conversation"), harmless(f.Unclaimed[0]))
			}
			if asJSON {
				return printJSON(f)
			}
			fmt.Printf("Erased of %s: %d sessions with their files, %d notes, %d schedules, %d grants.\n", f.Person, f.Sessions, f.Notes, f.Jobs, f.Sealed)
			if f.GroupLines > 0 {
				fmt.Printf("Also erased: %s kept as context. Any that a mention already brought to the model remain in that group's log.\n", text.Count(int(f.GroupLines), "group message"))
			}
			if len(f.QuotedIn) > 0 {
				fmt.Printf("A mention quoted some of those in:\n  %s\n", strings.Join(f.QuotedIn, "\n  "))
			}
			if len(f.Groups) == 0 {
				fmt.Println("No turn of theirs is recorded in any group.")
			} else {
				fmt.Printf("What they said, what their tools gave, and the files and notes they made, remain in these groups:\n  %s\n", strings.Join(f.Groups, "\n  "))
				fmt.Println("`parley sessions delete NAME` erases a group's conversation, for all its members.")
			}
			fmt.Println("Their identity, role, token counts and the outline of their tool calls remain; `parley pair revoke` and `parley token revoke` end access.")
			return nil
		}), &asJSON)
}
