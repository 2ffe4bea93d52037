package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parley/parley/internal/base/text"
	"github.com/parley/parley/internal/store/storetest"
	"github.com/parley/parley/sessions"
)

// onBothEngines runs a test of the contract. PostgreSQL's half is skipped if there is none.
func onBothEngines(t *testing.T, test func(*testing.T, *Store)) {
	t.Run("sqlite", func(t *testing.T) { test(t, open(t, database(t, ""))) })
	t.Run("postgres", func(t *testing.T) { test(t, openPostgres(t, storetest.NewDatabase(t), "a")) })
}

func same[T any](t *testing.T, want string) func(T, error) {
	return func(got T, err error) {
		t.Helper()
		must(t, err)
		if fmt.Sprint(got) != want {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

func TestAnyTextComesBackAsItWas(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s *Store) {
		texts := []string{"", "a\x00b", "a", "\xff\xfe", "\uffff", "\uffff00", "\ufffd", `'"; --?1 $1 \`, "会话", strings.Repeat("7f3a", 4000)}
		for i, said := range texts {
			key := said[:min(len(said), 100)]
			must(t, s.SetSetting(t.Context(), key, said))
			id, err := s.Notes("p").Put(t.Context(), Note{Text: said, Terms: text.Terms(said)}, 0)
			must(t, err)
			same[Note](t, fmt.Sprint(Note{ID: int64(i + 1), Text: said}))(s.Notes("p").Get(t.Context(), id))
		}
		for _, said := range texts {
			same[string](t, said)(s.Setting(t.Context(), said[:min(len(said), 100)]))
		}
	})
}

func TestSearchFindsWholeTermsInOneScope(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		file := KnowledgeFile{Path: "a.md"}
		for _, said := range []string{"我对花生过敏", "花生酱 recipes", "Peanut allergy", "the café's recipe", "peanuts"} {
			note := Note{Text: said, Terms: text.Terms(said)}
			same[int](t, "1")(s.Notes("p").Add(ctx, note, note))
			same[int](t, "1")(s.Notes("other").Add(ctx, note))
			file.Passages = append(file.Passages, Passage{Text: said, Terms: strings.Join(note.Terms, " ")})
		}
		must(t, s.PutKnowledge(ctx, []KnowledgeFile{file}))
		for query, want := range map[string][2]string{"花生": {"[3 1]", "[1 2]"}, "花生过敏": {"[1]", "[1]"}, "PEANUT": {"[9 5]", "[3 5]"},
			"recipe café": {"[7]", "[4]"}, "pea": {"[]", "[]"}} {
			same[[]int64](t, want[0])(s.Notes("p").Matching(ctx, 10, text.Terms(query)...))
			same[[]int64](t, want[1])(s.PassagesWith(ctx, 10, text.Terms(query), nil))
		}
		same[[]int64](t, "[2]")(s.PassagesWith(ctx, 10, text.Terms("花生"), text.Terms("recipe allergy")))
		same[[]int64](t, "[2 99]")(s.Notes("p").Missing(ctx, []int64{1, 2, 99}))
		must(t, s.RemoveKnowledge(ctx, []string{"a.md"}))
		same[[]int64](t, "[]")(s.PassagesWith(ctx, 10, text.Terms("花生"), nil))
		same[[]Embedded](t, "[]")(s.PassageVectors().Lacking(ctx, "m", 10))
	})
}

func TestSessionNamesIgnoreCase(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s *Store) {
		must(t, s.Reindex(t.Context(), []Session{{Name: "cli__Plan"}, {Name: "cli__plan"}, {Name: "cli__p-lan"}, {Name: "cli__p_lan"}}, nil))
		names, err := s.SessionNames(t.Context())
		same[[]string](t, "[cli__Plan cli__p-lan cli__p_lan]")(slices.Sorted(slices.Values(names)), err)
		found, err := s.SessionNamed(t.Context(), "CLI__PLAN")
		same[string](t, "cli__Plan")(found.Name, err)
	})
}

func TestMergingPeopleKeepsWhatEitherHad(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s *Store) {
		ctx := t.Context()
		for _, person := range []string{"a", "b"} {
			same[int](t, "1")(s.Notes(person).Add(ctx, Note{Text: "of " + person}))
			_, err := s.Notes(person).Put(ctx, Note{Text: "shared", Pinned: person == "b"}, 0)
			must(t, errors.Join(err, s.SetSetting(ctx, ZoneKey(person), "zone of "+person)))
			s.AddUsage(UsageKey{Person: person, Model: "m"}, Spend{Turns: 1, Input: 10})
			same[bool](t, "true")(s.ClaimCostWarning(ctx, person, "2026-12"))
		}
		must(t, s.Block(ctx, []Identity{{Identity: "i", Person: "b"}}))
		must(t, s.MergePeople(ctx, "a", "b"))
		same[[]Note](t, "[{3 of b false []} {2 shared true []} {1 of a false []}]")(s.Notes("a").Newest(ctx, 10))
		same[string](t, "zone of a")(s.Setting(ctx, ZoneKey("a")))
		sums, err := s.Usage(ctx, UsageQuery{Days: 2, By: "person"})
		must(t, err)
		same[string](t, "1 a 20")(fmt.Sprint(len(sums), " ", sums[0].Key, " ", sums[0].Input), nil)
		known, err := s.Identity(ctx, "i")
		same[bool](t, "true")(known.Blocked && known.Person == "a", err)
	})
}

func TestFailuresAddUp(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s *Store) {
		s.NoteModelFailure("m", Cause{"refused", "first"})
		must(t, s.Flush(t.Context()))
		between := time.Now()
		s.NoteModelFailure("m", Cause{"denied", "a\x00 \"key\" \uffff"})
		must(t, s.Flush(t.Context()))
		h, err := s.Health(t.Context())
		got := h.Models["m"]
		same[string](t, "{denied a \"key\" \uffff} 2 true")(fmt.Sprint(got.Cause, got.Attempts, got.First.Before(between)), err)
	})
}

func TestLogsAreTheSameBytes(t *testing.T) {
	onBothEngines(t, func(t *testing.T, s *Store) {
		options := sessions.Options{Path: filepath.Join(t.TempDir(), "logs"), Backend: s.Logs(), Logger: slog.New(slog.DiscardHandler)}
		dir, err := sessions.OpenDir(options)
		must(t, err)
		said := []string{"hi", strings.Repeat("长", 50_000), "a\x00b"}
		for _, line := range said {
			log, err := dir.Open("cli__a", sessions.Header{ID: "a"})
			must(t, err)
			must(t, errors.Join(log.Append(sessions.Entry{Type: sessions.User, Message: sessions.Message{Content: sessions.Text(line)}}), log.Sync(), log.Close()))
		}
		var read []string
		for line, err := range dir.Backward("cli__a", 0) {
			must(t, err)
			read = slices.Insert(read, 0, line.Message.Content.Text())
		}
		same[bool](t, "true")(slices.Equal(read[1:], said), nil)

		var exported bytes.Buffer
		must(t, dir.Copy(&exported, "cli__a"))
		info, err := dir.Stat("cli__a")
		same[string](t, fmt.Sprint("a ", exported.Len(), 4))(fmt.Sprint(info.ID, " ", info.Bytes, bytes.Count(exported.Bytes(), []byte("\n"))), err)
		same[[]string](t, "[cli__a]")(dir.Names())
		must(t, dir.Remove("cli__a"))
		_, err = dir.Stat("cli__a")
		same[bool](t, "true")(errors.Is(err, fs.ErrNotExist), nil)
	})
}
