package countersign

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// Withdraw declines a call that is approved and has not started: its tool is
// absent or busy, or its caller has yet to claim it. Any approver may, and
// repeating it changes nothing. For a call in any other state it is an
// ErrConflict. A grant that came with the approval is revoked.
func (g *Gate) Withdraw(ctx context.Context, approver Caller, id, reason string) (Record, error) {
	rec, err := g.overseen(ctx, approver, id, Approver)
	if err != nil {
		return Record{}, err
	}
	if reason, err = g.reason(reason); err != nil {
		return Record{}, err
	}
	rec, err = g.change(ctx, rec, func(tx ledger.Tx, rec *ledger.Call) error {
		switch {
		case rec.Status == Declined:
			return nil
		case rec.Status.Decidable():
			return fmt.Errorf("%w: call %s is not approved; decline it instead", ErrConflict, id)
		case rec.Status == Running && !rec.Ready:
			return fmt.Errorf("%w: call %s has already started", ErrConflict, id)
		case !rec.Ready:
			return fmt.Errorf("%w: call %s has ended; its status is %s", ErrConflict, id, rec.Status)
		}
		rec.Approvals = append(rec.Approvals, ledger.Approval{By: approver.Name, At: g.store.Now(), Reason: reason})
		g.end(rec, Declined)
		entry := g.entry(audit.EventDecision, rec)
		entry.Reason = reason
		audited(tx, entry)
		put(tx, rec)
		return nil
	})
	if err == nil {
		err = g.revokeGrantsOf(ctx, approver, rec)
	}
	if err != nil {
		return Record{}, err
	}
	return rec.Record, nil
}

// revokeGrantsOf ends the grants that came with the approvals of a call.
func (g *Gate) revokeGrantsOf(ctx context.Context, approver Caller, rec *ledger.Call) error {
	for grant, err := range g.grantsIn(ctx, ledger.DocQuery{Scope: rec.Run, Limit: grantsConsulted}) {
		if err == nil && grant.Call == rec.ID {
			err = g.Revoke(ctx, approver, grant.ID)
		}
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}
