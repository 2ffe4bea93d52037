package history

import (
	"context"
	"strings"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store"
)

// searchTime bounds the reading for one page of a search.
const searchTime = 3 * time.Second

// A Query selects conversations. Empty fields match everything.
type Query struct {
	Channel, Owner string
	// Words must all occur in the title, or in one message.
	Words string
	// After is where the previous page ended.
	After store.Session
	Limit int
}

// A Glimpse is a conversation with the message that matched, or else its last.
type Glimpse struct {
	store.Session
	Excerpt string
}

// When returns the time of the conversation's last message.
func (g Glimpse) When() time.Time { return time.UnixMicro(g.Active) }

// Recent returns a page of conversations, the most recently active first. If
// there may be more, next is where to go on; a slow search ends its page early.
func (x *Index) Recent(ctx context.Context, q Query) (found []Glimpse, next store.Session, err error) {
	if err := x.date(ctx); err != nil {
		return nil, next, err
	}
	searching, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	terms := strings.Fields(strings.ToLower(q.Words))
	for next = q.After; ; {
		page, err := x.store.RecentSessions(ctx, store.SessionQuery{Channel: q.Channel, Owner: q.Owner, Limit: q.Limit + 1}, next)
		if err != nil || len(page) == 0 {
			return found, store.Session{}, err
		}
		for _, s := range page {
			if len(found) == q.Limit || searching.Err() != nil {
				return found, next, nil
			}
			next = s
			if excerpt, ok := x.glimpse(ctx, s, terms); ok {
				found = append(found, Glimpse{s, excerpt})
			}
		}
	}
}

func (x *Index) glimpse(ctx context.Context, s store.Session, terms []string) (excerpt string, matches bool) {
	if _, inTitle := text.Around(s.Title, terms); inTitle {
		terms = nil
	}
	for line, err := range x.Logs.Backward(s.Name, 0) {
		if err != nil || ctx.Err() != nil {
			break
		}
		if excerpt, ok := text.Around(line.Message.Content.Text(), terms); ok && line.Spoken() {
			return excerpt, true
		}
	}
	return "", len(terms) == 0
}

// date takes from their logs the times of the conversations that have had no message since they were indexed.
func (x *Index) date(ctx context.Context) error {
	if err := x.refresh(ctx); err != nil {
		return err
	}
	undated, err := x.store.UndatedSessions(ctx)
	if err != nil || len(undated) == 0 {
		return err
	}
	for i, s := range undated {
		info, _ := x.Logs.Stat(s.Name) // one that cannot be read comes last
		undated[i].Active = max(info.Modified.UnixMicro(), 1)
	}
	return x.store.DateSessions(ctx, undated)
}
