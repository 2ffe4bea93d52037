// Parley puts an AI assistant in Telegram, Feishu, Slack and Discord, gives it tools over MCP, and lets
// other agents talk to it. This package is the command line. It touches the terminal and the files and
// sources that a command names, and leaves the data directory's state to internal/app and the control
// socket.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin/control"
	"github.com/parley/parley/internal/app"
)

// errReported fails a command that has already said why.
var errReported = errors.New("failed")

func main() {
	err := rootCommand().ExecuteContext(untilSignal())
	if err != nil {
		if !errors.Is(err, errReported) && !errors.Is(err, context.Canceled) {
			fmt.Fprintln(os.Stderr, "parley:", err)
		}
		os.Exit(1)
	}
}

// untilSignal returns a context that the first signal ends. Signals are given back to the system before
// that, so a second one ends the process however soon it follows the first sign of stopping.
func untilSignal() context.Context {
	signalled, stopCatching := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancelCause(context.Background())
	context.AfterFunc(signalled, func() {
		stopCatching()
		cancel(context.Cause(signalled))
	})
	return ctx
}

// cli holds the flags that every command has.
type cli struct {
	data     string
	logLevel slog.Level
}

func rootCommand() *cobra.Command {
	c := &cli{logLevel: slog.LevelWarn}
	root := c.serveCommand(true)
	root.Use, root.Short = "parley", "An AI assistant for Telegram, Feishu, Slack, Discord and MCP"
	root.Long = root.Short + ".\nWith no command it serves, and on a terminal it also opens a chat."
	root.Args, root.SilenceUsage, root.SilenceErrors = nil, true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.PersistentFlags().StringVar(&c.data, "data", "", "data directory (default $PARLEY_DATA, ./data in a checkout, or ~/.parley)")
	root.AddCommand(c.serveCommand(false), c.askCommand(), c.chatCommand(), c.promptCommand(), c.sendCommand(), c.statusCommand(), c.tokenCommand(), c.pairCommand(),
		c.setupCommand(), c.doctorCommand(), c.consoleCommand(), c.backupCommand(), c.restoreCommand(), c.migrateCommand(),
		c.mcpCommand(), c.secretCommand(), c.skillsCommand(), c.memoryCommand(), c.schedulesCommand(), c.forgetCommand(), c.exportCommand(), c.retentionCommand(),
		c.sessionsCommand(), c.approvalsCommand(), c.auditCommand(), c.usageCommand(), versionCommand())
	return root
}

func (c *cli) options() (app.Options, error) {
	dir, err := app.DataDir(c.data, os.LookupEnv)
	return app.Options{Dir: dir, Env: os.LookupEnv, Log: os.Stderr, LogLevel: c.logLevel, Evict: func() { os.Exit(1) }}, err
}

// An action is a command's work, given a client of the data directory.
type action func(ctx context.Context, client *control.Client, args []string) error

// reading makes a command of an action that changes nothing. Its arguments are
// the words of use after the first; those in brackets may be left out.
func (c *cli) reading(use, short string, do action) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: argsOf, RunE: func(cmd *cobra.Command, args []string) error {
		o, err := c.options()
		if err != nil {
			return err
		}
		client, release := app.Connect(o)
		err = do(cmd.Context(), client, args)
		return errors.Join(err, release())
	}}
}

// changing is reading for an action that changes the data directory, and so names it.
func (c *cli) changing(use, short string, do action) *cobra.Command {
	return c.reading(use, short, func(ctx context.Context, client *control.Client, args []string) error {
		hint("Data directory: %s", client.Dir)
		return do(ctx, client, args)
	})
}

// removing is changing for an op that takes a name and answers nothing. done has a %s for that name.
func (c *cli) removing(use, short, done string, op control.Op[string, control.None]) *cobra.Command {
	return c.changing(use, short, func(ctx context.Context, client *control.Client, args []string) error {
		_, err := op.Call(ctx, client, args[0])
		if err == nil {
			hint(done, args[0])
		}
		return err
	})
}

// stream makes a request in the background. The answers must be taken until it has ended.
func stream[In, Out any](ctx context.Context, client *control.Client, op control.Op[In, Out], in In) (<-chan Out, <-chan error) {
	answers, ended := make(chan Out), make(chan error, 1)
	go func() {
		ended <- op.Stream(ctx, client, in, func(answer Out) error {
			answers <- answer
			return nil
		})
	}()
	return answers, ended
}

func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	return cmd
}
