package store

import (
	"context"
	"encoding/json"
)

// Erased counts what ErasePerson removed.
type Erased struct {
	Notes      int64 `json:"notes"`
	Jobs       int64 `json:"schedules"`
	Sealed     int64 `json:"grants"`
	GroupLines int64 `json:"groupMessages,omitempty"`
}

// ErasePerson removes a person's notes, jobs, grants, group lines and time zone, and the
// arguments of their tool calls. Who they are and what they spent stays.
func (s *Store) ErasePerson(ctx context.Context, person string) (e Erased, err error) {
	err = s.writer.do(ctx, func(t *tx) {
		e.Notes = t.changeNotes(`DELETE FROM notes WHERE scope = ?`, person)
		e.Jobs = t.exec(`DELETE FROM jobs WHERE person = ?`, person)
		e.Sealed = t.exec(`DELETE FROM sealed WHERE owner = ?`, person)
		e.GroupLines = t.exec(`DELETE FROM group_lines WHERE identity IN (SELECT identity FROM identities WHERE person = ?)`, person)
		t.exec(`DELETE FROM settings WHERE key = ?`, ZoneKey(person))
		t.exec(`UPDATE audit SET input = '' WHERE person = ?`, person)
	})
	return e, err
}

// EraseSessions removes what the database holds of conversations' content, with the notes of those scopes.
// A group's own talk, which may be newer than its log, goes only withTalk.
func (s *Store) EraseSessions(ctx context.Context, names, scopes []string, withTalk bool) error {
	nameList, err := json.Marshal(append([]string{}, names...))
	if err != nil {
		return err
	}
	scopeList, err := json.Marshal(append([]string{}, scopes...))
	if err != nil {
		return err
	}
	listed := s.engine.pick(dialects{`(SELECT value FROM json_each(?))`, `(SELECT json_array_elements_text(CAST(? AS json)))`})
	return s.writer.do(ctx, func(t *tx) {
		for _, name := range names {
			t.exec(`DELETE FROM sessions WHERE name = ?`, name)
			if withTalk {
				t.exec(`DELETE FROM group_lines WHERE conversation = ?`, name)
			}
			t.exec(`DELETE FROM vacated WHERE name = ?`, name)
		}
		// One statement for all, since it reads the whole inbox.
		t.exec(`UPDATE inbox SET state = 2, message = NULL, lines = NULL, answer = NULL WHERE state > 0 AND conversation IN `+listed, string(nameList))
		t.changeNotes(`DELETE FROM notes WHERE scope IN `+listed, string(scopeList))
	})
}

// VacatedOf lists a person's sessions whose log was removed by hand, and whose files may remain.
func (s *Store) VacatedOf(ctx context.Context, person string) ([]string, error) {
	return all(ctx, s, column[string], `SELECT name FROM vacated WHERE owner = ? AND name NOT IN (SELECT name FROM sessions)`, person)
}

// GroupsOf lists the shared conversations in which a person has had a turn.
func (s *Store) GroupsOf(ctx context.Context, person string) ([]string, error) {
	return all(ctx, s, column[string], `SELECT name FROM sessions WHERE owner = ''
		AND name IN (SELECT conversation FROM usage WHERE person = ?) ORDER BY name`, person)
}

// GroupsThatQuote lists the conversations in which a kept line of a person has been shown to the model.
func (s *Store) GroupsThatQuote(ctx context.Context, person string) ([]string, error) {
	return all(ctx, s, column[string], `SELECT DISTINCT conversation FROM group_lines
		WHERE shown_in != '' AND identity IN (SELECT identity FROM identities WHERE person = ?) ORDER BY conversation`, person)
}

// ZoneKey is the setting that holds a person's time zone.
func ZoneKey(person string) string { return "zone/" + person }
