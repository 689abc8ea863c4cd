package store

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/state"
)

// An Opener opens a store, with these options and those that it knows itself.
type Opener func(context.Context, Options) (*Store, error)

// Backup writes the store, as it is at one moment, to a new SQLite file. Others
// may go on writing. The file holds the key, unless Options.Key gave it.
func (s *Store) Backup(ctx context.Context, path string) error {
	if s.key == nil {
		return errNoKey
	}
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s exists; name a new file", path)
	}
	// The file gets its name only once it is whole.
	dir, err := os.MkdirTemp(filepath.Dir(path), ".backup-*")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	draft := filepath.Join(dir, "store.db")
	to, err := OpenSQLite(ctx, draft, Options{idle: true})
	if err != nil {
		return err
	}
	err = to.whole(ctx, false, func(t session) error {
		if err := t.fill(s); err != nil {
			return err
		}
		return t.putKey(s.key, s.opts.Key == nil)
	})
	if err == nil {
		// One plain file, synced, which can be read in a folder that cannot be written.
		to.db.SetMaxIdleConns(0)
		_, err = to.db.ExecContext(ctx, `PRAGMA journal_mode = DELETE`)
	}
	if err = errors.Join(err, to.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// OpenBackup opens a file that Backup wrote, for reading.
func OpenBackup(ctx context.Context, path string) (*Store, error) {
	s, err := OpenSQLite(ctx, path, Options{ReadOnly: true})
	if err != nil || s.key != nil {
		return s, err
	}
	if s.key, err = s.reader(ctx).setting(keySetting); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Restore fills an empty store from a backup, and does what [Rewound] does.
func Restore(ctx context.Context, backup string, open Opener) (Verified, error) {
	from, err := OpenBackup(ctx, backup)
	if err != nil {
		return Verified{}, err
	}
	defer from.Close()
	v, err := transfer(ctx, from, open, true)
	if err != nil {
		return v, err
	}
	return v, noteIn(ctx, open, "restored", "the store was restored from "+filepath.Base(backup))
}

// Rewound readies a store that other means have put back to an earlier state.
// See [session.distrust].
func Rewound(ctx context.Context, open Opener) error {
	s, err := open(ctx, Options{idle: true})
	if err != nil {
		return err
	}
	err = s.whole(ctx, false, func(t session) error { return t.distrust(s.Now()) })
	if err = errors.Join(err, s.Close()); err != nil {
		return err
	}
	return noteIn(ctx, open, "restored", "the database was put back to an earlier state")
}

// Move copies a SQLite store that nobody is using into an empty store. It
// renames the file to path + ".moved", so that no approved call can run in both.
func Move(ctx context.Context, path, checkpoint string, open Opener) (v Verified, err error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return v, fmt.Errorf("there is no store at %s; check `state:` in the config", path)
	}
	from, err := OpenSQLite(ctx, path, Options{idle: true, Checkpoint: checkpoint})
	if err != nil {
		return v, err
	}
	v, err = transfer(ctx, from, open, false)
	if err = errors.Join(err, from.Close()); err != nil {
		return v, err
	}
	if err := errors.Join(os.Rename(path, path+".moved"), os.Rename(path+".key", path+".moved.key")); err != nil {
		return v, fmt.Errorf("the store has been copied, and its old file must not be used again; move that away yourself: %w", err)
	}
	if err := os.Remove(checkpoint); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return v, err
	}
	return v, noteIn(ctx, open, "moved", "the store was moved from SQLite")
}

func noteIn(ctx context.Context, open Opener, event, reason string) error {
	s, err := open(ctx, Options{})
	if err != nil {
		return err
	}
	return errors.Join(s.note(ctx, event, reason), s.Close())
}

// transfer copies one store into another in one transaction, which commits only
// if the copied log verifies.
func transfer(ctx context.Context, from *Store, open Opener, stale bool) (v Verified, err error) {
	to, err := open(ctx, Options{idle: true})
	if err != nil {
		return v, err
	}
	defer func() { err = errors.Join(err, to.Close()) }()
	check, err := from.reader(ctx).setting(keyCheckSetting)
	kept, errKept := from.kept()
	if err = errors.Join(err, errKept); err != nil {
		return v, err
	}
	if from.key != nil {
		check = derive(from.key, keyCheckSetting)
	}
	switch to.key = from.key; {
	case to.opts.Key != nil && !bytes.Equal(check, derive(to.opts.Key, keyCheckSetting)):
		return v, errWrongKey
	case to.opts.Key != nil:
		to.key = to.opts.Key
	case to.key == nil:
		return v, errors.New("the backup does not hold its store's key; set database_key as it was when the backup was made")
	}
	err = to.whole(ctx, false, func(t session) (err error) {
		if err := t.vacant(to); err != nil {
			return err
		}
		if err := t.fill(from); err != nil {
			return err
		}
		if v, err = to.verify(t.query, kept); err != nil {
			return err
		}
		if err = t.retire(); err == nil && stale {
			err = t.distrust(to.Now())
		}
		if err != nil {
			return err
		}
		if file, ok := to.dialect.(*sqlite); ok {
			return errors.Join(t.putKey(to.key, false), state.WriteFile(file.path+".key", to.key))
		}
		if err := t.exec(`SELECT setval(pg_get_serial_sequence('audit', 'id'), (SELECT MAX(id) FROM audit)),
			setval(pg_get_serial_sequence('nodes', 'id'), (SELECT MAX(id) FROM nodes))`); err != nil {
			return err
		}
		return t.putKey(to.key, to.opts.Key == nil)
	})
	return v, err
}

// vacant fails unless a store has never recorded anything, and has no node.
func (t session) vacant(s *Store) error {
	used, err := all(t.query, scanInt, `SELECT id FROM nodes WHERE seq > 0 LIMIT 1`)
	if len(used) > 0 {
		return errors.New("the store has records already, and nothing is ever overwritten; name an empty database or state folder, or move the old SQLite file away")
	}
	if err != nil || s.shared == nil {
		return err
	}
	live, err := all(t.query, scanInt, `SELECT id FROM nodes WHERE alive = 1 AND seen > `+nowMillis+` - ?`, defaultLease.Milliseconds())
	if len(live) > 0 {
		return errors.New("a server is using the database; stop every node first")
	}
	return err
}

// fill replaces every table with that of another store, as it is at one moment.
func (t session) fill(from *Store) error {
	names, err := tables()
	if err != nil {
		return err
	}
	return from.whole(t.ctx, true, func(source session) error {
		for _, table := range names {
			if err := t.exec(`DELETE FROM ` + table); err != nil {
				return err
			}
			if err := t.copyTable(source, table); err != nil {
				return fmt.Errorf("copy the table %s: %w", table, err)
			}
		}
		return nil
	})
}

// tables lists what the migrations create, so that no copy can leave one out.
func tables() (names []string, err error) {
	files, err := migrations.ReadDir("migrations")
	for _, file := range files {
		text, errRead := migrations.ReadFile("migrations/" + file.Name())
		for _, rest := range strings.Split(string(text), "CREATE TABLE ")[1:] {
			names = append(names, strings.Fields(rest)[0])
		}
		err = errors.Join(err, errRead)
	}
	return names, err
}

func (t session) copyTable(source session, table string) error {
	const mostRows, mostBytes = 32, 4 << 20
	var columns []string
	var values []any
	size := 0
	insert := func() error {
		if len(values) == 0 {
			return nil
		}
		row := ", (" + strings.Repeat(", ?", len(columns))[2:] + ")"
		err := t.exec(`INSERT INTO `+table+` ("`+strings.Join(columns, `", "`)+`") VALUES `+strings.Repeat(row, len(values)/len(columns))[2:], values...)
		values, size = nil, 0
		return err
	}
	err := querier(source.query).each(func(rows *sql.Rows) (err error) {
		if columns == nil {
			if columns, err = rows.Columns(); err != nil {
				return err
			}
			// The names come from a file that somebody else may have made.
			if slices.ContainsFunc(columns, func(name string) bool { return strings.Trim(name, "abcdefghijklmnopqrstuvwxyz_") != "" }) {
				return errors.New("it has a column that no store has")
			}
		}
		row, places := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			places[i] = &row[i]
		}
		if err := rows.Scan(places...); err != nil {
			return err
		}
		for _, value := range row {
			data, _ := value.([]byte)
			text, _ := value.(string)
			size += len(data) + len(text)
		}
		if values = append(values, row...); len(values) < mostRows*len(columns) && size < mostBytes {
			return nil
		}
		return insert()
	}, `SELECT * FROM `+table)
	if err != nil {
		return err
	}
	return insert()
}

// retire ends every chain, so that none can continue in two places, and orphans
// the calls that their nodes held.
func (t session) retire() error {
	if err := t.exec(`UPDATE nodes SET alive = 0`); err != nil {
		return err
	}
	return t.exec(`UPDATE calls SET node = ? WHERE node IS NOT NULL`, ledger.Orphaned)
}

// distrust assumes the worst of the time that a restored store has lost. What
// was approved or running may have run, and becomes unknown. What waited may
// have been decided, and says so. Grants may have been spent and sign-ins ended,
// so they go. Any run may have read untrusted content, so each is tainted.
func (t session) distrust(now time.Time) error {
	if err := t.retire(); err != nil {
		return err
	}
	if err := t.exec(`DELETE FROM docs WHERE kind IN ('grant', 'session', 'sign-in-link')`); err != nil {
		return err
	}
	err := revise(t, "calls", int64(0), `(inbox IS NOT NULL OR node IS NOT NULL OR due IS NOT NULL)`, func(id int64, call *ledger.Call) error {
		if call.Status.Decidable() {
			call.Approvals, call.Changed = nil, "The store was restored from a backup, after which this call may have been approved and run. Check that before approving it."
		}
		if call.Status != ledger.Running {
			return nil
		}
		call.Ready = false
		return t.exec(`UPDATE calls SET node = ?, due = NULL WHERE id = ?`, ledger.Orphaned, id)
	})
	if err != nil {
		return err
	}
	return revise(t, "runs", "", `id NOT LIKE '%.%'`, func(_ string, run *ledger.RunState) error {
		// Nor is it known what a tainted model has stored since.
		if run.Forgotten = true; run.Taint == nil {
			run.Taint = &ledger.Source{Name: "the time lost by a restore from a backup", At: now}
		}
		return nil
	})
}

// revise passes the body of each matching row through change.
func revise[ID, Body any](t session, table string, after ID, where string, change func(ID, *Body) error) error {
	type row struct {
		id   ID
		body Body
	}
	for {
		page, err := all(t.query, func(rows *sql.Rows) (r row, err error) {
			var body sql.RawBytes
			if err := rows.Scan(&r.id, &body); err != nil {
				return r, err
			}
			err = unmarshal(body, &r.body)
			return r, err
		}, `SELECT id, body FROM `+table+` WHERE id > ? AND `+where+` ORDER BY id LIMIT ?`, after, pruneStep)
		if len(page) == 0 {
			return err
		}
		for _, r := range page {
			if err := change(r.id, &r.body); err != nil {
				return err
			}
			body, err := marshal(&r.body)
			if after = r.id; err == nil {
				err = t.exec(`UPDATE `+table+` SET body = ? WHERE id = ?`, string(body), r.id)
			}
			if err != nil {
				return err
			}
		}
	}
}
