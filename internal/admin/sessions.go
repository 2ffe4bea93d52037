package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/history"
	"github.com/parley/parley/internal/people"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/sessions"
)

// Sessions lists and reads conversations.
type Sessions struct {
	History *history.Index
	People  *people.People
	Store   *store.Store
}

// A Session is a conversation as it is listed.
type Session struct {
	store.Session
	Bytes    int64     `json:"bytes"`
	Modified time.Time `json:"modified"`
}

func (s Sessions) listSessions(ctx context.Context, q store.SessionQuery, send func(Session) error) (err error) {
	q.Owner, err = personOf(ctx, s.People, q.Owner)
	if err != nil {
		return err
	}
	q.Limit = cmp.Or(q.Limit, math.MaxInt32)
	listed, err := s.History.List(ctx, q)
	for _, session := range listed {
		if info, statErr := s.History.Logs.Stat(session.Name); statErr == nil && err == nil {
			err = send(Session{session, info.Bytes, info.Modified})
		}
	}
	return err
}

// A ReadRequest asks for the last Limit lines of a session, or all if that is 0.
type ReadRequest struct {
	Session string
	Limit   int
}

// readSession ends with a line marked Damaged for each that could not be read.
func (s Sessions) readSession(ctx context.Context, in ReadRequest, send func(sessions.Line) error) error {
	name, err := findSession(ctx, s.History, in.Session)
	if err != nil {
		return err
	}
	s.Store.RecordAct(ctx, "sessions show", name)
	var pages []history.Page
	for before, left := int64(0), cmp.Or(in.Limit, math.MaxInt32); left > 0; {
		page, err := s.History.Read(name, before, left, func(e sessions.Entry) bool { return e.Type != sessions.Meta })
		if err != nil {
			return err
		}
		pages = append(pages, page)
		left -= len(page.Entries)
		before = page.Before
		if before == 0 {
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

func (s Sessions) exportSession(ctx context.Context, ref string, send func([]byte) error) error {
	name, err := findSession(ctx, s.History, ref)
	if err != nil {
		return err
	}
	s.Store.RecordAct(ctx, "sessions export", name)
	return s.History.Logs.Copy(sender(send), name)
}

// findSession takes a log's name, or an id that only one session has.
func findSession(ctx context.Context, index *history.Index, ref string) (string, error) {
	name := strings.TrimSuffix(ref, ".jsonl")
	if _, err := index.Logs.Stat(name); !errors.Is(err, fs.ErrNotExist) {
		return name, nil
	}
	all, err := index.List(ctx, store.SessionQuery{Limit: math.MaxInt32})
	found := slices.DeleteFunc(all, func(s store.Session) bool { return s.ID != ref })
	switch {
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
