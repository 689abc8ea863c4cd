// Package pgdriver connects the store to PostgreSQL with pgx.
package pgdriver

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/countersign-dev/countersign/internal/store"
)

const (
	connections = 12
	connectWait = 5 * time.Second
	queryWait   = 15 * time.Second
)

// A Driver is a [store.Driver].
type Driver struct{ config *pgx.ConnConfig }

// New reads a PostgreSQL URL, or settings written as keyword=value. It does not
// connect.
func New(url string) (*Driver, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// pgx's message quotes the text, and cannot always tell where its password is.
		return nil, errors.New("this is not a usable PostgreSQL URL; write it like postgres://user:password@host:5432/name, " +
			"with special characters percent-encoded, and check its options and the files that they name")
	}
	config.ConnectTimeout, config.Tracer = cmp.Or(config.ConnectTimeout, connectWait), deadlines{}
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "countersign")
	config.RuntimeParams["client_encoding"] = "UTF8"
	return &Driver{config}, nil
}

// Open opens the store at a URL.
func Open(ctx context.Context, url string, opts store.Options) (*store.Store, error) {
	d, err := New(url)
	if err != nil {
		return nil, err
	}
	return store.OpenPostgres(ctx, d, opts)
}

// Open returns a new pool.
func (d *Driver) Open() *sql.DB {
	db := stdlib.OpenDB(*d.config, stdlib.OptionAfterConnect(func(ctx context.Context, conn *pgx.Conn) error {
		// Every query has its index, and a plan made while a table was small is kept.
		_, err := conn.Exec(ctx, `SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';
			SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`)
		return err
	}))
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	db.SetConnMaxIdleTime(time.Minute)
	return db
}

// Send runs statements in one round trip.
func (*Driver) Send(ctx context.Context, conn *sql.Conn, statements []store.Statement) error {
	var batch pgx.Batch
	for _, s := range statements {
		if queued := batch.Queue(s.Query, s.Args...); s.Row != nil {
			queued.Query(func(rows pgx.Rows) error {
				for rows.Next() {
					if err := s.Row(rows.Scan); err != nil {
						return err
					}
				}
				return rows.Err()
			})
		}
	}
	return conn.Raw(func(raw any) error { return raw.(*stdlib.Conn).Conn().SendBatch(ctx, &batch).Close() })
}

// Listen waits for notifications on a connection of its own.
func (d *Driver) Listen(ctx context.Context, channel string, heard func(payload string)) error {
	conn, err := pgx.ConnectConfig(ctx, d.config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `LISTEN `+pgx.Identifier{channel}.Sanitize()); err != nil {
		return err
	}
	heard("")
	for {
		notice, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		heard(notice.Payload)
	}
}

// deadlines gives a deadline to each query that has none. A tracer is the one
// place where pgx shows both the start of a query and the end of its rows.
type deadlines struct{}

type cancelKey struct{}

func bound(ctx context.Context) context.Context {
	cancel := context.CancelFunc(func() {})
	if _, ok := ctx.Deadline(); !ok {
		ctx, cancel = context.WithTimeout(ctx, queryWait)
	}
	return context.WithValue(ctx, cancelKey{}, cancel)
}

func release(ctx context.Context) {
	// pgx also ends the queries of a batch, whose start it does not show.
	if cancel, ok := ctx.Value(cancelKey{}).(context.CancelFunc); ok {
		cancel()
	}
}

func (deadlines) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return bound(ctx)
}

func (deadlines) TraceQueryEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryEndData) {
	release(ctx)
}

func (deadlines) TracePrepareStart(ctx context.Context, _ *pgx.Conn, _ pgx.TracePrepareStartData) context.Context {
	return bound(ctx)
}

func (deadlines) TracePrepareEnd(ctx context.Context, _ *pgx.Conn, _ pgx.TracePrepareEndData) {
	release(ctx)
}
