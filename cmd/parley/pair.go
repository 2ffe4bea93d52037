package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/store"
)

func (c *cli) pairCommand() *cobra.Command {
	var role string
	var asJSON bool
	approve := c.changing("approve CODE", "Let in whoever has this pairing code", func(ctx context.Context, client *control.Client, args []string) error {
		identity, err := admin.ApprovePairing.Call(ctx, client, admin.Grant{To: args[0], Role: role})
		if err == nil {
			fmt.Printf("%s now has the role %s.\n", identity, role)
		}
		return err
	})
	approve.Flags().StringVar(&role, "role", "member", "owner, member or guest")
	list := c.reading("list", "List pairing requests, known people and who is blocked", func(ctx context.Context, client *control.Client, _ []string) error {
		people, err := admin.ListPeople.Call(ctx, client, control.None{})
		switch {
		case err != nil:
			return err
		case asJSON:
			return printJSON(people)
		case len(people.Waiting) > 0:
			err = printList(people.Waiting, false, "CODE IDENTITY NAME EXPIRES", func(p store.Pairing) []string {
				return []string{p.Code, p.Identity, p.Name, minute(p.Expires.Time)}
			})
			fmt.Println()
		}
		return cmp.Or(err, printList(people.Identities, false, "PERSON IDENTITY NAME ROLE", func(i store.Identity) []string {
			return []string{i.Person, i.Identity, i.Name, standing(i)}
		}))
	})
	return group("pair", "Manage who may talk to the bots", jsonFlag(list, &asJSON), approve,
		c.changing("link A B", "Make two identities one person", func(ctx context.Context, client *control.Client, args []string) error {
			linked, err := admin.LinkPeople.Call(ctx, client, [2]string(args))
			if err == nil {
				fmt.Printf("%s and %s are now one person, %s.\n", args[0], args[1], linked.Person)
			}
			if linked.Blocked {
				hint("One of them was blocked, so now both are. `parley pair unblock %s` lifts that.", linked.Person)
			}
			return err
		}),
		c.changing("revoke WHO", "Block a person, however they were admitted", revokePairing),
		c.changing("unblock WHO", "Lift a person's block", unblock))
}

// standing words what an identity may do.
func standing(i store.Identity) string {
	switch {
	case i.Blocked:
		return "blocked"
	case i.ListedChat == "":
		return cmp.Or(i.Role, "-")
	case i.Role == "":
		return "member in " + i.ListedChat
	}
	return i.Role + ", member in " + i.ListedChat
}

func revokePairing(ctx context.Context, client *control.Client, args []string) error {
	revoked, err := admin.RevokePairing.Call(ctx, client, args[0])
	if err != nil {
		return err
	}
	for _, i := range revoked.Identities {
		if i.Blocked {
			fmt.Printf("%s is blocked.\n", i.Identity)
		} else {
			hint("%s is the operator, and stays an owner.", i.Identity)
		}
	}
	for _, identity := range revoked.Named {
		hint("connectors.json still names %s. The block overrules that; remove them there too.", identity)
	}
	if revoked.Unseen {
		hint("Nobody had been let in as %s, so check the id.", args[0])
	}
	hint("`parley pair unblock %s` lifts the block.", args[0])
	return nil
}

func unblock(ctx context.Context, client *control.Client, args []string) error {
	identities, err := admin.Unblock.Call(ctx, client, args[0])
	for _, i := range identities {
		if i.Role == "" && i.ListedChat == "" {
			fmt.Printf("%s is not blocked now, and has no role until let in again.\n", i.Identity)
		} else {
			fmt.Printf("%s is not blocked now, and has the role %s.\n", i.Identity, standing(i))
		}
	}
	return err
}
