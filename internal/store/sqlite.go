package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
	goose "github.com/pressly/goose/v3/database"
	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/state"
)

// ErrBusy means that another process owns the SQLite file.
var ErrBusy = errors.New("another process is using the store")

// sqlite is the dialect of a file that one process owns.
type sqlite struct {
	path string
	lock *flock.Flock
	settler
}

// OpenSQLite opens the store in a file, creating it and its folder with private
// permissions. The key is kept beside it, in path + ".key".
func OpenSQLite(ctx context.Context, path string, opts Options) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	s, err := openSQLite(ctx, &sqlite{path: path, lock: flock.New(path + ".lock"), settler: settler{wal: newWAL(path + "-wal")}}, opts)
	if damaged(err) {
		return nil, fmt.Errorf("%s is damaged (%w); restore a backup, or move the file away to start with no record of earlier calls", path, err)
	}
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return s, nil
}

// errEmptied is a file that SQLite would take for a new database, in which every
// key would be free and every run clean.
var errEmptied = errors.New("it is empty, though its key shows that it was in use")

func damaged(err error) bool {
	const corrupt, notADatabase = 11, 26
	coded, ok := errors.AsType[interface {
		error
		Code() int
	}](err)
	return errors.Is(err, errEmptied) || ok && (coded.Code()&0xff == corrupt || coded.Code() == notADatabase)
}

func openSQLite(ctx context.Context, d *sqlite, opts Options) (*Store, error) {
	pragmas := url.Values{"_pragma": {"busy_timeout(5000)"}}
	var key []byte
	var err error
	if opts.ReadOnly {
		pragmas.Add("_pragma", "query_only(1)")
		if _, err = os.Stat(d.path); err == nil {
			key, _ = os.ReadFile(d.path + ".key") // the log can be read without it
		}
	} else {
		// Commits do not sync by themselves; see wal.
		pragmas["_pragma"] = append(pragmas["_pragma"], "journal_mode(WAL)", "synchronous(NORMAL)", "wal_autocheckpoint(16000)", "journal_size_limit(67108864)")
		key, err = d.own()
	}
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(d.path), "/"), RawQuery: pragmas.Encode()}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, errors.Join(err, d.close())
	}
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	types := strings.NewReplacer("{serial}", "INTEGER PRIMARY KEY", "{number}", "INTEGER PRIMARY KEY", "{bytes}", "BLOB", "{sorted}", "TEXT")
	return start(ctx, db, d, migrator{dialect: goose.DialectSQLite3, types: types}, key, opts)
}

// own takes the file for this process, and returns its key.
func (d *sqlite) own() ([]byte, error) {
	if err := os.MkdirAll(filepath.Dir(d.path), 0o700); err != nil {
		return nil, err
	}
	if locked, err := d.lock.TryLock(); !locked {
		if err == nil {
			err = fmt.Errorf("%w; stop it, or use another state folder", ErrBusy)
		}
		return nil, err
	}
	info, err := os.Stat(d.path)
	if _, keyless := os.Stat(d.path + ".key"); err == nil && info.Size() == 0 && keyless == nil {
		return nil, errEmptied
	}
	if errors.Is(err, fs.ErrNotExist) {
		// SQLite gives its other files the permissions of this one.
		if err := os.WriteFile(d.path, nil, 0o600); err != nil {
			return nil, err
		}
	}
	return loadKey(d.path + ".key")
}

const keyBytes = 32

func loadKey(path string) ([]byte, error) {
	key, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		key = make([]byte, keyBytes)
		_, _ = rand.Read(key) // it cannot fail
		err = state.WriteFile(path, key)
	}
	if err == nil && len(key) != keyBytes {
		err = fmt.Errorf("%s is damaged; restore it from a backup, or remove it and lose the grants and the waiting calls that hold secrets", path)
	}
	return key, err
}

func (*sqlite) exclusive() bool { return true }

func (*sqlite) rewrite(query string) string { return query }

func (*sqlite) snapshot() sql.IsolationLevel { return sql.LevelDefault }

func (*sqlite) begin(b *batch) error {
	_, err := b.s.writer.exec(b.ctx, `BEGIN IMMEDIATE`)
	return err
}

func (d *sqlite) commit(b *batch) error {
	if _, err := b.s.writer.exec(b.ctx, `COMMIT`); err != nil {
		return err
	}
	d.committed(b)
	mark := d.wal.mark()
	b.durable = func() error { return d.wal.reach(mark) }
	if !b.sync {
		return nil
	}
	err := b.durable()
	if err != nil {
		b.s.unsynced = true // it is committed all the same
	}
	return err
}

// register continues the file's live chain, which a restored file lacks. The lock
// shows that whoever held calls before is gone.
func (d *sqlite) register(ctx context.Context, s *Store) (int64, error) {
	var zero audit.Hash
	node, err := first(all(s.reader(ctx), scanInt, `SELECT id FROM nodes WHERE alive = 1`))
	if node == 0 && err == nil {
		node, err = first(all(s.reader(ctx), scanInt, `INSERT INTO nodes (seen, alive, seq, hash, base_seq, base_hash)
			VALUES (?, 1, 0, ?, 0, ?) RETURNING id`, s.Now().UnixMilli(), zero[:], zero[:]))
	}
	if err == nil {
		_, err = s.db.ExecContext(ctx, `UPDATE calls SET node = ? WHERE node IS NOT NULL`, ledger.Orphaned)
	}
	if err == nil {
		d.file, err = os.OpenFile(d.path, os.O_RDWR, 0)
	}
	if err == nil {
		s.stopped.Go(func() { d.settle(s) })
	}
	return node, err
}

func (d *sqlite) close() error {
	_ = d.file.Close() // nothing was written through it
	d.wal.end()
	return d.lock.Close()
}
