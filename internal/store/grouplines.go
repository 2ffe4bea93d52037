package store

import (
	"context"
	"strings"
	"time"
)

// groupLinesFor is how long a group's own talk is kept.
const groupLinesFor = 24 * time.Hour

// A GroupLine is a group's message that did not address the bot.
type GroupLine struct {
	// Seq is never used again for another line.
	Seq                    int64
	Key, Bot, Conversation string
	Identity, User, Name   string
	Text                   string
	// Files is a JSON list of attachments, none of which has been downloaded.
	Files   string
	Written Time
	Edited  bool
	// ShownIn is the key of the message that brought it to the model, if one has.
	ShownIn string
}

const (
	blockedIdentities = `(SELECT identity FROM identities JOIN blocks USING (person))`
	selectGroupLines  = `SELECT seq, key, bot, conversation, identity, user_id, name, text, files, written, edited, shown_in FROM group_lines `
	showableLines     = selectGroupLines + `WHERE conversation = ? AND written > ? AND identity NOT IN ` + blockedIdentities
)

func groupLineFields(l *GroupLine) []any {
	return []any{&l.Seq, &l.Key, &l.Bot, &l.Conversation, &l.Identity, &l.User, &l.Name, &l.Text, &l.Files, &l.Written, &l.Edited, &l.ShownIn}
}

func groupLinesSince(at time.Time) int64 { return at.Add(-groupLinesFor).UnixMilli() }

// KeepGroupLine starts to store a line, and drops all but its conversation's last keep.
// A repeat, a line that is too old and a blocked person's are left out.
func (s *Store) KeepGroupLine(ctx context.Context, l GroupLine, keep int) (wait func() error) {
	return s.startInOrder(ctx, func(t *tx) {
		t.exec(`INSERT INTO group_lines (key, bot, conversation, identity, user_id, name, text, files, written, behind)
			SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, (SELECT coalesce(max(seq), 0) FROM inbox WHERE state < 2 AND conversation = ?3)
			WHERE ?9 > CAST(?10 AS BIGINT) AND ?4 NOT IN `+blockedIdentities+` ON CONFLICT DO NOTHING`,
			l.Key, l.Bot, l.Conversation, l.Identity, l.User, l.Name, l.Text, l.Files, l.Written.UnixMilli(), groupLinesSince(time.Now()))
		t.exec(`DELETE FROM group_lines WHERE conversation = ?1
			AND seq <= (SELECT seq FROM group_lines WHERE conversation = ?1 ORDER BY seq DESC LIMIT 1 OFFSET ?2)`, l.Conversation, keep)
	})
}

// EditGroupLine starts to give a kept line new content, which is then still to be shown.
func (s *Store) EditGroupLine(ctx context.Context, l GroupLine) (wait func() error) {
	return s.startInOrder(ctx, func(t *tx) {
		t.exec(`UPDATE group_lines SET text = ?2, files = ?3, edited = TRUE, shown_in = '' WHERE key = ?1 AND (text != ?2 OR files != ?3)`,
			l.Key, l.Text, l.Files)
	})
}

// DropGroupLine starts to remove a line, if it is kept.
func (s *Store) DropGroupLine(ctx context.Context, key string) (wait func() error) {
	return s.startInOrder(ctx, func(t *tx) { t.exec(`DELETE FROM group_lines WHERE key = ?`, key) })
}

// ClaimGroupLines sets ShownIn to key on a conversation's unshown lines that came before
// the inbox's message with that key. It returns the last keep lines, shown or not, oldest first.
func (s *Store) ClaimGroupLines(ctx context.Context, conversation, key string, keep int) ([]GroupLine, error) {
	err := s.writer.do(ctx, func(t *tx) {
		t.exec(`UPDATE group_lines SET shown_in = ?1 WHERE conversation = ?2 AND shown_in = ''
			AND behind < coalesce((SELECT seq FROM inbox WHERE key = ?1), behind + 1)`, key, conversation)
	})
	if err != nil {
		return nil, err
	}
	lines, err := all(ctx, s, groupLineFields, showableLines+` ORDER BY seq`, conversation, groupLinesSince(time.Now()))
	return lines[max(0, len(lines)-keep):], err
}

// GroupLine returns one of a conversation's lines.
func (s *Store) GroupLine(ctx context.Context, conversation string, seq int64) (GroupLine, error) {
	return one(ctx, s, groupLineFields, showableLines+` AND seq = ?`, conversation, groupLinesSince(time.Now()), seq)
}

// TrimGroupLines removes the lines that are too old at that time, and all but the last keep in each of a bot's conversations.
func (s *Store) TrimGroupLines(ctx context.Context, at time.Time, bot string, keep int) error {
	return s.writer.do(ctx, func(t *tx) {
		t.expireGroupLines(at)
		t.exec(`DELETE FROM group_lines WHERE seq IN (SELECT seq FROM
			(SELECT seq, row_number() OVER (PARTITION BY conversation ORDER BY seq DESC) AS nth FROM group_lines WHERE bot = ?) AS numbered WHERE nth > ?)`, bot, keep)
	})
}

func (t *tx) expireGroupLines(at time.Time) {
	t.exec(`DELETE FROM group_lines WHERE written <= ?`, groupLinesSince(at))
}

// EraseGroupLinesOf removes the lines of an identity, which may leave out its bot, and counts them.
// It is for those who were never admitted, and so are no known person.
func (s *Store) EraseGroupLinesOf(ctx context.Context, identity string) (n int64, err error) {
	channel, user, _ := strings.Cut(identity, ":")
	err = s.writer.do(ctx, func(t *tx) {
		n = t.exec(`DELETE FROM group_lines WHERE identity = ?1 OR substr(identity, 1, length(?2)) = ?2 AND user_id = ?3`, identity, channel+":", user)
	})
	return n, err
}

// GroupLinesOf returns the lines that are kept of a person.
func (s *Store) GroupLinesOf(ctx context.Context, person string) ([]GroupLine, error) {
	return all(ctx, s, groupLineFields, selectGroupLines+`WHERE identity IN (SELECT identity FROM identities WHERE person = ?) ORDER BY seq`, person)
}
