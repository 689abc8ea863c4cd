package countersign

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

// claim is the one transaction before a tool runs. It joins an earlier call,
// checks that the decision still stands, spends the approval or the grant,
// reserves the budgets, takes the idempotency key and records the intent. For
// a call that cannot run now, it records why.
func (a *attempt) claim(ctx context.Context) error {
	if !a.refused() && (a.rec.Verdict != Allow || a.approved != "") {
		a.rec.Digest = a.digest()
	}
	var rec ledger.Call
	var joined *ledger.Call
	claimed := false
	err := a.update(ctx, func(tx ledger.Tx) (err error) {
		rec, joined, claimed = a.rec, nil, false
		var passed *ledger.Call
		if a.approved != "" {
			joined, err = a.superseded(tx)
		} else {
			joined, passed, err = a.join(tx, &rec)
		}
		if joined != nil || err != nil {
			return err
		}
		claimed, err = a.advance(tx, &rec)
		if passed != nil && (claimed || rec.Status == Pending) {
			// Left in the inbox, it could be overridden and do the same thing again.
			passed.ReplacedBy = rec.ID
			a.gate.conclude(tx, passed, Expired, "its repeat "+rec.ID+" was no longer blocked, and took its place")
			put(tx, passed)
		}
		return err
	})
	if err == nil {
		a.rec, a.joined, a.claimed = rec, joined, claimed
	} else if claimed && rec.Stored {
		a.gate.unclaim(&rec)
	}
	return err
}

// unclaim ends a call whose claim seemed to fail, if it was committed all the
// same. Nobody will run it, and its node lives on, so nothing else would.
func (g *Gate) unclaim(rec *ledger.Call) {
	g.persist("withdraw the claim of "+rec.ID, func(ctx context.Context) error {
		_, err := g.change(ctx, rec, func(tx ledger.Tx, stored *ledger.Call) error {
			if stored.Status == Running && !stored.Ready && stored.Claim == rec.Claim {
				stored.Key, stored.Wrote, stored.Unstarted = "", false, true
				g.conclude(tx, stored, Error, "it never started, because the store failed")
				put(tx, stored)
			}
			return nil
		})
		if errors.Is(err, ErrNotFound) {
			return nil
		}
		return err
	})
}

// digest names what a person is asked to approve.
func (a *attempt) digest() string {
	return hashOf(a.rec.ID, a.rec.Tool, a.tool.digest, string(a.raw), a.previewed)
}

// locks names all that the call's steps read and then write.
func (a *attempt) locks() []string {
	locks := append(make([]string, 0, 3), ledger.Root(a.rec.Run))
	if a.rec.Key != "" {
		locks = append(locks, a.rec.Key)
	}
	if a.rec.Fingerprint != "" && (a.rec.Key != "" || a.rec.Risk != Read) {
		// A shared store looks up what is locked in the round trip that locks it.
		locks = append(locks, a.rec.Fingerprint)
	}
	if a.rec.Grant != "" {
		locks = append(locks, a.rec.Grant)
	}
	if a.in.Charges != nil {
		locks = append(locks, totalsLock(a.rec.Caller.Tenant))
	}
	return locks
}

// superseded returns the stored call if its approval has been spent or
// withdrawn.
func (a *attempt) superseded(tx ledger.Tx) (*ledger.Call, error) {
	stored, err := tx.Call(a.rec.ID)
	if err != nil || stored != nil && stored.Ready && stored.Digest == a.approved {
		return nil, err
	}
	if stored == nil {
		return nil, fmt.Errorf("%w: call %s", ErrNotFound, a.rec.ID)
	}
	return stored, nil
}

// advance moves rec to its next status, and reports whether the tool may run.
func (a *attempt) advance(tx ledger.Tx, rec *ledger.Call) (claimed bool, err error) {
	g := a.gate
	event := audit.EventCall
	if a.approved != "" {
		event, rec.Ready, rec.Claim = audit.EventResume, false, rand.Text()
	}
	if a.run == nil {
		g.end(rec, rec.Status)
		a.record(tx, event, rec)
		return false, nil
	}
	run, root, err := g.family(tx.Run, rec.Caller, rec.Run)
	if err != nil {
		return false, err
	}
	rec.Epoch = root.Epoch
	in := a.in
	if rec.Status != Invalid && rec.Status != Denied {
		in.Run = a.view(run, root)
		if !a.set.rules.Agrees(&a.in, in.Run) || root.Epoch != a.root.Epoch {
			return false, errStale
		}
		if err := g.loadLimits(tx, &in, root); err != nil {
			return false, err
		}
		if d, spent := a.set.rules.Exhausted(&in); spent {
			rec.Decision, rec.Observed = a.set.enforced(d)
		}
		if rec.Status, err = a.nextStatus(tx, rec); err != nil {
			return false, err
		}
	}

	run.Active = g.store.Now()
	if a.counts() {
		if run.Last != rec.Fingerprint {
			run.Last, run.Repeats = rec.Fingerprint, 0
		}
		run.Repeats++
	}
	switch rec.Status {
	case Running:
		err = a.start(tx, event, rec, &in, run, root)
	case Pending, Blocked:
		if !rec.Stored {
			rec.Expires, rec.Meta = rec.Created.Add(a.set.Expire), g.seal(rec.ID, a.call.Meta)
		}
		rec.Joinable, rec.Due = true, rec.Expires
		a.record(tx, event, rec)
		tx.Sync()
	default:
		// Nothing ran, so a retry with the key may.
		rec.Key = ""
		g.end(rec, rec.Status)
		a.record(tx, event, rec)
	}
	tx.PutRun(run)
	return rec.Status == Running, err
}

// nextStatus says what the verdict and any approvals make of the call.
func (a *attempt) nextStatus(tx ledger.Tx, rec *ledger.Call) (Status, error) {
	waiting := Pending
	switch rec.Verdict {
	case Allow, Ask:
	case Block:
		waiting = Blocked
	default:
		return Denied, nil
	}
	if a.approved != "" {
		switch {
		case rec.Digest != a.approved:
			rec.Changed = "What the call would do has changed since it was approved."
		case rec.Verdict != Allow && !approvedBy(rec):
			rec.Changed = "The run or the policy has changed since the call was approved."
		default:
			return Running, nil
		}
		rec.Approvals = nil
		return waiting, nil
	}
	hostAsks := rec.Verdict == Ask && rec.Hosted && a.call.HostAsks && rec.Signers == nil
	if rec.Verdict == Allow || hostAsks {
		return Running, nil
	}
	n, err := tx.Waiting(rec.Run, waiting)
	if n >= a.set.MaxPending {
		rec.Decision = policy.Decision{Verdict: Deny, Rule: "budget:pending", Reason: fmt.Sprintf(
			"this run already has %d %s calls, which is the limit; it resets as they are decided or expire", n, waiting)}
		return Denied, err
	}
	return waiting, err
}

// approvedBy reports whether the call's approvals are enough for its verdict.
func approvedBy(rec *ledger.Call) bool {
	var names []string
	for _, approval := range rec.Approvals {
		if approval.Approve && (approval.Override || rec.Verdict != Block) && !slices.Contains(names, approval.By) {
			names = append(names, approval.By)
		}
	}
	return rec.Approved(names, rec.Caller)
}

// start reserves what the call uses, and records the intent of a write. A plain
// read is recorded once, when it ends.
func (a *attempt) start(tx ledger.Tx, event string, rec *ledger.Call, in *policy.Input, run, root *ledger.RunState) error {
	g := a.gate
	if rec.Grant != "" {
		if err := g.spendGrant(tx, rec.Grant); err != nil {
			return err
		}
	}
	a.reserved = reservation{in.Caller.Tenant, in.Risk == External, in.Charges, run.Since}
	if err := a.reserved.take(tx, run); err != nil {
		return err
	}
	write := rec.Risk != Read
	if !write && rec.Key == "" && !rec.Stored && !rec.Hosted {
		return nil
	}
	rec.Wrote, rec.Node, rec.Due = write && in.Run.Tainted, g.store.Node(), time.Time{}
	if rec.Hosted {
		// The host shows the model its output, whether or not it reports to us.
		rec.Node, rec.Joinable, rec.Due = 0, false, g.store.Now().Add(a.tool.Timeout)
		g.label(tx, root, rec)
	}
	a.record(tx, event, rec)
	if write {
		tx.SyncOwn()
	}
	return nil
}

// record stores the call and logs the step.
func (a *attempt) record(tx ledger.Tx, event string, rec *ledger.Call) {
	entry := a.attemptEntry(event, rec)
	if rec.Status == Running {
		entry.Cost = int64(a.tool.Price)
	} else if !rec.Stored && !rec.Status.Decidable() {
		rec.Arguments, rec.Sealed = a.logged, nil
	}
	entry.Taints = rec.Taints
	tx.Append(entry)
	put(tx, rec)
}

// put stores a copy of rec, which from then on has a row.
func put(tx ledger.Tx, rec *ledger.Call) {
	row := *rec
	tx.PutCall(&row)
	rec.Stored = true
}

// end gives a call its last status. It stays joinable, for a time, only if it
// already was: its caller has yet to hear of it.
func (g *Gate) end(rec *ledger.Call, status Status) {
	now := g.store.Now()
	rec.Status, rec.Ended, rec.Ready, rec.Node, rec.Due = status, now, false, 0, time.Time{}
	switch {
	case status == Unknown:
		rec.Joinable = true
	case status == Expired:
		rec.Joinable = false
	case status == Declined && isStanding(rec.Run):
		rec.Due = now.Add(standingWindow)
	case status == Declined:
	case rec.Joinable:
		rec.Due = now.Add(g.settings.Load().Expire)
	}
}

// conclude ends a call that no attempt is carrying, and logs why.
func (g *Gate) conclude(tx ledger.Tx, rec *ledger.Call, status Status, reason string) {
	g.end(rec, status)
	entry := g.entry(audit.EventOutcome, rec)
	entry.Reason = reason
	tx.Append(entry)
}

// recordRefusal records a call that was refused off the main path, and answers it.
func (a *attempt) recordRefusal(ctx context.Context) (Result, error) {
	a.rec.Fingerprint, a.rec.Key = "", ""
	if err := a.claim(ctx); err != nil {
		return Result{}, err
	}
	return a.answer(ctx)
}
