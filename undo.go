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

// ErrChanged is how [Tool.Undo] says that the target is no longer as the call
// left it, and that nothing was undone.
var ErrChanged = errors.New("the target has changed since the call")

// An UndoCall undoes a write by calling a companion tool.
type UndoCall struct {
	// Tool is the companion. Its Arguments are CEL expressions, which can use
	// the write's result, and before: what Target returned before the write.
	Tool      string
	Arguments map[string]string
	// Target is a read tool that returns what the write changes. The undo is
	// refused unless it returns what it did just after the write.
	// TargetArguments can use the write's result, unless before is used.
	Target          string
	TargetArguments map[string]string
}

// companion is a compiled UndoCall.
type companion struct {
	call, target lookup
	readsBefore  bool
}

func compileUndo(u *UndoCall) (*companion, error) {
	if u == nil {
		return nil, nil
	}
	if u.Tool == "" || u.Target == "" {
		return nil, errors.New("an undo needs a companion tool, and a read tool that shows whether the target has changed")
	}
	c := &companion{call: lookup{tool: u.Tool}, target: lookup{tool: u.Target}}
	// An expression that does not compile without the variable uses it.
	_, err := compileBindings(u.Arguments, "result")
	c.readsBefore = err != nil
	if c.call.arguments, err = compileBindings(u.Arguments, "result", "before"); err != nil {
		return nil, fmt.Errorf("undo: %w", err)
	}
	extra := []string{"result"}
	if c.readsBefore {
		extra = nil
	}
	if c.target.arguments, err = compileBindings(u.TargetArguments, extra...); err != nil {
		return nil, fmt.Errorf("undo target: %w", err)
	}
	return c, nil
}

// An undoPlan is kept, sealed, with a call that can be undone.
type undoPlan struct {
	// Tool is empty for the Undo of the call's own tool.
	Tool      string          `json:"tool,omitempty"`
	Arguments json.RawMessage `json:"arguments"`

	Target          string          `json:"target,omitempty"`
	TargetArguments json.RawMessage `json:"target_arguments,omitzero"`
	Version         string          `json:"version,omitempty"`
}

// prepareUndo is called before the tool runs, and what it returns once it has.
// An undo that cannot be prepared does not stop the call: its record then
// shows that there is none.
func (a *attempt) prepareUndo(ctx context.Context) func(Output, error) {
	c := a.tool.companion
	if a.rec.Risk == Read || c == nil && a.tool.Undo == nil {
		return func(Output, error) {}
	}
	variables := map[string]any{}
	if c != nil && c.readsBefore {
		if b := a.readTarget(ctx, nil); b != nil && b.rec.Status == OK {
			variables["before"] = resultValue(b.result)
		}
	}
	return func(out Output, failure error) {
		status, result := outcomeOf(out, failure, true)
		if status != OK {
			return
		}
		var plan undoPlan
		var err error
		switch {
		case a.tool.Undo != nil && out.Undo != nil:
			plan.Arguments, err = encode(out.Undo)
		case c != nil:
			variables["result"] = resultValue(result)
			plan, err = a.planCompanion(ctx, variables)
		default:
			return
		}
		if err != nil {
			a.gate.log.Warn("a call cannot be undone", "call", a.rec.ID, "error", a.scrubber.Text(err.Error()))
			return
		}
		plain, _ := encode(plan) // its parts are JSON already
		a.rec.Undoable, a.rec.Undo = true, a.gate.seal(a.rec.ID+kindUndo, plain)
	}
}

// readTarget returns the look-up of the write's target, or nil if it could not be made.
func (a *attempt) readTarget(ctx context.Context, variables map[string]any) *attempt {
	aside := *a // a refused look-up must not refuse the write
	aside.in.Extra = variables
	b, _ := aside.lookUp(ctx, kindLookup, &a.tool.companion.target, false)
	return b
}

func (a *attempt) planCompanion(ctx context.Context, variables map[string]any) (undoPlan, error) {
	c, in := a.tool.companion, a.in
	in.Extra = variables
	arguments, err := evaluate(c.call.arguments, &in)
	if err != nil {
		return undoPlan{}, err
	}
	b := a.readTarget(ctx, variables)
	if b == nil {
		return undoPlan{}, fmt.Errorf("its target could not be read with %s", c.target.tool)
	}
	return undoPlan{Tool: c.call.tool, Arguments: arguments.Append(nil), Target: c.target.tool, TargetArguments: b.raw, Version: b.version()}, nil
}

// version names what a read returned. An error counts too: it is how a deleted target reads.
func (a *attempt) version() string {
	return hashOf(string(a.rec.Status), resultText(a.result), pretty(resultValue(a.result)))
}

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
	if t.Risk == Read || target == nil || target.Run == nil || target.Risk != Read || target.Shell != "" {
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
	if b.validate(arguments); !b.refused() {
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
		if rec = b.rec; b.refused() {
			g.end(&rec, rec.Status)
		} else if err := setUndone(tx, parent.ID, rec.ID); err != nil {
			return err
		} else {
			rec.Node = g.store.Node()
		}
		b.record(tx, audit.EventCall, &rec)
		return nil
	})
	if b.rec = rec; err != nil || b.refused() {
		return b, err
	}
	return b, b.execute(ctx)
}

// Note puts on record, durably, something that an approver is about to do to a
// run outside the gate, such as applying its workspace. If it fails, do not do it.
func (g *Gate) Note(ctx context.Context, approver Caller, run, event string, details map[string]any) error {
	if err := need(approver, Approver); err != nil {
		return err
	}
	plain, err := encode(details)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return g.changeRun(ctx, approver, run, func(tx ledger.Tx, run, _ *ledger.RunState) error {
		if run.Caller.Tenant != approver.Tenant {
			return missingRun(run.ID)
		}
		entry := g.runEvent(event, approver, run)
		entry.Approver = approver.Name
		entry.Arguments, entry.ArgumentsCut = boundArguments(g.settings.Load().scrubber.JSON(plain))
		audited(tx, entry)
		return nil
	})
}
