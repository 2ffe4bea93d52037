package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/admin"
	"github.com/parley/parley/internal/admin/control"
)

func (c *cli) approvalsCommand() *cobra.Command {
	var watch, asJSON bool
	list := func(ctx context.Context, client *control.Client, _ []string) error {
		if watch {
			return watchApprovals(ctx, client, asJSON)
		}
		var open []agent.Question
		if err := admin.ListQuestions.Stream(ctx, client, false, collect(&open)); err != nil {
			return err
		}
		if asJSON || len(open) == 0 {
			return printList(open, asJSON, "", nil)
		}
		for _, q := range open {
			printQuestion(q)
		}
		return nil
	}
	cmd := jsonFlag(c.reading("approvals", "List and answer the tool calls that wait for an owner", list), &asJSON)
	cmd.Flags().BoolVar(&watch, "watch", false, "stay, and so be an owner who can be reached")
	cmd.AddCommand(jsonFlag(c.reading("list", "List the waiting calls", list), &asJSON))
	for verb, short := range map[string]string{"approve": "Let a call run", "deny": "Refuse a call"} {
		cmd.AddCommand(c.changing(verb+" ID", short, func(ctx context.Context, client *control.Client, args []string) error {
			outcome, err := admin.AnswerQuestion.Call(ctx, client, "/"+verb+" "+args[0])
			if err == nil {
				fmt.Println(outcome)
			}
			return err
		}))
	}
	return cmd
}

func printQuestion(q agent.Question) {
	fmt.Printf("%s  %s asks to run %s with\n%s\n", q.ID, harmless(q.Requester.Identity), q.Tool, q.Arguments())
}

func watchApprovals(ctx context.Context, client *control.Client, asJSON bool) error {
	client.Start = nil // holding the data directory would keep the server from starting
	questions, ended := stream(ctx, client, admin.ListQuestions, true)
	for lines := readLines(); ; {
		select {
		case q := <-questions:
			switch {
			case q.ID == "":
				hint("Watching. Answer with `approve ID` or `deny ID`; Ctrl-C leaves.")
			case asJSON:
				_ = printJSON(q) // a closed stdout ends the process
			default:
				printQuestion(q)
			}
		case line, open := <-lines:
			if open {
				hint("%s", answerTyped(ctx, client, line))
			} else {
				lines = nil
			}
		case err := <-ended:
			if ctx.Err() != nil {
				return nil
			}
			return err
		}
	}
}

// answerTyped carries out a line typed while watching, and returns what to say of it.
func answerTyped(ctx context.Context, client *control.Client, line string) string {
	verb, id, _ := strings.Cut(strings.TrimPrefix(line, "/"), " ")
	if verb != "approve" && verb != "deny" {
		return "Answer with `approve ID` or `deny ID`."
	}
	outcome, err := admin.AnswerQuestion.Call(ctx, client, "/"+verb+" "+id)
	if err != nil {
		return err.Error()
	}
	return outcome
}
