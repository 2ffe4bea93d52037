package agent

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/base/words"
	"github.com/parley/parley/sessions"
)

const editedWords = "It now reads:]\n"

// takeEdit answers the new version of the latest message, and only notes that of an earlier one.
func (t *turn) takeEdit(ctx context.Context) (finished bool, err error) {
	if t.isGone(t.message.Edits) {
		t.voice.say(words.EditedGone.In(t.caller.Language))
		return true, nil
	}
	note, changed := t.asEditNote(t.message)
	if !changed {
		return true, nil
	}
	last := lastExchange(t.journal.window())
	_, behind := t.agent.queue.In(t.caller.Conversation)
	isLatest := behind == 0 && last.endsWith(note.Edits)
	if isLatest && last.isOneMessage() {
		return false, t.replace(ctx, last)
	}
	line, err := t.readMessage(ctx, note)
	if err != nil {
		return true, err
	}
	line.Context = t.situation(ctx)
	line.Subtype = sessions.SubtypeEdit
	if isLatest { // the other parts of its exchange must stay, so it is answered as it stands
		line.Subtype = sessions.SubtypeMerged
	}
	t.journal.stage(line)
	return !isLatest, t.journal.flush()
}

// isGone reports whether a message was taken back, or the conversation has begun afresh. Its edit
// is not answered: with no earlier words to compare, a mere reaction would run it again.
func (t *turn) isGone(key string) bool {
	window := t.journal.window()
	begun := slices.ContainsFunc(window, func(e sessions.Entry) bool { return e.Type == sessions.User || e.IsCompactSummary })
	undone := slices.ContainsFunc(window, func(e sessions.Entry) bool { return strings.HasPrefix(e.Undoes+"/", key+"/") })
	return !begun || undone && len(t.versionsOf(key)) == 0
}

// replace stages the turn's message in the place of an exchange.
func (t *turn) replace(ctx context.Context, x exchange) error {
	t.stageUndo(x)
	line, err := t.readMessage(ctx, t.message)
	if err != nil {
		return err
	}
	line.Context = x.groupTalk() + t.situation(ctx)
	t.journal.stage(line)
	return nil
}

// asEditNote words an edit for a history that keeps the earlier version. Platforms also
// report such things as a reaction as an edit, which changes nothing.
func (t *turn) asEditNote(m Message) (_ Message, changed bool) {
	versions := t.versionsOf(m.Edits)
	m.Attachments = slices.DeleteFunc(slices.Clone(m.Attachments), func(a Attachment) bool {
		return a.Kind == Unsupported || a.Kind == Voice || hasFile(versions, a)
	})
	heading := "[The speaker edited an earlier message. "
	if len(versions) > 0 {
		before := wordsOf(versions[len(versions)-1])
		if before == m.Text && len(m.Attachments) == 0 {
			return m, false
		}
		heading += fmt.Sprintf("It began %q. ", text.Line(before, 80))
		m.Quote = ""
	}
	m.Text = heading + editedWords + m.Text
	return m, true
}

// isVersionOf reports whether a user line holds a message or an edit of it.
func isVersionOf(e sessions.Entry, key string) bool {
	return strings.HasPrefix(sourceOf(e)+"/", key+"/")
}

// versionsOf returns the window's lines for a message and its edits.
func (t *turn) versionsOf(key string) (versions []sessions.Content) {
	for _, e := range t.journal.window() {
		if e.Context != "" && e.Type == sessions.User && isVersionOf(e, key) {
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
