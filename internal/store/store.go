// Package store keeps the ledger in SQL. All that differs between databases is
// behind the dialect interface.
//
// Writes are grouped: commit.go gathers the steps of concurrent callers into one
// transaction, and batch.go runs them.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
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
	// begin starts a write transaction that holds the sorted locks, and commit
	// ends it. If sync is set, it is on disk when commit returns.
	begin(ctx context.Context, w *writer, locks []string) error
	commit(ctx context.Context, w *writer, sync bool) error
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
}

// A Store is a [ledger.Store], and gives the log to those who read it.
type Store struct {
	db      *sql.DB
	dialect dialect
	opts    Options
	key     []byte
	node    atomic.Int64
	lastID  atomic.Int64

	statements sync.Map // query -> *sql.Stmt
	watchers   watchers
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
	s := &Store{db: db, dialect: d, opts: opts, key: key, stop: make(chan struct{})}
	s.close = sync.OnceValue(s.shutDown)
	s.init(s)
	err := m.migrate(ctx, db, opts.ReadOnly)
	if err == nil && !opts.ReadOnly {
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
	return nil
}

// Close writes what is still in memory and releases the database.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	close(s.stop)
	s.stopped.Wait()
	var err error
	if !s.opts.ReadOnly {
		err = s.submit(&step{locks: []string{talliesLock}, exec: func(b *batch) error {
			s.closed = true
			return b.flush()
		}})
	}
	s.writer.disconnect()
	return errors.Join(err, s.db.Close(), s.dialect.close())
}

// Node returns the id of this process among those that share the database.
func (s *Store) Node() int64 { return s.node.Load() }

// Now returns the time in UTC.
func (s *Store) Now() time.Time { return s.opts.Now().UTC() }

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
	for now := time.Now().UnixMicro(); ; {
		last := s.lastID.Load()
		if next := max(now, last+1); s.lastID.CompareAndSwap(last, next) {
			digits := strconv.FormatInt(next<<nodeBits|s.Node()&(1<<nodeBits-1), 36)
			return prefix + strings.Repeat("0", max(idDigits-len(digits), 0)) + digits
		}
	}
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
