package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
)

func askFlags(cmd *cobra.Command, req *admin.AskRequest, session, sessionHelp string) *cobra.Command {
	cmd.Flags().StringVar(&req.Session, "session", session, sessionHelp)
	cmd.Flags().StringVar(&req.Assistant, "assistant", "", "the assistant that answers")
	return cmd
}

func (c *cli) askCommand() *cobra.Command {
	var req admin.AskRequest
	cmd := c.changing("ask [MESSAGE...]", "Ask one question; with no message, or -, read it from stdin",
		func(ctx context.Context, client *control.Client, args []string) (err error) {
			req.Session = cmp.Or(req.Session, strings.ToLower(rand.Text()[:12]))
			req.Text = strings.Join(args, " ")
			var answers <-chan string
			if req.Text == "-" || req.Text == "" && !isTerminal(os.Stdin) {
				req.Text, err = readStdin()
				if err != nil {
					return err
				}
			} else if isTerminal(os.Stdin) {
				req.Present = true
				answers = readLines()
			}
			if strings.TrimSpace(req.Text) == "" {
				return errors.New(`there is no message; try: parley ask "What can you do?"`)
			}
			return converse(ctx, client, req, answers, false)
		})
	return askFlags(cmd, &req, "", "continue this session (default: a new one)")
}

// converse sends a message and shows its turn. It reads lines to answer the
// turn's questions and, if attentive, to take /stop and other commands meanwhile.
func converse(ctx context.Context, client *control.Client, req admin.AskRequest, lines <-chan string, attentive bool) error {
	events, ended := stream(ctx, client, admin.Ask, req)
	var s screen
	for {
		var input <-chan string
		if attentive || s.question != nil {
			input = lines
		}
		select {
		case e := <-events:
			s.show(e)
		case line, open := <-input:
			if !open && s.question == nil {
				attentive = false
				continue
			}
			aside := req
			aside.Text = s.reply(strings.TrimSpace(line), open)
			if aside.Text == "" {
				continue
			}
			done, err := admin.Ask.Call(ctx, client, aside)
			if err != nil || done.Text != "" {
				s.remark(cmp.Or(done.Text, fmt.Sprint(err)))
			}
		case err := <-ended:
			s.endLine()
			if err == nil && s.failed {
				err = errReported
			}
			return err
		}
	}
}
