package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver

	"github.com/parley/parley/internal/store/storetest"
)

// useDatabase has later commands run on a PostgreSQL database, or with "" on SQLite.
func (w *world) useDatabase(url string) {
	const variable = "PARLEY_DATABASE_URL="
	w.database = url
	w.env = slices.DeleteFunc(slices.Clone(w.env), func(entry string) bool { return strings.HasPrefix(entry, variable) })
	if url != "" {
		w.env = append(w.env, variable+url)
	}
}

// onFiles keeps a test on SQLite, since it is about the data directory's own files.
func (w *world) onFiles() *world {
	w.useDatabase("")
	return w
}

func (w *world) allLogs() (all string) {
	if w.database != "" {
		return w.readLogRows("")
	}
	files, _ := os.ReadDir(filepath.Join(w.dir, "sessions"))
	for _, file := range files {
		all += w.read("sessions/" + file.Name())
	}
	return all
}

// readLogRows returns a log, or all for "".
func (w *world) readLogRows(name string) string {
	lines, _ := storetest.Query[[]byte](w.database, `SELECT line FROM log_lines WHERE $1 IN ('', log) ORDER BY log, start`, name) // there may be no table yet
	return string(slices.Concat(lines...))
}

// inDatabase runs a query that both engines understand, and scans its first row.
func (w *world) inDatabase(query string, args []any, into ...any) {
	w.Helper()
	driver, source := "pgx", w.database
	if source == "" {
		driver, source = "sqlite", "file:"+filepath.Join(w.dir, "parley.db")+"?_pragma=busy_timeout(5000)"
	}
	db, err := sql.Open(driver, source)
	w.must(err)
	defer db.Close()
	w.must(db.QueryRowContext(w.Context(), query, args...).Scan(into...))
}
