package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/agent"
	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

// cliChannel is the channel of `parley ask` and `parley chat`.
const cliChannel = "cli"

// An AskRequest is the operator's message.
type AskRequest struct {
	Session, Text, Assistant, Language string
	// Present means that someone is at the terminal to answer questions.
	Present bool
}

func (a *App) ask(ctx context.Context, in AskRequest, send func(agent.Event) error) error {
	if limit := a.agent.Limits().SessionIDBytes; len(in.Session) > limit {
		return fmt.Errorf("the session id is over the limit of %d bytes (limits.sessionIdBytes)", limit)
	}
	caller, err := a.people.Local(ctx)
	if err != nil {
		return err
	}
	name, release, err := a.history.Claim(ctx, cliChannel, caller.Person, in.Session, true)
	if err != nil {
		return err
	}
	caller.Channel, caller.Conversation, caller.Present, caller.Language = cliChannel, name, in.Present, in.Language
	feed := agent.NewFeed()
	ticket := a.agent.Submit(ctx, agent.Message{Caller: caller, SessionID: in.Session, Text: in.Text, Assistant: in.Assistant}, feed.Observe)
	err = ticket.Accepted()
	if release(); err != nil {
		return errors.New(agent.Explain(err, in.Language))
	}
	defer ticket.Stop() // if the command has gone away
	for e := range feed.Events(ctx, ticket) {
		if e.Kind == agent.EventFile {
			e.Text = filepath.Join(string(a.workspaces), name, e.Text)
		}
		if err := send(e); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// A Session is a conversation as it is listed.
type Session struct {
	store.Session
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified"`
}

func (a *App) listSessions(ctx context.Context, q store.SessionQuery, send func(Session) error) (err error) {
	if q.Owner, err = a.personOf(ctx, q.Owner); err != nil {
		return err
	}
	q.Limit = cmp.Or(q.Limit, math.MaxInt32)
	listed, err := a.history.List(ctx, q)
	for _, s := range listed {
		if info, statErr := a.history.Logs.Stat(s.Name); statErr == nil && err == nil {
			err = send(Session{s, info.Bytes, info.Modified})
		}
	}
	return err
}

// findSession takes a log's name, or an id that only one session has.
func (a *App) findSession(ctx context.Context, ref string) (string, error) {
	name := strings.TrimSuffix(ref, ".jsonl")
	if _, err := a.history.Logs.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return name, nil
	}
	all, err := a.history.List(ctx, store.SessionQuery{Limit: math.MaxInt32})
	switch found := slices.DeleteFunc(all, func(s store.Session) bool { return s.ID != ref }); {
	case err != nil:
		return "", err
	case len(found) == 0:
		return "", fmt.Errorf("there is no session %q; `parley sessions list` shows them", ref)
	case len(found) > 1:
		return "", fmt.Errorf("several sessions have the id %q; name one, such as %s or %s", ref, found[0].Name, found[1].Name)
	default:
		return found[0].Name, nil
	}
}

// A ReadRequest asks for the last Limit lines of a session, or all if that is 0.
type ReadRequest struct {
	Session string
	Limit   int
}

// readSession ends with a line marked Damaged for each that could not be read.
func (a *App) readSession(ctx context.Context, in ReadRequest, send func(sessions.Line) error) error {
	name, err := a.findSession(ctx, in.Session)
	if err != nil {
		return err
	}
	var pages []history.Page
	for before, left := int64(0), cmp.Or(in.Limit, math.MaxInt32); left > 0; {
		page, err := a.history.Read(name, before, left, func(e sessions.Entry) bool { return e.Type != sessions.Meta })
		if err != nil {
			return err
		}
		if pages, before, left = append(pages, page), page.Before, left-len(page.Entries); before == 0 {
			break
		}
	}
	for _, page := range slices.Backward(pages) {
		for _, e := range page.Entries {
			err = errors.Join(err, send(sessions.Line{Entry: e}))
		}
		for range page.Damaged {
			err = errors.Join(err, send(sessions.Line{Damaged: true}))
		}
		if err != nil {
			break
		}
	}
	return err
}

type sender func([]byte) error

func (send sender) Write(p []byte) (int, error) { return len(p), send(p) }

func (a *App) exportSession(ctx context.Context, ref string, send func([]byte) error) error {
	name, err := a.findSession(ctx, ref)
	if err != nil {
		return err
	}
	return a.history.Logs.Copy(sender(send), name)
}

func (a *App) deleteSession(ctx context.Context, ref string) (string, error) {
	name, err := a.findSession(ctx, ref)
	if err != nil {
		return "", err
	}
	return name, a.erase(ctx, name)
}
