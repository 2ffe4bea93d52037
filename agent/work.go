package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/parley/parley/agent/internal/turns"
)

// work is a ticket as the queue sees it. It implements [turns.Work].
type work struct{ ticket *Ticket }

func ticketOf(w turns.Work) *Ticket { return w.(work).ticket }

func (w work) Run(ctx context.Context) turns.Outcome {
	if w.ticket.entry.AtOnce {
		return w.ticket.answerAtOnce(ctx)
	}
	return w.ticket.runTurn(ctx)
}

func (w work) Absorb(ctx context.Context, rest []turns.Work) error {
	merged := w.ticket.message
	merged.Batch = "" // once its turn may have begun, nothing more joins it
	merged.Merged = len(rest) > 0
	for _, other := range rest {
		m := &ticketOf(other).message
		merged.Text = strings.TrimSpace(merged.Text + "\n" + m.Text)
		if !strings.Contains(merged.Quote, m.Quote) {
			merged.Quote = strings.TrimSpace(merged.Quote + "\n" + m.Quote)
		}
		merged.Attachments = slices.Concat(merged.Attachments, m.Attachments)
	}
	return w.become(ctx, merged, rest...)
}

func (w work) Replace(ctx context.Context, edit turns.Work) error {
	m, edited := w.ticket.message, ticketOf(edit).message
	m.Text, m.Quote, m.Attachments = edited.Text, edited.Quote, edited.Attachments
	return w.become(ctx, m, edit)
}

// become gives the message new content, and retires the others in the same commit.
func (w work) become(ctx context.Context, m Message, others ...turns.Work) error {
	var keys []string
	for _, other := range others {
		keys = append(keys, ticketOf(other).message.Key)
	}
	if err := w.ticket.agent.options.Store.Merge(ctx, m.Key, encode(m), keys); err != nil {
		return err
	}
	own := &w.ticket.message // whose other fields are read by others meanwhile
	own.Text, own.Quote, own.Attachments = m.Text, m.Quote, m.Attachments
	own.Merged = m.Merged
	return nil
}
