package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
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
	req.Present = true
	for lines := readLines(); ; {
		if interactive {
			fmt.Fprint(os.Stderr, "\n> ")
		}
		var open bool
		select {
		case req.Text, open = <-lines:
		case <-ctx.Done():
		}
		if !open || req.Text == "/exit" || req.Text == "/quit" {
			return nil
		}
		if req.Text == "" {
			continue
		}
		if err := converse(ctx, client, req, lines, interactive); ctx.Err() != nil {
			return nil
		} else if err != nil && !errors.Is(err, errReported) {
			if !interactive {
				return err
			}
			hint("%v", err)
		}
	}
}

// readLines reads stdin for the rest of the process's life, since a read of it cannot be interrupted.
func readLines() <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		scanner := bufio.NewScanner(os.Stdin)
		for scanner.Buffer(nil, 8<<20); scanner.Scan(); {
			lines <- strings.TrimSpace(scanner.Text())
		}
		if err := scanner.Err(); err != nil {
			hint("parley: the input could not be read: %v", err)
		}
	}()
	return lines
}
