package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/countersign-dev/countersign/internal/audit"
)

func (b *batch) writeEntry(entry *audit.Entry) error {
	entry.Tenant = text(entry.Tenant)
	body, err := marshal(entry)
	if err != nil {
		return err
	}
	if err := b.begin(); err != nil {
		return err
	}
	b.head, b.entries = b.head.Next(body), append(b.entries, entry)
	_, err = b.exec(`INSERT INTO audit (chain, seq, at, tenant, hash, body) VALUES (?, ?, ?, ?, ?, ?)`,
		b.head.Chain, b.head.Seq, entry.Time.UnixMilli(), entry.Tenant, b.head.Hash[:], string(body))
	return err
}

// errFenced means that other nodes have taken this one for dead, and have given
// up its calls.
var errFenced = errors.New("this node is no longer a member of the store")

// writeHead records how far the chain goes, so that a log whose end was cut off
// does not verify.
func (b *batch) writeHead() error {
	if len(b.entries) == 0 {
		return nil
	}
	result, err := b.exec(`UPDATE nodes SET seq = ?, hash = ? WHERE id = ? AND alive = 1`, b.head.Seq, b.head.Hash[:], b.head.Chain)
	if err != nil {
		return err
	}
	if n, err := result.RowsAffected(); n == 0 {
		return errors.Join(errFenced, err)
	}
	return nil
}

func scanHead(rows *sql.Rows) (audit.Head, error) {
	var head audit.Head
	var hash sql.RawBytes
	err := rows.Scan(&head.Chain, &head.Seq, &hash)
	copy(head.Hash[:], hash)
	return head, err
}

const selectHeads = `SELECT id, seq, hash FROM nodes ORDER BY id`

// Heads returns where each chain ends.
func (s *Store) Heads(ctx context.Context) ([]audit.Head, error) {
	return all(s.reader(ctx), scanHead, selectHeads)
}
