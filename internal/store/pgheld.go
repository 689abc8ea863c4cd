package store

import (
	"context"
	"database/sql"
	"fmt"
	"time"
)

// heldMark goes before the fingerprint, in the joinable column, of a write that a
// node of a shared store holds. It becomes joinable if that node turns out dead.
const heldMark = "~"

// Unsettled implements ledger.Tx.
func (b *batch) Unsettled(fingerprint string) (func(context.Context) error, error) {
	if b.pipe == nil || b.pipe.lacks(fingerprint) {
		return nil, nil
	}
	s, asked := b.s, int64(0)
	ids, err := all(b.query, func(rows *sql.Rows) (id int64, err error) {
		err = rows.Scan(&id, &asked)
		return id, err
	}, `SELECT id, `+nowMillis+` FROM calls WHERE joinable = ? AND node <> ?`, heldMark+fingerprint, s.Node())
	if len(ids) == 0 {
		return nil, err
	}
	return func(ctx context.Context) error { return s.shared.awaitHolders(ctx, ids, asked) }, nil
}

// awaitHolders returns once each call has been let go, or its node has beaten
// since the time asked. A dead node's calls are let go when it is fenced.
func (d *postgres) awaitHolders(ctx context.Context, ids []int64, asked int64) error {
	ctx, cancel := context.WithTimeout(ctx, 3*d.lease()+databaseWait)
	defer cancel()
	// A beat that a node sent as it died is stamped a moment later.
	since := asked + d.lease().Milliseconds()/50
	for wait := time.Millisecond; pause(ctx, wait); wait = min(2*wait, 100*time.Millisecond) {
		n, err := first(all(d.s.reader(ctx), scanInt, `SELECT COUNT(*) FROM calls WHERE id = ANY(?) AND joinable LIKE '`+heldMark+`%'
			AND NOT EXISTS (SELECT 1 FROM nodes WHERE nodes.id = calls.node AND alive = 1 AND seen > ?)`, ids, since))
		if n == 0 || err != nil {
			return err
		}
	}
	return fmt.Errorf("a silent node holds an identical call: %w", ctx.Err())
}
