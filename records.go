package countersign

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// overseen returns a call that is within the reach of a viewer with one of the
// roles. Another tenant's call looks like a missing one.
func (g *Gate) overseen(ctx context.Context, viewer Caller, id string, roles ...Role) (*ledger.Call, error) {
	if err := need(viewer, roles...); err != nil {
		return nil, err
	}
	rec, err := g.current(ctx, id)
	if err == nil && !oversees(viewer, rec.Caller) {
		return nil, missingCall(id)
	}
	return rec, err
}

// Record returns a call for an approver or an admin, once it is no longer
// Running or the wait is over. Its agent still has the result to collect.
func (g *Gate) Record(ctx context.Context, viewer Caller, id string, wait time.Duration) (Record, error) {
	rec, err := g.overseen(ctx, viewer, id, Approver, Admin)
	if err == nil && rec.Status == Running && wait > 0 {
		rec, err = g.await(ctx, id, wait, func(rec *ledger.Call) bool { return rec.Status == Running && awaited(rec) })
	}
	if err != nil {
		return Record{}, err
	}
	return rec.Record, nil
}

// A Query selects records, the newest first.
type Query struct {
	// Run selects the calls of a run and its family. Without it, the query is
	// for the inbox.
	Run string
	// Statuses narrows the inbox to some of Pending, Blocked and Unknown. The
	// default is Pending and Blocked.
	Statuses []Status
	// Before is the cursor that the previous page returned.
	Before string
	// Limit defaults to 100, and is at most 1000.
	Limit int
}

// Records lists calls for an approver or an admin, with the cursor of the next
// page, or "" after the last. A page ends early at 8 MiB.
func (g *Gate) Records(ctx context.Context, viewer Caller, q Query) (records []Record, next string, err error) {
	const pageBytes = 8 << 20
	if err := need(viewer, Approver, Admin); err != nil {
		return nil, "", err
	}
	query := ledger.CallQuery{Before: q.Before, Limit: pageSize(q.Limit), Evidence: true, Bytes: pageBytes}
	query.Tenant, query.User = scopeOf(viewer)
	switch {
	case q.Before != "" && !wellFormed(q.Before):
		return nil, "", fmt.Errorf("%w: the cursor is not one that a page returned", ErrInvalid)
	case slices.ContainsFunc(q.Statuses, func(s Status) bool { return !s.NeedsPerson() }):
		return nil, "", fmt.Errorf("%w: the inbox holds pending, blocked and unknown calls only", ErrInvalid)
	case q.Run != "":
		if _, err := g.Run(ctx, viewer, q.Run); err != nil {
			return nil, "", err
		}
		query.Run = ledger.Root(q.Run)
	case len(q.Statuses) > 0:
		query.Inbox = q.Statuses
	default:
		query.Inbox = []Status{Pending, Blocked}
	}
	calls, err := g.store.Calls(ctx, query)
	records, size, now := []Record{}, 0, g.store.Now()
	for _, c := range calls {
		size += c.Size()
		if oversees(viewer, c.Caller) && (q.Run != "" || !overdue(c, now)) {
			records = append(records, c.Record)
		}
	}
	if len(calls) == query.Limit || size >= pageBytes {
		next = calls[len(calls)-1].ID
	}
	return records, next, err
}

func pageSize(limit int) int { return min(cmp.Or(max(limit, 0), 100), 1000) }
