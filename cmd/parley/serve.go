package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/app"
	"github.com/parley/parley/internal/base/version"
	"github.com/parley/parley/internal/config"
)

func (c *cli) serveCommand(chatOnTerminal bool) *cobra.Command {
	var level, format string
	cmd := &cobra.Command{Use: "serve", Short: "Run the server", Args: argsOf, RunE: func(cmd *cobra.Command, _ []string) error {
		o, err := c.options()
		if err != nil {
			return err
		}
		withChat := chatOnTerminal && isTerminal(os.Stdin) && isTerminal(os.Stdout)
		if withChat { // whose prompt the routine lines would bury
			level = cmp.Or(level, "warn")
		}
		err = o.LogLevel.UnmarshalText([]byte(cmp.Or(level, "info")))
		if err != nil {
			return fmt.Errorf("%q is not a log level; use debug, info, warn or error", level)
		}
		o.LogJSON = format == "json"
		if !o.LogJSON && format != "text" {
			return fmt.Errorf("%q is not a log format; use text or json", format)
		}
		return serve(cmd.Context(), o, withChat)
	}}
	cmd.Flags().StringVar(&level, "log-level", os.Getenv("PARLEY_LOG_LEVEL"), "debug, info, warn or error ($PARLEY_LOG_LEVEL)")
	cmd.Flags().StringVar(&format, "log-format", cmp.Or(os.Getenv("PARLEY_LOG_FORMAT"), "text"), "text or json ($PARLEY_LOG_FORMAT)")
	return cmd
}

func serve(ctx context.Context, o app.Options, withChat bool) (err error) {
	muteStdout()
	_, unwritten := config.WriteDefaults(filepath.Join(o.Dir, "config"))
	o.Evicted = os.Getenv(evictedMark) != ""
	o.Evict = func() { startOver(ctx) }
	a, err := app.Open(ctx, o, 2*time.Second)                 // a short command may be holding the directory
	if errors.Is(err, context.Canceled) && ctx.Err() != nil { // it was stopped while it waited for its database
		return nil
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close(context.WithoutCancel(ctx))) }()
	a.Serve()
	if unwritten != nil {
		slog.Warn("the default config files could not be written", "err", unwritten)
	}
	status, err := a.Admin().Overview.Summary(ctx)
	if err != nil {
		return err
	}
	status.URLs.Web, _ = a.Admin().SignIn.Link() // there is none if the console is off
	if lines := welcome(status); o.LogJSON {
		slog.Info("started", "summary", lines)
	} else {
		hint("%s\n", strings.Join(lines, "\n"))
	}
	if withChat {
		return chat(ctx, &control.Client{Dir: o.Dir}, admin.AskRequest{Session: defaultSession})
	}
	<-ctx.Done()
	slog.Info("stopping; running turns may finish first, and a second signal stops at once")
	return nil
}

// evictedMark is in the environment of a server that has started over.
const evictedMark = "PARLEY_EVICTED"

// startOver replaces the process with a new run, which stops every turn and send
// at once. Where the system cannot, or a stop was asked for, it exits.
func startOver(ctx context.Context) {
	program, err := os.Executable()
	if err == nil {
		err = os.Setenv(evictedMark, "1")
	}
	if err == nil && ctx.Err() == nil {
		_ = syscall.Exec(program, os.Args, os.Environ()) // it returns only if it fails
	}
	os.Exit(1)
}

// welcome says what listens where, and what to do next.
func welcome(s admin.Status) []string {
	var bots []string
	for _, c := range s.Connectors {
		if strings.Contains(c.Name, ":") {
			bots = append(bots, c.Name)
		}
	}
	if s.Offline {
		s.Model = "none yet (an offline stand-in answers)"
	}
	lines := []string{
		"Parley " + version.String(),
		"  Data     " + s.Dir,
		"  Model    " + s.Model,
		"  Bots     " + cmp.Or(strings.Join(bots, ", "), "none yet"),
		"  Console  " + cmp.Or(s.URLs.Web, "off"),
		"  MCP      " + cmp.Or(s.URLs.MCP, "off"),
		"  MCP Ask  " + cmp.Or(s.URLs.MCPAsk, `off ("mcpAsk" in config/connectors.json)`),
		"Next:",
	}
	if s.Offline {
		lines = append(lines, "  - Connect a model: run `parley setup`, open the console, or set OPENAI_API_KEY or ANTHROPIC_API_KEY.")
	}
	if len(bots) == 0 {
		lines = append(lines, "  - Add a bot: run `parley setup`, or set TELEGRAM_BOT_TOKEN, or FEISHU_APP_ID and FEISHU_APP_SECRET.")
	}
	if s.OwnerCode != "" {
		lines = append(lines, "  - To become the owner, send your bot this one-time code in a private chat: "+s.OwnerCode)
	}
	return append(lines, "  - Talk to it with `parley chat`; let an MCP client in with `parley token create NAME`.")
}
