package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/transport/bridge"
)

func (c *cli) mcpStdioCommand() *cobra.Command {
	var ask bool
	var address string
	cmd := &cobra.Command{Use: "stdio", Short: "Offer the running server's tools on stdin and stdout, as the operator or as $PARLEY_TOKEN", Args: argsOf}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		muteStdout()
		token := strings.TrimSpace(os.Getenv("PARLEY_TOKEN"))
		if address != "" && token == "" {
			return errors.New("--url needs a token in PARLEY_TOKEN")
		}
		o, err := c.options()
		if err != nil && address == "" {
			return err
		}
		find := func(ctx context.Context, found func(url, token string)) error {
			if address != "" {
				found(address, token)
				<-ctx.Done()
				return nil
			}
			return admin.Bridge.Stream(ctx, &control.Client{Dir: o.Dir}, admin.BridgeRequest{Ask: ask, HasToken: token != ""}, func(way admin.Way) error {
				found(way.URL, cmp.Or(token, way.Token))
				return nil
			})
		}
		return bridge.Run(cmd.Context(), &mcp.IOTransport{Reader: os.Stdin, Writer: stdout}, find)
	}
	cmd.Flags().BoolVar(&ask, "ask", false, "offer the assistant, by MCP Ask, in place of its tools")
	cmd.Flags().StringVar(&address, "url", "", "the MCP port of a Parley on another machine")
	return cmd
}
