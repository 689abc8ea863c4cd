package countersign

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/countersign-dev/countersign/internal/audit"
	"github.com/countersign-dev/countersign/internal/ledger"
	"github.com/countersign-dev/countersign/internal/policy"
)

const kindUndo = "undo"

// Undo takes back a call that succeeded, on an approver's word, and returns
// the record of the undo. That is a call of its own, with the first as its
// Parent. Rules apply to it; budgets and stop switches, which hold back
// agents, do not.
//
// A call is undone at most once. ErrConflict means that nothing was undone:
// the call has no undo, was undone already, or its target has changed.
func (g *Gate) Undo(ctx context.Context, approver Caller, id string) (Record, error) {
	rec, err := g.overseen(ctx, approver, id, Approver)
	if err != nil {
		return Record{}, err
	}
	if approver.Tenant != rec.Caller.Tenant {
		return Record{}, missingCall(id)
	}
	if err := undoable(rec); err != nil {
		return Record{}, err
	}
	if !g.enter() {
		return Record{}, ErrClosed
	}
	defer g.work.Done()
	ctx = context.WithoutCancel(ctx)

	var plan undoPlan
	plain, err := g.unseal(rec.ID+kindUndo, rec.Undo)
	if err = errors.Join(err, json.Unmarshal(plain, &plan)); err != nil {
		return Record{}, err
	}
	t, err := g.undoTool(approver, rec, plan)
	if err != nil {
		return Record{}, err
	}
	b, err := g.callFor(ctx, approver, rec, kindUndo, t, plan.Arguments)
	switch {
	case err != nil:
		return Record{}, err
	case b.refused():
		return b.rec.Record, fmt.Errorf("%w: nothing was undone: %s (rule %s)", ErrConflict, b.rec.Reason, b.rec.Rule)
	case b.rec.Status != Error:
		return b.rec.Record, nil
	}
	// It definitely did nothing, so it may be tried again.
	err = g.store.Update(ctx, b.locks(), func(tx ledger.Tx) error { return setUndone(tx, id, "") })
	return b.rec.Record, cmp.Or(err, fmt.Errorf("%w: nothing was undone: %.1000s", ErrConflict, resultText(b.result)))
}

func undoable(rec *ledger.Call) error {
	switch {
	case rec.UndoneBy != "":
		return fmt.Errorf("%w: %s has been undone already, by %s", ErrConflict, rec.ID, rec.UndoneBy)
	case !rec.Undoable:
		return fmt.Errorf("%w: %s cannot be undone: only a write that succeeded can, and only if its tool registered an undo", ErrConflict, rec.ID)
	}
	return nil
}

// setUndone notes the call that undoes id. With "" it withdraws that.
func setUndone(tx ledger.Tx, id, by string) error {
	stored, err := tx.Call(id)
	if stored == nil {
		return cmp.Or(err, missingCall(id))
	}
	if err := undoable(stored); err != nil && by != "" {
		return err
	}
	stored.UndoneBy, stored.Undoable = by, by == ""
	put(tx, stored)
	tx.Sync()
	return nil
}

// undoTool returns the tool that carries out plan.
func (g *Gate) undoTool(approver Caller, rec *ledger.Call, plan undoPlan) (*tool, error) {
	name := cmp.Or(plan.Tool, rec.Tool)
	t := g.registry.find(name)
	if t == nil || t.Run == nil || plan.Tool == "" && (t.Undo == nil || t.server != rec.Server) {
		return nil, fmt.Errorf("%w: nothing was undone: the tool %s is not available", ErrConflict, name)
	}
	if plan.Tool == "" {
		own := t.standIn(func(ctx context.Context, req Request) (Output, error) {
			text, err := t.Undo(ctx, req)
			if err != nil && !outcomeOpen(err) {
				return Output{Text: err.Error(), Failed: true}, nil
			}
			return Output{Text: text}, err
		})
		own.Risk = Reversible
		return own, nil
	}
	target := g.registry.find(plan.Target)
	if t.Risk == Read || !target.looksUp() {
		return nil, fmt.Errorf("%w: nothing was undone: it needs %s as a write tool and %s as a read tool", ErrConflict, name, plan.Target)
	}
	checked := *t
	checked.Run = func(ctx context.Context, req Request) (Output, error) {
		switch b, err := g.callFor(ctx, approver, rec, kindLookup, target, plan.TargetArguments); {
		case err != nil || b.refused():
			return Output{Text: "the target could not be read with " + plan.Target, Failed: true}, nil
		case b.version() != plan.Version:
			return Output{Text: ErrChanged.Error(), Failed: true}, nil
		}
		return t.Run(ctx, req)
	}
	return &checked, nil
}

// callFor makes a call that serves a person's undo of parent. It reserves no
// budget, and its result is not for the model.
func (g *Gate) callFor(ctx context.Context, approver Caller, parent *ledger.Call, kind string, def *tool, arguments []byte) (*attempt, error) {
	t := *def
	t.companion, t.Undo, t.Price = nil, nil, 0
	t.Run = func(ctx context.Context, req Request) (Output, error) {
		out, err := def.Run(ctx, req)
		if errors.Is(err, ErrNotStarted) { // there is no budget to give back
			return Output{Text: err.Error(), Failed: true}, nil
		}
		return out, err
	}
	b := g.begin(parent.Caller, Call{Run: parent.Run, Tool: t.Name})
	b.parent, b.tool = &attempt{}, &t
	b.rec.Kind, b.rec.Parent, b.rec.Shown, b.rec.Taint = kind, parent.ID, false, parent.Taint
	b.rec.Approvals = []ledger.Approval{{By: approver.Name, At: b.rec.Created, Approve: true}}
	if err := b.loadRun(ctx); err != nil {
		return nil, err
	}
	b.validate(arguments)
	if !b.refused() {
		b.in.Unattended, b.in.Run = false, policy.Run{ID: b.rec.Run}
		switch d := b.set.rules.Decide(&b.in); {
		case d.Verdict == Deny:
			b.refuse(Denied, d.Rule, b.brief(d.Reason))
		case !d.Approved([]string{approver.Name}, parent.Caller):
			b.refuse(Denied, d.Rule, "a rule names other approvers, or more than one, for "+t.Name)
		default:
			b.rec.Status, b.rec.Decision = Running, policy.Decision{Verdict: Allow, Rule: kindUndo}
		}
	}
	if !b.refused() && kind == kindLookup {
		return b, b.execute(ctx)
	}

	var rec ledger.Call
	err := g.store.Update(ctx, b.locks(), func(tx ledger.Tx) error {
		rec = b.rec
		if b.refused() {
			g.end(&rec, rec.Status)
		} else if err := setUndone(tx, parent.ID, rec.ID); err != nil {
			return err
		} else {
			rec.Node = g.store.Node()
		}
		b.record(tx, audit.EventCall, &rec)
		return nil
	})
	b.rec = rec
	if err != nil || b.refused() {
		return b, err
	}
	return b, b.execute(ctx)
}
