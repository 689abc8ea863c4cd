package countersign

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// An Approval is a person's decision on one call.
type Approval struct {
	Approve bool
	// Digest is that of the Record which the person saw. A decline may leave it out.
	Digest string
	// Override must be set to approve a Blocked call.
	Override bool
	// Reason is passed to the model with a decline.
	Reason string
	// AllowFor also grants calls like this one for a time: the same caller,
	// run, tool and destinations.
	AllowFor time.Duration
}

const maxReasonBytes = 4096

func (g *Gate) reason(text string) (string, error) {
	if len(text) > maxReasonBytes {
		return "", fmt.Errorf("%w: the reason has %d bytes, and the limit is %d", ErrInvalid, len(text), maxReasonBytes)
	}
	return g.Scrub(text), nil
}

// Decide approves or declines a pending or blocked call. Once it has enough
// approvals, the gate checks it again and runs it in the background. Repeating a
// decision changes nothing. A wrong digest, a contrary earlier decision, an
// expired call, or a blocked one without Override is an ErrConflict.
func (g *Gate) Decide(ctx context.Context, approver Caller, id string, approval Approval) (Record, error) {
	rec, err := g.overseen(ctx, approver, id, Approver)
	if err != nil {
		return Record{}, err
	}
	if approval.Reason, err = g.reason(approval.Reason); err != nil {
		return Record{}, err
	}
	var grant *Grant
	if approval.Approve && approval.AllowFor != 0 {
		if grant, err = g.grantLike(approver, rec, approval); err != nil {
			return Record{}, err
		}
	}
	rec, err = g.change(ctx, rec, func(tx ledger.Tx, rec *ledger.Call) error {
		fresh, err := g.admitApproval(approver, rec, approval)
		if !fresh {
			return err
		}
		now := g.store.Now()
		rec.Approvals = append(rec.Approvals, ledger.Approval{
			By: approver.Name, At: now, Approve: approval.Approve, Override: approval.Approve && rec.Status == Blocked, Reason: approval.Reason,
		})
		if !approval.Approve {
			g.end(rec, Declined)
		} else if approvedBy(rec) {
			rec.Status, rec.Ready = Running, true
			if !rec.Hosted {
				rec.Due = now.Add(resumeRetry)
			}
		}
		entry := g.entry(audit.EventDecision, rec)
		entry.Reason, entry.WaitedMS = approval.Reason, now.Sub(rec.Created).Milliseconds()
		audited(tx, entry)
		put(tx, rec)
		if grant != nil {
			return g.issue(tx, approver, grant)
		}
		return nil
	})
	if err != nil {
		return Record{}, err
	}
	if rec.Ready {
		g.resumeLater(rec)
	}
	return rec.Record, nil
}

// admitApproval reports whether a decision is new and may be taken. For one that
// only repeats what stands, it returns false and no error.
func (g *Gate) admitApproval(approver Caller, rec *ledger.Call, approval Approval) (bool, error) {
	n := len(rec.Approvals)
	switch {
	case approval.Digest != rec.Digest && (approval.Approve || approval.Digest != ""):
		return false, fmt.Errorf("%w: the digest is not that of call %s as it stands; look at the call again", ErrConflict, rec.ID)
	case rec.Status == Expired || overdue(rec, g.store.Now()):
		return false, fmt.Errorf("%w: call %s has expired", ErrConflict, rec.ID)
	case !rec.Status.Decidable() && n == 0:
		return false, fmt.Errorf("%w: call %s is not waiting for a decision; its status is %s", ErrConflict, rec.ID, rec.Status)
	case !rec.Status.Decidable() && rec.Approvals[n-1].Approve != approval.Approve:
		verb := "approved"
		if approval.Approve {
			verb = "declined"
		}
		var remedy string
		if rec.Ready {
			remedy = "; until it starts, `countersign approvals withdraw " + rec.ID + "` takes that back"
		}
		return false, fmt.Errorf("%w: %s has already %s call %s%s", ErrConflict, rec.Approvals[n-1].By, verb, rec.ID, remedy)
	case !rec.Status.Decidable():
		return false, nil
	case !approval.Approve:
		return true, nil
	case rec.Status == Blocked && !approval.Override:
		return false, fmt.Errorf("%w: call %s is blocked, because %s; approving it takes an override", ErrConflict, rec.ID, rec.Reason)
	}
	if err := maySign(approver, rec); err != nil {
		return false, err
	}
	return !slices.ContainsFunc(rec.Approvals, func(a ledger.Approval) bool { return a.By == approver.Name }), nil
}

func maySign(approver Caller, rec *ledger.Call) error {
	if rec.Signers == nil || slices.ContainsFunc(rec.Signers, func(s Signers) bool { return s.Admit(approver.Name, rec.Caller) }) {
		return nil
	}
	return fmt.Errorf("%w: the rule %s does not let %s approve this call", ErrForbidden, rec.Rule, approver.Name)
}
