package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/store"
)

func (c *cli) tokenCommand() *cobra.Command {
	var role, expires string
	var asJSON, newPerson bool
	create := c.changing("create NAME", "Make a token and print it", func(ctx context.Context, client *control.Client, args []string) error {
		token, err := admin.CreateToken.Call(ctx, client, admin.TokenRequest{Name: args[0], Role: role, NewPerson: newPerson, Expires: expires})
		if err != nil {
			return err
		}
		fmt.Println(token.Secret)
		if token.Inherits {
			hint("A revoked token had this name. The new one is the same person, and can read its history, files and memory.\n"+
				"If it is for someone else, run `parley token revoke %s`, and create it with --new-person.", args[0])
		}
		hint("That is the only time the token is shown. Put it where TOKEN stands below.")
		snippets("parley", "Tools", token.URLs.MCP)
		snippets("parley-ask", "MCP Ask", token.URLs.MCPAsk)
		return nil
	})
	create.Flags().StringVar(&role, "role", "member", "owner, member or guest")
	create.Flags().StringVar(&expires, "expires", "", "a length of time such as 90d, or its last day")
	create.Flags().BoolVar(&newPerson, "new-person", false, "inherit nothing from a revoked token of this name")
	return group("token", "Manage the tokens of MCP clients", create,
		jsonFlag(c.reading("list", "List the tokens", func(ctx context.Context, client *control.Client, _ []string) error {
			tokens, err := admin.ListTokens.Call(ctx, client, control.None{})
			if err != nil {
				return err
			}
			return printList(tokens, asJSON, "NAME ROLE CREATED EXPIRES LAST-USED", func(t store.Token) []string {
				role := standing(store.Identity{Role: t.Role, Blocked: t.Blocked})
				if t.Expired() {
					role = "expired"
				}
				return []string{t.Name, role, minute(t.Created.Time), minute(t.Expires.Time), minute(t.Used.Time)}
			})
		}), &asJSON),
		c.removing("revoke NAME", "End a token at once", "Revoked %s.", admin.RevokeToken))
}

func snippets(name, title, url string) {
	if url == "" {
		return
	}
	hint(`
%[3]s, at %[2]s
  Claude Code:
    claude mcp add --transport http %[1]s %[2]s --header "Authorization: Bearer TOKEN"
  Cursor, in .cursor/mcp.json:
    {"mcpServers": {%[1]q: {"url": %[2]q, "headers": {"Authorization": "Bearer TOKEN"}}}}
  VS Code, in .vscode/mcp.json:
    {"servers": {%[1]q: {"type": "http", "url": %[2]q, "headers": {"Authorization": "Bearer TOKEN"}}}}`, name, url, title)
}
