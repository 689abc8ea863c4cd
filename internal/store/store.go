// Package store keeps the ledger in SQL. What differs between databases is in
// sqlite.go, and in postgres.go with the files that it names.
//
// Writes are grouped: commit.go gathers the steps of concurrent callers into one
// transaction, and batch.go runs them.
package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// A dialect is what one database needs done its own way.
type dialect interface {
	// exclusive reports that no other process writes, so that what this one
	// has cached stays true.
	exclusive() bool
	// rewrite adapts a statement whose parameters are question marks.
	rewrite(query string) string
	// begin starts a write transaction that holds the batch's locks, and commit
	// ends it. If the batch asks for a sync, it is on disk when commit returns.
	begin(b *batch) error
	commit(b *batch) error
	// snapshot is the isolation level at which reads see one moment.
	snapshot() sql.IsolationLevel
	// register makes this process a node, and returns its id.
	register(ctx context.Context, s *Store) (int64, error)
	close() error
}

// Options configure a Store.
type Options struct {
	// ReadOnly opens an existing store for reading only, beside its owner if
	// there is one.
	ReadOnly bool
	// Now replaces the clock.
	Now func() time.Time
	// Log hears of what happens in the background. The default is slog's.
	Log *slog.Logger
	// Key is the key of a PostgreSQL store that does not hold its own.
	Key []byte
	// Lease is how long a node may be silent before the others take it for dead.
	// The default is ten seconds.
	Lease time.Duration
	// Checkpoint is the file of [Store.KeepCheckpoint], which Verify also reads.
	Checkpoint string

	// idle opens the store without becoming one of its nodes.
	idle bool
}

// A Store is a [ledger.Store], and gives the log to those who read it.
type Store struct {
	db      *sql.DB
	dialect dialect
	opts    Options
	key     []byte
	node    atomic.Int64
	lastID  atomic.Int64
	// shared is the dialect if other nodes write too, and skew how far the
	// database's clock is then ahead of ours.
	shared *postgres
	skew   atomic.Int64

	statements sync.Map // query -> *sql.Stmt
	watchers   watchers
	writes     writeCache
	committer

	stop    chan struct{}
	stopped sync.WaitGroup
	close   func() error
}

var _ ledger.Store = (*Store)(nil)

// start migrates an open database and joins it as a node. It closes the
// database if that fails.
func start(ctx context.Context, db *sql.DB, d dialect, m migrator, key []byte, opts Options) (*Store, error) {
	if opts.Now == nil {
		opts.Now = time.Now
	}
	opts.Log = cmp.Or(opts.Log, slog.Default())
	s := &Store{db: db, dialect: d, opts: opts, key: key, stop: make(chan struct{})}
	s.close = sync.OnceValue(s.shutDown)
	s.init(s)
	s.writes.init()
	if s.shared, _ = d.(*postgres); s.shared != nil {
		s.shared.s = s
	}
	err := m.migrate(ctx, db, opts.ReadOnly)
	if err == nil && !opts.ReadOnly && !opts.idle {
		err = s.join(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, db.Close(), d.close())
	}
	return s, nil
}

func (s *Store) join(ctx context.Context) error {
	node, err := s.dialect.register(ctx, s)
	if err != nil {
		return err
	}
	s.node.Store(node)
	// Ids keep rising though the clock has been set back.
	var last int64
	if err := s.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(id), 0) FROM calls`).Scan(&last); err != nil {
		return err
	}
	s.lastID.Store(last >> nodeBits)
	s.stopped.Go(s.housekeep)
	if s.shared != nil {
		s.shared.attend()
	}
	return nil
}

// Close writes what is still in memory and releases the database.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	close(s.stop)
	s.stopped.Wait()
	var err error
	if !s.opts.ReadOnly && !s.opts.idle {
		err = s.submit(&step{locks: []string{talliesLock}, exec: func(b *batch) error {
			s.closed = true
			return b.flush()
		}})
		if s.shared != nil {
			err = errors.Join(err, s.shared.leave())
		}
	}
	s.writer.disconnect()
	return errors.Join(err, s.db.Close(), s.dialect.close())
}

// Node returns the id of this process among those that share the database.
func (s *Store) Node() int64 { return s.node.Load() }

// Now returns the time in UTC, by the clock of a database that nodes share.
func (s *Store) Now() time.Time { return s.opts.Now().Add(time.Duration(s.skew.Load())).UTC() }

// Key returns the secret that the gate's keys derive from.
func (s *Store) Key() []byte { return s.key }

// An id is a time in microseconds followed by the low bits of its node's id,
// written in base 36. A call's row is keyed by that number, so new rows append.
const (
	nodeBits = 11
	idDigits = 12
)

// NewID returns an id that sorts after all that this node has made.
func (s *Store) NewID(prefix string) string {
	for now := s.Now().UnixMicro(); ; {
		last := s.lastID.Load()
		if next := max(now, last+1); s.lastID.CompareAndSwap(last, next) {
			return prefix + idText(next<<nodeBits|s.Node()&(1<<nodeBits-1))
		}
	}
}

func idText(number int64) string {
	digits := strconv.FormatInt(number, 36)
	return strings.Repeat("0", max(idDigits-len(digits), 0)) + digits
}

// callNumber returns the key of a call's row, or 0, which no row has.
func callNumber(id string) int64 {
	digits, ok := strings.CutPrefix(id, "call_")
	n, err := strconv.ParseInt(digits, 36, 64)
	if !ok || err != nil || len(digits) != idDigits {
		return 0
	}
	return n
}

// A querier runs a query inside or outside a transaction.
type querier func(query string, args ...any) (*sql.Rows, error)

// reader returns a querier that sees what has been committed.
func (s *Store) reader(ctx context.Context) querier {
	return func(query string, args ...any) (*sql.Rows, error) {
		stmt, ok := s.statements.Load(query)
		if !ok {
			fresh, err := s.db.PrepareContext(ctx, s.dialect.rewrite(query)) // kept until the database closes
			if err != nil {
				return nil, err
			}
			if stmt, ok = s.statements.LoadOrStore(query, fresh); ok {
				_ = fresh.Close()
			}
		}
		return stmt.(*sql.Stmt).QueryContext(ctx, args...)
	}
}

// errEnough ends a scan early.
var errEnough = errors.New("enough rows")

// each calls scan for every row of a query, until it returns an error.
func (q querier) each(scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := q(query, args...)
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	defer rows.Close()
	for rows.Next() && err == nil {
		err = scan(rows)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	if err = errors.Join(err, rows.Err()); err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	return nil
}

// all returns what scan makes of each row.
func all[T any](q querier, scan func(*sql.Rows) (T, error), query string, args ...any) ([]T, error) {
	var values []T
	err := q.each(func(rows *sql.Rows) error {
		value, err := scan(rows)
		values = append(values, value)
		return err
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return values, nil
}

// first returns the first of some values, or the zero one.
func first[T any](values []T, err error) (T, error) {
	if len(values) == 0 {
		var zero T
		return zero, err
	}
	return values[0], err
}

func scanInt(rows *sql.Rows) (int64, error) {
	var n int64
	err := rows.Scan(&n)
	return n, err
}
