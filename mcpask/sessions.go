package mcpask

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/internal/transport/mcphttp"
	"github.com/parley/parley/sessions"
)

const (
	defaultPage = 50
	maxPage     = 1000
)

func isOwner(req mcp.Request) bool { return mcphttp.From(req).Caller.Role == "owner" }

type paging struct {
	Cursor string `json:"cursor,omitempty" jsonschema:"The nextCursor of the previous page."`
	Limit  int    `json:"limit,omitempty" jsonschema:"The page size: 50 by default, 1000 at most."`
}

func (p paging) parse() (before int64, limit int, err error) {
	before, err = strconv.ParseInt(cmp.Or(p.Cursor, "0"), 10, 64)
	if err != nil || before < 0 {
		return 0, 0, errors.New("the cursor is not one that this server gave out")
	}
	if p.Limit < 0 {
		return 0, 0, errors.New("the limit must be positive")
	}
	return before, min(cmp.Or(p.Limit, defaultPage), maxPage), nil
}

func cursor(position int64) string {
	if position == 0 {
		return ""
	}
	return strconv.FormatInt(position, 10)
}

type sessionList struct {
	Sessions   []listedSession `json:"sessions"`
	NextCursor string          `json:"nextCursor,omitempty"`
}

type listedSession struct {
	SessionID string `json:"sessionId"`
	Owner     string `json:"owner,omitempty" jsonschema:"Set if the session is someone else's."`
}

func (s *Server) listSessions(ctx context.Context, req *mcp.CallToolRequest, in paging) (*mcp.CallToolResult, sessionList, error) {
	out := sessionList{Sessions: []listedSession{}}
	before, limit, err := in.parse()
	if err != nil {
		return nil, out, err
	}
	person := mcphttp.From(req).Caller.Person
	query := store.SessionQuery{Channel: channel, Owner: person, Before: before, Limit: limit + 1}
	if isOwner(req) {
		query.Owner = ""
	}
	page, err := s.options.History.List(ctx, query)
	if err != nil {
		return nil, out, s.unavailable(err)
	}
	if len(page) > limit {
		page = page[:limit]
		out.NextCursor = cursor(page[limit-1].Seq)
	}
	for _, session := range page {
		if session.Owner == person {
			session.Owner = ""
		}
		out.Sessions = append(out.Sessions, listedSession{session.ID, session.Owner})
	}
	return nil, out, nil
}

type historyInput struct {
	SessionID string `json:"sessionId"`
	Owner     string `json:"owner,omitempty" jsonschema:"For owners' tokens: whose session, as listSessions gives it."`
	paging
}

type messageList struct {
	Messages   []listedMessage `json:"messages"`
	NextCursor string          `json:"nextCursor,omitempty" jsonschema:"Leads to older messages."`
}

type listedMessage struct {
	Role      string `json:"role"`
	Text      string `json:"text"`
	Timestamp string `json:"timestamp"`
}

func (s *Server) sessionHistory(ctx context.Context, req *mcp.CallToolRequest, in historyInput) (*mcp.CallToolResult, messageList, error) {
	out := messageList{Messages: []listedMessage{}}
	before, limit, err := in.parse()
	if err != nil {
		return nil, out, err
	}
	known, err := s.options.History.WithID(ctx, channel, in.SessionID)
	if err != nil {
		return nil, out, s.unavailable(err)
	}
	person := mcphttp.From(req).Caller.Person
	wanted := cmp.Or(in.Owner, person)
	i := slices.IndexFunc(known, func(session store.Session) bool { return session.Owner == wanted })
	if i < 0 && in.Owner == "" && len(known) > 0 && isOwner(req) {
		i = 0
	}
	if i < 0 || wanted != person && !isOwner(req) {
		return nil, out, nil
	}
	if known[i].Owner != person && s.options.Store != nil {
		s.options.Store.RecordReading(store.ActingAs(ctx, mcphttp.From(req).Caller.Identity, channel), "sessions show", known[i].Name)
	}
	page, err := s.options.History.Read(known[i].Name, before, limit, sessions.Entry.Spoken)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, out, s.unavailable(err)
	}
	for _, e := range page.Entries {
		out.Messages = append(out.Messages, listedMessage{e.Type, e.Message.Content.Text(), e.Timestamp.Format(time.RFC3339)})
	}
	out.NextCursor = cursor(page.Before)
	return nil, out, nil
}
