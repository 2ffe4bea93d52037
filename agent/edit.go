package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/text"
	"github.com/parley/parley/sessions"
)

// advanceEdits lets the next turn know of the edits that wait behind it. One
// whose message waits too replaces its words; the others go first, in order.
// It is for the conversation's worker, between turns.
func (a *Agent) advanceEdits(c *conversation) {
	a.mu.Lock()
	queue := slices.Clone(c.queue)
	a.mu.Unlock()
	for i, t := range queue {
		if t.message.Edits == "" || t.Accepted() != nil {
			continue
		}
		original := slices.IndexFunc(queue[:i], func(o *Ticket) bool { return o.message.Key == t.message.Edits })
		if original >= 0 && a.rewrite(c, queue[original], t) {
			continue
		}
		a.mu.Lock()
		if original < 0 {
			front := slices.IndexFunc(c.queue, func(o *Ticket) bool { return o == t || o.message.Edits == "" })
			c.queue = slices.DeleteFunc(c.queue, func(o *Ticket) bool { return o == t })
			c.queue = slices.Insert(c.queue, front, t)
		}
		a.mu.Unlock()
	}
}

// rewrite gives a waiting message the content of its edit, and reports whether it could.
func (a *Agent) rewrite(c *conversation, original, edit *Ticket) bool {
	m := original.message
	if original.resumed || original.Accepted() != nil { // it may be in the log, or hold a whole batch
		return false
	}
	m.Text, m.Quote, m.Attachments = edit.message.Text, edit.message.Quote, edit.message.Attachments
	if err := a.options.Store.Merge(a.ctx, m.Key, encode(m), []string{edit.message.Key}); err != nil {
		a.options.Logger.Error("an edit could not replace its message, so it follows it", "turn", m.Key, "err", err)
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	original.message.Text, original.message.Quote, original.message.Attachments = m.Text, m.Quote, m.Attachments
	c.queue = slices.DeleteFunc(c.queue, func(t *Ticket) bool { return t == edit })
	a.settleLocked(edit, Answer{Status: Done})
	return true
}

const editedWords = "It now reads:]\n"

// logEdit is the whole turn of an edit: it adds the new version to the log,
// unless that is no different. Platforms also report such things as a reaction as an edit.
func (t *turn) logEdit(ctx context.Context) error {
	if len(t.own()) > 0 {
		return nil
	}
	m := &t.message
	versions := t.versionsOf(m.Edits)
	m.Attachments = slices.DeleteFunc(slices.Clone(m.Attachments), func(a Attachment) bool {
		return a.Kind == Unsupported || a.Kind == Voice || hasFile(versions, a)
	})
	heading := "[The speaker edited an earlier message. "
	if len(versions) > 0 {
		before := wordsOf(versions[len(versions)-1])
		if before == m.Text && len(m.Attachments) == 0 {
			return nil
		}
		heading += fmt.Sprintf("It began %q. ", text.Line(before, 80))
		m.Quote = ""
	}
	m.Text = heading + editedWords + m.Text
	return t.logMessage(ctx)
}

// versionsOf returns the window's lines for a message and its edits.
func (t *turn) versionsOf(key string) (versions []sessions.Content) {
	for _, e := range t.log.Window() {
		if e.Context != "" && (e.Inbox == key || strings.HasPrefix(e.Inbox, key+"/")) {
			versions = append(versions, e.Message.Content)
		}
	}
	return versions
}

// wordsOf returns what the sender wrote, which is a message's last block.
func wordsOf(content sessions.Content) string {
	if len(content) == 0 {
		return ""
	}
	last := content[len(content)-1].Text
	if _, edited, isEdit := strings.Cut(last, editedWords); isEdit {
		return edited
	}
	return last
}

// hasFile reports whether a version came with the file. The log knows a file by its size.
func hasFile(versions []sessions.Content, a Attachment) bool {
	return slices.ContainsFunc(versions, func(content sessions.Content) bool {
		return strings.Contains(content.Text(), fmt.Sprintf(", %d bytes", a.Size))
	})
}
