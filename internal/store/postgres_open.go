package store

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/parley/parley/internal/base/text"
)

//go:embed migrations/postgres/*.sql
var postgresMigrations embed.FS

const (
	connectTimeout = 5 * time.Second
	// poolSize is the writer's connection and the readers'. The lease has one more, and so has LISTEN.
	poolSize = 4
)

// Postgres is a PostgreSQL database, which any number of nodes may name.
type Postgres struct {
	pool, leasePool pool
}

// NewPostgres returns a database that has yet to be called.
func NewPostgres(url string) (*Postgres, error) {
	config, err := pgconn.ParseConfig(url)
	if err != nil || cutShort().MatchString(url) { // the error may hold a part of the password
		return nil, errors.New("PARLEY_DATABASE_URL cannot be read; write postgres://USER:PASSWORD@HOST:5432/DATABASE, with %XX for any of @ : / ? # % in the password")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["client_encoding"] = "UTF8"
	return &Postgres{newPool(config, poolSize), newPool(config, 1)}, nil
}

// cutShort matches a URL in whose password a mark would end the host's name, which is then a part of the password.
var cutShort = text.Pattern(`^postgres(ql)?://[^/?#]*[/?#][^=]*@`)

// Password is for the redactor.
func (p *Postgres) Password() string { return p.pool.config.Password }

// String names the database, with no secret.
func (p *Postgres) String() string {
	c := p.pool.config
	return fmt.Sprintf("PostgreSQL at %s:%d/%s", c.Host, c.Port, c.Database)
}

// Close ends the connections. Close any [Store] first.
func (p *Postgres) Close() error {
	p.pool.close()
	p.leasePool.close()
	return nil
}

// A Claim is a node's bid to join.
type Claim struct {
	Node, Version string
	// Reclaim ends the lease of any node of the same name, which is known to be dead.
	Reclaim bool
	// MayCreate is asked before the tables are made in an empty database.
	MayCreate func() error
	// Lost is called once if the node's lease ends. From then on the store does nothing.
	Lost func()
}

// Busy means that the database does not answer now, and may later.
type Busy struct{ Away error }

func (b *Busy) Error() string { return awayFault(b.Away).Error() }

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

// Open brings the schema up to date and joins the nodes, or returns [Busy].
func (p *Postgres) Open(ctx context.Context, c Claim, logger *slog.Logger) (*Store, error) {
	_, err := p.leasePool.with(ctx, func(c *conn) error { return c.script(ctx, endExpiredWrites) })
	if hasCode(err, undefinedTable) {
		err = c.MayCreate()
	} else if err != nil {
		err = busyIfAway(err)
	}
	if err != nil {
		return nil, err
	}
	installation, err := p.upgrade(ctx)
	if err != nil {
		return nil, err
	}
	l, mailRead, err := join(ctx, p.leasePool, c)
	if err != nil {
		return nil, err
	}
	e := &postgresEngine{pool: p.pool, lease: l}
	e.mail = newMailbox(e, installation, mailRead)
	e.store = newStore(e, installation, logger)
	l.keeping.Go(e.keepLease)
	err = e.store.writer.do(ctx, func(t *tx) {
		t.announce(TopicNodes)
		t.placeUnplaced()
		t.placeOrphans()
	})
	if err != nil {
		return nil, errors.Join(err, e.store.Close())
	}
	return e.store, nil
}

func (p *Postgres) upgrade(ctx context.Context) (installation string, err error) {
	err = p.changeSchema(ctx, func(c *conn) error {
		if err := c.script(ctx, stallLimit); err != nil {
			return err
		}
		if err := upgradeSchema(ctx, c); err != nil {
			return err
		}
		if _, err := c.exec(ctx, `INSERT INTO settings VALUES ('installation', $1) ON CONFLICT DO NOTHING`, newInstallation()); err != nil {
			return err
		}
		return c.scan(ctx, `SELECT value FROM settings WHERE key = 'installation'`, nil, &installation)
	})
	return installation, err
}

// changeSchema runs a transaction beside which no node writes.
func (p *Postgres) changeSchema(ctx context.Context, change func(*conn) error) error {
	isLost, err := p.pool.with(ctx, func(c *conn) error {
		if err := c.script(ctx, `BEGIN; `+writeLock); err != nil {
			return err
		}
		if err := change(c); err != nil {
			return err
		}
		return c.script(ctx, `COMMIT`)
	})
	if isLost {
		return busyIfAway(err)
	}
	return err
}

func upgradeSchema(ctx context.Context, c *conn) error {
	var (
		exists   bool
		encoding string
		version  int
	)
	err := c.scan(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'schema_version'),
		current_setting('server_encoding')`, nil, &exists, &encoding)
	if err == nil && exists {
		err = c.scan(ctx, `SELECT version FROM schema_version`, nil, &version)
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
	if err := c.script(ctx, fmt.Sprintf(`%s UPDATE schema_version SET version = %d`, script, latest)); err != nil {
		return fmt.Errorf("the tables cannot be made: %w; Parley needs a database of its own, on PostgreSQL 15 or later, whose owner is its user", err)
	}
	return nil
}
