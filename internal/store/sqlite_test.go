package store

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// database makes a file by running a script, which may be empty.
func database(t *testing.T, script string) string {
	path := filepath.Join(t.TempDir(), "a b#?%.db")
	db, err := sql.Open("sqlite", dsn(path))
	must(t, err)
	_, err = db.Exec(script)
	must(t, errors.Join(err, db.Close()))
	return path
}

func open(t *testing.T, path string) *Store {
	s, err := Open(t.Context(), path, slog.Default())
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func TestEveryOlderSchemaIsMigrated(t *testing.T) {
	files, err := sqliteMigrations.ReadDir("migrations/sqlite")
	must(t, err)
	script := ""
	for i, file := range files {
		if !strings.HasPrefix(file.Name(), fmt.Sprintf("%03d_", i+1)) {
			t.Fatalf("%s is migration number %d", file.Name(), i+1)
		}
		step, err := sqliteMigrations.ReadFile("migrations/sqlite/" + file.Name())
		must(t, err)
		script += string(step)
		s := open(t, database(t, fmt.Sprintf(`%s INSERT INTO settings VALUES ('installation', 'mine'); PRAGMA user_version = %d`, script, i+1)))
		version, err := one(t.Context(), s, column[int], `PRAGMA user_version`)
		must(t, errors.Join(err, s.Prune(t.Context(), time.Now())))
		if version != len(files) || s.Installation() != "mine" {
			t.Errorf("from version %d: version %d, installation %q", i+1, version, s.Installation())
		}
	}
}

func TestNewerSchemaIsRefusedUntouched(t *testing.T) {
	path := database(t, `CREATE TABLE future (x); PRAGMA user_version = 999`)
	before, _ := os.ReadFile(path)
	_, err := Open(t.Context(), path, slog.Default())
	if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), "upgrade Parley") || !bytes.Equal(before, after) {
		t.Errorf("got %v; unchanged: %v", err, bytes.Equal(before, after))
	}
}

func TestPruneForgetsOnlyRetiredMessagesAfterTwoDays(t *testing.T) {
	s, ctx := open(t, database(t, "")), t.Context()
	accept := func() (repeats []string) {
		for _, key := range []string{"waiting", "unsynced", "retired"} {
			if err := s.Accept(ctx, key, Session{Name: "c"}, []byte("{}"))(); errors.Is(err, ErrRepeat) {
				repeats = append(repeats, key)
			} else {
				must(t, err)
			}
		}
		return repeats
	}
	accept()
	must(t, errors.Join(s.Finish(ctx, Outcome{Key: "unsynced", Lines: []byte("[]")}), s.Finish(ctx, Outcome{Key: "retired"})))
	for i, want := range []string{"[waiting unsynced retired]", "[waiting unsynced]"} {
		must(t, s.Prune(ctx, time.Now().Add(time.Duration(47+2*i)*time.Hour)))
		if got := fmt.Sprint(accept()); got != want {
			t.Errorf("after %d hours the repeats are %s, want %s", 47+2*i, got, want)
		}
	}
}

func TestOneBadWriteSparesItsGroup(t *testing.T) {
	s, ctx := open(t, database(t, "")), t.Context()
	busy, gate := make(chan struct{}), make(chan struct{})
	s.writer.start(ctx, nil, func(*tx) { close(busy); <-gate })
	<-busy
	var groups []*tx
	bad := s.writer.start(ctx, nil, func(t *tx) { groups = append(groups, t); t.exec(`INSERT INTO nowhere VALUES (1)`) })
	good := s.writer.start(ctx, nil, func(t *tx) { groups = append(groups, t); t.exec(`INSERT INTO settings VALUES ('k', 'v')`) })
	close(gate)
	must(t, <-good)
	if value, _ := s.Setting(ctx, "k"); <-bad == nil || value != "v" || groups[0] != groups[1] {
		t.Errorf("value %q; tried together: %v", value, groups[0] == groups[1])
	}
}
