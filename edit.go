package countersign

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
)

// Edit replaces the arguments of a call that waits. They pass every check
// again, and the call waits on with a new digest and no approvals. Arguments
// that would be refused are an ErrInvalid, and change nothing. The model is
// told of the edit with the result.
func (g *Gate) Edit(ctx context.Context, approver Caller, id, digest string, arguments json.RawMessage) (Record, error) {
	rec, err := g.overseen(ctx, approver, id, Approver)
	if err != nil {
		return Record{}, err
	}
	editable := func(rec *ledger.Call) error {
		if !rec.Status.Decidable() || rec.Digest != digest {
			return fmt.Errorf("%w: call %s has changed or been decided; look at it again", ErrConflict, id)
		}
		return maySign(approver, rec)
	}
	if err := editable(rec); err != nil {
		return Record{}, err
	}
	t := g.registry.find(rec.Tool)
	if t == nil || rec.Advisory || len(arguments) == 0 {
		return Record{}, fmt.Errorf("%w: an edit needs new arguments, and a tool that the gate can check them against", ErrInvalid)
	}
	a, err := g.revisit(ctx, rec, t, arguments)
	if err != nil {
		return Record{}, err
	}
	for _, step := range [...]func(context.Context) error{a.own, a.decide, a.preview} {
		if err := step(ctx); err != nil {
			return Record{}, err
		}
	}
	if a.refused() {
		return Record{}, fmt.Errorf("%w: the edit is refused: %s (rule %s)", ErrInvalid, a.rec.Reason, a.rec.Rule)
	}
	rec, err = g.change(ctx, rec, func(tx ledger.Tx, stored *ledger.Call) error {
		if err := editable(stored); err != nil {
			return err
		}
		*stored = a.rec
		stored.Status, stored.Digest, stored.Approvals, stored.EditedBy = Pending, a.digest(), nil, approver.Name
		if stored.Verdict == Block {
			stored.Status = Blocked
		}
		entry := a.attemptEntry(audit.EventEdit, stored)
		entry.Approver = approver.Name
		audited(tx, entry)
		put(tx, stored)
		return nil
	})
	if err != nil {
		return Record{}, err
	}
	return rec.Record, nil
}
