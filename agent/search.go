package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
	"github.com/parley/parley/toolcenter"
)

const (
	// The conversation at hand and all others have this many hits each, so that neither crowds out the other.
	maxHistoryHits = 20
	// otherLogsTime bounds the reading of a person's other conversations.
	otherLogsTime = 10 * time.Second
)

func (a *Agent) historyTool() toolcenter.Tool {
	return toolcenter.Typed(toolcenter.Tool{Name: "history_search", Listing: toolcenter.Stub, ReadOnly: true,
		Offered:     func(c toolcenter.Caller) bool { return !c.Direct },
		Description: "Search earlier messages, summarised ones too; in private, all this person's private chats."}, a.searchHistory)
}

type historyInput struct {
	Query string `json:"query" jsonschema:"words that must all occur"`
}

type historyHit struct {
	at   time.Time
	line string
}

// A historySearch is one person's search for some words.
type historySearch struct {
	agent  *Agent
	caller toolcenter.Caller
	terms  []string
	zone   *time.Location
}

func (a *Agent) searchHistory(ctx context.Context, call toolcenter.Call, in historyInput) (toolcenter.Result, error) {
	s := historySearch{a, call.Caller, strings.Fields(strings.ToLower(in.Query)), a.zoneOf(ctx, call.Caller)}
	if len(s.terms) == 0 {
		return toolcenter.Result{}, errors.New("the query is empty")
	}
	here, err := s.in(ctx, s.caller.Conversation, "")
	if err != nil {
		return toolcenter.Result{}, err
	}
	elsewhere, complete, err := s.inOthers(ctx)
	if err != nil {
		return toolcenter.Result{}, err
	}
	var lines []string
	for _, hit := range slices.Concat(here, elsewhere) {
		lines = append(lines, hit.line)
	}
	if len(lines) == 0 {
		lines = append(lines, "No earlier message has all those words.")
	}
	if len(here) == maxHistoryHits || len(elsewhere) == maxHistoryHits {
		lines = append(lines, "[Only the latest are shown; more words find older ones.]")
	}
	if !complete {
		lines = append(lines, "[Some of the person's other conversations could not be searched.]")
	}
	return toolcenter.Result{Text: strings.Join(lines, "\n")}, nil
}

// inOthers searches the caller's other private conversations, but never from a group.
func (s historySearch) inOthers(ctx context.Context) (hits []historyHit, complete bool, err error) {
	list := s.agent.options.Conversations
	if s.caller.Group || s.caller.Person == "" || list == nil {
		return nil, true, nil
	}
	const everyOne = 1 << 20
	own, err := list(ctx, store.SessionQuery{Owner: s.caller.Person, Limit: everyOne})
	if err != nil {
		return nil, false, err
	}
	ctx, cancel := context.WithTimeout(ctx, otherLogsTime)
	defer cancel()
	complete = true
	for _, session := range own {
		if session.Name == s.caller.Conversation || session.Channel == taskChannel {
			continue
		}
		found, err := s.in(ctx, session.Name, " (another chat, on "+session.Channel+")")
		complete = complete && (err == nil || errors.Is(err, fs.ErrNotExist))
		hits = append(hits, found...)
		slices.SortStableFunc(hits, func(a, b historyHit) int { return b.at.Compare(a.at) })
		hits = hits[:min(len(hits), maxHistoryHits)]
		if ctx.Err() != nil {
			return hits, false, nil
		}
	}
	return hits, complete, nil
}

// in returns the latest hits of one log.
func (s historySearch) in(ctx context.Context, name, where string) (hits []historyHit, err error) {
	for line, err := range s.agent.options.Logs.Backward(name, 0) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return hits, err
		}
		excerpt, matches := text.Around(line.Message.Content.Text(), s.terms)
		foreign := line.PrivateTo != "" && line.PrivateTo != s.caller.Person
		if !matches || !line.Spoken() || foreign {
			continue
		}
		when := "undated"
		if !line.Timestamp.IsZero() {
			when = line.Timestamp.In(s.zone).Format("2006-01-02 15:04")
		}
		who := strings.TrimSpace(line.Type + " " + line.Speaker)
		hits = append(hits, historyHit{line.Timestamp, fmt.Sprintf("%s%s %s: %s", when, where, who, text.Line(excerpt, 500))})
		if len(hits) == maxHistoryHits {
			break
		}
	}
	return hits, nil
}
