package countersign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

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
			if err == nil && plan.Arguments[0] != '{' {
				err = errors.New("its Output.Undo must be a struct or a map")
			}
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
