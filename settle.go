package countersign

import (
	"context"
	"fmt"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// Settle records a person's finding on an Unknown call. If it took effect its
// status becomes OK, and a retry is told so. If not, it becomes Error, and the
// agent may make the call again.
func (g *Gate) Settle(ctx context.Context, approver Caller, id string, tookEffect bool, reason string) (Record, error) {
	rec, err := g.overseen(ctx, approver, id, Approver)
	if err != nil {
		return Record{}, err
	}
	if reason, err = g.reason(reason); err != nil {
		return Record{}, err
	}
	rec, err = g.change(ctx, rec, func(tx ledger.Tx, rec *ledger.Call) error {
		if rec.Settled != nil && rec.Settled.Approve == tookEffect {
			return nil
		}
		if rec.Status != Unknown {
			return fmt.Errorf("%w: the outcome of call %s is not unknown; its status is %s", ErrConflict, id, rec.Status)
		}
		rec.Settled = &ledger.Approval{By: approver.Name, At: g.store.Now(), Approve: tookEffect, Reason: reason}
		rec.Result, rec.Evidence = nil, nil
		if tookEffect {
			g.end(rec, OK)
		} else {
			rec.Joinable, rec.Key = false, ""
			g.end(rec, Error)
		}
		entry := g.entry(audit.EventSettle, rec)
		entry.Approver, entry.Reason = approver.Name, reason
		audited(tx, entry)
		put(tx, rec)
		return nil
	})
	if err != nil {
		return Record{}, err
	}
	return rec.Record, nil
}
