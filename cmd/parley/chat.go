package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
)

const defaultSession = "default"

func (c *cli) chatCommand() *cobra.Command {
	var req admin.AskRequest
	cmd := c.changing("chat", "Chat at the terminal", func(ctx context.Context, client *control.Client, _ []string) error {
		return chat(ctx, client, req)
	})
	return askFlags(cmd, &req, defaultSession, "the session to continue")
}

func chat(ctx context.Context, client *control.Client, req admin.AskRequest) error {
	interactive := isTerminal(os.Stdin)
	if interactive {
		hint("Chat here; Ctrl-D leaves. Try:\n  hello\n  /tools\n  write_file {\"path\": \"hello.txt\", \"content\": \"Hello\"}")
	}
	prompt, err := openPrompt(ctx)
	if err != nil {
		return err
	}
	defer prompt.close()
	req.Present = true
	for {
		line, open := prompt.next()
		req.Text = strings.TrimSpace(line)
		if !open || req.Text == "/exit" || req.Text == "/quit" {
			return nil
		}
		if req.Text == "" {
			continue
		}
		err := converse(ctx, client, req, prompt.input, interactive)
		switch {
		case ctx.Err() != nil:
			return nil
		case err == nil, errors.Is(err, errReported):
		case interactive:
			hint("%v", err)
		default:
			return err
		}
	}
}
