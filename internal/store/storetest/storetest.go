// Package storetest gives tests a PostgreSQL schema of their own, in the database at PARLEY_TEST_DATABASE_URL.
package storetest

import (
	"context"
	"crypto/rand"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

const variable = "PARLEY_TEST_DATABASE_URL"

// HasPostgres reports whether there is such a database.
func HasPostgres() bool { return os.Getenv(variable) != "" }

// NewDatabase returns the URL of an empty schema that lasts as long as the test. With no database it skips the test.
func NewDatabase(t testing.TB) string {
	t.Helper()
	if !HasPostgres() {
		t.Skip(variable + " names no PostgreSQL database")
	}
	server := os.Getenv(variable)
	schema := "test_" + strings.ToLower(rand.Text())
	Exec(t, server, `CREATE SCHEMA `+schema)
	t.Cleanup(func() { Exec(t, server, `DROP SCHEMA `+schema+` CASCADE`) })
	own, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	query := own.Query()
	query.Set("search_path", schema)
	own.RawQuery = query.Encode()
	return own.String()
}

// Exec runs a statement.
func Exec(t testing.TB, url, statement string, args ...any) {
	t.Helper()
	if _, err := Query[bool](url, statement, args...); err != nil {
		t.Fatalf("%s: %v", statement, err)
	}
}

// Query returns the one column of a query's rows.
func Query[T any](url, query string, args ...any) ([]T, error) {
	ctx := context.Background() // a test's own has ended by its clean-up
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, query, args...) // CollectRows has the error
	return pgx.CollectRows(rows, pgx.RowTo[T])
}
