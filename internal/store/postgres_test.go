package store

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/parley/parley/internal/store/storetest"
)

func tryPostgres(t *testing.T, url, node string) (*Store, error) {
	database, err := NewPostgres(url)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { must(t, database.Close()) })
	s, err := database.Open(t.Context(), Claim{Node: node, Reclaim: true, MayCreate: func() error { return nil }, Lost: func() {}}, slog.Default())
	if err == nil {
		s.Receive(func(Mail) {})
		t.Cleanup(func() { must(t, s.Close()) })
	}
	return s, err
}

func openPostgres(t *testing.T, url, node string) *Store {
	s, err := tryPostgres(t, url, node)
	must(t, err)
	return s
}

func TestPostgresNodesMayStartAtOnce(t *testing.T) {
	url := storetest.NewDatabase(t)
	outcomes := make([]string, 4)
	var nodes sync.WaitGroup
	for i := range outcomes {
		nodes.Go(func() {
			_, err := tryPostgres(t, url, fmt.Sprint("node", i))
			outcomes[i] = fmt.Sprint(err)
		})
	}
	nodes.Wait()
	same[[]string](t, "[<nil> <nil> <nil> <nil>]")(outcomes, nil)
}

func TestPostgresFencesOffTheFormerHolder(t *testing.T) {
	url := storetest.NewDatabase(t)
	former := openPostgres(t, url, "a")
	must(t, former.SetSetting(t.Context(), "k", "before"))
	next := openPostgres(t, url, "a")
	if err := former.SetSetting(t.Context(), "k", "after"); !errors.Is(err, ErrLeaseLost) || former.CheckLease() == nil {
		t.Errorf("the former holder's write gave %v", err)
	}
	must(t, former.Close())
	must(t, next.SetSetting(t.Context(), "other", "still works"))
	same[string](t, "before")(next.Setting(t.Context(), "k"))
	same[string](t, former.Installation())(next.Installation(), nil)
}

func TestPostgresCommitWhoseAnswerIsLostIsMadeOnce(t *testing.T) {
	cable := storetest.NewCable(t, storetest.NewDatabase(t))
	s := openPostgres(t, cable.URL, "a")
	for range 5 {
		cable.LoseAnswers.Store(1)
		must(t, s.Post(t.Context(), Outbound{Bot: "b", Chat: "c", Reply: []byte("once")}))
		same[int32](t, "0")(cable.LoseAnswers.Load(), nil)
		cable.Pull()
		cable.Plug()
	}
	cable.LoseAnswers.Store(1)
	must(t, s.Accept(t.Context(), "new", Session{Name: "c"}, []byte("{}"))())
	waiting, err := s.Undelivered(t.Context(), "b", "c")
	same[int](t, "5")(len(waiting), err)
}

func TestPostgresNewerSchemaIsRefused(t *testing.T) {
	url := storetest.NewDatabase(t)
	must(t, openPostgres(t, url, "a").Close())
	storetest.Exec(t, url, `UPDATE schema_version SET version = 999`)
	if _, err := tryPostgres(t, url, "b"); err == nil || !strings.Contains(err.Error(), "upgrade Parley") {
		t.Errorf("got %v", err)
	}
}

func TestPostgresHasEveryColumnAndImportEveryTable(t *testing.T) {
	const ownTables = `FROM pragma_table_list AS t WHERE schema = 'main' AND t.type = 'table' AND t.name NOT LIKE 'sqlite%'`
	file := open(t, database(t, ""))
	tables := slices.DeleteFunc(slices.Sorted(slices.Values(importedTables)), func(table string) bool { return table == "passages_search" })
	same[[]string](t, fmt.Sprint(tables))(all(t.Context(), file, column[string], `SELECT name `+ownTables+` ORDER BY 1`))

	server := openPostgres(t, storetest.NewDatabase(t), "a")
	for _, table := range tables {
		want, err := all(t.Context(), file, column[string], `SELECT name FROM pragma_table_info(?)`, table)
		must(t, err)
		same[[]string](t, fmt.Sprint(want))(all(t.Context(), server, column[string], `SELECT column_name FROM information_schema.columns
			WHERE table_schema = current_schema() AND table_name = ? AND column_name NOT IN ('rowid', 'words') ORDER BY ordinal_position`, table))
	}
}

func TestPostgresURLWithABarePasswordIsRefusedUnshown(t *testing.T) {
	for _, password := range []string{"se@cr/et", "se@cr?et", "se@cr#et", "12/secret", "se%cret"} {
		_, err := NewPostgres("postgres://parley:" + password + "@127.0.0.1:5432/parley")
		if err == nil || !strings.Contains(err.Error(), "%XX") || strings.Contains(err.Error(), "cr") {
			t.Errorf("%s: got %v", password, err)
		}
	}
	database, err := NewPostgres("postgres://127.0.0.1/parley?user=a@b&password=se%40cr%2Fet")
	must(t, err)
	same[string](t, "se@cr/et")(database.Password(), nil)
}

func TestPostgresCommitThatArrivesLateIsNotMadeAgain(t *testing.T) {
	url := storetest.NewDatabase(t)
	s := openPostgres(t, url, "a")
	storetest.Exec(t, url, `UPDATE fences SET commits = commits + 1`)
	for _, reply := range []string{"made already", "new"} {
		must(t, s.Post(t.Context(), Outbound{Bot: "b", Chat: "c", Reply: []byte(reply)}))
	}
	same[[]string](t, "[new]")(storetest.Query[string](url, `SELECT convert_from(reply, 'UTF8') FROM outbox`))
}

func TestPostgresLockIsHeldByOneNodeAndEndsWithIt(t *testing.T) {
	url := storetest.NewDatabase(t)
	nodes := []*Store{openPostgres(t, url, "a"), openPostgres(t, url, "b")}
	var counting sync.WaitGroup
	for _, s := range slices.Concat(nodes, nodes) {
		counting.Go(func() {
			for range 10 {
				unlock, err := s.Lock(t.Context(), "count")
				must(t, err)
				count, err := s.Setting(t.Context(), "count")
				must(t, errors.Join(err, s.SetSetting(t.Context(), "count", count+"|")))
				unlock()
			}
		})
	}
	counting.Wait()
	_, err := nodes[0].Lock(t.Context(), "count")
	must(t, errors.Join(err, nodes[0].Close()))
	_, err = nodes[1].Lock(t.Context(), "count")
	must(t, err)
	same[string](t, strings.Repeat("|", 40))(nodes[1].Setting(t.Context(), "count"))
}
