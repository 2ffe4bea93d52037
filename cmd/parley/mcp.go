package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/toolcenter/mcpclient"
)

func (c *cli) mcpCommand() *cobra.Command {
	var asJSON, replace bool
	list := c.reading("list", "List the servers of mcp.json", func(ctx context.Context, client *control.Client, _ []string) error {
		servers, err := admin.ListServers.Call(ctx, client, control.None{})
		if err != nil {
			return err
		}
		problem, err := admin.ServersProblem.Call(ctx, client, control.None{})
		if err == nil && (problem == "" || len(servers) > 0) { // those of the last good file are still in use
			err = printList(servers, asJSON, "NAME STATE TOOLS TARGET PROBLEM", func(s mcpclient.Status) []string {
				tools := strconv.Itoa(s.ToolCount)
				if s.PerPerson {
					tools = "per person"
				}
				return []string{s.Name, s.State, tools, s.Target, s.Error}
			})
		}
		if problem != "" {
			return errors.New("mcp.json is not in force: " + harmless(problem))
		}
		return err
	})
	test := c.changing("test NAME", "Connect to a server and list its tools", func(ctx context.Context, client *control.Client, args []string) error {
		return testServer(ctx, client, args[0], asJSON)
	})
	importFile := c.changing("import FILE", "Add the servers of another program's MCP file", func(ctx context.Context, client *control.Client, args []string) error {
		content, err := os.ReadFile(args[0])
		if err != nil {
			return err
		}
		return addServers(ctx, client, admin.NewServers{Source: args[0], JSON: content, Replace: replace})
	})
	importFile.Flags().BoolVar(&replace, "replace", false, "replace entries of the same name")
	return group("mcp", "Manage the MCP servers whose tools the assistant uses",
		c.mcpAddCommand(), c.mcpStdioCommand(), jsonFlag(list, &asJSON), jsonFlag(test, &asJSON), importFile,
		c.removing("remove NAME", "Remove a server from mcp.json", "Removed %s.", admin.RemoveServer),
		c.removing("stop NAME", "Stop a server's process or container until its next use", "Stopped %s.", admin.StopServer),
		c.changing("login NAME", "Sign in to a remote server, from any browser", login))
}

func (c *cli) mcpAddCommand() *cobra.Command {
	var (
		e            config.Entry
		env, headers []string
		replace      bool
	)
	cmd := c.changing("add NAME [URL|JSON|COMMAND...]", "Add a server to mcp.json", func(ctx context.Context, client *control.Client, args []string) (err error) {
		in := admin.NewServers{Source: "the JSON", Name: args[0], Replace: replace}
		switch rest := args[1:]; {
		case len(rest) == 1 && strings.HasPrefix(strings.TrimSpace(rest[0]), "{"):
			in.JSON = []byte(rest[0])
			return addServers(ctx, client, in)
		case len(rest) == 1 && strings.Contains(rest[0], "://"):
			e.URL = rest[0]
		case len(rest) > 0:
			e.Command, e.Args = rest[0], rest[1:]
		case e.Image == "" && e.URL == "":
			return errors.New("say what to run or reach; see `parley mcp add --help`")
		}
		e.Env, err = pairs(env, "=")
		if err != nil {
			return err
		}
		e.Headers, err = pairs(headers, ":")
		if err != nil {
			return err
		}
		in.JSON, err = json.Marshal(e)
		if err != nil {
			return err
		}
		return addServers(ctx, client, in)
	})
	cmd.Example = `  parley mcp add files -- npx -y @modelcontextprotocol/server-filesystem /srv
  parley mcp add search https://example.com/mcp --header 'Authorization: Bearer ${SEARCH_TOKEN}'
  parley mcp add index --image acme/index --port 8000 --keep-running`
	flags := cmd.Flags()
	flags.StringVar(&e.URL, "url", "", "the server's URL")
	flags.StringVar(&e.Image, "image", "", "a container image to run")
	flags.StringVar(&e.Transport, "transport", "", "stdio, sse or http")
	flags.IntVar(&e.Port, "port", 0, "the port inside the container")
	flags.StringVar(&e.Description, "description", "", "a line for the model about the server")
	flags.BoolVar(&e.KeepRunning, "keep-running", false, "keep it always on")
	flags.StringArrayVarP(&env, "env", "e", nil, "NAME=value")
	flags.StringArrayVarP(&headers, "header", "H", nil, "Name: value")
	flags.BoolVar(&replace, "replace", false, "replace an entry of the same name")
	return cmd
}

func pairs(given []string, separator string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, pair := range given {
		name, value, ok := strings.Cut(pair, separator)
		parsed[strings.TrimSpace(name)] = strings.TrimSpace(value)
		if !ok {
			return nil, fmt.Errorf("write each as NAME%svalue", separator)
		}
	}
	return parsed, nil
}

func addServers(ctx context.Context, client *control.Client, in admin.NewServers) error {
	added, err := admin.AddServers.Call(ctx, client, in)
	for _, problem := range added.Problems {
		hint("Skipped: %s", problem)
	}
	for _, name := range added.Names {
		fmt.Printf("Added %s. Try it with: parley mcp test %q\n", name, name)
	}
	return err
}

func testServer(ctx context.Context, client *control.Client, name string, asJSON bool) error {
	hint("Connecting to %s; a first start can take a minute...", name)
	s, err := admin.TestServer.Call(ctx, client, name)
	switch {
	case err != nil:
		return err
	case asJSON:
		err = printJSON(s)
	case s.Error == "" && s.PerPerson:
		hint("It uses each person's own account, so its tools were not read. /connect in a chat connects one.")
	case s.Error == "":
		hint("%s.", text.Count(len(s.Tools), "tool"))
		err = printList(s.Tools, false, "TOOL DESCRIPTION", func(t mcpclient.ToolInfo) []string { return []string{t.Name, t.Summary} })
	}
	if s.Error != "" && s.Stderr != "" {
		return errors.New(harmless(s.Error + "\nThe end of its stderr:\n" + s.Stderr))
	} else if s.Error != "" {
		return errors.New(harmless(s.Error))
	}
	return err
}
