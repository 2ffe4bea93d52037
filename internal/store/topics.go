package store

import (
	"regexp"

	"github.com/parley/parley/internal/base/notice"
)

// TopicErased is posted when notes or conversations have been deleted.
const TopicErased = "erased"

// Notices returns the board on which each commit posts the names of the tables
// that it changed. Others may post their own topics there.
func (s *Store) Notices() *notice.Board { return &s.board }

var tableWritten = regexp.MustCompile(`^(INSERT|UPDATE|DELETE)(?: INTO| FROM)? (\w+)`)

func topicsOf(query string) []string {
	match := tableWritten.FindStringSubmatch(query)
	if match == nil {
		return nil
	}
	verb, table := match[1], match[2]
	if verb == "DELETE" && (table == "notes" || table == "sessions") {
		return []string{table, TopicErased}
	}
	return []string{table}
}
