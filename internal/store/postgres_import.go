package store

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// importedTables are in the order of their references.
var importedTables = strings.Fields(`settings inbox outbox sessions vacated identities blocks tokens pairings visits sign_ons addresses joins
	audit acts usage costs cost_warnings mcp_catalogs sealed jobs leftovers group_lines
	notes note_vectors knowledge_files passages passages_search passage_vectors`)

// A Source is a data directory's state.
type Source struct {
	// Database is a copy of its file, of the latest schema. Import changes it.
	Database string
	// Logs is the folder of its sessions.
	Logs string
	// Reseal returns an encrypted value under the key that the nodes will have.
	Reseal func(label string, sealed []byte) ([]byte, error)
	// Rest copies what stays in files. It runs last, and its failure undoes all.
	Rest func() error
}

// Copied is what one table got.
type Copied struct {
	Table string
	Rows  int
}

// Import fills an empty database in one transaction, and reads every row back to compare it.
func (p *Postgres) Import(ctx context.Context, source Source) (copied []Copied, err error) {
	from, err := sql.Open("sqlite", dsn(source.Database))
	if err != nil {
		return nil, err
	}
	defer from.Close()
	from.SetMaxOpenConns(1) // the one that has the temporary tables
	if err := prepareSource(ctx, from, source); err != nil {
		return nil, err
	}
	err = p.changeSchema(ctx, func(to *conn) error {
		var existing int
		if err := to.scan(ctx, `SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()`, nil, &existing); err != nil {
			return err
		}
		if existing > 0 {
			return fmt.Errorf("%s is not empty; name a new database in PARLEY_DATABASE_URL, and start no node on it before this is done", p)
		}
		if err := upgradeSchema(ctx, to); err != nil {
			return err
		}
		for _, table := range importedTables {
			c, err := importTable(ctx, to, from, table)
			if err != nil {
				return fmt.Errorf("the table %s could not be copied: %w", table, err)
			}
			copied = append(copied, c)
		}
		logs, err := importLogs(ctx, to, source.Logs)
		if err != nil {
			return err
		}
		copied = append(copied, logs...)
		return source.Rest()
	})
	return copied, err
}

// prepareSource reseals what is encrypted, and hides the handbook's index behind a table of its terms.
func prepareSource(ctx context.Context, db *sql.DB, source Source) error {
	type value struct {
		row    int64
		label  string
		sealed []byte
	}
	values, err := all(ctx, &Store{engine: &sqliteEngine{readers: db}}, func(v *value) []any { return []any{&v.row, &v.label, &v.sealed} },
		`SELECT rowid, kind || '/' || name, value FROM sealed`)
	if err != nil {
		return err
	}
	for _, v := range values {
		sealed, err := source.Reseal(v.label, v.sealed)
		if err != nil {
			return err
		}
		if _, err := db.ExecContext(ctx, `UPDATE sealed SET value = ? WHERE rowid = ?`, sealed, v.row); err != nil {
			return err
		}
	}
	_, err = db.ExecContext(ctx, `CREATE VIRTUAL TABLE temp.passage_terms USING fts5vocab(main, passages_search, instance);
		CREATE TABLE temp.passages_search AS SELECT doc AS id, group_concat(term, ' ') AS terms FROM passage_terms
			WHERE doc IN (SELECT id FROM passages) GROUP BY doc`)
	return err
}

type tableColumn struct {
	Name, Type string
	Counts     bool
}

func columnsOf(ctx context.Context, c *conn, table string) (columns []tableColumn, err error) {
	const query = `SELECT column_name, data_type, is_identity = 'YES' FROM information_schema.columns
		WHERE table_schema = current_schema() AND table_name = $1 AND is_generated = 'NEVER' ORDER BY ordinal_position`
	_, err = c.run(ctx, query, []any{table}, func(found rows) (err error) {
		columns, err = collect(found, func(c *tableColumn) []any { return []any{&c.Name, &c.Type, &c.Counts} })
		return err
	})
	return columns, err
}

func importTable(ctx context.Context, to *conn, from *sql.DB, table string) (Copied, error) {
	columns, err := columnsOf(ctx, to, table)
	if err != nil {
		return Copied{}, err
	}
	var names []string
	for _, c := range columns {
		names = append(names, c.Name)
	}
	if _, err := to.exec(ctx, `DELETE FROM `+table); err != nil { // a trigger may have filled it
		return Copied{}, err
	}
	copied, err := copyChecked(ctx, to, table, names, sqliteRows(ctx, from, `SELECT `+strings.Join(names, ", ")+` FROM `+table, columns))
	for _, c := range columns {
		if err == nil && c.Counts {
			err = continueCount(ctx, to, from, table, c.Name)
		}
	}
	return copied, err
}

// continueCount has a column go on past every number that it has had, those of deleted notes too.
func continueCount(ctx context.Context, to *conn, from *sql.DB, table, column string) error {
	var last int64
	err := from.QueryRowContext(ctx, `SELECT max(coalesce(max(`+column+`), 0), coalesce((SELECT seq FROM sqlite_sequence WHERE name = ?), 0)) FROM `+table, table).Scan(&last)
	if err == nil {
		_, err = to.exec(ctx, `SELECT setval(pg_get_serial_sequence($1, $2), $3, false)`, table, column, last+1)
	}
	return err
}

// sqliteRows yields a query's rows with the types of PostgreSQL's columns.
func sqliteRows(ctx context.Context, db *sql.DB, query string, columns []tableColumn) iter.Seq2[[]any, error] {
	return func(yield func([]any, error) bool) {
		found, err := db.QueryContext(ctx, query)
		if err != nil {
			yield(nil, err)
			return
		}
		defer found.Close()
		for found.Next() {
			row, err := scanRow(found, len(columns))
			for i, c := range columns {
				row[i] = c.convert(row[i])
			}
			if !yield(row, err) {
				return
			}
		}
		if err := found.Err(); err != nil {
			yield(nil, err)
		}
	}
}

func scanRow(found rows, width int) ([]any, error) {
	row, fields := make([]any, width), make([]any, width)
	for i := range row {
		fields[i] = &row[i]
	}
	return row, found.Scan(fields...)
}

func (c tableColumn) convert(value any) any {
	switch {
	case value == nil:
		return nil
	case c.Type == "boolean":
		return value != int64(0)
	case c.Type == "text":
		return fmt.Sprintf("%s", value)
	case c.Type == "bytea":
		return fmt.Appendf([]byte{}, "%s", value)
	}
	return value
}

// A tally is the same for the same rows in any order.
type tally struct {
	rows int
	sum  uint64
}

func (t *tally) add(row []any) {
	digest := sha256.New()
	for _, value := range row {
		if data, isBytes := value.([]byte); isBytes {
			value = sha256.Sum256(data)
		}
		fmt.Fprintf(digest, "%#v\n", value)
	}
	t.rows++
	t.sum += binary.BigEndian.Uint64(digest.Sum(nil))
}

// copyChecked fills an empty table, and fails unless it then has just those rows.
func copyChecked(ctx context.Context, to *conn, table string, columns []string, source iter.Seq2[[]any, error]) (Copied, error) {
	names := strings.Join(columns, ", ")
	sent, err := insertAll(ctx, to, fmt.Sprintf(`INSERT INTO %s (%s) VALUES (?%s)`, table, names, strings.Repeat(", ?", len(columns)-1)), source)
	if err != nil {
		return Copied{}, err
	}
	var stored tally
	_, err = to.run(ctx, `SELECT `+names+` FROM `+table, nil, func(found rows) error {
		for found.Next() {
			row, err := scanRow(found, len(columns))
			if err != nil {
				return err
			}
			stored.add(row)
		}
		return nil
	})
	if err == nil && sent != stored {
		err = fmt.Errorf("%d rows with the checksum %x came back as %d with %x", sent.rows, sent.sum, stored.rows, stored.sum)
	}
	return Copied{table, sent.rows}, err
}

// insertAll sends many rows in each round trip.
func insertAll(ctx context.Context, to *conn, insert string, source iter.Seq2[[]any, error]) (sent tally, err error) {
	const batchRows = 200
	statement, err := to.prepare(ctx, insert)
	if err != nil {
		return sent, err
	}
	batch := new(pgconn.Batch)
	for row, unread := range source {
		values, formats, err := encodeArgs(row)
		if err := errors.Join(unread, err); err != nil {
			return sent, err
		}
		batch.ExecPrepared(statement.Name, values, formats, nil)
		sent.add(row)
		if sent.rows%batchRows == 0 {
			if err := to.ExecBatch(ctx, batch).Close(); err != nil {
				return sent, err
			}
			batch = new(pgconn.Batch)
		}
	}
	return sent, to.ExecBatch(ctx, batch).Close()
}
