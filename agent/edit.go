package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/sessions"
)

const editedWords = "It now reads:]\n"

// logEdit is the whole turn of an edit: it adds the new version to the log,
// unless that is no different. Platforms also report such things as a reaction as an edit.
func (t *turn) logEdit(ctx context.Context) error {
	if len(t.journal.own()) > 0 {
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
	if err := t.stageMessage(ctx); err != nil {
		return err
	}
	return t.journal.flush()
}

// versionsOf returns the window's lines for a message and its edits.
func (t *turn) versionsOf(key string) (versions []sessions.Content) {
	for _, e := range t.journal.window() {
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
