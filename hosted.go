package countersign

import (
	"context"
	"errors"
	"fmt"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// Claim takes an approved call to a registered tool without Run through its
// second check. If the Result is Claimed, the caller runs the tool; that happens
// once for a call. Repeating the call does the same.
func (g *Gate) Claim(ctx context.Context, caller Caller, id string) (Result, error) {
	rec, err := g.hostedCall(ctx, caller, id)
	if err != nil {
		return Result{}, err
	}
	a := &attempt{gate: g, joined: rec, tool: g.registry.find(rec.Tool), rec: *rec}
	return a.answer(ctx)
}

// Report ends a call that its caller claimed and ran. The output is scrubbed,
// labelled and recorded like any other, and the Result is what the model may
// see. A failure that is not nil means what it does from [Tool.Run], but gives
// no budget back.
func (g *Gate) Report(ctx context.Context, caller Caller, id string, out Output, failure error) (Result, error) {
	rec, err := g.hostedCall(ctx, caller, id)
	if err != nil {
		return Result{}, err
	}
	if err := reportable(rec); err != nil {
		return Result{}, err
	}
	if errors.Is(failure, ErrNotStarted) {
		out, failure = Output{Text: failure.Error(), Failed: true}, nil
	}
	a := &attempt{gate: g, set: g.settings.Load(), rec: *rec}
	a.scrubber = a.set.scrubber.For(rec.Tool)
	a.rec.Joinable, a.rec.Unreported = false, false
	if err := a.finish(ctx, out, failure, g.store.Now().Sub(rec.Created)); err != nil {
		return Result{}, err
	}
	return g.release(&a.rec, a.result), nil
}

// reportable returns an error unless a hosted call is waiting for its outcome,
// however late.
func reportable(rec *ledger.Call) error {
	if rec != nil && (rec.Status == Running && !rec.Ready || rec.Unreported && rec.Settled == nil) {
		return nil
	}
	return fmt.Errorf("%w: the call has not been claimed, or has been reported already", ErrConflict)
}

func (g *Gate) hostedCall(ctx context.Context, caller Caller, id string) (*ledger.Call, error) {
	rec, err := g.callOf(ctx, caller, id)
	switch {
	case err != nil:
		return nil, err
	case !caller.Is(rec.Caller):
		return nil, missingCall(id)
	case !rec.Hosted:
		return nil, fmt.Errorf("%w: the gate runs %s itself", ErrConflict, rec.Tool)
	}
	return rec, nil
}
