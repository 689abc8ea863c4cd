package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// Retention says how long things are kept. Zero is for ever.
type Retention struct {
	// Log is for the audit log and its tallies.
	Log time.Duration
	// Calls is for ended calls with their idempotency keys, users' requests, and
	// idle runs.
	Calls time.Duration
}

// Pruned counts what retention removed.
type Pruned struct {
	Records int `json:"records"`
	Calls   int `json:"calls"`
	Runs    int `json:"runs"`
}

const (
	// pruneStep is how many rows one transaction removes, so that calls do not
	// wait long behind it.
	pruneStep = 250
	pruneLock = "retention"
)

// Prune removes what has been kept long enough, in small steps, until ctx ends.
// Nodes may do so at the same time. It removes no record that fails to verify.
func (s *Store) Prune(ctx context.Context, keep Retention) (n Pruned, err error) {
	if keep.Calls > 0 {
		before := s.Now().Add(-keep.Calls)
		err = errors.Join(s.pruneCalls(ctx, before, &n), s.pruneRequests(ctx, before), s.pruneRuns(ctx, before, &n))
	}
	if keep.Log > 0 {
		err = errors.Join(err, s.pruneLog(ctx, s.Now().Add(-keep.Log), &n))
	}
	if n != (Pruned{}) {
		err = errors.Join(err, s.note(ctx, "pruned", fmt.Sprintf("retention removed %d records, %d calls and %d runs", n.Records, n.Calls, n.Runs)))
	}
	return n, err
}

// note logs what the store did to itself.
func (s *Store) note(ctx context.Context, event, reason string) error {
	return s.Update(ctx, nil, func(tx ledger.Tx) error {
		tx.Append(&audit.Entry{Time: s.Now(), Event: event, Reason: reason})
		tx.Sync()
		return nil
	})
}

func (b *batch) do(query string, args ...any) {
	_, err := b.exec(query, args...)
	b.fail(err)
}

// pruneLog removes the oldest records. Each chain's base moves past them, and a
// signed cut vouches for the new bases.
func (s *Store) pruneLog(ctx context.Context, before time.Time, n *Pruned) error {
	for removed := pruneStep; removed == pruneStep && ctx.Err() == nil; n.Records += removed {
		var broken error // which must not fail the other steps of the batch
		err := s.submit(&step{locks: []string{pruneLock}, exec: func(b *batch) error {
			removed, broken = b.cutLog(before)
			return b.err
		}})
		if err = errors.Join(err, broken); err != nil {
			return err
		}
	}
	return s.submit(&step{locks: []string{talliesLock}, exec: func(b *batch) error {
		b.do(`DELETE FROM tallies WHERE hour < ?`, before.Add(-time.Hour).UnixMilli())
		return b.err
	}})
}

func (b *batch) cutLog(before time.Time) (int, error) {
	bases, earlier, err := b.s.bases(b.query)
	if err != nil {
		return 0, err
	}
	verifier := audit.NewVerifier(bases)
	var cursors []int64
	err = walk(b.query, verifier, func(link audit.Link, filed filing) bool {
		old := filed.at < before.UnixMilli()
		if old {
			cursors = append(cursors, link.Cursor)
		}
		return old
	}, selectLinks+` ORDER BY id LIMIT ?`, pruneStep)
	if err != nil || len(cursors) == 0 {
		return 0, err
	}
	if earlier.After(before) {
		before = earlier
	}
	moved := verifier.Heads()
	cut, err := json.Marshal(audit.Sign(b.s.signingKey(), audit.KindCut, before, begun(moved)))
	if err != nil {
		return 0, err
	}
	for i, base := range moved {
		if base != bases[i] {
			b.do(`UPDATE nodes SET base_seq = ?, base_hash = ? WHERE id = ?`, base.Seq, base.Hash[:], base.Chain)
			b.do(`DELETE FROM audit WHERE id <= ? AND chain = ? AND seq <= ?`, slices.Max(cursors), base.Chain, base.Seq)
		}
	}
	b.do(putSetting, cutSetting, cut)
	return len(cursors), nil
}

const (
	// unattended selects the calls for which no person, node or timer waits.
	unattended = `inbox IS NULL AND node IS NULL AND due IS NULL`
	// spent leaves out those that their run needs while it lives: a decline that
	// a repeat joins, and a write that a later result could echo.
	spent = unattended + ` AND joinable IS NULL AND wrote IS NULL`
)

func firstNumber(at time.Time) int64 { return at.UnixMicro() << nodeBits }

func (s *Store) pruneCalls(ctx context.Context, before time.Time, n *Pruned) error {
	for after, listed := int64(0), pruneStep; listed == pruneStep; {
		var ended []int64
		listed = 0
		err := s.reader(ctx).each(func(rows *sql.Rows) error {
			var body sql.RawBytes
			var call ledger.Call
			err := rows.Scan(&after, &body)
			if listed++; err == nil && unmarshal(body, &call) == nil && !call.Ended.IsZero() && call.Ended.Before(before) {
				ended = append(ended, after)
			}
			return err
		}, `SELECT id, body FROM calls WHERE id > ? AND id < ? AND `+spent+` ORDER BY id LIMIT ?`, after, firstNumber(before), pruneStep)
		if err == nil {
			err = s.submit(&step{locks: []string{pruneLock}, exec: func(b *batch) error {
				for _, id := range ended {
					b.do(`DELETE FROM calls WHERE id = ? AND `+spent, id)
				}
				return b.err
			}})
		}
		if err != nil {
			return err
		}
		n.Calls += len(ended)
	}
	return nil
}

// pruneRequests removes what users asked for long ago. It then vouches for
// nothing, which only makes the gate more careful.
func (s *Store) pruneRequests(ctx context.Context, before time.Time) error {
	for {
		ids, err := all(s.reader(ctx), scanText, `SELECT id FROM docs WHERE kind = ? AND id < ? LIMIT ?`, ledger.RequestKind, idText(firstNumber(before)), pruneStep)
		if len(ids) == 0 {
			return err
		}
		err = s.Update(ctx, []string{pruneLock}, func(tx ledger.Tx) error {
			for _, id := range ids {
				tx.DeleteDoc(ledger.RequestKind, id)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
}

func (s *Store) pruneRuns(ctx context.Context, before time.Time, n *Pruned) error {
	for after := ""; ; {
		// The second line passes over the runs that stay and have been emptied already.
		roots, err := all(s.reader(ctx), scanText, `SELECT id FROM runs WHERE id > ? AND active < ? AND id NOT LIKE '%.%'
			AND (body NOT LIKE '%"forgotten":true%' OR body LIKE '%"title":%' OR EXISTS (SELECT 1 FROM calls WHERE run = runs.id))
			ORDER BY id LIMIT ?`, after, before.Unix()/60, pruneStep)
		if len(roots) == 0 {
			return err
		}
		for _, after = range roots {
			for more := true; more; {
				var gone Pruned
				err := s.submit(&step{locks: []string{after}, exec: func(b *batch) (err error) {
					gone, err = b.dropRun(after, before)
					return err
				}})
				if err = errors.Join(err, ctx.Err()); err != nil {
					return err
				}
				n.Calls, n.Runs, more = n.Calls+gone.Calls, n.Runs+gone.Runs, gone.Calls == pruneStep
			}
		}
	}
}

// dropRun removes a step's worth of an idle family's calls, and then its runs.
func (b *batch) dropRun(id string, before time.Time) (gone Pruned, err error) {
	family, err := all(b.query, scanText, `SELECT id FROM runs WHERE id >= ? AND id < ? ORDER BY id`, id, id+"/") // "/" follows "."
	if err != nil || len(family) == 0 || family[0] != id {
		return gone, err
	}
	var root *ledger.RunState
	for _, member := range slices.Backward(family) {
		_, changed := b.changed[member]
		_, ahead := b.s.cache.ahead[member]
		if root, _ = b.Run(member); root == nil || changed || ahead || !root.Active.Before(before) {
			return gone, b.err
		}
	}
	// A call that pruneCalls would take if it were old enough is still there.
	needed, err := all(b.query, scanInt, `SELECT id FROM calls WHERE run = ? AND (NOT (`+unattended+`) OR `+spent+`) LIMIT 1`, id)
	if err != nil || len(needed) > 0 {
		return gone, err
	}
	calls, err := all(b.query, scanCall, selectEvidence+` WHERE run = ? LIMIT ?`, id, pruneStep)
	if err != nil || slices.ContainsFunc(calls, func(c *ledger.Call) bool { return !c.Ended.Before(before) }) {
		return gone, err
	}
	for _, call := range calls {
		b.do(`DELETE FROM calls WHERE id = ?`, callNumber(call.ID))
	}
	if gone.Calls = len(calls); gone.Calls == pruneStep {
		family = nil
	}
	if family == nil || guarded(root) {
		root.Forgotten, root.Title = true, ""
		b.change(root)
		family = family[min(1, len(family)):]
	}
	for _, member := range family {
		b.do(`DELETE FROM runs WHERE id = ?`, member)
		delete(b.runs, member)
		b.s.cache.drop(member)
	}
	gone.Runs = len(family)
	return gone, b.err
}

// guarded reports whether removing a run would lift its taint or its stop. A
// standing run, or one that a harness has named, would come back clean at its
// next use. The id of a named run is in hex.
func guarded(run *ledger.RunState) bool {
	returns := run.Standing || strings.Trim(strings.TrimPrefix(run.ID, "run_"), "0123456789abcdef") == ""
	return returns && (run.Taint != nil || run.Private || run.Stop != nil)
}
