package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/strictjson"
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

// Heads returns where each chain ends.
func (s *Store) Heads(ctx context.Context) ([]audit.Head, error) {
	return all(s.reader(ctx), scanHead, `SELECT id, seq, hash FROM nodes ORDER BY id`)
}

// A Verified is the result of checking a whole log.
type Verified struct {
	Records int64        `json:"records"`
	Heads   []audit.Head `json:"heads"`
}

// Verify checks every kept record against its chain. If the log has been
// changed, the error wraps [audit.ErrBroken] and says where.
func (s *Store) Verify(ctx context.Context) (Verified, error) {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: s.dialect.snapshot(), ReadOnly: true})
	if err != nil {
		return Verified{}, err
	}
	defer tx.Rollback() //nolint:errcheck // it only reads
	q := querier(func(query string, args ...any) (*sql.Rows, error) {
		return tx.QueryContext(ctx, s.dialect.rewrite(query), args...)
	})
	bases, err := all(q, scanHead, `SELECT id, base_seq, base_hash FROM nodes`)
	if err != nil {
		return Verified{}, err
	}
	heads, err := all(q, scanHead, `SELECT id, seq, hash FROM nodes ORDER BY id`)
	if err != nil {
		return Verified{}, err
	}

	verifier := audit.NewVerifier(bases)
	var broken error
	err = q.each(func(rows *sql.Rows) error {
		link, filed, err := scanLink(rows)
		if err != nil {
			return err
		}
		if broken = verifier.Add(link); broken == nil && filingOf(link.Body) != filed {
			broken = fmt.Errorf("%w: record %d of chain %d is filed under another tenant or time", audit.ErrBroken, link.Seq, link.Chain)
		}
		if broken != nil {
			return errEnough
		}
		return nil
	}, selectLinks+` ORDER BY id`)
	if err == nil {
		if err = broken; err == nil {
			err = verifier.End(heads)
		}
	}
	return Verified{Records: verifier.Records, Heads: heads}, err
}

func filingOf(body []byte) filing {
	members, _ := strictjson.Reopen(body) // its hash shows that we wrote it
	at, _ := time.Parse(time.RFC3339, members.Text("time"))
	return filing{tenant: members.Text("tenant"), at: at.UnixMilli()}
}
