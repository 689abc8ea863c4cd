package store

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"time"
)

// A session is a transaction outside the batches, for work on a whole store.
type session struct {
	ctx     context.Context
	tx      *sql.Tx
	dialect dialect
}

// whole runs work in one session, which sees one moment of the store.
func (s *Store) whole(ctx context.Context, readOnly bool, work func(session) error) error {
	// It reads everything, which takes longer than the limit of a query.
	ctx, cancel := context.WithTimeout(ctx, 24*time.Hour)
	defer cancel()
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: s.dialect.snapshot(), ReadOnly: readOnly})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it follows the commit or an error
	if err := work(session{ctx, tx, s.dialect}); err != nil {
		return err
	}
	return tx.Commit()
}

func (t session) query(query string, args ...any) (*sql.Rows, error) {
	return t.tx.QueryContext(t.ctx, t.dialect.rewrite(query), args...)
}

func (t session) exec(query string, args ...any) error {
	_, err := t.tx.ExecContext(t.ctx, t.dialect.rewrite(query), args...)
	return err
}

// The rows of the settings table.
const (
	// keySetting is the key, unless it is kept elsewhere, and keyCheckSetting
	// tells it from any other.
	keySetting      = "key"
	keyCheckSetting = "key check"
	// cutSetting is the signed statement of where retention has cut the log.
	cutSetting = "cut"
)

const putSetting = `INSERT INTO settings (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`

func (q querier) setting(name string) ([]byte, error) {
	return first(all(q, func(rows *sql.Rows) (value []byte, err error) {
		err = rows.Scan(&value)
		return value, err
	}, `SELECT value FROM settings WHERE name = ?`, name))
}

func derive(key []byte, purpose string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("countersign store: " + purpose))
	return mac.Sum(nil)
}

var errWrongKey = errors.New("the store was made with another key than database_key; `countersign store key` prints that of a store which still holds its own")

// sharedKey returns the key on which all nodes agree. The first node makes it. A
// node that is given the key removes it from the database.
func sharedKey(t session, opts Options) ([]byte, error) {
	stored, err := querier(t.query).setting(keySetting)
	check, errCheck := querier(t.query).setting(keyCheckSetting)
	if err = errors.Join(err, errCheck); err != nil {
		return nil, err
	}
	key := opts.Key
	switch {
	case key != nil:
	case stored != nil || opts.ReadOnly || opts.idle:
		key = stored // the log can be read without it
	case check != nil:
		return nil, errors.New("the store's key is kept outside the database; set database_key as on the other nodes")
	default:
		key = make([]byte, keyBytes)
		_, _ = rand.Read(key) // it cannot fail
	}
	if key != nil && check != nil && !bytes.Equal(check, derive(key, keyCheckSetting)) {
		return nil, errWrongKey
	}
	if opts.ReadOnly || opts.idle {
		return key, nil
	}
	return key, t.putKey(key, opts.Key == nil)
}

// putKey records which key a store has, and the key itself if it is kept inside.
func (t session) putKey(key []byte, inside bool) error {
	if err := t.exec(putSetting, keyCheckSetting, derive(key, keyCheckSetting)); err != nil {
		return err
	}
	if inside {
		return t.exec(putSetting, keySetting, key)
	}
	return t.exec(`DELETE FROM settings WHERE name = ?`, keySetting)
}
