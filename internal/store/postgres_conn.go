package store

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"reflect"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// This file is a thin layer over pgx's own connections. The rest of pgx converts
// every type that PostgreSQL has, which would add 3 MiB to the binary for our four.

// A pool has a place for each connection that may be open. An empty one is nil.
type pool struct {
	config *pgconn.Config
	places chan *conn
}

func newPool(config *pgconn.Config, size int) pool {
	p := pool{config, make(chan *conn, size)}
	for range size {
		p.places <- nil
	}
	return p
}

// with lends a connection to do. isLost means that there was none to be had, or that it broke.
func (p pool) with(ctx context.Context, do func(*conn) error) (isLost bool, err error) {
	var c *conn
	select {
	case c = <-p.places:
	case <-ctx.Done():
		return true, ctx.Err()
	}
	defer func() { p.places <- c }()
	if c == nil || c.IsClosed() {
		opened, err := pgconn.ConnectConfig(ctx, p.config)
		if err != nil {
			return true, err
		}
		c = &conn{opened, map[string]*pgconn.StatementDescription{}}
	}
	err = do(c)
	if !c.IsClosed() && c.TxStatus() != 'I' && c.script(ctx, `ROLLBACK`) != nil {
		_ = c.Close(ctx) // which ends the transaction too
	}
	return err != nil && c.IsClosed(), err
}

func (p pool) close() {
	ctx, cancel := context.WithTimeout(context.Background(), connectTimeout)
	defer cancel()
	for range cap(p.places) {
		if c := <-p.places; c != nil {
			_ = c.Close(ctx) // the server notices either way
		}
	}
}

type conn struct {
	*pgconn.PgConn
	prepared map[string]*pgconn.StatementDescription
}

// script runs statements that have no arguments.
func (c *conn) script(ctx context.Context, statements string) error {
	return c.Exec(ctx, statements).Close()
}

func (c *conn) prepare(ctx context.Context, query string) (*pgconn.StatementDescription, error) {
	if known := c.prepared[query]; known != nil {
		return known, nil
	}
	statement, err := c.Prepare(ctx, "s"+strconv.Itoa(len(c.prepared)), translate(query), nil)
	if err == nil {
		c.prepared[query] = statement
	}
	return statement, err
}

// run runs one statement, and returns the number of its rows. read may be nil.
func (c *conn) run(ctx context.Context, query string, args []any, read func(rows) error) (int64, error) {
	statement, err := c.prepare(ctx, query)
	if err != nil {
		return 0, err
	}
	values, formats, err := encodeArgs(args)
	if err != nil {
		return 0, err
	}
	wanted := make([]int16, len(statement.Fields))
	for i, field := range statement.Fields {
		if field.DataTypeOID == byteaType {
			wanted[i] = binaryFormat
		}
	}
	result := c.ExecPrepared(ctx, statement.Name, values, formats, wanted)
	if read != nil {
		err = read(resultRows{result})
	}
	tag, failure := result.Close()
	return tag.RowsAffected(), cmp.Or(failure, err) // a broken connection gives no rows, which is not their absence
}

func (c *conn) exec(ctx context.Context, query string, args ...any) (int64, error) {
	return c.run(ctx, query, args, nil)
}

// scan runs a query of one row.
func (c *conn) scan(ctx context.Context, query string, args []any, fields ...any) error {
	_, err := c.run(ctx, query, args, firstRow(fields))
	return err
}

func firstRow(fields []any) func(rows) error {
	return func(found rows) error {
		if !found.Next() {
			return ErrNotFound
		}
		return found.Scan(fields...)
	}
}

// Bytes travel as they are, and all else as text.
const binaryFormat = 1

// PostgreSQL's numbers for types.
const (
	booleanType = 16
	byteaType   = 17
	bigintType  = 20
	integerType = 23
	numericType = 1700 // of a sum
)

func encodeArgs(args []any) (values [][]byte, formats []int16, err error) {
	values, formats = make([][]byte, len(args)), make([]int16, len(args))
	for i, arg := range args {
		plain, err := driver.DefaultParameterConverter.ConvertValue(arg)
		if err != nil {
			return nil, nil, err
		}
		switch plain := plain.(type) {
		case nil:
		case []byte:
			values[i] = plain
			formats[i] = binaryFormat
		case string:
			values[i] = append([]byte{}, escape(plain)...)
		default:
			values[i] = fmt.Append(nil, plain)
		}
	}
	return values, formats, nil
}

type resultRows struct{ *pgconn.ResultReader }

func (r resultRows) Next() bool { return r.NextRow() }

func (r resultRows) Scan(fields ...any) error {
	for i, raw := range r.Values() {
		value, err := decodeValue(r.FieldDescriptions()[i].DataTypeOID, raw)
		if err == nil {
			err = assign(fields[i], value)
		}
		if err != nil {
			return fmt.Errorf("the column %s: %w", r.FieldDescriptions()[i].Name, err)
		}
	}
	return nil
}

func decodeValue(kind uint32, raw []byte) (driver.Value, error) {
	switch {
	case raw == nil:
		return nil, nil
	case kind == booleanType:
		return string(raw) == "t", nil
	case kind == byteaType:
		return append([]byte{}, raw...), nil
	case kind == bigintType, kind == integerType, kind == numericType:
		return strconv.ParseInt(string(raw), 10, 64)
	}
	return unescape(string(raw)), nil
}

func assign(field any, value driver.Value) error {
	if scanner, ok := field.(sql.Scanner); ok {
		return scanner.Scan(value)
	}
	target, source := reflect.ValueOf(field).Elem(), reflect.ValueOf(value)
	switch {
	case value == nil:
		target.SetZero()
	case source.Type().AssignableTo(target.Type()), source.CanInt() && target.CanInt():
		target.Set(source.Convert(target.Type()))
	default:
		return fmt.Errorf("%T does not fit %T", value, field)
	}
	return nil
}
