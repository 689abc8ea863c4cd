package countersign

import (
	"context"
	"errors"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

// unsettled ends a step that cannot yet tell a retry from a new call. It waits until it can.
type unsettled func(context.Context) error

func (unsettled) Error() string { return "another node holds an identical call" }

// update runs a step that may join an earlier call.
func (a *attempt) update(ctx context.Context, step func(ledger.Tx) error) error {
	if plainRead(&a.rec) && a.gate.store.Try(step) {
		return nil
	}
	err := a.gate.store.Update(ctx, a.locks(), step)
	wait, ok := errors.AsType[unsettled](err)
	if !ok {
		return err
	}
	if err := wait(ctx); err != nil {
		return err
	}
	a.settled = true
	return a.gate.store.Update(ctx, a.locks(), step)
}

// joinEarly looks for an earlier call before any look-up or preview is made.
func (a *attempt) joinEarly(ctx context.Context) error {
	if a.parent != nil {
		return nil
	}
	var joined *ledger.Call
	err := a.update(ctx, func(tx ledger.Tx) (err error) {
		rec := a.rec
		joined, _, err = a.join(tx, &rec)
		return err
	})
	if err == nil {
		a.joined = joined
	}
	return err
}

// join returns the earlier call that answers this one, if there is one, and logs
// the repeat. It refuses rec if its key was used for other arguments. Otherwise
// passed may be an identical, blocked call that this one is free to get beyond.
func (a *attempt) join(tx ledger.Tx, rec *ledger.Call) (earlier, passed *ledger.Call, err error) {
	if plainRead(rec) || rec.Fingerprint == "" || rec.Status == Invalid {
		return nil, nil, nil
	}
	if rec.Key != "" {
		earlier, err = tx.Keyed(rec.Key)
	}
	if earlier == nil && err == nil {
		earlier, passed, err = a.identical(tx)
	}
	if earlier == nil || err != nil {
		return nil, passed, err
	}
	if earlier.Fingerprint != rec.Fingerprint {
		rec.Status, rec.Decision = Invalid, policy.Decision{Verdict: Deny, Rule: "idempotency", Reason: "this idempotency key was used " +
			"for a call with other arguments. Use a new key for a new call, or the same arguments to get that call's result"}
		return nil, nil, nil
	}
	entry := a.gate.entry(audit.EventJoin, earlier)
	entry.Run = rec.Run
	tx.Append(entry)
	return earlier, nil, nil
}

// plainRead reports whether the call is an allowed read that nothing need find again.
func plainRead(rec *ledger.Call) bool {
	return rec.Key == "" && rec.Risk == Read && rec.Verdict == Allow
}

// identical is join for the calls that have the same tool and arguments.
func (a *attempt) identical(tx ledger.Tx) (earlier, passed *ledger.Call, err error) {
	candidates, err := tx.Joinable(a.rec.Fingerprint, a.rec.Run)
	if err != nil {
		return nil, nil, err
	}
	// A harness that gives a new key means a new call. A model may not.
	deliberate := a.rec.Key != "" && !a.modelKey
	now := a.gate.store.Now()
	for _, c := range candidates {
		sameRun := c.Run == a.rec.Run && c.Epoch == a.root.Epoch
		var joins bool
		switch {
		case overdue(c, now):
		case c.Status == Declined:
			joins = sameRun && !a.root.Told.After(c.Ended)
		case deliberate:
		case c.Status == Blocked:
			// The user may since have named the destination, or a grant may cover it.
			joins = sameRun && a.rec.Verdict == Block
			if sameRun {
				passed = c
			}
		case c.Status == Pending:
			joins = sameRun
		default:
			// A retry must not repeat an effect, even from a new conversation.
			joins = sameRun || c.Status == Unknown || c.Status == Running && !c.Ready
		}
		if joins {
			return c, nil, nil
		}
	}
	if !deliberate && !a.settled {
		// A retry comes at once, and a node's death is noticed only after its lease.
		var wait unsettled
		if wait, err = tx.Unsettled(a.rec.Fingerprint); wait != nil {
			err = wait
		}
	}
	return nil, passed, err
}
