package admin

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/toolcenter/workspace"
)

// cliChannel is the channel of `parley ask` and `parley chat`.
const cliChannel = "cli"

// An AskRequest is the operator's message.
type AskRequest struct {
	Session, Text, Assistant, Language string
	// Present means that someone is at the terminal to answer questions.
	Present bool
}

// A Terminal is the operator's conversation with the agent, and their answers to its questions.
type Terminal struct {
	Agent      *agent.Agent
	Config     *config.Live
	People     *people.People
	History    *history.Index
	Workspaces workspace.Dir
	// Stopped is closed when the server stops.
	Stopped <-chan struct{}
}

func (t Terminal) ask(ctx context.Context, in AskRequest, send func(agent.Event) error) error {
	if limit := t.Agent.Limits().SessionIDBytes; len(in.Session) > limit {
		return fmt.Errorf("the session id is over the limit of %d bytes (limits.sessionIdBytes)", limit)
	}
	caller, err := t.People.Local(ctx)
	if err != nil {
		return err
	}
	name, release, err := t.History.Claim(ctx, cliChannel, caller.Person, in.Session, true)
	if err != nil {
		return errors.New(agent.Explain(err, ""))
	}
	caller.Channel = cliChannel
	caller.Conversation = name
	caller.Present = in.Present
	caller.Language = in.Language
	feed := agent.NewFeed()
	ticket := t.Agent.Submit(ctx, agent.Message{Caller: caller, SessionID: in.Session, Text: in.Text, Assistant: in.Assistant}, feed.Observe)
	err = ticket.Accepted()
	release()
	if err != nil {
		return errors.New(agent.Explain(err, in.Language))
	}
	defer ticket.Stop() // if the command has gone away
	for e := range feed.Events(ctx, ticket) {
		if e.Kind == agent.EventFile {
			e.Text = filepath.Join(string(t.Workspaces), name, e.Text)
		}
		if err := send(e); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (t Terminal) listQuestions(ctx context.Context, watch bool, send func(agent.Question) error) error {
	var changed <-chan struct{}
	if watch {
		var stop func()
		changed, stop = t.Agent.WatchQuestions()
		defer stop()
		if err := send(agent.Question{}); err != nil { // says that we are listening
			return err
		}
	}
	for sent := map[string]bool{}; ; {
		open := map[string]bool{}
		for _, q := range t.Agent.Questions() {
			open[q.ID] = true
			if q.ForOwners && !sent[q.ID] {
				if err := send(q); err != nil {
					return err
				}
			}
		}
		sent = open
		if !watch {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		case <-t.Stopped:
			return errors.New("the server has stopped")
		}
	}
}

// answerQuestion runs "/approve ID" or "/deny ID" as the operator.
func (t Terminal) answerQuestion(ctx context.Context, command string) (string, error) {
	operator, err := t.People.Local(ctx)
	if err != nil {
		return "", err
	}
	return t.Agent.Command(ctx, operator, command)
}
