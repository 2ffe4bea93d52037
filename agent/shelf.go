package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/width"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/internal/config"
	"github.com/parley/parley/sessions"
)

// This file has /new, which puts a conversation away, and /resume, which returns to one.

const (
	newTrigger    = "new"
	resumeTrigger = "resume"
	maxShelved    = 20
)

func (t *turn) startAfresh(context.Context, string) (string, error) {
	return words.Fresh.In(t.caller.Language), t.journal.Append(t.boundary(sessions.Compaction{Trigger: newTrigger}))
}

// boundary puts the conversation away, and keeps only its assistant and model.
func (t *turn) boundary(c sessions.Compaction) sessions.Entry {
	state := t.journal.state()
	line := sessions.Entry{Type: sessions.System, Subtype: sessions.SubtypeBoundary, Compaction: &c,
		State: &sessions.State{Assistant: state.Assistant, Model: state.Model}, Message: sessions.Message{Content: sessions.Text("Conversation compacted")}}
	if t.caller.Group {
		line.Identity = t.caller.Identity
	}
	return line
}

// A shelved conversation is known by the boundary that ended it, and by its last message.
type shelved struct{ end, last sessions.Entry }

func (s shelved) title() string { return text.Code(text.Line(wordsOf(s.last.Message.Content), 60)) }

// shelf lists what was put away, newest first.
func (t *turn) shelf(ctx context.Context) (found []shelved, err error) {
	// end is that of the stretch being read, while its last message is still to be found.
	var end *sessions.Entry
	// A stretch that was resumed is part of the later one, whose end it shares.
	resumed := map[string]*sessions.Entry{}
	for line, err := range t.agent.options.Logs.Backward(t.caller.Conversation, 0) {
		if err := errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		c := line.Compaction
		switch {
		case len(found) == maxShelved:
			return found, nil
		case c != nil && (c.Trigger == newTrigger || c.Trigger == resumeTrigger):
			resumed[c.Resumes] = end
			end = &line.Entry
			if later, ok := resumed[line.UUID]; ok {
				end = later
			}
		case end != nil && line.Type == sessions.User && line.Spoken() && line.Subtype != sessions.SubtypeOutside && line.Subtype != sessions.SubtypeUnasked:
			found = append(found, shelved{*end, line.Entry})
			end = nil
		}
	}
	return found, nil
}

func (t *turn) resumeEarlier(ctx context.Context, number string) (string, error) {
	language := t.caller.Language
	shelf, err := t.shelf(ctx)
	if err != nil || len(shelf) == 0 {
		return config.Hint(t.caller.Bot, words.NothingShelved).In(language), err
	}
	slices.SortStableFunc(shelf, func(a, b shelved) int { return b.end.Timestamp.Compare(a.end.Timestamp) })
	n, err := strconv.Atoi(width.Fold.String(number))
	if err != nil || n < 1 || n > len(shelf) {
		lines := []string{config.Hint(t.caller.Bot, words.Shelved).In(language), ""}
		for i, s := range shelf {
			lines = append(lines, fmt.Sprintf("%d. %s %s", i+1, s.last.Timestamp.In(t.zone(ctx)).Format("2006-01-02 15:04"), s.title()))
		}
		return strings.Join(lines, "\n"), nil
	}
	chosen := shelf[n-1]
	if t.mayRevise(chosen.end) != nil {
		return "", refusal(t.caller, words.NotYourShelf)
	}
	said := words.Resumed.In(language, chosen.title())
	if names := toolNames(t.sideEffects(t.journal.window())); names != "" {
		said += " " + words.AlreadyRan.In(language, names)
	}
	// The notice shows a turn that is cut off here that it must not switch again.
	return said, t.journal.Append(t.boundary(sessions.Compaction{Trigger: resumeTrigger, Resumes: chosen.end.UUID}), noticeEntry(said))
}
