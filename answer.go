package countersign

import (
	"context"
	"fmt"
	"time"

	"github.com/countersign-dev/countersign/internal/ledger"
)

// runningHold is how long a repeat waits for a call that is already under way.
const runningHold = 45 * time.Second

// answer returns the result of an attempt that has gone as far as it can,
// waiting for a person or an earlier call if there is one to wait for.
func (a *attempt) answer(ctx context.Context) (Result, error) {
	g := a.gate
	if a.joined == nil && a.rec.Status != Pending {
		return a.deliver(a.released(), func(delivered bool) {
			if a.rec.Node != 0 {
				g.letGo(a.rec.ID, a.rec.Run, delivered)
			}
		})
	}

	rec := a.joined
	if rec == nil {
		rec = &a.rec
	}
	hold := a.call.Hold
	if rec.Status == Running && !rec.Hosted {
		hold = max(hold, runningHold)
	}
	if hold > 0 && awaited(rec) {
		if a.call.Relay != nil {
			g.relays.Store(rec.ID, &a.call)
			defer g.relays.CompareAndDelete(rec.ID, &a.call)
		}
		if a.call.OnHold != nil {
			a.call.OnHold(g.release(rec, nil))
		}
		var err error
		if rec, err = g.await(ctx, rec.ID, hold, awaited); err != nil {
			return Result{}, err
		}
	}
	if rec.Ready && rec.Hosted && a.tool != nil {
		b, err := g.resume(ctx, rec, a.tool)
		if err != nil {
			return Result{}, err
		}
		if b.claimed {
			return a.deliver(b.released(), nil)
		}
		if rec, err = g.current(ctx, rec.ID); err != nil {
			return Result{}, err
		}
	}
	return g.collect(ctx, a.rec.Caller, a.rec.Run, rec, a.call.Deliver)
}

// released is the result of an attempt that joined nothing.
func (a *attempt) released() Result {
	res := a.gate.release(&a.rec, a.result)
	if a.claimed && a.rec.Status == Running {
		res.Claimed, res.Arguments = true, a.raw
		res.Message = "Run the tool now, once, and report its outcome."
		if a.rec.Verdict == Ask && a.approved == "" {
			res.Message = "Ask the user first: " + a.rec.Reason + "."
		}
	}
	return res
}

// deliver hands res to the call's Deliver, and tells after whether that worked.
func (a *attempt) deliver(res Result, after func(delivered bool)) (Result, error) {
	if a.call.Deliver != nil {
		delivered := a.call.Deliver(res) == nil
		if after != nil {
			after(delivered)
		}
	}
	return res, nil
}

// awaited reports whether the call can move on without its caller.
func awaited(rec *ledger.Call) bool {
	return rec.Status == Pending || rec.Status == Running && (!rec.Ready || !rec.Hosted)
}

// await returns the call once there is nothing more to wait for, or as it stands
// when the wait is over.
func (g *Gate) await(ctx context.Context, id string, wait time.Duration, while func(*ledger.Call) bool) (*ledger.Call, error) {
	changed, stop := g.store.Watch(id)
	defer stop()
	timer := time.NewTimer(wait)
	defer timer.Stop()
	closing := g.closing
	for over := false; ; {
		rec, err := g.current(context.WithoutCancel(ctx), id)
		if err != nil || over || !while(rec) {
			return rec, err
		}
		// A closing gate waits only for what it is running itself.
		if closing == nil && (rec.Status == Pending || rec.Node != g.store.Node()) {
			return rec, nil
		}
		select {
		case <-changed:
		case <-timer.C:
			over = true
		case <-ctx.Done():
			over = true
		case <-closing:
			closing = nil
		}
	}
}

// current returns a stored call, after expiring it if its time is up.
func (g *Gate) current(ctx context.Context, id string) (*ledger.Call, error) {
	var rec *ledger.Call
	var err error
	if wellFormed(id) {
		rec, err = g.store.Call(ctx, id)
	}
	switch {
	case err != nil:
		return nil, err
	case rec == nil:
		return nil, missingCall(id)
	case overdue(rec, g.store.Now()):
		return g.change(ctx, rec, g.lapse)
	}
	return rec, nil
}

func missingCall(id string) error { return fmt.Errorf("%w: there is no call %.80q", ErrNotFound, id) }

// collect releases a stored call's result into a run, which takes on its
// labels first. Once it is delivered, an identical call is a new one.
func (g *Gate) collect(ctx context.Context, caller Caller, run string, rec *ledger.Call, deliver func(Result) error) (Result, error) {
	if rec.Result != nil && (rec.Untrusted || rec.Confidential) {
		err := g.store.Update(ctx, []string{ledger.Root(run)}, func(tx ledger.Tx) error {
			_, root, err := g.family(tx.Run, caller, run)
			if err == nil {
				g.label(tx, root, new(*rec))
			}
			return err
		})
		if err != nil {
			return Result{}, err
		}
	}
	res := g.release(rec, rec.Result)
	// Closing the call first would lose its result to a crash, and closing it
	// afterwards would let a quick, deliberate repeat join it. So it is closed
	// first, and held by this node until the result is out.
	closes := rec.Joinable && !rec.Ended.IsZero() && rec.Status != Unknown && rec.Status != Declined && ctx.Err() == nil
	if closes {
		_, err := g.change(ctx, rec, func(tx ledger.Tx, stored *ledger.Call) error {
			stored.Joinable, stored.Due = false, time.Time{}
			if deliver != nil {
				stored.Node = g.store.Node()
			}
			put(tx, stored)
			return nil
		})
		if err != nil {
			return Result{}, err
		}
	}
	if deliver != nil {
		delivered := deliver(res) == nil
		if closes {
			g.letGo(rec.ID, rec.Run, delivered)
		}
	}
	return res, nil
}

// change runs a step on the latest state of a call, and returns what it left.
func (g *Gate) change(ctx context.Context, rec *ledger.Call, step func(ledger.Tx, *ledger.Call) error) (*ledger.Call, error) {
	var stored *ledger.Call
	err := g.store.Update(ctx, []string{ledger.Root(rec.Run)}, func(tx ledger.Tx) (err error) {
		if stored, err = tx.Call(rec.ID); err != nil {
			return err
		}
		if stored == nil {
			return missingCall(rec.ID)
		}
		return step(tx, stored)
	})
	return stored, err
}

// Result returns the result of an earlier call, once it has ended or the wait is
// over. Only the agent that made the call, or a harness of its tenant, finds it.
func (g *Gate) Result(ctx context.Context, caller Caller, id string, wait time.Duration) (Result, error) {
	rec, err := g.callOf(ctx, caller, id)
	if err == nil && awaited(rec) && wait > 0 {
		rec, err = g.await(ctx, id, wait, awaited)
	}
	if err != nil {
		return Result{}, err
	}
	if !caller.Is(rec.Caller) {
		// The agent has still to hear of it.
		rec.Joinable = false
	}
	return g.collect(ctx, rec.Caller, rec.Run, rec, nil)
}

// callOf returns one of the caller's own calls.
func (g *Gate) callOf(ctx context.Context, caller Caller, id string) (*ledger.Call, error) {
	if err := need(caller, Agent, Harness); err != nil {
		return nil, err
	}
	rec, err := g.current(ctx, id)
	if err != nil {
		return nil, err
	}
	itsHarness := !caller.Has(Agent) && oversees(caller, rec.Caller)
	if !rec.Shown || !caller.Is(rec.Caller) && !itsHarness {
		return nil, missingCall(id)
	}
	return rec, nil
}
