package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

//go:embed migrations/postgres/*.sql
var postgresMigrations embed.FS

const (
	connectTimeout = 5 * time.Second
	// poolSize is the writer's connection and the readers'. The lease has one more.
	poolSize = 4
)

// Postgres is a PostgreSQL database, which any number of nodes may name.
type Postgres struct {
	pool, leasePool *pgxpool.Pool
}

// NewPostgres returns a database that has yet to be called.
func NewPostgres(ctx context.Context, url string) (*Postgres, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // whose text may hold a part of the password
		return nil, errors.New("PARLEY_DATABASE_URL cannot be read; write postgres://USER:PASSWORD@HOST:5432/DATABASE, with %XX for any of @ : / ? # % in the password")
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = connectTimeout
	}
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false } // a lost connection is tried again
	config.MaxConns = poolSize
	forLease := config.Copy()
	forLease.MaxConns = 1
	p := &Postgres{}
	p.pool, err = pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	p.leasePool, err = pgxpool.NewWithConfig(ctx, forLease)
	return p, err
}

// Password is for the redactor.
func (p *Postgres) Password() string { return p.pool.Config().ConnConfig.Password }

// String names the database, with no secret.
func (p *Postgres) String() string {
	c := p.pool.Config().ConnConfig
	return fmt.Sprintf("PostgreSQL at %s:%d/%s", c.Host, c.Port, c.Database)
}

// Close ends the connections. Close any [Store] first.
func (p *Postgres) Close() error {
	p.pool.Close()
	p.leasePool.Close()
	return nil
}

// A Claim is a node's bid for the lease.
type Claim struct {
	Node, Version string
	// Reclaim takes the lease from a holder of the same name, which is known to be dead.
	Reclaim bool
	// MayCreate is asked before the tables are made in an empty database.
	MayCreate func() error
	// Lost is called once if the lease runs out or is taken. From then on the store does nothing.
	Lost func()
}

// Busy means that the database cannot be had now, and may be later.
type Busy struct {
	// Holder is the node that is at work. If there is none, Away says why the database does not answer.
	Holder string
	Away   error
}

func (b *Busy) Error() string {
	if b.Away != nil {
		return awayFault(b.Away).Error()
	}
	return "the node " + b.Holder + " is at work on this database; run commands there"
}

// busyIfAway makes a [Busy] of an error that waiting may mend. A wrong password, say, is none.
func busyIfAway(err error) error {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	if refused && refusal.Code[:2] != "57" && refusal.Code[:2] != "53" && refusal.Code[:2] != "08" && refusal.Code != readOnlyServer {
		return fmt.Errorf("PostgreSQL refused: %w; check PARLEY_DATABASE_URL and the user's rights", refusal)
	}
	return &Busy{Away: err}
}

const (
	undefinedTable = "42P01"
	readOnlyServer = "25006" // a replica that may yet be promoted
)

// Open takes the lease and brings the schema up to date, or returns [Busy].
func (p *Postgres) Open(ctx context.Context, c Claim, logger *slog.Logger) (*Store, error) {
	l, err := takeLease(ctx, p.leasePool, c)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == undefinedTable {
		if err := c.MayCreate(); err != nil {
			return nil, err
		}
		if _, err := p.upgrade(ctx); err != nil {
			return nil, err
		}
		l, err = takeLease(ctx, p.leasePool, c)
	}
	if err != nil {
		return nil, err
	}
	// Not before, so that a newer node changes no table under an older one.
	installation, err := p.upgrade(ctx)
	if err != nil {
		l.release()
		return nil, err
	}
	e := &postgresEngine{pool: p.pool, lease: l}
	e.store = newStore(e, installation, logger)
	return e.store, nil
}

func (p *Postgres) upgrade(ctx context.Context) (installation string, err error) {
	err = p.changeSchema(ctx, func(t pgx.Tx) error {
		if err := upgradeSchema(ctx, t); err != nil {
			return err
		}
		if _, err := t.Exec(ctx, `INSERT INTO settings VALUES ('installation', $1) ON CONFLICT DO NOTHING`, newInstallation()); err != nil {
			return err
		}
		return t.QueryRow(ctx, `SELECT value FROM settings WHERE key = 'installation'`).Scan(&installation)
	})
	return installation, err
}

// changeSchema runs a transaction beside which no other node changes the schema.
func (p *Postgres) changeSchema(ctx context.Context, change func(pgx.Tx) error) error {
	conn, err := p.pool.Acquire(ctx)
	if err != nil {
		return busyIfAway(err)
	}
	defer conn.Release()
	err = pgx.BeginFunc(ctx, conn, func(t pgx.Tx) error {
		if _, err := t.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtext('parley ' || current_schema()))`); err != nil {
			return err
		}
		return change(t)
	})
	if err != nil && conn.Conn().IsClosed() {
		return &Busy{Away: err}
	}
	return err
}

func upgradeSchema(ctx context.Context, t pgx.Tx) error {
	var (
		exists   bool
		encoding string
		version  int
	)
	err := t.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'schema_version'),
		current_setting('server_encoding')`).Scan(&exists, &encoding)
	if err == nil && exists {
		err = t.QueryRow(ctx, `SELECT version FROM schema_version`).Scan(&version)
	}
	if err != nil {
		return err
	}
	if encoding != "UTF8" {
		return fmt.Errorf("the database's encoding is %s; make one with: CREATE DATABASE parley ENCODING 'UTF8' TEMPLATE template0", encoding)
	}
	script, latest, err := upgradeScript(postgresMigrations, version)
	if err != nil || version == latest {
		return err
	}
	if _, err := t.Exec(ctx, fmt.Sprintf(`%s UPDATE schema_version SET version = %d`, script, latest)); err != nil {
		return fmt.Errorf("the tables cannot be made: %w; Parley needs a database of its own, on PostgreSQL 15 or later, whose owner is its user", err)
	}
	return nil
}
